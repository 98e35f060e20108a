#include "scopes.h"

#include <charconv>

#include <ptxkit/ptxir/detail/text.h>

#include "expressions.h"

namespace ptxkit::emit {
namespace {

using detail::concat;
using detail::kNone;

struct NumberedName {
  std::string_view prefix;
  u32 number = 0;
};

std::optional<NumberedName> split_number(std::string_view name) {
  std::size_t length = name.size();
  while (length > 0 && name[length - 1] >= '0' && name[length - 1] <= '9') --length;
  NumberedName split = {name.substr(0, length)};
  if (std::from_chars(name.data() + length, name.data() + name.size(), split.number).ec != std::errc{}) {
    return std::nullopt;
  }
  return split;
}

}  // namespace

void Scopes::open(TextPosition position) {
  if (depth() > kMaxNesting) lexer_.fail(position, concat("scopes nest more than ", kMaxNesting, " deep"));
  scopes_.push_back({bindings_.size(), label_uses_.size()});
}

void Scopes::close() {
  for (; bindings_.size() > scopes_.back().first_binding; bindings_.pop_back()) {
    const Binding& binding = bindings_.back();
    if (binding.table == Table::names && binding.symbol.kind == Symbol::Kind::label) resolve_uses_of(binding);
    auto& table = innermost_[static_cast<u8>(binding.table)];
    if (binding.hidden == kNone) {
      table.erase(binding.name);
    } else {
      table[binding.name] = binding.hidden;
    }
  }
  scopes_.pop_back();
}

void Scopes::declare(const Token& name, Symbol symbol, std::optional<u32> count) {
  // A function's own names may hide special registers.
  const bool may_hide = name.text.starts_with('%') && depth() > 0;
  if (name.text == "_" || (!may_hide && detail::is_reserved_name(name.text))) {
    return lexer_.fail(name.position, concat("PTX reserves the name ", name.describe(), "; choose another"));
  }
  if (const u32 clash = clash_with(name.text, count); clash != kNone) {
    return lexer_.fail(name.position,
                       concat(count ? "a name that starts with " : "", name.describe(),
                              " is already declared in this scope, on line ", bindings_[clash].line));
  }
  const u32 line = name.position.line;
  if (count) return bind(Table::ranges, name.text, {symbol.kind, symbol.id, *count}, line);
  bind(Table::names, name.text, symbol, line);
  if (const auto split = split_number(name.text)) {
    const u32 lowest = in_this_scope(innermost(Table::lowest_names, split->prefix));
    if (lowest == kNone || split->number < bindings_[lowest].symbol.number) {
      bind(Table::lowest_names, split->prefix, {.number = split->number}, line);
    }
  }
}

std::optional<Symbol> Scopes::find(std::string_view name) const {
  const u32 whole = innermost(Table::names, name);
  if (const auto split = split_number(name)) {
    const u32 range = range_with(split->prefix, split->number);
    if (range != kNone && (whole == kNone || range > whole)) {
      return Symbol{bindings_[range].symbol.kind, bindings_[range].symbol.id, split->number};
    }
  }
  if (whole == kNone) return std::nullopt;
  return bindings_[whole].symbol;
}

u32 Scopes::use_label(const Token& name) {
  const auto use = static_cast<u32>(label_uses_.size());
  u32& last = last_open_use_.try_emplace(name.text, kNone).first->second;
  label_uses_.push_back({.name = name, .previous = std::exchange(last, use)});
  return use;
}

std::vector<u32> Scopes::take_label_uses() {
  std::vector<u32> labels;
  labels.reserve(label_uses_.size());
  for (const LabelUse& use : label_uses_) {
    if (use.label == kNone && !lexer_.error()) {
      lexer_.fail(use.name.position,
                  concat(use.name.describe(),
                         " is neither declared above nor a label in this scope or one around it"));
    }
    labels.push_back(use.label);
  }
  label_uses_.clear();
  last_open_use_.clear();
  return labels;
}

u32 Scopes::innermost(Table table, std::string_view name) const {
  const auto& bindings = innermost_[static_cast<u8>(table)];
  const auto found = bindings.find(name);
  return found == bindings.end() ? kNone : found->second;
}

u32 Scopes::in_this_scope(u32 binding) const {
  return scopes_.empty() || binding >= scopes_.back().first_binding ? binding : kNone;
}

u32 Scopes::range_with(std::string_view prefix, u32 number) const {
  u32 range = innermost(Table::ranges, prefix);
  while (range != kNone && number >= bindings_[range].symbol.number) range = bindings_[range].hidden;
  return range;
}

// The binding in this scope that a new declaration would repeat.
u32 Scopes::clash_with(std::string_view name, std::optional<u32> count) const {
  const u32 same = in_this_scope(innermost(count ? Table::ranges : Table::names, name));
  if (same != kNone) return same;
  if (count) {
    const u32 lowest = in_this_scope(innermost(Table::lowest_names, name));
    return lowest != kNone && bindings_[lowest].symbol.number < *count ? lowest : kNone;
  }
  const auto split = split_number(name);
  return split ? in_this_scope(range_with(split->prefix, split->number)) : kNone;
}

void Scopes::bind(Table table, std::string_view name, Symbol symbol, u32 line) {
  u32& innermost = innermost_[static_cast<u8>(table)].try_emplace(name, kNone).first->second;
  const u32 hidden = std::exchange(innermost, static_cast<u32>(bindings_.size()));
  bindings_.push_back({name, table, symbol, line, hidden});
}

// The uses in the closing scope are the latest ones, and those of inner labels are gone by now.
void Scopes::resolve_uses_of(const Binding& label) {
  const auto found = last_open_use_.find(label.name);
  if (found == last_open_use_.end()) return;
  for (u32& use = found->second; use != kNone && use >= scopes_.back().first_label_use;
       use = label_uses_[use].previous) {
    label_uses_[use].label = label.symbol.id;
  }
}

}  // namespace ptxkit::emit
