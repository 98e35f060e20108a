// Opens NVIDIA GPUs. The driver, libcuda.so.1, is loaded at the first call, so a program builds and starts
// without it. With no driver or no GPU, the error has the code `kUnavailable` and says which it is.
//
//   PTXKIT_TRY(device, open_gpu());
#pragma once

#include <ptxkit/runtime/device.h>

namespace ptxkit {

// At least 1, or else an error.
[[nodiscard]] absl::StatusOr<int> gpu_count();

// Shares the GPU's primary context, as the CUDA runtime and PyTorch do, so their pointers and streams work.
[[nodiscard]] absl::StatusOr<Device> open_gpu(int index = 0);

// Uses the context that is current on this thread, which must outlive the device.
[[nodiscard]] absl::StatusOr<Device> adopt_current_context();

}  // namespace ptxkit
