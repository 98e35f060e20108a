// Lesson 4: shared memory, a missing barrier, and the report that finds it.
#include <algorithm>
#include <iostream>
#include <numeric>
#include <vector>

#include <ptxkit/builders.h>
#include <ptxkit/sim.h>

using namespace ptxkit;

constexpr int kThreads = 64;

// Reverses `x` in place. Each thread reads what another wrote, so it must wait for that one.
auto reverse_kernel(bool has_barrier) {
  return [=](KernelBuilder& k, Global<s32> x) {
    k.block_size(kThreads);  // a launch may now leave `.block` out, and can give no other
    const Shared tile = k.shared<s32>(kThreads, {.name = "tile"});
    const Val t = k.thread_id().x;
    tile[t] = x[t];
    if (has_barrier) k.sync_block();
    x[t] = tile[kThreads - 1 - t];
  };
}

absl::Status check_reverse(const Device& device, bool has_barrier) {
  std::vector<s32> values(kThreads);
  std::iota(values.begin(), values.end(), 0);

  PTXKIT_TRY(function, device.load(build("reverse", reverse_kernel(has_barrier), device.target())));
  PTXKIT_TRY(x, device.upload(values));
  PTXKIT_RETURN_IF_ERROR(function.launch({.grid = 1}, x));
  PTXKIT_TRY(result, x.download());

  std::ranges::reverse(values);
  return result == values ? absl::OkStatus() : absl::InternalError("the result is wrong");
}

absl::Status run() {
  // A GPU may get the racy kernel right by luck. The sanitizer asks whether anything orders the two accesses.
  PTXKIT_TRY(device, simulator({.sanitize = true}));

  // Findings come back as an error when the host waits, and as data from `take_report`.
  const absl::Status racy = check_reverse(device, /*has_barrier=*/false);
  std::cout << racy.message() << "\n";
  PTXKIT_TRY(report, take_report(device));
  if (std::ranges::count(report.findings, Finding::Kind::race, &Finding::kind) != 1) {
    return absl::InternalError("the race went unnoticed");
  }

  PTXKIT_RETURN_IF_ERROR(check_reverse(device, /*has_barrier=*/true));
  std::cout << "with the barrier, there is no finding\n";
  return absl::OkStatus();
}

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
