// The launches of the forward algorithm and of Viterbi's, for the public plans of both HMMs and CRFs.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "common/planning.h"
#include "hmm/layout.h"

namespace ptxkit::kernels {

struct ChainTuning {
  std::variant<TeamLayout, TileLayout> steps;
  TeamLayout backtrace;
};

// The shape must have passed its check.
[[nodiscard]] ChainTuning default_tuning(const Device& device, const HmmShape& shape);

class ChainPlan {
 public:
  static absl::StatusOr<ChainPlan> create(const Device& device, const HmmShape& shape, Paths paths,
                                          const std::optional<ChainTuning>& tuning = {});

  [[nodiscard]] std::size_t workspace_bytes() const { return layout_.bytes(); }

  // `path` is ignored for `Paths::sum`.
  absl::Status run(const Stream& stream, const HmmInputs& inputs, DevicePtr<s32> path, DevicePtr<f32> score,
                   Workspace workspace) const;

 private:
  struct Launch {
    Function<ChainArgs> function;
    s64 blocks = 0;
    s64 shared_bytes = 0;
  };

  ChainPlan(const HmmShape& shape, Paths paths) : shape_(shape), paths_(paths) {}

  absl::Status add_steps(const Device& device, TeamLayout team);
  absl::Status add_steps(const Device& device, TileLayout tile);
  absl::Status add_backtrace(const Device& device, TeamLayout team);
  absl::Status add_teams(const Device& device, const Function<ChainArgs>& function, TeamLayout team);

  HmmShape shape_;
  Paths paths_;
  std::vector<Launch> launches_;

  WorkspaceLayout layout_;
  WorkspacePart<f32> trellis_, incoming_, weights_;
  WorkspacePart<ColumnSummary> columns_;
  WorkspacePart<RollCall> roll_call_;
  WorkspacePart<u64> finished_;
  WorkspacePart<u32> peaks_;
  int pitch_ = 0;         // of the trellis
  s64 zeroed_words_ = 0;  // from `roll_call_` to the end of `peaks_`
};

}  // namespace ptxkit::kernels
