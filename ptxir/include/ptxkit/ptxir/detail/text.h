// Joins the pieces of a message. It is `absl::StrCat`, but also takes `std::string_view`, which some builds
// of abseil don't.
#pragma once

#include <string>
#include <string_view>

#include <absl/strings/str_cat.h>

namespace ptxkit::detail {

inline absl::string_view as_piece(std::string_view text) { return {text.data(), text.size()}; }

template <class T>
  requires(!std::is_same_v<T, std::string_view>)
const T& as_piece(const T& piece) {
  return piece;  // NOLINT(bugprone-return-const-ref-from-parameter): used within one expression
}

template <class... Pieces>
[[nodiscard]] std::string concat(const Pieces&... pieces) {
  return absl::StrCat(as_piece(pieces)...);
}

}  // namespace ptxkit::detail
