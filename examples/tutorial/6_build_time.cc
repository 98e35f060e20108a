// Lesson 6: PTX at build time. The kernels are in 6_kernels.cc, and this program needs no builder:
//
//   ptxkit_add_kernels(tutorial_kernels SOURCES 6_kernels.cc ARCHS sm_75 sm_90 LINE_INFO)
//   target_link_libraries(app PRIVATE tutorial_kernels ptxkit::sim)
#include <iostream>
#include <vector>

#include <ptxkit/sim.h>

#include "tutorial_kernels.h"

using namespace ptxkit;

absl::Status run() {
  // The generated handle holds the PTX and the parameters' types. A device loads the newest PTX that it can
  // run.
  PTXKIT_TRY(device, gpu_or_simulator());
  PTXKIT_TRY(row_sums, device.load(tutorial_kernels::row_sums_s32));

  PTXKIT_TRY(x, device.upload(std::vector<s32>(3 * 1000, 2)));
  PTXKIT_TRY(sums, device.allocate<s32>(3));
  PTXKIT_RETURN_IF_ERROR(row_sums.launch({.grid = 3}, x, 1000, sums));
  PTXKIT_TRY(result, sums.download());
  std::cout << "a row adds up to " << result[0] << " on " << device.name() << "\n";

  for (const EmbeddedPtx& ptx : tutorial_kernels::row_sums_s32.variants) {
    const bool has_redux = ptx.text.find("redux") != std::string_view::npos;
    std::cout << "the PTX for " << ptx.target.name() << (has_redux ? " uses redux\n" : " uses shuffles\n");
    if (has_redux != (ptx.target.sm >= 80)) return absl::InternalError("the wrong instructions");
  }
  return result == std::vector<s32>(3, 2000) ? absl::OkStatus() : absl::InternalError("the result is wrong");
}

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
