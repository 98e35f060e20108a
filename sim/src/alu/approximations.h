// `ex2.approx` and `lg2.approx` as polynomials without branches: they vectorise, and give the same bits on
// every host. Like a GPU's, they are within the error that the ISA allows, and not always correctly rounded.
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include <ptxkit/ptxir/types.h>

namespace ptxkit::sim {

// 2^x as `power * 2^whole`, for an `x` that is not huge.
struct SplitPower {
  f32 power;
  s32 whole;
};

[[gnu::always_inline]] inline SplitPower split_exp2(f32 x) {
  constexpr f32 kRounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  const f32 shifted = x + kRounder;
  const f32 fraction = x - (shifted - kRounder);
  // The Taylor series of 2^fraction, for |fraction| <= 1/2.
  f32 power = 1.5252734e-5f;
  power = std::fma(power, fraction, 1.5403530e-4f);
  power = std::fma(power, fraction, 1.3333558e-3f);
  power = std::fma(power, fraction, 9.6181291e-3f);
  power = std::fma(power, fraction, 5.5504109e-2f);
  power = std::fma(power, fraction, 2.4022651e-1f);
  power = std::fma(power, fraction, 6.9314718e-1f);
  power = std::fma(power, fraction, 1.0f);
  return {power, static_cast<s32>(std::bit_cast<u32>(shifted) - std::bit_cast<u32>(kRounder))};
}

[[gnu::always_inline]] inline f32 approximate_exp2(f32 x) {
  const f32 above = x > -160.0f ? x : -160.0f;
  const auto [power, whole] = split_exp2(above < 130.0f ? above : 130.0f);
  // Two factors reach the subnormals and infinity. A true zero as the second spares the host a slow
  // underflow.
  const auto first = std::bit_cast<f32>(((whole >> 1) + 127) << 23);
  const auto second = std::bit_cast<f32>(whole < -150 ? 0 : (whole - (whole >> 1) + 127) << 23);
  return std::isnan(x) ? x : power * first * second;
}

[[gnu::always_inline]] inline f32 approximate_log2(f32 x) {
  constexpr f32 kInfinity = std::numeric_limits<f32>::infinity();
  constexpr u32 kHalfRootTwo = 0x3f3504f3;
  const bool is_subnormal = x < std::numeric_limits<f32>::min();
  const auto bits = std::bit_cast<u32>(x * (is_subnormal ? 0x1p23f : 1.0f));
  const s32 exponent = static_cast<s32>(bits - kHalfRootTwo) >> 23;
  const auto near_one = std::bit_cast<f32>(bits - (static_cast<u32>(exponent) << 23));
  // log2(m) = 2 atanh(s) / ln 2, where s = (m - 1) / (m + 1).
  const f32 s = (near_one - 1.0f) / (near_one + 1.0f);
  const f32 square = s * s;
  f32 series = 0.32059890f;
  series = std::fma(series, square, 0.41219858f);
  series = std::fma(series, square, 0.57707802f);
  series = std::fma(series, square, 0.96179669f);
  series = std::fma(series, square, 2.88539008f);
  const f32 finite = std::fma(series, s, static_cast<f32>(exponent - (is_subnormal ? 23 : 0)));
  const f32 positive = x < kInfinity ? finite : x;
  const f32 otherwise = x == 0 ? -kInfinity : std::numeric_limits<f32>::quiet_NaN();
  return x > 0 ? positive : otherwise;
}

}  // namespace ptxkit::sim
