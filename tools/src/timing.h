// Times work on a device with events.
#pragma once

#include <cstddef>
#include <functional>

#include <ptxkit/runtime.h>

namespace ptxkit::tools {

// Queues one run on the stream. Runs with different `copy` use different memory.
using Enqueue = std::function<absl::Status(std::size_t copy)>;

absl::StatusOr<f64> time_once(const Stream& stream, const Enqueue& enqueue);

// The median seconds of one run. It takes the copies in turn, so that none is still in the cache when its
// turn comes, and spends about `budget` seconds. Short runs go through a graph, which hides the host's cost.
absl::StatusOr<f64> time_median(const Stream& stream, std::size_t copies, f64 budget, const Enqueue& enqueue);

// Bytes read and written in a second, by a copy within the device that is much larger than its cache.
absl::StatusOr<f64> copy_bandwidth(const Stream& stream, f64 budget);

}  // namespace ptxkit::tools
