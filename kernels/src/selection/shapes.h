// The checks that plans and references share.
#pragma once

#include <ptxkit/kernels/selection.h>

namespace ptxkit::kernels {

absl::Status check_shape(const TopkShape& shape);
absl::Status check_shape(const ArgmaxShape& shape);

}  // namespace ptxkit::kernels
