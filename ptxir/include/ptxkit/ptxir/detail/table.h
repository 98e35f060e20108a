// The instruction table: every form that ptxkit knows, described once. The rows are in src/table/.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <ptxkit/ptxir/detail/ir.h>

namespace ptxkit::detail {

// A PTX version and an architecture, as a lower or an upper bound.
struct Level {
  PtxVersion version;
  int sm = 0;

  void raise_to(Level other) {
    version = std::max(version, other.version);
    sm = std::max(sm, other.sm);
  }
};

// One place in an opcode, and the modifiers that may fill it.
struct Slot {
  std::bitset<256> accepts;  // by `Mod`
  std::vector<Mod> choices;
  bool is_optional = false;
};

// What one operand of a form must be.
struct OperandRule {
  enum class Shape : u8 {
    value,      // a register, or a constant unless it is a result
    constant,   // an integer constant
    address,    // [a]
    vector,     // `count` values in braces
    by_opcode,  // as many values as `.v2`, `.v4` or `.v8` says, or one
    packed,     // 2 or 4 values in braces that together are as wide as the type
    label,
    call,  // all the operands of a call
  };

  Shape shape = Shape::value;
  Type type = Type::b32;  // unless `type_index` names one of the opcode's types
  int type_index = -1;
  int count = 1;
  bool is_result = false;
  bool is_doubled = false;          // twice as wide as the type, as in `mul.wide`
  bool may_be_wider = false;        // as in `ld`, `st` and `cvt`
  bool may_be_name = false;         // a variable, a function or a special register, as in `mov`
  bool may_be_negated = false;      // !p
  bool may_be_sink = false;         // _
  bool needs_sink = false;          // _, and nothing else
  bool needs_register = false;      // a source that cannot be a constant
  bool may_have_predicate = false;  // d|p
  bool needs_predicate = false;     // d|p, and never d alone
  bool may_have_selector = false;   // a.b0
  bool is_optional = false;
  std::vector<Mod> only_with;  // if not empty: it is there exactly if the opcode has one of these
  std::vector<s64> constants;  // the values that a constant may have; any, if empty

  [[nodiscard]] Type type_in(const Modifiers& modifiers) const;
  [[nodiscard]] bool applies_to(const Modifiers& modifiers) const;  // by `only_with`
};

struct Form {
  Op op{};
  std::string_view opcode_syntax;  // as the row has it
  std::string_view operand_syntax;
  std::vector<Slot> slots;
  std::vector<OperandRule> operands;
  std::bitset<256> accepts;  // the union of the slots
  u32 required_slots = 0;    // a bit for each
  Level since;
  std::optional<Level> removed;  // refused once both the version and the target have reached this

  // Whether `modifiers` fill the slots. As for ptxas, order matters only among types, among state
  // spaces and among layouts.
  [[nodiscard]] bool matches(const Modifiers& modifiers) const;

  // What this form needs when it is written with `modifiers`: some, like `.cluster`, are newer than it.
  [[nodiscard]] Level level_with(const Modifiers& modifiers) const;
};

std::span<const Form> forms_of(Op op);

// Up to this level `forms_of(op)` lacks nothing, so another form is an error. Beyond it, it is opaque.
Level complete_until(Op op);

// The form of a statement in a verified module; null if it is opaque.
const Form* find_form(const Ir& ir, const Function& function, const Statement& statement);

Level level_of(Special special);

}  // namespace ptxkit::detail
