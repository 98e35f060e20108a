// Literals and constant expressions, which are evaluated as they are read.
#pragma once

#include <limits>

#include "lexer.h"

namespace ptxkit::emit {

// How deep scopes, expressions, operands and initialisers may each nest.
inline constexpr int kMaxNesting = 256;

// Whether a constant expression may start with `token`.
bool starts_constant(const Token& token);

// An operand of kind `integer`, `float32` or `float64`.
detail::Operand parse_constant(Lexer& lexer);

s64 parse_integer_constant(Lexer& lexer);

// A plain integer literal, as directives take. `what` names it in errors.
u64 parse_literal(Lexer& lexer, std::string_view what, u64 most = std::numeric_limits<u64>::max());

inline u32 parse_u32(Lexer& lexer, std::string_view what) {
  return static_cast<u32>(parse_literal(lexer, what, std::numeric_limits<u32>::max()));
}

// The "+8" that may follow a name; 0 if there is none.
s64 parse_offset(Lexer& lexer);

}  // namespace ptxkit::emit
