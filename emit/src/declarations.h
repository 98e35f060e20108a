// Declarations of variables, registers and parameters, with their initial values, and the directives that
// may stand both inside and outside a function.
#pragma once

#include <optional>

#include "parse_state.h"

namespace ptxkit::emit {

// One of the names after a type: `a`, `a[4] = {1, 2}` or `%r<8>`.
struct Declarator {
  Token name;
  std::optional<u32> count;
  detail::Variable variable;  // in `Space::reg` for registers
};

// `Linkage::internal` if none is written.
detail::Linkage parse_linkage(Lexer& lexer);

bool starts_declaration(const Token& token);

// All that comes before the first name: `.global .align 8 .b8`.
detail::Variable parse_variable_type(Lexer& lexer, detail::Linkage linkage);

Declarator parse_declarator(ParseState& state, const detail::Variable& type);

// Adds the variables of `declarator` to the module and to the current scope. They are the last in
// `Ir::variables`, from the index returned on.
u32 declare_variables(ParseState& state, Declarator declarator);

// `.attribute(...)`, as written.
std::string parse_attribute(Lexer& lexer);

// What follows `.target`. A module may repeat it, and keeps the newest architecture.
void parse_target(ParseState& state);

// `.pragma "...";`, as written.
std::string parse_pragma(Lexer& lexer);

}  // namespace ptxkit::emit
