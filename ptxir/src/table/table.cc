// Reads the rows into forms, once, and matches modifiers against them.
#include <ptxkit/ptxir/detail/table.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "table/rows.h"

namespace ptxkit::detail {
namespace {

// The rows are constants, so a mistake in one stops every test at once.
template <class T>
T known(std::optional<T> value, std::string_view word) {
  if (value) return *value;
  std::fprintf(stderr, "ptxkit: the instruction table has an unknown word '%s'\n", std::string(word).c_str());
  std::abort();
}

// Removes and returns what stands before the first `separator`.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

int number_in(std::string_view digits) {
  int number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

Level read_level(std::string_view text) {
  const int major = number_in(take_until(text, "."));
  const int minor = number_in(take_until(text, "/"));
  return {{major, minor}, number_in(text)};
}

std::optional<std::string_view> find_set(std::string_view name) {
  for (const Fact& set : named_sets()) {
    if (set.words == name) return set.value;
  }
  return std::nullopt;
}

// Calls `visit` with each word of "a|$set|b".
template <class Visit>
void for_each_word(std::string_view words, const Visit& visit) {
  while (!words.empty()) {
    std::string_view word = take_until(words, "|");
    if (take_prefix(word, "$")) {
      for_each_word(known(find_set(word), word), visit);
    } else {
      visit(word);
    }
  }
}

Slot read_slot(std::string_view text) {
  Slot slot;
  slot.is_optional = take_prefix(text, "[") && take_suffix(text, "]");
  for_each_word(text, [&](std::string_view word) {
    slot.choices.push_back(known(find_modifier(word), word));
    slot.accepts.set(static_cast<u8>(slot.choices.back()));
  });
  return slot;
}

void read_marks(std::string_view& text, OperandRule& rule) {
  for (; !text.empty(); text.remove_prefix(1)) {
    switch (text.front()) {
      case '=': rule.is_result = true; break;
      case '_': rule.needs_sink = std::exchange(rule.may_be_sink, true); break;
      case '%': rule.needs_register = true; break;
      case '~': rule.may_be_wider = true; break;
      case '&': rule.may_be_name = true; break;
      case '!': rule.may_be_negated = true; break;
      default: return;
    }
  }
}

void read_value_rule(std::string_view text, OperandRule& rule) {
  using enum OperandRule::Shape;
  read_marks(text, rule);
  rule.needs_predicate = take_suffix(text, "|P");
  rule.may_have_predicate = rule.needs_predicate || take_suffix(text, "|p");
  rule.may_have_selector = take_suffix(text, ".sel");
  if (take_prefix(text, "{v}")) {
    rule.shape = by_opcode;
  } else if (take_prefix(text, "{pack}")) {
    rule.shape = packed;
  } else if (take_prefix(text, "{")) {
    rule.shape = vector;
    rule.count = number_in(take_until(text, "}"));
  }
  rule.is_doubled = take_prefix(text, "2");
  if (text.size() == 1) {
    rule.type_index = text.front() - 'T';
  } else {
    rule.type = to_type(known(find_modifier(text), text));
  }
}

OperandRule read_operand_rule(std::string_view text) {
  using enum OperandRule::Shape;
  OperandRule rule;
  rule.is_optional = take_suffix(text, "?");
  std::string_view head = take_until(text, "?");
  rule.only_with = read_slot(text).choices;
  if (head == "[]") {
    rule.shape = address;
  } else if (head == "label") {
    rule.shape = label;
  } else if (head == "call") {
    rule.shape = call;
  } else if (take_prefix(head, "#")) {
    rule.shape = constant;
    for_each_word(head, [&](std::string_view word) { rule.constants.push_back(number_in(word)); });
  } else {
    read_value_rule(head, rule);
  }
  return rule;
}

// All of a row but its mnemonic.
Form read_form(const Row& row, std::string_view slots) {
  Form form{.opcode_syntax = row.opcode, .operand_syntax = row.operands, .since = read_level(row.since)};
  if (!row.removed.empty()) form.removed = read_level(row.removed);
  while (!slots.empty()) {
    form.slots.push_back(read_slot(take_until(slots, " ")));
    form.accepts |= form.slots.back().accepts;
    if (!form.slots.back().is_optional) form.required_slots |= 1U << (form.slots.size() - 1);
  }
  for (std::string_view rest = row.operands; !rest.empty();) {
    form.operands.push_back(read_operand_rule(take_until(rest, ", ")));
  }
  return form;
}

struct Table {
  Table() {
    for (const auto rows : {arithmetic_rows(), comparison_rows(), conversion_rows(), memory_rows(),
                            async_copy_rows(), cooperation_rows(), matrix_rows()}) {
      for (const Row& row : rows) add(row);
    }
    complete.fill(read_level(completeness().front().value));
    record(completeness(), find_mnemonic, complete);
    record(modifier_levels(), find_modifier, modifiers);
    record(special_register_levels(), find_special, specials);
  }

  void add(const Row& row) {
    std::string_view slots = row.opcode;
    const std::string_view mnemonics = take_until(slots, " ");
    Form form = read_form(row, slots);
    for_each_word(mnemonics, [&](std::string_view mnemonic) {
      form.op = known(find_mnemonic(mnemonic), mnemonic);
      forms[static_cast<u8>(form.op)].push_back(form);
    });
  }

  static void record(std::span<const Fact> facts, const auto& find, std::span<Level> levels) {
    for (const Fact& fact : facts) {
      for_each_word(fact.words, [&](std::string_view word) {
        levels[static_cast<u8>(known(find(word), word))] = read_level(fact.value);
      });
    }
  }

  std::array<std::vector<Form>, std::size(kOpNames)> forms;
  std::array<Level, std::size(kOpNames)> complete;
  std::array<Level, std::size(kModNames)> modifiers;
  std::array<Level, std::size(kSpecialNames)> specials;
};

const Table& table() {
  static const Table& instance = *new Table;  // never destroyed, so that it serves until the last thread ends
  return instance;
}

// Types, state spaces and layouts each keep their order; other modifiers are of kind 0, and may move.
constexpr int ordered_kind_of(Mod mod) {
  if (is_type(mod)) return 1;
  if (mod >= Mod::global && mod <= Mod::param_func) return 2;
  return mod == Mod::row || mod == Mod::col ? 3 : 0;
}

Type doubled(Type type) {
  static_assert(static_cast<int>(Type::u32) == static_cast<int>(Type::u16) + 1);
  return static_cast<Type>(static_cast<int>(type) + 1);
}

}  // namespace

Type OperandRule::type_in(const Modifiers& modifiers) const {
  if (type_index < 0) return type;
  const Type named = modifiers.type(type_index);
  return is_doubled ? doubled(named) : named;
}

bool OperandRule::applies_to(const Modifiers& modifiers) const {
  return only_with.empty() || std::ranges::any_of(only_with, [&](Mod mod) { return modifiers.has(mod); });
}

bool Form::matches(const Modifiers& modifiers) const {
  for (const Mod mod : modifiers) {
    if (!accepts[static_cast<u8>(mod)]) return false;
  }
  u32 filled = 0;
  std::array<std::size_t, 4> first_free{};
  for (const Mod mod : modifiers) {
    const int kind = ordered_kind_of(mod);
    std::size_t slot = first_free[kind];
    while (slot < slots.size() && ((filled >> slot & 1) != 0 || !slots[slot].accepts[static_cast<u8>(mod)]))
      ++slot;
    if (slot == slots.size()) return false;
    filled |= 1U << slot;
    if (kind != 0) first_free[kind] = slot + 1;
  }
  return (required_slots & ~filled) == 0;
}

Level Form::level_with(const Modifiers& modifiers) const {
  const auto& levels = table().modifiers;
  Level level = since;
  for (const Mod mod : modifiers) level.raise_to(levels[static_cast<u8>(mod)]);
  return level;
}

std::span<const Form> forms_of(Op op) { return table().forms[static_cast<u8>(op)]; }

Level complete_until(Op op) { return table().complete[static_cast<u8>(op)]; }

Level level_of(Special special) { return table().specials[static_cast<u8>(special)]; }

}  // namespace ptxkit::detail
