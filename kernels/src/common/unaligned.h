// Words from addresses that may be aligned to nothing.
#pragma once

#include <ptxkit/builders.h>

namespace ptxkit::kernels {

// The `count` little-endian words that start `offset` bytes after `words`. It loads `count + 1` aligned
// words, so the 3 bytes before them and the 4 after must be readable.
template <Pointer P>
  requires std::same_as<ElementOf<P>, u32>
Tile<Val<u32>> load_unaligned(const P& words, const Val<u32>& offset, int count) {
  const auto first = words + offset / 4;
  const Tile aligned(count + 1, [&](int i) { return load(first + i); });
  const Val shift = 8 * offset;  // it wraps at 32
  return {count, [&](int i) { return shf_right(aligned[i], aligned[i + 1], shift); }};
}

}  // namespace ptxkit::kernels
