// How `q6k_gemv` spreads a matrix over the GPU.
//
// A warp takes a strip of columns, whose part of x stays in its registers, and walks down the rows. The part
// of a row that lies in a strip is a segment. The warps of a thread block take the strips of the same rows.
#pragma once

#include <vector>

#include <ptxkit/kernels/q6k.h>

namespace ptxkit::kernels {

inline constexpr int kQ6kStripBlocks = 8;
inline constexpr int kQ6kWarpsPerSm = 16;  // leaves a thread 128 registers, half of them for x

// A segment in shared memory, in the 16-byte chunks that cover it wherever it starts.
inline constexpr int kQ6kStageBytes = kQ6kStripBlocks * kQ6kBlockBytes + 16;

struct Q6kLayout {
  [[nodiscard]] int shared_bytes() const { return warps * stages * kQ6kStageBytes; }

  int warps = 1;   // of a thread block
  int stages = 4;  // segments that a warp has in shared memory or on their way; at least 2
  int rows = 8;    // of a thread block; a lane keeps the sum of each, so at most 32
};

// OK, or an error that names what is wrong with the shape.
absl::Status check_q6k_shape(const Q6kGemvShape& shape);

// These take a shape that has passed its check.
struct Q6kPlanner {
  static Q6kLayout choose(const DeviceProperties& gpu, const Q6kGemvShape& shape);
  static std::vector<Q6kLayout> candidates(const DeviceProperties& gpu, const Q6kGemvShape& shape);
  static absl::StatusOr<Q6kGemvPlan> create(const Device& device, const Q6kGemvShape& shape,
                                            const Q6kLayout& layout);
};

}  // namespace ptxkit::kernels
