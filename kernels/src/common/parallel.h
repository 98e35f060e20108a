// Spreads a CPU reference's independent steps over the host's cores.
#pragma once

#include <algorithm>
#include <thread>
#include <vector>

#include <ptxkit/ptxir/types.h>

namespace ptxkit::kernels {

// Calls `body(i)` for each `i` below `count`. A call takes about `cost` simple operations; a thread is
// started only for enough of them to repay it.
template <class Body>
void parallel_for(s64 count, s64 cost, const Body& body) {
  constexpr s64 kLeastCostOfAThread = 1 << 17;
  static const s64 kCores = std::max(1U, std::thread::hardware_concurrency());
  const s64 parts = std::clamp<s64>(count * cost / kLeastCostOfAThread, 1, kCores);
  const auto run_part = [&](s64 part) {
    for (s64 i = count * part / parts; i < count * (part + 1) / parts; ++i) body(i);
  };
  std::vector<std::thread> others;
  for (s64 part = 1; part < parts; ++part) others.emplace_back(run_part, part);
  run_part(0);
  for (std::thread& other : others) other.join();
}

}  // namespace ptxkit::kernels
