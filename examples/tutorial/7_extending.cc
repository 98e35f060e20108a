// Lesson 7: name an instruction that the DSL lacks, and wrap a kernel as an operation, as the library does.
#include <algorithm>
#include <iostream>
#include <random>
#include <vector>

#include <ptxkit/builders.h>
#include <ptxkit/sim.h>

using namespace ptxkit;

// `sum + |a - b|`. The verifier checks the form and the operands against the instruction table, and with
// `here` its errors name the caller's line.
Val<u32> add_difference(Val<u32> sum, Val<u32> a, Val<u32> b, Here here = {}) {
  const CallSite site(here);
  return sum.builder().instruction<u32>("sad.u32", a, b, sum);
}

// Adds the L1 distance between `a` and `b` to `total`, with a grid of any size.
auto distance_kernel(int threads) {
  return [=](KernelBuilder& k, Global<const u8> a, Global<const u8> b, Val<u32> n, Global<u32> total) {
    k.block_size(threads);
    Var sum = k.var<u32>(0);
    k.for_(k.global_thread_id().x, n, {.step = k.grid_dim().x * threads},
           [&](Val<u32> i) { sum = add_difference(sum, cast<u32>(a[i]), cast<u32>(b[i])); });
    const Val block_total = block_sum(sum);
    k.if_(k.thread_id().x == 0, [&] { atomic_add(total, block_total); });
  };
}

// An operation checks its shape, chooses a kernel and a launch for it, and queues its work on a stream.
absl::Status l1_distance(const Stream& stream, DevicePtr<const u8> a, DevicePtr<const u8> b, s64 n,
                         DevicePtr<u32> total) {
  if (n < 0 || n > 1 << 24) return absl::InvalidArgumentError("n must be from 0 to 2^24, for the sum to fit");
  const Device device = stream.device();
  const int threads = n < 1024 ? 32 : 256;
  const s64 blocks = std::min<s64>(ceil_div(n, threads), 4 * device.properties().sm_count);

  // Only the first call with a key builds and loads. The key holds all that the kernel depends on.
  PTXKIT_TRY(function, device.cached({"l1_distance", threads}, [&] {
    return build("l1_distance", distance_kernel(threads), device.target());
  }));
  PTXKIT_RETURN_IF_ERROR(stream.fill(total, 0, 1));
  return function.launch({.grid = blocks, .stream = stream}, a, b, n, total);
}

// Its test compares it with the formula, under the sanitizer, on both sides of each choice.
absl::Status run() {
  PTXKIT_TRY(device, simulator({.sanitize = true}));
  PTXKIT_TRY(total, device.allocate<u32>(1));
  std::mt19937 random(7);
  for (const int n : {0, 1, 1023, 1024, 5000}) {
    std::vector<u8> a(n);
    std::vector<u8> b(n);
    u32 expected = 0;
    for (int i = 0; i < n; ++i) {
      a[i] = random() % 256;
      b[i] = random() % 256;
      expected += std::max(a[i], b[i]) - std::min(a[i], b[i]);
    }

    PTXKIT_TRY(device_a, device.upload(a));
    PTXKIT_TRY(device_b, device.upload(b));
    PTXKIT_RETURN_IF_ERROR(l1_distance(device.default_stream(), device_a, device_b, n, total));
    PTXKIT_TRY(result, total.download());
    std::cout << "the distance over " << n << " bytes is " << result[0] << "\n";
    if (result[0] != expected) return absl::InternalError("the host disagrees");
  }
  return absl::OkStatus();
}

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
