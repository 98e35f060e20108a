// The instrument behind `SimulatorOptions::sanitize`. docs/sanitizer.md says what it finds.
//
//   ordering.h    what happens before what, in the vector clocks of clock.h
//   races.h       checks each access against the earlier ones in history.h
//   undefined.h   follows the undefined bits of definedness.h, by the rules of propagation.h
//   findings.h    folds and words what they find
#pragma once

#include "observer.h"

namespace ptxkit::sim {

// Unless `shares_steps`, it turns `WarpState::is_traced` off whenever it can.
std::unique_ptr<Instrument> make_sanitizer(bool shares_steps);

// Adds findings to a list, up to a limit. One on the same source lines as another only adds to its count.
void fold_findings(std::span<const Finding> findings, std::vector<Finding>& list);

}  // namespace ptxkit::sim
