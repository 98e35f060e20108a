// C++ expressions that both nvcc and the host compiler build, so that each is the other's oracle. None has
// undefined behaviour on any operands. X(name, type of a, b and c, expression)
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define PTXKIT_ORACLE_FUNCTION __device__ inline
#define PTXKIT_PER_SIDE(device, host) device
#else
#define PTXKIT_ORACLE_FUNCTION inline
#define PTXKIT_PER_SIDE(device, host) host
#endif

// clang-format off
#define PTXKIT_ORACLE_EXPRESSIONS(X) \
  X(bytes, int8_t, static_cast<int8_t>(a * b + (c >> 3)) + static_cast<uint8_t>(a - c)) \
  X(shorts, int16_t, static_cast<int16_t>(a * b - c) / (b | 1) + (a < c ? a : c)) \
  X(unsigned_shorts, uint16_t, static_cast<uint16_t>(a + b) % (c | 1) + (a >> (b & 15))) \
  X(words, uint32_t, (a * b + c) ^ (a - c) ^ (~b & a) ^ (a > b ? a : b)) \
  X(word_division, uint32_t, a / (b | 1) + a % (c | 1) + a / 7 + b % 1000) \
  X(signed_division, int32_t, int64_t{(a | 1) / (b | 1)} + (a | 1) % (c | 1) + a / 10 + b % 3 + c / 8) \
  X(rotation, uint32_t, (a << (b & 31) | a >> (-b & 31)) + (c >> 8 | c << 24)) \
  X(byte_swap, uint32_t, a << 24 | (a & 0xff00) << 8 | (a >> 8 & 0xff00) | a >> 24) \
  X(bit_counts, uint32_t, PTXKIT_PER_SIDE(__popc(a) + 64 * __clz(b | 1), __builtin_popcount(a) + 64 * __builtin_clz(b | 1))) \
  X(wide_product, int32_t, int64_t{a} * b + c) \
  X(comparisons, int32_t, (a < b) + 2 * (a >= c) + 4 * (a == b || b != c) + 8 * (static_cast<uint32_t>(a) <= static_cast<uint32_t>(c))) \
  X(longs, uint64_t, (a * b - c) ^ (a << (b & 63)) ^ (c >> (a & 63)) ^ (a < c ? b : ~b)) \
  X(long_division, uint64_t, a / (b | 1) + a % (c | 1) + a / 1000000007) \
  X(signed_longs, int64_t, ((a | 1) / (b | 1)) ^ (a >> (c & 63)) ^ (a % 97) ^ (a < b ? a : b)) \
  X(carries, uint64_t, add_multiply_128(a, b, c)) \
  X(modular_power, uint32_t, power_modulo(a, b, c | 1)) \
  X(integers_to_float, int64_t, static_cast<float>(a) + static_cast<float>(static_cast<uint32_t>(b))) \
  X(integers_to_double, uint64_t, static_cast<double>(a) - static_cast<double>(static_cast<int32_t>(b))) \
  X(floats, float, a * b + c - a) \
  X(float_division, float, a / b + 1 / c) \
  X(float_fma, float, fmaf(a, b, -c)) \
  X(float_root, float, sqrtf(fabsf(a)) * copysignf(1, b == b ? b : 1)) \
  X(float_remainder, float, fmodf(a, b)) \
  X(float_rounding, float, floorf(a) - ceilf(b) + truncf(c) * rintf(a) + roundf(b)) \
  X(float_order, float, (a < b) + 2 * !(a >= c) + 4 * (a != b) + 8 * (b == c) + 16 * (c > a || a <= b)) \
  X(float_to_integer, float, fabsf(a) < 2e9f ? static_cast<int32_t>(a) : fabsf(a) < 9e18f ? static_cast<int64_t>(a) : 0) \
  X(float_neighbour, float, nextafterf(a, b)) \
  X(doubles, double, a * b + c / a) \
  X(double_fma, double, fma(a, b, c) - sqrt(fabs(b))) \
  X(double_remainder, double, fmod(a, b)) \
  X(double_rounding, double, floor(a) + rint(b) - round(c)) \
  X(narrowing, double, static_cast<float>(a) * static_cast<float>(b))

// CUDA's library functions, which are a few units in the last place from the host's. Scaling the sides of `hypot`
// keeps that from overflowing, and quiets signalling NaNs, on which C libraries differ.
#define PTXKIT_ORACLE_APPROXIMATIONS(X) \
  X(float_exp, float, expf(a)) X(float_log, float, logf(a)) X(float_sin, float, sinf(a)) \
  X(float_tanh, float, tanhf(a)) X(float_atan2, float, atan2f(a, b)) X(float_erf, float, erff(a)) \
  X(float_cbrt, float, cbrtf(a)) X(double_exp, double, exp(a)) X(double_log, double, log(a)) \
  X(double_cos, double, cos(a)) X(double_hypot, double, hypot(a / 4, b / 4))
// clang-format on

namespace oracle {

PTXKIT_ORACLE_FUNCTION uint64_t add_multiply_128(uint64_t a, uint64_t b, uint64_t c) {
  const __uint128_t product = static_cast<__uint128_t>(a) * b;
  const __uint128_t result = product + (static_cast<__uint128_t>(c) << 64 | a) - (product >> 7);
  return static_cast<uint64_t>(result >> 64) ^ static_cast<uint64_t>(result);
}

PTXKIT_ORACLE_FUNCTION uint32_t power_modulo(uint64_t base, uint32_t exponent, uint32_t modulus) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base = base * base % modulus) {
    if ((exponent & 1) != 0) result = result * base % modulus;
  }
  return static_cast<uint32_t>(result);
}

template <class T>
PTXKIT_ORACLE_FUNCTION T from_bits(uint64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T>
PTXKIT_ORACLE_FUNCTION uint64_t to_bits(T value) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  return bits;
}

#define PTXKIT_ORACLE_DEFINE(name, T, ...)                                                             \
  PTXKIT_ORACLE_FUNCTION auto name([[maybe_unused]] T a, [[maybe_unused]] T b, [[maybe_unused]] T c) { \
    return __VA_ARGS__;                                                                                \
  }
PTXKIT_ORACLE_EXPRESSIONS(PTXKIT_ORACLE_DEFINE)
PTXKIT_ORACLE_APPROXIMATIONS(PTXKIT_ORACLE_DEFINE)

}  // namespace oracle

#ifdef __CUDACC__
#define PTXKIT_ORACLE_KERNEL(name, T, ...)                                                                  \
  extern "C" __global__ void name(const uint64_t* a, const uint64_t* b, const uint64_t* c, uint64_t* out) { \
    using oracle::from_bits;                                                                                \
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;                                               \
    out[i] = oracle::to_bits(oracle::name(from_bits<T>(a[i]), from_bits<T>(b[i]), from_bits<T>(c[i])));     \
  }
PTXKIT_ORACLE_EXPRESSIONS(PTXKIT_ORACLE_KERNEL)
PTXKIT_ORACLE_APPROXIMATIONS(PTXKIT_ORACLE_KERNEL)
#endif
