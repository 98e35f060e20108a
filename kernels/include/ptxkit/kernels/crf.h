// Linear-chain conditional random fields. The score of label `cur` at a position, after label `prev`, is
// `emit[cur] . x[b, t] + trans[prev, cur]`.
//
//   const CrfShape shape{.batch = 64, .steps = 512, .labels = 9, .features = 768};
//   PTXKIT_RETURN_IF_ERROR(crf_decode(stream, shape, {emit, trans, x}, lengths, {path, score,
//   log_partition}));
//
// `docs/operations/hmm.md` has the rest.
#pragma once

#include <memory>
#include <span>

#include <ptxkit/kernels/workspace.h>
#include <ptxkit/runtime.h>

namespace ptxkit {

struct CrfShape {
  s64 batch = 1;     // below 2^31
  s64 steps = 0;     // below 2^31
  s64 labels = 0;    // below 2^16
  s64 features = 0;  // below 2^31
};

struct CrfInputs {
  DevicePtr<const f32> emit;   // [labels, features]
  DevicePtr<const f32> trans;  // [prev, cur]; -inf forbids a transition
  DevicePtr<const f32> x;      // [batch, steps, features]
};

struct CrfDecoding {
  DevicePtr<s32> path;           // [batch, steps]: the best labels, as from `viterbi`
  DevicePtr<f32> score;          // [batch]: their score
  DevicePtr<f32> log_partition;  // [batch]: the logarithm of the sum of `exp(score)` over all labellings
};

// The same on the host.
struct CrfHostInputs {
  std::span<const f32> emit;
  std::span<const f32> trans;
  std::span<const f32> x;
};

struct CrfHostDecoding {
  std::span<s32> path;
  std::span<f32> score;
  std::span<f32> log_partition;
};

// `scores[batch, steps, prev, cur]`, at every position.
class CrfScoresPlan {
 public:
  static absl::StatusOr<CrfScoresPlan> create(const Device& device, const CrfShape& shape);
  [[nodiscard]] std::size_t workspace_bytes() const;
  absl::Status run(const Stream& stream, const CrfInputs& inputs, DevicePtr<f32> scores,
                   Workspace workspace) const;

 private:
  struct State;
  explicit CrfScoresPlan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// There is no transition into the first position. `lengths[batch]` is clamped to 0..steps, and is null if
// every sequence has all the steps.
class CrfDecodePlan {
 public:
  static absl::StatusOr<CrfDecodePlan> create(const Device& device, const CrfShape& shape);
  [[nodiscard]] std::size_t workspace_bytes() const;
  absl::Status run(const Stream& stream, const CrfInputs& inputs, DevicePtr<const s32> lengths,
                   const CrfDecoding& decoding, Workspace workspace) const;

 private:
  struct State;
  explicit CrfDecodePlan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// These plan, run and wait.
absl::Status crf_scores(const Stream& stream, const CrfShape& shape, const CrfInputs& inputs,
                        DevicePtr<f32> scores);
absl::Status crf_decode(const Stream& stream, const CrfShape& shape, const CrfInputs& inputs,
                        DevicePtr<const s32> lengths, const CrfDecoding& decoding);

// The formulas on the CPU, in `double`. `lengths` may be empty; a length out of range is an error.
absl::Status crf_scores_reference(const CrfShape& shape, const CrfHostInputs& inputs, std::span<f32> scores);
absl::Status crf_decode_reference(const CrfShape& shape, const CrfHostInputs& inputs,
                                  std::span<const s32> lengths, const CrfHostDecoding& decoding);

}  // namespace ptxkit
