// The checks of a shape, for the device and for the host.
#pragma once

#include <ptxkit/kernels/ssm.h>

namespace ptxkit::kernels {

absl::Status check_ssm_shape(const SsmScanShape& shape);

// The same, and that each array has the size that the shape gives it.
absl::Status check_ssm_arrays(const SsmScanShape& shape, std::span<const f32> a, std::span<const f32> b,
                              std::span<const f32> c, std::span<const f32> x, std::span<const f32> y);

}  // namespace ptxkit::kernels
