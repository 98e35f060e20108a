// What each name means at the current point of the text.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "lexer.h"

namespace ptxkit::emit {

struct Symbol {
  enum class Kind : u8 {
    registers,  // Function::register_sets[id]
    variable,   // Ir::variables[id + number]
    function,   // Ir::functions[id]
    label,      // Function::labels[id]
  };

  Kind kind{};
  u32 id = 0;
  u32 number = 0;  // the 7 of %r7, if it was declared as %r<8>
};

// Names must outlive this. A declaration costs the same whether it has one name or billions.
class Scopes {
 public:
  // Reports its errors to `lexer`.
  explicit Scopes(Lexer& lexer) : lexer_(lexer) {}

  void open(TextPosition position);
  void close();

  // 0 at the top level of the module.
  [[nodiscard]] std::size_t depth() const { return scopes_.size(); }

  // Declares `name`, or with a `count` the names `name0`, `name1` and so on.
  void declare(const Token& name, Symbol symbol, std::optional<u32> count = std::nullopt);

  [[nodiscard]] std::optional<Symbol> find(std::string_view name) const;

  // A label may be used before it is bound, so a use gets a number now and its label when a scope closes.
  u32 use_label(const Token& name);

  // The label of each use since the last call. Fails if one has none.
  std::vector<u32> take_label_uses();

 private:
  // A name is either whole, or the prefix of numbered ones; the two live apart.
  enum class Table : u8 {
    names,
    ranges,        // `number` is the count
    lowest_names,  // of whole names that end in a number: `number` is the lowest in the scope
  };

  struct Binding {
    std::string_view name;
    Table table{};
    Symbol symbol;
    u32 line = 0;
    u32 hidden = detail::kNone;  // the binding of the same name that this one hides
  };

  struct Scope {
    std::size_t first_binding = 0;
    std::size_t first_label_use = 0;
  };

  struct LabelUse {
    Token name;
    u32 label = detail::kNone;
    u32 previous = detail::kNone;  // the last use before it of the same name that has no label yet
  };

  [[nodiscard]] u32 innermost(Table table, std::string_view name) const;
  [[nodiscard]] u32 in_this_scope(u32 binding) const;
  [[nodiscard]] u32 range_with(std::string_view prefix, u32 number) const;
  [[nodiscard]] u32 clash_with(std::string_view name, std::optional<u32> count) const;
  void bind(Table table, std::string_view name, Symbol symbol, u32 line);
  void resolve_uses_of(const Binding& label);

  Lexer& lexer_;
  std::vector<Scope> scopes_;
  std::vector<Binding> bindings_;  // a stack, so a later binding is never in an outer scope
  absl::flat_hash_map<std::string_view, u32> innermost_[3];
  std::vector<LabelUse> label_uses_;
  absl::flat_hash_map<std::string_view, u32> last_open_use_;
};

}  // namespace ptxkit::emit
