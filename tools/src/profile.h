// The simulator's profile for people, with what ptxas says about the kernels in it.
#pragma once

#include <string>
#include <vector>

#include "report.h"

namespace ptxkit::tools {

// Assembles each kernel with the `ptxas` on the PATH. One that cannot be assembled is left out.
[[nodiscard]] std::vector<Resources> measure_resources(const Profile& profile,
                                                       const DeviceProperties& device);

[[nodiscard]] std::string format_profile(const Profile& profile, const std::vector<Resources>& resources);

}  // namespace ptxkit::tools
