// How a row is spread over the registers of a group of threads, and which way suits a shape.
#pragma once

#include <algorithm>
#include <vector>

#include <ptxkit/kernels/softmax.h>

namespace ptxkit::kernels {

struct SoftmaxLayout {
  int threads = 32;       // for a row, in each block: a power of two
  int cluster = 1;        // blocks for a row
  int vectors = 1;        // in each thread
  int width = 4;          // elements in a vector: 16 bytes of them, or 1
  bool is_split = false;  // the group takes one piece of a row

  [[nodiscard]] int group() const { return threads * cluster; }
  [[nodiscard]] s64 capacity() const { return s64{group()} * vectors * width; }

  // Rows share a block if they take a warp or less.
  [[nodiscard]] int block() const { return threads <= kWarpSize ? 128 : threads; }
  [[nodiscard]] int rows_per_block() const { return block() / threads; }
};

struct SoftmaxPlanner {
  static SoftmaxLayout choose(const Device& device, SoftmaxKind kind, const SoftmaxShape& shape, Type type);

  // The layouts that are worth timing.
  static std::vector<SoftmaxLayout> candidates(const Device& device, const SoftmaxShape& shape, Type type);

  template <class T>
  static absl::StatusOr<SoftmaxPlan<T>> create(const Device& device, SoftmaxKind kind,
                                               const SoftmaxShape& shape, const SoftmaxLayout& layout);
};

}  // namespace ptxkit::kernels
