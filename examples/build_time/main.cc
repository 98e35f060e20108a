// Launches kernels whose PTX was made at build time. This program does not link the builder.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

#include <ptxkit/runtime.h>
#include <ptxkit/sim/simulator.h>

#include "my_kernels.h"

using namespace ptxkit;

absl::Status run() {
  constexpr u32 kCount = 1000;
  std::vector<f32> values(kCount);
  std::iota(values.begin(), values.end(), 0.0f);

  PTXKIT_TRY(device, gpu_or_simulator());
  PTXKIT_TRY(x, device.upload(values));
  PTXKIT_TRY(y, device.upload(values));
  PTXKIT_TRY(saxpy, device.load(my_kernels::saxpy));
  PTXKIT_TRY(clamp_to, device.load(my_kernels::clamp_to));
  PTXKIT_RETURN_IF_ERROR(saxpy.launch({.grid = 4}, 2.0f, x, y, kCount));
  PTXKIT_RETURN_IF_ERROR(clamp_to.launch({.grid = 4, .block = 256}, Interval{10, 2000}, y, kCount));
  PTXKIT_TRY(result, y.download());

  for (f32& value : values) value = std::clamp(3 * value, 10.0f, 2000.0f);
  if (result != values) return absl::InternalError("the result is wrong");
  std::printf("saxpy and clamp_to are right on %s\n", device.name().c_str());
  return absl::OkStatus();
}

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
