// The builder function of `q6k_gemv`.
#pragma once

#include <ptxkit/ptxir/module.h>

#include "q6k/layout.h"

namespace ptxkit::kernels {

// Its parameters are w, x, y, the number of rows, the Q6_K blocks in a row, and the rows of a thread block.
using Q6kKernel = Kernel<DevicePtr<const u8>, DevicePtr<const f32>, DevicePtr<f32>, u64, u32, u32>;

absl::StatusOr<Q6kKernel> build_q6k_gemv(const Q6kLayout& layout, Target target);

}  // namespace ptxkit::kernels
