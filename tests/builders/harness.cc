#include "builders/harness.h"

#include <ptxkit/emit.h>

#include "support/toolkit.h"

namespace ptxkit::testing {

std::vector<u8> run_bytes(const Device& device, Launch launch, std::size_t output_size,
                          const std::function<void(KernelBuilder&, Global<u8>)>& body) {
  const std::size_t bytes =
      output_size * (launch.outputs > 0 ? launch.outputs : launch.threads * launch.blocks);
  const auto run_for = [&](Target target) {
    const auto kernel = value_of(build("test", body, target, {.line_info = true}));
    const std::string ptx = emit_ptx(kernel);
    INFO(ptx);
    if (device.properties().is_simulator && has_tool("ptxas"))
      REQUIRE_OK(assemble(ptx, target, {"-O0"}).status());
    const Buffer<u8> out = value_of(device.upload(std::vector<u8>(bytes)));
    const LaunchConfig config{
        .grid = launch.blocks, .block = launch.threads, .shared_bytes = launch.shared_bytes};
    REQUIRE_OK(value_of(device.load(kernel)).launch(config, out));
    return value_of(out.download());
  };
  const std::vector<u8> result = run_for(device.target());
  if (launch.since_sm < device.target().sm) CHECK(run_for(Target{launch.since_sm}) == result);
  return result;
}

}  // namespace ptxkit::testing
