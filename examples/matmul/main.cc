// Checks the matrix product of matmul.cc on the simulator, for wrong values, races and bank conflicts. Where
// there is a GPU, it then checks and times a large product there.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include <absl/strings/str_cat.h>

#include <ptxkit/runtime.h>
#include <ptxkit/sim.h>

#include "matmul.h"

using namespace ptxkit;

namespace {

struct Shape {
  s64 m, n, depth;
};

std::vector<f16> random_halves(s64 count, std::mt19937& random) {
  std::uniform_real_distribution<f64> uniform(-1, 1);
  std::vector<f16> values(count);
  for (f16& value : values) value = f16(uniform(random));
  return values;
}

// Compares every `stride`th element with a sum in double.
absl::Status check(Shape shape, const std::vector<f16>& a, const std::vector<f16>& b,
                   const std::vector<f16>& c, s64 stride) {
  for (s64 i = 0; i < shape.m * shape.n; i += stride) {
    const s64 row = i / shape.n;
    const s64 col = i % shape.n;
    f64 sum = 0;
    for (s64 d = 0; d < shape.depth; ++d)
      sum += f64{f32(a[row * shape.depth + d])} * f32(b[d * shape.n + col]);
    const f32 got = f32(c[i]);
    if (std::abs(got - sum) <= 1e-3 * (1 + std::abs(sum))) continue;
    return absl::InternalError(absl::StrCat("C[", row, ",", col, "] is ", got, ", but should be ", sum));
  }
  return absl::OkStatus();
}

// Multiplies random matrices `runs` times, checks the result, and gives the median time.
absl::StatusOr<f64> multiply(const Device& device, Shape shape, int runs, s64 check_stride) {
  std::mt19937 random(1);
  const std::vector<f16> host_a = random_halves(shape.m * shape.depth, random);
  const std::vector<f16> host_b = random_halves(shape.depth * shape.n, random);
  PTXKIT_TRY(a, device.upload(host_a));
  PTXKIT_TRY(b, device.upload(host_b));
  PTXKIT_TRY(c, device.allocate<f16>(shape.m * shape.n));
  PTXKIT_TRY(kernel, build("matmul", matmul, device.target(), {.line_info = true}));
  PTXKIT_TRY(function, device.load(kernel));

  const LaunchConfig config = {.grid = {shape.n / kBlockN, shape.m / kBlockM}, .shared_bytes = kSharedBytes};
  std::vector<Event> marks;
  for (int run = 0; run <= runs; ++run) {
    if (run > 0) PTXKIT_RETURN_IF_ERROR(function.launch(config, a, b, c, shape.n, shape.depth));
    PTXKIT_TRY(mark, device.default_stream().record());
    marks.push_back(mark);
  }
  PTXKIT_TRY(host_c, c.download());
  PTXKIT_RETURN_IF_ERROR(check(shape, host_a, host_b, host_c, check_stride));

  std::vector<f64> times;
  for (int run = 0; run < runs; ++run) {
    PTXKIT_TRY(seconds, marks[run + 1].seconds_since(marks[run]));
    times.push_back(seconds);
  }
  std::ranges::sort(times);
  return times[runs / 2];
}

// A race or an undefined value fails the download.
absl::Status check_on_simulator() {
  PTXKIT_TRY(device, simulator({.sanitize = true, .profile = true}));
  const Shape around_the_stages = {2 * kBlockM, 2 * kBlockN, (kStages + 2) * kBlockK};
  const Shape one_slice = {kBlockM, kBlockN, kBlockK};
  for (const Shape shape : {around_the_stages, one_slice}) {
    PTXKIT_RETURN_IF_ERROR(multiply(device, shape, /*runs=*/1, /*check_stride=*/1).status());
  }
  PTXKIT_TRY(report, take_report(device));
  const u64 conflicts = report.profile->total.bank_conflicts;
  if (conflicts > 0) return absl::InternalError(absl::StrCat("there are ", conflicts, " bank conflicts"));
  std::printf("%s: correct, with no race and no bank conflict\n", device.name().c_str());
  return absl::OkStatus();
}

absl::Status time_on_gpu() {
  const absl::StatusOr<Device> device = open_gpu();
  if (absl::IsUnavailable(device.status()) || (device.ok() && device->target().sm < 80)) {
    std::puts("nothing is timed: that needs a GPU of sm_80 or later");
    return absl::OkStatus();
  }
  PTXKIT_RETURN_IF_ERROR(device.status());
  constexpr int kSize = 4096;
  PTXKIT_TRY(seconds, multiply(*device, {kSize, kSize, kSize}, /*runs=*/200, /*check_stride=*/4099));
  std::printf("%s: correct; %d^3 takes %.3f ms, which is %.0f TFLOP/s\n", device->name().c_str(), kSize,
              1e3 * seconds, 2e-12 * std::pow(kSize, 3) / seconds);
  return absl::OkStatus();
}

}  // namespace

int main() {
  absl::Status status = check_on_simulator();
  if (status.ok()) status = time_on_gpu();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
