// Finds data races: two accesses to one byte, at least one a write, that are neither ordered by
// happens-before nor atomic to each other.
#pragma once

#include "sanitizer/findings.h"
#include "sanitizer/history.h"

namespace ptxkit::sim::sanitizer {

// Serves one host thread.
class RaceDetector {
 public:
  // `is_concurrent` says whether other host threads run blocks of the launch.
  RaceDetector(const SanitizedProgram& program, FindingLog& log, bool is_concurrent)
      : program_(program), log_(log), is_concurrent_(is_concurrent) {}

  // Checks `access` against `history`, and adds it. `maker` gives its time, instruction and actor.
  void check(const WarpState& warp, Record maker, const Access& access, History& history);

 private:
  const SanitizedProgram& program_;
  FindingLog& log_;
  bool is_concurrent_;
};

}  // namespace ptxkit::sim::sanitizer
