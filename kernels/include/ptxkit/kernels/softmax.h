// Softmax and its relatives over the rows of a matrix of `f32`, `f16` or `bf16`, computed in `f32`.
//
//   PTXKIT_RETURN_IF_ERROR(softmax(stream, {.rows = 64, .n = 50257}, logits, probabilities));
//
//   PTXKIT_TRY(plan, SoftmaxPlan<f16>::create(device, SoftmaxKind::log_softmax, shape));
//   PTXKIT_RETURN_IF_ERROR(plan.run(stream, x, y, workspace));
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

#include <ptxkit/kernels/workspace.h>
#include <ptxkit/runtime.h>

namespace ptxkit {

namespace kernels {
struct SoftmaxPlanner;
}

enum class SoftmaxKind : u8 {
  softmax,      // y = exp(x) / sum(exp(x))
  log_softmax,  // y = x - logsumexp(x)
  softmin,      // y = softmax(-x)
  logsumexp,    // y = log(sum(exp(x))), one element for each row
};

struct SoftmaxShape {
  s64 rows = 1;
  s64 n = 0;
};

template <class T>
concept SoftmaxElement = detail::OneOf<T, f32, f16, bf16>;

template <SoftmaxElement T = f32>
class SoftmaxPlan {
 public:
  [[nodiscard]] static absl::StatusOr<SoftmaxPlan> create(const Device& device, SoftmaxKind kind,
                                                          const SoftmaxShape& shape);

  [[nodiscard]] std::size_t workspace_bytes() const;

  // Neither allocates nor synchronises. `y` may be `x`, except for `logsumexp`; no other overlap is allowed.
  absl::Status run(const Stream& stream, DevicePtr<const T> x, DevicePtr<T> y, Workspace workspace) const;

 private:
  struct Kernels;
  friend kernels::SoftmaxPlanner;
  explicit SoftmaxPlan(std::shared_ptr<const Kernels> loaded) : kernels_(std::move(loaded)) {}

  std::shared_ptr<const Kernels> kernels_;
};

// Each plans, runs and waits. For halves, name the type: `softmax<f16>(...)`.
template <SoftmaxElement T = f32>
absl::Status softmax(const Stream& stream, const SoftmaxShape& shape,
                     std::type_identity_t<DevicePtr<const T>> x, std::type_identity_t<DevicePtr<T>> y);
template <SoftmaxElement T = f32>
absl::Status log_softmax(const Stream& stream, const SoftmaxShape& shape,
                         std::type_identity_t<DevicePtr<const T>> x, std::type_identity_t<DevicePtr<T>> y);
template <SoftmaxElement T = f32>
absl::Status softmin(const Stream& stream, const SoftmaxShape& shape,
                     std::type_identity_t<DevicePtr<const T>> x, std::type_identity_t<DevicePtr<T>> y);
template <SoftmaxElement T = f32>
absl::Status logsumexp(const Stream& stream, const SoftmaxShape& shape,
                       std::type_identity_t<DevicePtr<const T>> x, std::type_identity_t<DevicePtr<T>> y);

// On the CPU, in `double`.
template <SoftmaxElement T = f32>
absl::Status softmax_reference(SoftmaxKind kind, const SoftmaxShape& shape,
                               std::type_identity_t<std::span<const T>> x,
                               std::type_identity_t<std::span<T>> y);

}  // namespace ptxkit
