// The instrument behind `SimulatorOptions::profile`: it counts instructions, sectors and bank conflicts for
// each instruction, and sums them by source line. docs/sanitizer.md defines the counters.
#pragma once

#include "observer.h"

namespace ptxkit::sim {

std::unique_ptr<Instrument> make_profiler();

}  // namespace ptxkit::sim
