// What the parser needs of the printer.
#pragma once

#include <string>

#include <ptxkit/ptxir/detail/ir.h>

namespace ptxkit::emit {

// The text that declares `variable`, with its semicolon.
std::string declaration_of(const detail::Ir& ir, const detail::Variable& variable);

}  // namespace ptxkit::emit
