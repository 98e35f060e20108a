// The product of a matrix of 6-bit weights, in GGUF's Q6_K format, and a vector of `f32`.
//
//   PTXKIT_RETURN_IF_ERROR(q6k_gemv(stream, {.rows = 4096, .cols = 14336}, w, x, y));
//
//   PTXKIT_TRY(plan, Q6kGemvPlan::create(device, shape));
//   PTXKIT_RETURN_IF_ERROR(plan.run(stream, w, x, y, workspace));
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <ptxkit/kernels/workspace.h>
#include <ptxkit/runtime.h>

namespace ptxkit {

namespace kernels {
struct Q6kPlanner;
}

// A row is a run of blocks, each of which packs this many weights into this many bytes.
inline constexpr int kQ6kBlockWeights = 256;
inline constexpr int kQ6kBlockBytes = 210;

struct Q6kGemvShape {
  s64 rows = 1;
  s64 cols = 0;  // a multiple of `kQ6kBlockWeights`
};

class Q6kGemvPlan {
 public:
  [[nodiscard]] static absl::StatusOr<Q6kGemvPlan> create(const Device& device, const Q6kGemvShape& shape);

  [[nodiscard]] std::size_t workspace_bytes() const;

  // `y = w x`. Neither allocates nor synchronises. `y` must not overlap the inputs.
  absl::Status run(const Stream& stream, DevicePtr<const u8> w, DevicePtr<const f32> x, DevicePtr<f32> y,
                   Workspace workspace) const;

 private:
  struct Kernels;
  friend kernels::Q6kPlanner;
  explicit Q6kGemvPlan(std::shared_ptr<const Kernels> loaded) : kernels_(std::move(loaded)) {}

  std::shared_ptr<const Kernels> kernels_;
};

// Plans, runs and waits.
absl::Status q6k_gemv(const Stream& stream, const Q6kGemvShape& shape, DevicePtr<const u8> w,
                      DevicePtr<const f32> x, DevicePtr<f32> y);

// On the CPU, in `double`.
absl::Status q6k_gemv_reference(const Q6kGemvShape& shape, std::span<const u8> w, std::span<const f32> x,
                                std::span<f32> y);

}  // namespace ptxkit
