// What the sanitizer and the profile cost on a softmax, on one host thread: `slowdown` is CPU time over that
// of the plain simulator in the same run, and `shadow_per_byte` is memory over the bytes that it touches.
#include <sys/resource.h>

#include <ctime>

#include <absl/strings/substitute.h>
#include <benchmark/benchmark.h>

#include <ptxkit/runtime.h>
#include <ptxkit/sim.h>

namespace ptxkit {
namespace {

constexpr int kRows = 8192;
constexpr int kColumns = 1024;
constexpr int kPerLane = kColumns / kWarpSize;

// One warp for each row, which it keeps in registers. Few instructions for each byte make this a hard case.
std::string softmax_ptx() {
  std::string ptx = absl::Substitute(R"(.version 7.0
.target sm_80
.address_size 64
.entry softmax(.param .u64 x, .param .u64 y) {
  .reg .f32 %v<$0>, %max, %sum, %other;
  .reg .u32 %row, %lane;
  .reg .u64 %x, %y, %offset;
  mov.u32 %row, %ctaid.x; mov.u32 %lane, %laneid;
  mul.wide.u32 %offset, %row, $1; mad.wide.u32 %offset, %lane, 16, %offset;
  ld.param.u64 %x, [x]; add.u64 %x, %x, %offset;
  ld.param.u64 %y, [y]; add.u64 %y, %y, %offset;
  mov.f32 %max, 0fFF800000; mov.f32 %sum, 0.0;
)",
                                     kPerLane, 4 * kColumns);
  const auto for_vectors = [&](const char* line) {
    for (int i = 0; i < kPerLane; i += 4)
      absl::SubstituteAndAppend(&ptx, line, i, i + 1, i + 2, i + 3, 128 * i);
  };
  const auto for_values = [&](const char* line) {
    for (int i = 0; i < kPerLane; ++i) absl::SubstituteAndAppend(&ptx, line, i);
  };
  const auto reduce = [&](const char* op, const char* value) {
    for (int step = 16; step > 0; step /= 2) {
      absl::SubstituteAndAppend(&ptx, "shfl.sync.bfly.b32 %other, $0, $1, 31, -1; $2.f32 $0, $0, %other;\n",
                                value, step, op);
    }
  };
  for_vectors("ld.global.v4.f32 {%v$0, %v$1, %v$2, %v$3}, [%x+$4];\n");
  for_values("max.f32 %max, %max, %v$0;\n");
  reduce("max", "%max");
  ptx += "mul.f32 %max, %max, -1.442695;\n";
  for_values(
      "fma.rn.f32 %v$0, %v$0, 1.442695, %max; ex2.approx.ftz.f32 %v$0, %v$0; add.f32 %sum, %sum, %v$0;\n");
  reduce("add", "%sum");
  ptx += "rcp.rn.f32 %sum, %sum;\n";
  for_values("mul.f32 %v$0, %v$0, %sum;\n");
  for_vectors("st.global.v4.f32 [%y+$4], {%v$0, %v$1, %v$2, %v$3};\n");
  return ptx + "ret;\n}\n";
}

struct Workload {
  Device device;
  UntypedFunction function;
  Buffer<f32> x;
  Buffer<f32> y;

  static absl::StatusOr<Workload> make(SimulatorOptions options) {
    options.threads = 1;
    PTXKIT_TRY(device, simulator(std::move(options)));
    PTXKIT_TRY(function, device.load_ptx(softmax_ptx()));
    PTXKIT_TRY(x, device.allocate<f32>(kRows * kColumns));
    PTXKIT_TRY(y, device.allocate<f32>(x.size()));
    PTXKIT_RETURN_IF_ERROR(device.default_stream().fill(x.ptr(), 0.5F, x.size()));
    return Workload{device, function, std::move(x), std::move(y)};
  }

  [[nodiscard]] absl::StatusOr<f64> cpu_seconds() const {
    const std::clock_t start = std::clock();
    PTXKIT_RETURN_IF_ERROR(function.launch({.grid = kRows, .block = kWarpSize}, {x, y}));
    PTXKIT_RETURN_IF_ERROR(device.synchronize());
    return static_cast<f64>(std::clock() - start) / CLOCKS_PER_SEC;
  }
};

f64 peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * static_cast<f64>(usage.ru_maxrss);
}

// The peak only ever rises, so this has to be the first run of the sanitizer in the process.
absl::StatusOr<f64> shadow_per_byte() {
  std::array<f64, 2> peaks{};
  for (const bool sanitize : {false, true}) {
    PTXKIT_TRY(workload, Workload::make({.sanitize = sanitize}));
    PTXKIT_RETURN_IF_ERROR(workload.cpu_seconds().status());
    peaks[sanitize ? 1 : 0] = peak_resident_bytes();
  }
  return (peaks[1] - peaks[0]) / (2.0 * sizeof(f32) * kRows * kColumns);
}

absl::Status measure(benchmark::State& state, const SimulatorOptions& options) {
  static const absl::StatusOr<f64> kShadow = shadow_per_byte();
  PTXKIT_RETURN_IF_ERROR(kShadow.status());
  PTXKIT_TRY(plain, Workload::make({}));
  PTXKIT_TRY(watched, Workload::make(options));
  f64 plain_total = 0;
  f64 watched_total = 0;
  for ([[maybe_unused]] auto iteration : state) {
    PTXKIT_TRY(plain_seconds, plain.cpu_seconds());
    PTXKIT_TRY(watched_seconds, watched.cpu_seconds());
    plain_total += plain_seconds;
    watched_total += watched_seconds;
    state.SetIterationTime(watched_seconds);
  }
  state.counters["slowdown"] = watched_total / plain_total;
  if (options.sanitize) state.counters["shadow_per_byte"] = *kShadow;
  return absl::OkStatus();
}

void softmax(benchmark::State& state, const SimulatorOptions& options) {
  const absl::Status status = measure(state, options);
  if (!status.ok()) state.SkipWithError(status.ToString().c_str());
}

BENCHMARK_CAPTURE(softmax, sanitize, {.sanitize = true})->UseManualTime()->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(softmax, profile, {.profile = true})->UseManualTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace ptxkit
