// Builds a kernel for a polynomial that is known only at run time. Its coefficients become constants.
//
//   run_time_example [COEFFICIENT...]    from the highest power down
#include <cmath>
#include <cstdio>
#include <vector>

#include <absl/strings/numbers.h>

#include <ptxkit/builders.h>
#include <ptxkit/emit.h>
#include <ptxkit/runtime.h>
#include <ptxkit/sim/simulator.h>

using namespace ptxkit;

absl::Status run(const std::vector<f32>& coefficients) {
  // The C++ loop runs while building, and leaves one `fma` for each coefficient.
  const auto polynomial = [&](KernelBuilder& k, Global<f32> values) {
    const Val i = k.thread_id().x;
    const Val<f32> x = values[i];
    Var sum = k.var(0.0f);
    for (const f32 coefficient : coefficients) sum = fma(sum, x, coefficient);
    values[i] = sum;
  };

  PTXKIT_TRY(device, gpu_or_simulator());
  PTXKIT_TRY(kernel, build("polynomial", polynomial, device.target()));
  std::printf("%s\n", emit_ptx(kernel).c_str());

  const std::vector<f32> points = {-1, 0, 0.5, 2};
  PTXKIT_TRY(values, device.upload(points));
  PTXKIT_TRY(function, device.load(kernel));
  PTXKIT_RETURN_IF_ERROR(function.launch({.grid = 1, .block = points.size()}, values));
  PTXKIT_TRY(results, values.download());

  for (std::size_t i = 0; i < points.size(); ++i) {
    f32 expected = 0;
    for (const f32 coefficient : coefficients) expected = std::fma(expected, points[i], coefficient);
    std::printf("p(%g) = %g on %s\n", points[i], results[i], device.name().c_str());
    if (results[i] != expected) return absl::InternalError("the host disagrees");
  }
  return absl::OkStatus();
}

int main(int argc, char** argv) {
  std::vector<f32> coefficients;
  for (int i = 1; i < argc; ++i) {
    if (absl::SimpleAtof(argv[i], &coefficients.emplace_back()) && std::isfinite(coefficients.back()))
      continue;
    std::fprintf(stderr, "'%s' is not a finite number\n", argv[i]);
    return 2;
  }
  const absl::Status status = run(argc > 1 ? coefficients : std::vector<f32>{2, -3, 1});
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
