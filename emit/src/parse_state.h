// What the parts of the parser share while they read one module.
#pragma once

#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "lexer.h"
#include "scopes.h"

namespace ptxkit::emit {

// Appends `element`, and returns its index.
template <class T>
u32 append(std::vector<T>& elements, std::type_identity_t<T> element) {
  elements.push_back(std::move(element));
  return static_cast<u32>(elements.size() - 1);
}

struct ParseState {
  explicit ParseState(std::string_view text) : lexer(text), scopes(lexer) {}

  // Adds the comments that the lexer has passed to the top level of the module.
  void keep_comments_as_items() {
    for (const Comment& comment : lexer.comments()) {
      ir.items.push_back({detail::Item::Kind::comment, append(ir.texts, std::string(comment.text))});
    }
    lexer.comments().clear();
  }

  // Counts the names that `name<count>` stands for where each needs memory, which is everywhere but in
  // `.reg`. Fails, and returns false, once a module has too many.
  bool may_expand(const Token& name, u32 count) {
    constexpr u64 kMostNames = 1 << 16;
    constexpr std::size_t kLongestName = 256;
    expanded_names += count;
    if (expanded_names <= kMostNames && name.text.size() <= kLongestName) return true;
    lexer.fail(name.position,
               "a module may have 65536 variables and branch targets written as name<count>, "
               "with names of up to 256 characters; use an array or a list");
    return false;
  }

  Lexer lexer;
  Scopes scopes;
  detail::Ir ir;
  absl::flat_hash_map<std::string_view, u32> function_ids;  // also of those declared inside a body
  u64 expanded_names = 0;
};

}  // namespace ptxkit::emit
