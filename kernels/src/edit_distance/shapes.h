// The checks that the plan and the reference share.
#pragma once

#include <ptxkit/kernels/edit_distance.h>

namespace ptxkit::kernels {

absl::Status check_shape(const EditDistanceShape& shape);

// OK if the arrays of a call have the type that the shape names.
absl::Status check_symbol_type(const EditDistanceShape& shape, Type given);

}  // namespace ptxkit::kernels
