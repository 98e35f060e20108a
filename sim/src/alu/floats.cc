#include "alu/floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace ptxkit::sim {
namespace {

bool rounds_outward(Rounding rounding, bool is_negative) {
  return rounding == (is_negative ? Rounding::down : Rounding::up);
}

// `magnitude / 2^shift`, for a shift of 1 to 63.
u64 shift_and_round(u64 magnitude, int shift, bool is_negative, Rounding rounding) {
  const u64 kept = magnitude >> shift;
  const u64 lost = magnitude - (kept << shift);
  const u64 half = u64{1} << (shift - 1);
  switch (rounding) {
    case Rounding::nearest_even: return kept + (lost + (kept & 1) > half ? 1 : 0);
    case Rounding::nearest_away: return kept + (lost >= half ? 1 : 0);
    default: return kept + (lost != 0 && rounds_outward(rounding, is_negative) ? 1 : 0);
  }
}

f64 power_of_two(int exponent) {
  return std::bit_cast<f64>(static_cast<u64>(exponent + kF64.bias()) << kF64.fraction_bits);
}

}  // namespace

f64 FloatFormat::decode(u64 value) const {
  if (bits() == kF64.bits()) return std::bit_cast<f64>(value);
  f64 result = is_nan(value) ? std::numeric_limits<f64>::quiet_NaN() : std::numeric_limits<f64>::infinity();
  if (magnitude(value) <= largest()) {
    const int exponent = std::max(static_cast<int>(magnitude(value) >> fraction_bits), 1);
    const auto significand = static_cast<s64>(magnitude(value) - smallest_normal() * (exponent - 1));
    result = static_cast<f64>(significand) * power_of_two(exponent - bias() - fraction_bits);
  }
  return (value & sign_bit()) != 0 ? -result : result;
}

u64 FloatFormat::encode(f64 value, Rounding rounding) const {
  const auto wide = std::bit_cast<u64>(value);
  if (bits() == kF64.bits()) return wide;
  if (std::isnan(value)) return nan();
  const bool is_negative = std::signbit(value);
  const u64 sign = is_negative ? sign_bit() : 0;
  if (std::isinf(value)) return sign | (largest() + (has_infinity ? 1 : 0));

  const int wide_exponent = std::max(static_cast<int>(kF64.magnitude(wide) >> kF64.fraction_bits), 1);
  const u64 significand = kF64.magnitude(wide) - kF64.smallest_normal() * (wide_exponent - 1);
  const int unbounded_exponent = wide_exponent - kF64.bias() + bias();
  const int exponent = std::max(unbounded_exponent, 1);
  const int shift = std::min(kF64.fraction_bits - fraction_bits + exponent - unbounded_exponent, 63);
  // The significand's leading bit, and a carry out of it, add to the exponent field.
  const u64 rounded =
      smallest_normal() * (exponent - 1) + shift_and_round(significand, shift, is_negative, rounding);
  if (rounded <= largest()) return sign | rounded;
  const bool overflows = rounding <= Rounding::nearest_away || rounds_outward(rounding, is_negative);
  return sign | (largest() + (overflows && has_infinity ? 1 : 0));
}

f64 round_integer(u64 magnitude, bool is_negative, FloatFormat format, Rounding rounding) {
  const int excess = static_cast<int>(std::bit_width(magnitude)) - (format.fraction_bits + 1);
  const f64 result = excess <= 0
                         ? static_cast<f64>(magnitude)
                         : static_cast<f64>(shift_and_round(magnitude, excess, is_negative, rounding)) *
                               power_of_two(excess);
  return is_negative ? -result : result;
}

f64 round_to_whole(f64 value, Rounding rounding) {
  switch (rounding) {
    case Rounding::to_zero: return std::trunc(value);
    case Rounding::down: return std::floor(value);
    case Rounding::up: return std::ceil(value);
    default: return std::rint(value);
  }
}

f64 add_for_rounding(f64 a, f64 b, Rounding rounding) {
  const f64 sum = a + b;
  if (sum == 0 && rounding == Rounding::down) return std::signbit(a) || std::signbit(b) ? -0.0 : 0.0;
  // Knuth's two-sum gives the exact error.
  const f64 b_part = sum - a;
  const f64 error = (a - (sum - b_part)) + (b - b_part);
  if (error == 0 || !std::isfinite(sum)) return sum;
  const u64 toward_zero = std::bit_cast<u64>(sum) - (std::signbit(error) != std::signbit(sum) ? 1 : 0);
  return std::bit_cast<f64>(toward_zero | 1);
}

}  // namespace ptxkit::sim
