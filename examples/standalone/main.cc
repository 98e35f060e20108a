// Runs the kernel of kernels.cc on a GPU, or else on the simulator, where a race would fail it too.
#include <cstdio>
#include <vector>

#include <ptxkit/runtime.h>
#include <ptxkit/sim.h>

#include "norms.h"

using namespace ptxkit;

absl::Status run() {
  // 400 times the same number have 20 times its length.
  constexpr int kCols = 400;
  std::vector<f32> matrix;
  for (const f32 value : {1.0f, -2.0f, 0.25f}) matrix.insert(matrix.end(), kCols, value);
  const std::vector<f32> expected = {20, 40, 5};

  PTXKIT_TRY(device, gpu_or_simulator({.sanitize = true}));
  PTXKIT_TRY(row_norm, device.load(norms::row_norm));
  PTXKIT_TRY(x, device.upload(matrix));
  PTXKIT_TRY(lengths, device.allocate<f32>(expected.size()));
  PTXKIT_RETURN_IF_ERROR(row_norm.launch({.grid = lengths.size()}, x, lengths, kCols));
  PTXKIT_TRY(result, lengths.download());

  std::printf("%s: %g %g %g\n", device.name().c_str(), result[0], result[1], result[2]);
  return result == expected ? absl::OkStatus() : absl::InternalError("the lengths are wrong");
}

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
