// `ssm_scan_cpu` beside scalar `float` loops in either order. The arguments are the states and the steps.
#include <algorithm>
#include <cmath>
#include <vector>

#include <benchmark/benchmark.h>

#include <ptxkit/kernels/ssm.h>

namespace ptxkit {
namespace {

struct Scan {
  explicit Scan(const benchmark::State& state)
      : states(state.range(0)),
        steps(state.range(1)),
        a(states, 0.9f),
        b(states * steps, 0.5f),
        c(states, 2.0f),
        x(steps, 1.0f),
        y(steps),
        h(states) {}

  s64 states, steps;
  std::vector<f32> a, b, c, x, y, h;
};

void scalar_by_step(Scan& scan) {
  std::ranges::fill(scan.h, 0.0f);
  for (s64 t = 0; t < scan.steps; ++t) {
    const f32 x = scan.x[t];
    f32 sum = 0;
    for (s64 i = 0; i < scan.states; ++i) {
      const f32 h = scan.a[i] * scan.h[i] + scan.b[i * scan.steps + t] * x;
      scan.h[i] = h;
      sum += scan.c[i] * h;
    }
    scan.y[t] = sum;
  }
}

void scalar_by_state(Scan& scan) {
  std::ranges::fill(scan.y, 0.0f);
  for (s64 i = 0; i < scan.states; ++i) {
    const f32 a = scan.a[i];
    const f32 c = scan.c[i];
    f32 h = 0;
    for (s64 t = 0; t < scan.steps; ++t) {
      h = a * h + scan.b[i * scan.steps + t] * scan.x[t];
      scan.y[t] += c * h;
    }
  }
}

void simd(Scan& scan) {
  ssm_scan_cpu({.states = scan.states, .steps = scan.steps}, scan.a, scan.b, scan.c, scan.x, scan.y)
      .IgnoreError();
}

void ssm(benchmark::State& state, void (*run)(Scan&)) {
  Scan scan(state);
  for ([[maybe_unused]] auto pass : state) {
    run(scan);
    benchmark::ClobberMemory();
  }
  const f32 settled = 10.0f * static_cast<f32>(scan.states);  // c b x / (1 - a) of each state
  if (std::abs(scan.y.back() / settled - 1) > 1e-5f) state.SkipWithError("the result is wrong");
  state.SetItemsProcessed(static_cast<s64>(state.iterations()) * scan.states * scan.steps);
}

BENCHMARK_CAPTURE(ssm, scalar_by_step, scalar_by_step)->ArgsProduct({{16, 64}, {1000, 4096}});
BENCHMARK_CAPTURE(ssm, scalar_by_state, scalar_by_state)->ArgsProduct({{16, 64}, {1000, 4096}});
BENCHMARK_CAPTURE(ssm, simd, simd)->ArgsProduct({{16, 64}, {1000, 4096}});

}  // namespace
}  // namespace ptxkit
