// What a warm launch costs the host: the driver's call alone, and the same through ptxkit. The difference
// is ptxkit's overhead. With no GPU, put build/tests/runtime/test_driver on LD_LIBRARY_PATH.
#include <chrono>

#include <benchmark/benchmark.h>

#include <ptxkit/runtime.h>

#include "cuda/driver.h"

namespace ptxkit {
namespace {

constexpr EmbeddedPtx kVariants[] = {{{75}, R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry idle(.param .f32 a, .param .u64 x, .param .u64 y, .param .u32 n) { ret; }
)"}};
using Idle = Function<f32, DevicePtr<const f32>, DevicePtr<f32>, u32>;
constexpr EmbeddedKernel<f32, DevicePtr<const f32>, DevicePtr<f32>, u32> kIdle{"idle", kVariants};

struct Setup {
  const cuda::Driver& driver;
  Device device;
  Idle typed;
  UntypedFunction untyped;
  Buffer<f32> x;
};

absl::StatusOr<Setup> set_up() {
  PTXKIT_TRY(driver, cuda::Driver::get());
  PTXKIT_TRY(device, open_gpu());
  PTXKIT_TRY(typed, device.cached(kIdle));
  PTXKIT_TRY(untyped, device.load_ptx(kVariants[0].text));
  PTXKIT_TRY(x, device.allocate<f32>(1));
  return Setup{*driver, device, typed, untyped, std::move(x)};
}

// Times launches in batches, with a wait between them, so that a full queue never holds the host up.
// `launch` returns whether it worked.
template <class Launch>
void measure(benchmark::State& state, const Launch& launch) {
  constexpr int kBatch = 256;
  static const absl::StatusOr<Setup> kSetup = set_up();
  if (!kSetup.ok()) return state.SkipWithError(std::string(kSetup.status().message()).c_str());
  state.SetLabel(kSetup->device.name());

  // The plain call needs the context current, and does not pay for that.
  CUctx_st* context = kSetup->device.native_handle();
  kSetup->driver.context_push(context);
  CUstream_st* const stream = kSetup->device.default_stream().native_handle();
  while (state.KeepRunningBatch(kBatch)) {
    bool works = true;
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kBatch; ++i) works &= launch(*kSetup, stream);
    state.SetIterationTime(std::chrono::duration<f64>(std::chrono::steady_clock::now() - start).count());
    if (!works || !kSetup->device.synchronize().ok()) state.SkipWithError("a launch failed");
  }
  kSetup->driver.context_pop(&context);
}

void driver_alone(benchmark::State& state) {
  measure(state, [](const Setup& setup, CUstream_st* stream) {
    f32 a = 2;
    u64 x = setup.x.ptr().address();
    u32 n = 1;
    void* arguments[] = {&a, &x, &x, &n};
    return setup.driver.launch(setup.typed.native_handle(), 1, 1, 1, 32, 1, 1, 0, stream, arguments,
                               nullptr) == cuda::kSuccess;
  });
}

void typed_launch(benchmark::State& state) {
  measure(state, [](const Setup& setup, CUstream_st* /*stream*/) {
    return setup.typed.launch({.grid = 1, .block = 32}, 2.0f, setup.x, setup.x, 1).ok();
  });
}

void untyped_launch(benchmark::State& state) {
  measure(state, [](const Setup& setup, CUstream_st* /*stream*/) {
    return setup.untyped.launch({.grid = 1, .block = 32}, {2.0f, setup.x, setup.x, 1}).ok();
  });
}

// What a launch plan does.
void cached_launch(benchmark::State& state) {
  measure(state, [](const Setup& setup, CUstream_st* /*stream*/) {
    const LaunchConfig config{.grid = 1, .block = 32, .stream = setup.device.default_stream()};
    return setup.device.cached(kIdle)->launch(config, 2.0f, setup.x, setup.x, 1).ok();
  });
}

BENCHMARK(driver_alone)->UseManualTime();
BENCHMARK(typed_launch)->UseManualTime();
BENCHMARK(untyped_launch)->UseManualTime();
BENCHMARK(cached_launch)->UseManualTime();

}  // namespace
}  // namespace ptxkit
