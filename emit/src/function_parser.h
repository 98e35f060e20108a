// Kernels and device functions: their headers, and the statements of their bodies.
#pragma once

#include "parse_state.h"

namespace ptxkit::emit {

inline bool starts_function(const Token& token) { return token.text == ".entry" || token.text == ".func"; }

// Reads a prototype or a definition, and adds it to the top level of the module.
void parse_function(ParseState& state, detail::Linkage linkage);

}  // namespace ptxkit::emit
