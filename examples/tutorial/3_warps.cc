// Lesson 3: the 32 lanes of a warp work together through ballots, bit counts and shuffles.
#include <algorithm>
#include <iostream>
#include <vector>

#include <ptxkit/builders.h>
#include <ptxkit/sim.h>

using namespace ptxkit;

// Gives each lane that wants one a slot of its own, with one atomic for the warp. Every lane must call it.
// A helper is an ordinary function, and a value knows its builder.
Val<u32> take_slot(Val<bool> wants, Global<u32> counter) {
  KernelBuilder& k = wants.builder();
  const Val votes = ballot(wants);  // a bit for each lane
  Var first = k.var<u32>(0);
  k.if_(k.lane_id() == 0, [&] { first = fetch_add(counter, popc(votes)); });
  return shuffle(first, 0) + popc(votes & k.lanes_below());
}

// Copies the positive elements of `x` to `kept`, in any order.
void keep_positive(KernelBuilder& k, Global<const s32> x, Val<u32> n, Global<s32> kept, Global<u32> count) {
  // Lanes past the end stay for the ballot. `select` and `&&` evaluate both sides, so they cannot guard a
  // load.
  const Val i = k.global_thread_id().x;
  const Val value = load_if(i < n, x + i, 0);
  const Val is_kept = value > 0;
  const Val slot = take_slot(is_kept, count);
  k.if_(is_kept, [&] { kept[slot] = value; });
}

absl::Status run() {
  std::vector<s32> values(1000);
  for (int i = 0; i < 1000; ++i) values[i] = i % 3 == 0 ? i : -i;

  PTXKIT_TRY(device, gpu_or_simulator());
  PTXKIT_TRY(function, device.load(build("keep_positive", keep_positive, device.target())));
  PTXKIT_TRY(x, device.upload(values));
  PTXKIT_TRY(kept, device.allocate<s32>(x.size()));
  PTXKIT_TRY(count, device.upload<u32>({0}));
  PTXKIT_RETURN_IF_ERROR(
      function.launch({.grid = ceil_div(x.size(), 128), .block = 128}, x, x.size(), kept, count));

  // A stream copies a part of a buffer.
  PTXKIT_TRY(counted, count.download());
  std::vector<s32> result(counted[0]);
  PTXKIT_RETURN_IF_ERROR(device.default_stream().download(result, kept));
  std::cout << "kept " << result.size() << " of " << x.size() << " on " << device.name() << "\n";

  std::ranges::sort(result);
  std::erase_if(values, [](s32 value) { return value <= 0; });
  return result == values ? absl::OkStatus() : absl::InternalError("the result is wrong");
}

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
