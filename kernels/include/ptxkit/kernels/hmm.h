// Hidden Markov models: the likelihood of each sequence in a batch, and its most likely path of states.
//
//   PTXKIT_TRY(plan, ViterbiPlan::create(device, {.batch = 64, .steps = 512, .states = 9}));
//   PTXKIT_TRY(workspace, device.allocate<std::byte>(plan.workspace_bytes()));
//   const HmmInputs inputs{.log_start = start, .log_trans = trans, .log_emit = emit};
//   PTXKIT_RETURN_IF_ERROR(plan.run(stream, inputs, path, score, workspace));
//
// All values are natural logarithms, and -inf is a zero probability. `docs/operations/hmm.md` has the rest.
#pragma once

#include <memory>
#include <span>

#include <ptxkit/kernels/workspace.h>
#include <ptxkit/runtime.h>

namespace ptxkit {

namespace kernels {
class ChainPlan;
}

struct HmmShape {
  s64 batch = 1;   // below 2^31
  s64 steps = 0;   // below 2^31
  s64 states = 0;  // below 2^16
};

struct HmmInputs {
  DevicePtr<const f32> log_start;  // [states]
  DevicePtr<const f32> log_trans;  // [from, to]
  DevicePtr<const f32> log_emit;   // [batch, steps, states]
  DevicePtr<const s32> lengths{};  // [batch], clamped to 0..steps; null if every sequence has all the steps
};

// The same on the host, where a length out of range is an error.
struct HmmHostInputs {
  std::span<const f32> log_start;
  std::span<const f32> log_trans;
  std::span<const f32> log_emit;
  std::span<const s32> lengths{};
};

// `log_likelihood[batch]` sums over all paths. It is 0 for an empty sequence, and -inf for an impossible one.
class HmmForwardPlan {
 public:
  static absl::StatusOr<HmmForwardPlan> create(const Device& device, const HmmShape& shape);
  [[nodiscard]] std::size_t workspace_bytes() const;
  absl::Status run(const Stream& stream, const HmmInputs& inputs, DevicePtr<f32> log_likelihood,
                   Workspace workspace) const;

 private:
  explicit HmmForwardPlan(std::shared_ptr<const kernels::ChainPlan> plan) : plan_(std::move(plan)) {}

  std::shared_ptr<const kernels::ChainPlan> plan_;
};

// `path[batch, steps]` is the best path, with ties to the lowest state, and `score[batch]` its
// log-probability. A path is -1 past its length, and throughout if the sequence is impossible.
class ViterbiPlan {
 public:
  static absl::StatusOr<ViterbiPlan> create(const Device& device, const HmmShape& shape);
  [[nodiscard]] std::size_t workspace_bytes() const;
  absl::Status run(const Stream& stream, const HmmInputs& inputs, DevicePtr<s32> path, DevicePtr<f32> score,
                   Workspace workspace) const;

 private:
  explicit ViterbiPlan(std::shared_ptr<const kernels::ChainPlan> plan) : plan_(std::move(plan)) {}

  std::shared_ptr<const kernels::ChainPlan> plan_;
};

// These plan, run and wait.
absl::Status hmm_forward(const Stream& stream, const HmmShape& shape, const HmmInputs& inputs,
                         DevicePtr<f32> log_likelihood);
absl::Status viterbi(const Stream& stream, const HmmShape& shape, const HmmInputs& inputs,
                     DevicePtr<s32> path, DevicePtr<f32> score);

// The formulas on the CPU, in `double`.
absl::Status hmm_forward_reference(const HmmShape& shape, const HmmHostInputs& inputs,
                                   std::span<f32> log_likelihood);
absl::Status viterbi_reference(const HmmShape& shape, const HmmHostInputs& inputs, std::span<s32> path,
                               std::span<f32> score);

}  // namespace ptxkit
