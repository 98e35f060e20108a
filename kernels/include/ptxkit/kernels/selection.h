// The largest elements of each row. The order is descending, with NaN above all, -0 equal to +0, and ties
// going to the lowest index.
//
//   PTXKIT_TRY(plan, TopkPlan::create(device, {.rows = 64, .n = 131072, .k = 8}));
//   PTXKIT_RETURN_IF_ERROR(plan.run(stream, logits, values, indices, workspace));
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include <ptxkit/kernels/workspace.h>
#include <ptxkit/runtime.h>

namespace ptxkit {

namespace kernels {
class TopkLaunch;
class ArgmaxLaunch;
}  // namespace kernels

// `x` is `[rows, n]`, and `values` and `indices` are `[rows, k]`, where `k <= n < 2^31`.
struct TopkShape {
  s64 rows = 1;
  s64 n = 0;
  s64 k = 0;
};

class TopkPlan {
 public:
  static absl::StatusOr<TopkPlan> create(const Device& device, const TopkShape& shape);

  [[nodiscard]] std::size_t workspace_bytes() const;

  // Neither allocates nor synchronises. The values are copied bit for bit, and must not overlap `x`.
  absl::Status run(const Stream& stream, DevicePtr<const f32> x, DevicePtr<f32> values,
                   DevicePtr<s32> indices, Workspace workspace) const;

 private:
  explicit TopkPlan(std::shared_ptr<const kernels::TopkLaunch> launch) : launch_(std::move(launch)) {}

  std::shared_ptr<const kernels::TopkLaunch> launch_;
};

// Plans, runs and waits.
absl::Status topk(const Stream& stream, const TopkShape& shape, DevicePtr<const f32> x, DevicePtr<f32> values,
                  DevicePtr<s32> indices);

absl::Status topk_reference(const TopkShape& shape, std::span<const f32> x, std::span<f32> values,
                            std::span<s32> indices);

// `x` is `[rows, n]`, and `indices` is `[rows]`, where `1 <= n < 2^31`.
struct ArgmaxShape {
  s64 rows = 1;
  s64 n = 0;
};

class ArgmaxPlan {
 public:
  static absl::StatusOr<ArgmaxPlan> create(const Device& device, const ArgmaxShape& shape);

  [[nodiscard]] std::size_t workspace_bytes() const;

  // Neither allocates nor synchronises.
  absl::Status run(const Stream& stream, DevicePtr<const f32> x, DevicePtr<s32> indices,
                   Workspace workspace) const;

 private:
  explicit ArgmaxPlan(std::shared_ptr<const kernels::ArgmaxLaunch> launch) : launch_(std::move(launch)) {}

  std::shared_ptr<const kernels::ArgmaxLaunch> launch_;
};

// Plans, runs and waits.
absl::Status argmax(const Stream& stream, const ArgmaxShape& shape, DevicePtr<const f32> x,
                    DevicePtr<s32> indices);

absl::Status argmax_reference(const ArgmaxShape& shape, std::span<const f32> x, std::span<s32> indices);

}  // namespace ptxkit
