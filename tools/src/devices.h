// The device that the options ask for, and what the simulator saw on it.
#pragma once

#include <string>

#include <ptxkit/runtime.h>

#include "options.h"
#include "report.h"

namespace ptxkit::tools {

// The value of a numeric option, from 0 to `limit`.
absl::StatusOr<u64> parse_count(std::string_view option, const std::string& text, u64 limit);

// The target that --arch names, or else `fallback`.
absl::StatusOr<Target> chosen_target(const DeviceOptions& options, Target fallback = {90});

// Whether the options ask for the CPU reference. It takes none of the simulator's options.
absl::StatusOr<bool> wants_cpu(const DeviceOptions& options);

// Opens a GPU or the simulator, and names it in the report. `auto` with an option of the simulator's takes
// the simulator. The report must outlive the device.
absl::StatusOr<Device> open_device(const Options& options, Report& report, Target fallback = {90});

// Adds a simulator's findings and profile to the report.
void collect_report(const Device& device, Report& report);

}  // namespace ptxkit::tools
