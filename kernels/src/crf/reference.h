// A CRF as a chain, and the limits of its shape.
#pragma once

#include <ptxkit/kernels/crf.h>

#include "hmm/reference.h"

namespace ptxkit::kernels {

absl::Status check_crf_shape(const CrfShape& shape);

// The number of scores that `crf_scores` writes, for a shape that has passed its check.
absl::StatusOr<s64> count_crf_scores(const CrfShape& shape);

[[nodiscard]] ReferenceChains crf_chains(const CrfShape& shape, const CrfHostInputs& inputs,
                                         std::span<const s32> lengths);

}  // namespace ptxkit::kernels
