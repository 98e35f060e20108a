// Whether the operands of an instruction fit a form of the table.
#pragma once

#include <optional>
#include <string>

#include <ptxkit/ptxir/detail/table.h>

namespace ptxkit::detail {

struct Mismatch {
  int operand = -1;  // from 0; -1 if their number is wrong
  std::string message;
};

// `form` must match the statement's modifiers.
std::optional<Mismatch> check_operands(const Ir& ir, const Function& function, const Statement& statement,
                                       const Form& form);

}  // namespace ptxkit::detail
