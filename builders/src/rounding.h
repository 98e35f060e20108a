// The modifiers for the DSL's rounding modes.
#pragma once

#include <ptxkit/builders/convert.h>

namespace ptxkit::detail {

constexpr bool flushes(Rounding rounding) { return rounding.subnormals == Subnormals::flush; }

constexpr Mod float_rounding(Round round) {
  constexpr Mod kMods[] = {Mod::rn, Mod::rz, Mod::rm, Mod::rp};
  return kMods[static_cast<int>(round)];
}

constexpr Mod integer_rounding(Round round) {
  constexpr Mod kMods[] = {Mod::rni, Mod::rzi, Mod::rmi, Mod::rpi};
  return kMods[static_cast<int>(round)];
}

}  // namespace ptxkit::detail
