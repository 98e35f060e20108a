// One call of an operation, without its data: all that a plan depends on.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>

#include "registry/array.h"

namespace ptxkit::registry {

// A scalar. Integers are held as `s64` or `u64`, by their sign.
using Number = std::variant<s64, u64, f64>;

[[nodiscard]] std::string to_string(const Number& number);

struct Problem {
  // A dimension, or an integer scalar. `rows` is the product of a pattern's "...", and an optional dimension
  // that was left out is 1.
  [[nodiscard]] s64 size(std::string_view name) const;

  // A scalar, which is known to fit the type that the operation declares for it.
  template <class T>
  [[nodiscard]] T scalar(std::string_view name) const {
    return std::visit([](auto value) { return static_cast<T>(value); }, number(name));
  }
  [[nodiscard]] const Number& number(std::string_view name) const;

  // Whether an optional input is given.
  [[nodiscard]] bool has(std::string_view input) const { return optional_inputs.contains(input); }

  // The element type of the inputs that accept several.
  Type type = Type::f32;

  std::map<std::string, s64, std::less<>> dimensions;
  std::map<std::string, Number, std::less<>> scalars;
  std::set<std::string, std::less<>> optional_inputs;

  // What "..." or an optional dimension stands for, where that is not one dimension. Empty if left out.
  std::optional<Shape> leading;
};

}  // namespace ptxkit::registry
