// The operands of one function's instructions.
#pragma once

#include <deque>

#include <absl/container/flat_hash_map.h>

#include "parse_state.h"

namespace ptxkit::emit {

// A label operand holds the number that `Scopes::use_label` gave it, until the function ends.
//
// The shorthands `%r1+4` and `a[%r1]` become instructions of their own, in a scope around the one that has
// them.
class OperandParser {
 public:
  OperandParser(ParseState& state, detail::Function& function)
      : state_(state), lexer_(state.lexer), function_(function) {}

  // Reads the operands of an instruction, up to its semicolon, and adds it to the function.
  void finish_instruction(detail::Statement instruction);

  // Reads the list after `.branchtargets`.
  void parse_branch_targets(detail::Statement& statement);

  // Reads the `@!p` before an instruction.
  void parse_guard(detail::Statement& instruction);

  // A register, or a `vector` of all the elements of a vector register.
  detail::Operand whole_register(u32 set, u32 number);

 private:
  using Operand = detail::Operand;

  Operand parse_operand(int depth);
  Operand parse_single(int depth);
  Operand parse_group(Operand::Kind kind, char closing, int depth);
  Operand parse_bracketed(int depth);
  Operand parse_negated();
  Operand parse_named();
  Operand parse_register(const Token& name, Symbol symbol);
  Operand parse_variable(u32 id);
  Operand parse_special(const Token& name);
  Operand use_label(const Token& name);

  Operand parse_added_offset(Operand reg);
  Operand element_address(u32 variable, Operand index);

  // Adds `op result, sources...` ahead of the instruction at hand. The result is a new register.
  Operand compute(detail::Op op, detail::Modifiers modifiers, Type type,
                  std::initializer_list<Operand> sources);
  [[nodiscard]] bool is_integer_register(const Operand& operand) const;
  [[nodiscard]] bool writes_first_operand() const;

  u32 register_id(u32 set, u32 number);
  [[nodiscard]] bool is(detail::Op op) const;

  // Moves `pending_[first]` and those after it to the function.
  Operand close_group(Operand::Kind kind, std::size_t first);
  void close_operands(detail::Statement& statement);

  ParseState& state_;
  Lexer& lexer_;
  detail::Function& function_;
  const detail::Statement* instruction_ = nullptr;
  u32 next_temporary_ = 0;                      // not 0 once the instruction at hand has a scope
  std::vector<Operand> pending_;                // of the groups that are still open, innermost last
  absl::flat_hash_map<u64, u32> register_ids_;  // by set and number
  std::deque<std::string> expanded_labels_;     // the names that `L<4>` stands for
};

}  // namespace ptxkit::emit
