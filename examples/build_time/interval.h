// A struct that the host passes to a kernel. Both sides include it.
#pragma once

struct Interval {
  float low;
  float high;
};
