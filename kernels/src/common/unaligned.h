// Words from addresses that may be aligned to nothing.
#pragma once

#include <ptxkit/builders.h>

namespace ptxkit::kernels {

// The `count` little-endian words that start at `bytes`. It loads `count + 1` aligned words, so the 3 bytes
// before them and the 4 after must be readable.
template <Pointer P>
  requires std::same_as<ElementOf<P>, u8>
Tile<Val<u32>> load_unaligned(const P& bytes, int count, Access access = {}) {
  const Val skew = cast<u32>(bytes.bits()) & 3;
  const auto aligned = (bytes - skew).template as<u32>();
  const Tile words(count + 1, [&](int i) { return load(aligned + i, access); });
  const Val shift = 8 * skew;
  return {count, [&](int i) { return shf_right(words[i], words[i + 1], shift); }};
}

}  // namespace ptxkit::kernels
