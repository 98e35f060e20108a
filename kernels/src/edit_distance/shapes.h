// The check that the plan and the reference share.
#pragma once

#include <ptxkit/kernels/edit_distance.h>

namespace ptxkit::kernels {

absl::Status check_shape(const EditDistanceShape& shape);

}  // namespace ptxkit::kernels
