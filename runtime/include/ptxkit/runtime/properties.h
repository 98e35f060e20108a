// What a launch plan may want to know about a device and about a loaded kernel.
//
//   const s64 blocks = std::min<s64>(rows, 4 * device.properties().sm_count);
#pragma once

#include <cstddef>
#include <string>

#include <ptxkit/ptxir/target.h>

namespace ptxkit {

struct DeviceProperties {
  std::string name;  // "NVIDIA H100 80GB HBM3"
  bool is_simulator = false;
  int sm = 0;     // ten times the compute capability
  Target target;  // what to build kernels for
  int sm_count = 0;
  int threads_per_sm = 0;
  std::size_t shared_bytes_per_block = 0;  // static and dynamic together; a launch opts in past 48 KiB
  std::size_t shared_bytes_per_sm = 0;
  std::size_t l2_bytes = 0;
  std::size_t memory_bytes = 0;
};

// What compiling a kernel decided. The simulator allocates no registers, and reports 0.
struct FunctionAttributes {
  int registers = 0;            // of each thread
  std::size_t local_bytes = 0;  // of each thread: spills, stack and local arrays
  int max_threads = 1024;       // in a block, as far as registers allow
};

}  // namespace ptxkit
