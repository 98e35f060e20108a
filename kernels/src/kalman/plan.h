// Makes a `KalmanPredictPlan`, with the choice that benchmarks and tests vary.
#pragma once

#include <optional>

#include <ptxkit/kernels/kalman.h>

#include "kalman/kernels.h"

namespace ptxkit::kernels {

struct KalmanPlanner {
  // For `n` from 1 to `kKalmanMostStagedRows`.
  [[nodiscard]] static KalmanStaging choose_staging(int n);

  static absl::StatusOr<KalmanPredictPlan> create(const Device& device, const KalmanPredictShape& shape,
                                                  std::optional<int> filters_per_block);
};

}  // namespace ptxkit::kernels
