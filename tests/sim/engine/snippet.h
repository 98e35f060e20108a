// Runs a few lines of PTX as the body of a kernel, in which
//   %t and %b are the thread's and the block's x, and %i counts the threads of the grid;
//   %data points to a buffer of words, and %mine to its word number %i;
//   %v starts as 0, and is the thread's result, unless the thread exits.
// It may use %r0 to %r15, %rd0 to %rd7, %h0 to %h3, %f0 to %f7 and %p0 to %p3.
//
//   CHECK(run(device, {"add.u32 %v, %t, 1;"}).results == table(32, [](u32 i) { return i + 1; }));
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ptxkit/sim.h>

#include "support/devices.h"

namespace ptxkit::testing {

using Words = std::vector<u32>;

inline constexpr u32 kExited = 0xdead;  // the result of a thread that exits

struct Snippet {
  std::string body;
  std::string declarations{};  // at the top of the module
  int blocks = 1;
  int threads = 32;
  int cluster = 0;
  int shared_bytes = 0;
  Words data = Words(1, 0);

  [[nodiscard]] std::string ptx() const;
};

struct Outcome {
  Words results;
  Words data;
};

absl::StatusOr<Outcome> try_run(const Device& device, const Snippet& snippet);

inline Outcome run(const Device& device, const Snippet& snippet) {
  return value_of(try_run(device, snippet));
}

Words table(u32 count, const std::function<u32(u32)>& entry);

}  // namespace ptxkit::testing

// Snippets are for sm_90, so an older GPU is left out.
#define PTXKIT_ON_EACH_HOPPER(device) \
  PTXKIT_ON_EACH_SCHEDULE(device);    \
  if ((device).properties().sm < 90) return
