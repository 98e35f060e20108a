// How a warp's registers hold the matrices of `mma` and `wmma`. The ISA fixes this for `mma`. It leaves
// `wmma` open, so its fragments are tiles of those.
#pragma once

#include <ptxkit/ptxir/detail/ir.h>

namespace ptxkit::sim {

// A is m x k, B is k x n, and the accumulators C and D are m x n.
struct MatrixShape {
  int m = 0, n = 0, k = 0;
};

// Needs a modifier such as `.m16n8k16`.
MatrixShape shape_of(const detail::Modifiers& modifiers);

struct MatrixPosition {
  int row = 0, column = 0;
};

struct Fragment {
  enum class Role : u8 { a, b, accumulator };

  Role role{};
  MatrixShape shape;
  Type type{};  // of an element

  [[nodiscard]] int element_bits() const;
  [[nodiscard]] int elements_per_register() const { return std::max(32 / element_bits(), 1); }

  // Where a lane's element belongs. They count from the low bits of its first register. The f16 operands of
  // `wmma` have more registers than they need, and repeat.
  [[nodiscard]] MatrixPosition locate(int lane, int element) const;
};

}  // namespace ptxkit::sim
