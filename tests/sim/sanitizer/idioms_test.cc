// The kernels of data/idioms.cu, as nvcc compiles them.
#include "harness.h"
#include "support/devices.h"
#include "support/toolkit.h"

namespace ptxkit::testing {
namespace {

TEST_CASE("CUDA's idioms are clean, and their faults are found on their source lines") {
  if (!has_tool("nvcc")) return;
  const std::string source = "#include \"" + data_path("sim/data/idioms.cu") + "\"\n";
  const std::string ptx = value_of(compile_cuda(source, Target{90}, {"-lineinfo"}));
  const Shape shape{.grid = 12, .block = 64};
  for (const std::string name :
       {"last_block_done", "look_back", "sort_twice", "tiles", "large_tiles", "split_barrier", "padding"}) {
    INFO(name);
    CHECK(kinds_of(findings_of_kernel(ptx, name, shape)) == "clean");
    const std::vector<Finding> findings =
        run_kernel(ptx, name + "_faulty", shape, {.sanitize = true}).findings;
    REQUIRE(kinds_of(findings) == (name == "padding" ? "uninitialized" : "race"));
    for (const Finding::Site& site : findings[0].sites) {
      REQUIRE_FALSE(site.code.source.empty());
      CHECK_THAT(site.code.source.back().file, Mentions("idioms.cu"));
    }
  }
}

}  // namespace
}  // namespace ptxkit::testing
