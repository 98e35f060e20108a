// The simulator's speed on a softmax of 4096 columns, in thread instructions a second of wall-clock time, on
// one and two host threads, and with the sanitizer.
#include <cmath>
#include <vector>

#include <benchmark/benchmark.h>

#include <ptxkit/sim.h>

namespace ptxkit {
namespace {

constexpr int kRows = 512;
constexpr int kColumns = 4096;
constexpr int kRowsInABlock = 8;

// A warp for each row, in three passes. It is text, so that the figure moves only with the simulator.
constexpr EmbeddedPtx kVariants[] = {{{75}, R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry softmax(.param .u64 input, .param .u64 output, .param .u32 columns) {
  .reg .b32 n, row, lane, j, step;
  .reg .b64 x, y, at;
  .reg .f32 value, other, top, sum;
  .reg .pred more;
  ld.param.u64 x, [input]; ld.param.u64 y, [output]; ld.param.u32 n, [columns];
  mov.u32 row, %ctaid.x; mov.u32 j, %ntid.y; mov.u32 lane, %tid.y; mad.lo.u32 row, row, j, lane;
  mul.lo.u32 row, row, n; mad.wide.u32 x, row, 4, x; mad.wide.u32 y, row, 4, y;
  mov.u32 lane, %tid.x; mov.f32 top, 0fff800000; mov.f32 sum, 0.0;

  mov.u32 j, lane; mov.u32 step, 16;
MAX:
  mad.wide.u32 at, j, 4, x; ld.global.f32 value, [at]; max.f32 top, top, value;
  add.u32 j, j, 32; setp.lt.u32 more, j, n; @more bra MAX;
WARP_MAX:
  shfl.sync.bfly.b32 other, top, step, 31, -1; max.f32 top, top, other;
  shr.u32 step, step, 1; setp.ne.u32 more, step, 0; @more bra WARP_MAX;

  mov.u32 j, lane; mov.u32 step, 16;
SUM:
  mad.wide.u32 at, j, 4, x; ld.global.f32 value, [at]; sub.f32 value, value, top;
  mul.f32 value, value, 0f3fb8aa3b; ex2.approx.ftz.f32 value, value; add.f32 sum, sum, value;
  add.u32 j, j, 32; setp.lt.u32 more, j, n; @more bra SUM;
WARP_SUM:
  shfl.sync.bfly.b32 other, sum, step, 31, -1; add.f32 sum, sum, other;
  shr.u32 step, step, 1; setp.ne.u32 more, step, 0; @more bra WARP_SUM;

  mov.u32 j, lane; rcp.rn.f32 sum, sum;
SCALE:
  mad.wide.u32 at, j, 4, x; ld.global.f32 value, [at]; sub.f32 value, value, top;
  mul.f32 value, value, 0f3fb8aa3b; ex2.approx.ftz.f32 value, value; mul.f32 value, value, sum;
  mad.wide.u32 at, j, 4, y; st.global.f32 [at], value;
  add.u32 j, j, 32; setp.lt.u32 more, j, n; @more bra SCALE;
})"}};
constexpr EmbeddedKernel<DevicePtr<const f32>, DevicePtr<f32>, u32> kSoftmax{"softmax", kVariants};

// A softmax that is ready to launch on its own simulator.
struct Workload {
  Device device;
  Function<DevicePtr<const f32>, DevicePtr<f32>, u32> function;
  Buffer<f32> x;
  Buffer<f32> y;

  static absl::StatusOr<Workload> make(SimulatorOptions options) {
    PTXKIT_TRY(device, simulator(std::move(options)));
    PTXKIT_TRY(function, device.load(kSoftmax));
    std::vector<f32> logits(std::size_t{kRows} * kColumns);
    for (std::size_t i = 0; i < logits.size(); ++i) logits[i] = 4 * std::sin(static_cast<f32>(i));
    PTXKIT_TRY(x, device.upload(logits));
    PTXKIT_TRY(y, device.allocate<f32>(logits.size()));
    return Workload{device, function, std::move(x), std::move(y)};
  }

  [[nodiscard]] absl::Status run() const {
    PTXKIT_RETURN_IF_ERROR(function.launch(
        {.grid = kRows / kRowsInABlock, .block = {kWarpSize, kRowsInABlock}}, x, y, kColumns));
    return device.synchronize();
  }
};

absl::StatusOr<u64> count_thread_instructions() {
  PTXKIT_TRY(workload, Workload::make({.profile = true}));
  PTXKIT_RETURN_IF_ERROR(workload.run());
  PTXKIT_TRY(report, take_report(workload.device));
  return report.profile->total.thread_instructions;
}

absl::Status measure(benchmark::State& state) {
  static const absl::StatusOr<u64> kCount = count_thread_instructions();
  PTXKIT_TRY(count, kCount);
  PTXKIT_TRY(workload,
             Workload::make({.sanitize = state.range(1) != 0, .threads = static_cast<int>(state.range(0))}));
  for ([[maybe_unused]] auto iteration : state) PTXKIT_RETURN_IF_ERROR(workload.run());
  state.counters["thread_instructions"] = {static_cast<f64>(count),
                                           benchmark::Counter::kIsIterationInvariantRate};
  return absl::OkStatus();
}

void softmax_on_simulator(benchmark::State& state) {
  if (const absl::Status status = measure(state); !status.ok())
    state.SkipWithError(status.ToString().c_str());
}

BENCHMARK(softmax_on_simulator)
    ->ArgNames({"host_threads", "sanitize"})
    ->ArgsProduct({{1, 2}, {0, 1}})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace ptxkit
