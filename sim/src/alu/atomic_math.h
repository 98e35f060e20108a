// The arithmetic of `atom`, `red` and `redux`.
#pragma once

#include <ptxkit/ptxir/detail/vocabulary.h>

namespace ptxkit::sim {

// What memory holds after `op` (add, min, max, inc, dec, and, or, xor or exch) with `operand`. Adding f32
// flushes subnormals in global memory only. Bits above `type` are ignored, and zero in the result.
u64 atomic_result(detail::Mod op, Type type, u64 old, u64 operand, bool is_global);

}  // namespace ptxkit::sim
