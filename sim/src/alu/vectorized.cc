// The common forms again, as small functions without branches that the compiler turns into SIMD over the 32
// lanes. Each gives what scalar.h gives, and is safe on whatever an inactive lane holds.
#include <cmath>
#include <type_traits>
#include <utility>

#include "alu/approximations.h"
#include "alu/handlers.h"

namespace ptxkit::sim {
namespace {

// How a lane stores a `T`.
template <class T>
using Stored = std::conditional_t<(sizeof(T) < 4), u32, T>;

template <class T>
constexpr Lanes<T> kLaneBits = [] {
  Lanes<T> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

constexpr u32 kSignBit = 0x80000000;
constexpr u32 kInfinityBits = 0x7f800000;
constexpr u32 kNanBits = 0x7fffffff;

u32 bits_of(f32 value) { return std::bit_cast<u32>(value); }
f32 from_bits(u32 bits) { return std::bit_cast<f32>(bits); }
f32 canonical(f32 value) { return std::isnan(value) ? from_bits(kNanBits) : value; }
f32 flush(f32 value) {
  return from_bits(bits_of(value) & ((bits_of(value) & kInfinityBits) == 0 ? kSignBit : ~0U));
}

// What becomes of a function's arguments and result.
enum class Finish : u8 { as_is, canonical_nan, flush_to_zero };

template <Finish kFinish, class T>
T treat(T value) {
  if constexpr (kFinish == Finish::flush_to_zero) return flush(value);
  return value;
}

template <auto kFunction, Finish kFinish, class Function = decltype(+kFunction)>
struct Map;

template <auto kFunction, Finish kFinish, class Result, class... Arguments>
struct Map<kFunction, kFinish, Result (*)(Arguments...)> {
  static void run(Registers& registers, const Instruction& instruction, LaneMask mask) {
    run_on(registers, instruction, mask, std::index_sequence_for<Arguments...>{});
  }

  template <std::size_t... kIndex>
  static void run_on(Registers& registers, const Instruction& instruction, LaneMask mask,
                     std::index_sequence<kIndex...> /*indices*/) {
    const Operand* const sources = instruction.operands + 1;
    const Lanes<Stored<Result>> results = apply(registers.read<Stored<Arguments>>(sources[kIndex])...);
    registers.write(instruction.result(0), results, mask);
  }

  static Lanes<Stored<Result>> apply(const Stored<Arguments>* __restrict... sources) {
    Lanes<Stored<Result>> results;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      Result result = kFunction(treat<kFinish>(static_cast<Arguments>(sources[lane]))...);
      if constexpr (kFinish != Finish::as_is) result = canonical(treat<kFinish>(result));
      results[lane] = result;  // extends by its type
    }
    return results;
  }
};

// The handler that applies `kFunction` in each lane.
template <auto kFunction, Finish kFinish = Finish::as_is>
Handler map() {
  return vectorized<Map<kFunction, kFinish>::run>();
}

template <auto kFunction>
Handler map_f32(const Operation& operation) {
  return operation.ftz ? map<kFunction, Finish::flush_to_zero>() : map<kFunction, Finish::canonical_nan>();
}

// clang-format off
template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T multiply(T a, T b) { return a * b; }
template <class T> T divide(T a, T b) { return a / b; }
template <class T> T multiply_add(T a, T b, T c) { return a * b + c; }
template <class T> T fused(T a, T b, T c) { return std::fma(a, b, c); }
template <class T> T negate(T a) { return -a; }
template <class T> T smaller(T a, T b) { return a < b ? a : b; }
template <class T> T larger(T a, T b) { return a < b ? b : a; }
template <class T> T bit_and(T a, T b) { return a & b; }
template <class T> T bit_or(T a, T b) { return a | b; }
template <class T> T bit_xor(T a, T b) { return a ^ b; }
template <class T> T bit_not(T a) { return ~a; }
template <class T> T quotient(T a, T b) { return b == 0 ? ~T{0} : a / b; }
template <class T> T remainder(T a, T b) { return b == 0 ? ~T{0} : a % b; }
template <class To, class From> To convert(From a) { return static_cast<To>(a); }
template <class T> u64 multiply_wide(T a, T b) { return static_cast<u64>(a) * static_cast<u64>(b); }
template <class T> u64 multiply_add_wide(T a, T b, u64 c) { return multiply_wide(a, b) + c; }
template <class T> u32 multiply_high(T a, T b) { return static_cast<u32>(multiply_wide(a, b) >> 32); }
// clang-format on

template <class T>
T shift_left(T a, u32 count) {
  const T wide = count;
  return wide < 8 * sizeof(T) ? a << wide : 0;
}

template <class T>
T shift_right(T a, u32 count) {
  constexpr u32 kTop = 8 * sizeof(T) - 1;
  if constexpr (std::is_signed_v<T>) return a >> static_cast<T>(smaller(count, kTop));
  const Stored<T> wide = count;
  return count <= kTop ? a >> wide : 0;
}

u32 funnel_left(u32 low, u32 high, u32 count) { return high << (count & 31) | low >> 1 >> (~count & 31); }
u32 funnel_right(u32 low, u32 high, u32 count) { return low >> (count & 31) | high << 1 << (~count & 31); }
u32 absolute_integer(u32 a) { return static_cast<s32>(a) < 0 ? -a : a; }
u32 count_ones(u32 a) { return std::popcount(a); }
u32 count_leading_zeros(u32 a) { return std::countl_zero(a); }
u32 low_ones(u32 count) { return ~shift_left(~0U, count); }
u32 extract_bits(u32 a, u32 position, u32 length) {
  return shift_right(a, position & 0xff) & low_ones(length & 0xff);
}

u32 insert_bits(u32 field, u32 into, u32 position, u32 length) {
  const u32 mask = shift_left(low_ones(length & 0xff), position & 0xff);
  return (into & ~mask) | (field << (position & 31) & mask);
}

u32 permute(u32 a, u32 b, u32 control) {
  const auto byte = [&](int i) {
    const u32 selector = control >> (4 * i);
    const auto at_top = static_cast<s32>(((selector & 4) != 0 ? b : a) << (8 * (~selector & 3)));
    return (static_cast<u32>(at_top >> ((selector & 8) != 0 ? 31 : 24)) & 0xff) << (8 * i);
  };
  return byte(0) | byte(1) | byte(2) | byte(3);
}

f32 absolute(f32 a) { return std::abs(a); }
f32 reciprocal(f32 a) { return 1 / a; }
f32 root(f32 a) { return std::sqrt(a); }
f32 reciprocal_root(f32 a) { return static_cast<f32>(1 / std::sqrt(f64{a})); }
f32 power_of_two(f32 a) { return approximate_exp2(a); }
f32 logarithm(f32 a) { return approximate_log2(a); }

// Equal numbers differ at most in the sign of a zero.
f32 minimum(f32 a, f32 b) {
  const f32 tie = from_bits(bits_of(a) | bits_of(b));
  return a == b ? tie : ((a < b) | std::isnan(b) ? a : b);
}
f32 maximum(f32 a, f32 b) {
  const f32 tie = from_bits(bits_of(a) & bits_of(b));
  return a == b ? tie : ((a > b) | std::isnan(b) ? a : b);
}

constexpr u32 kF16BiasGap = (127 - 15) << 23;

u32 widen_f16(u32 half) {
  const u32 magnitude = half & 0x7fff;
  const u32 subnormal = bits_of(static_cast<f32>(static_cast<s32>(magnitude)) * 0x1p-24f);
  const u32 normal = (magnitude << 13) + (magnitude < 0x7c00 ? kF16BiasGap : 2 * kF16BiasGap);
  return magnitude > 0x7c00 ? kNanBits : (half << 16 & kSignBit) | (magnitude < 0x400 ? subnormal : normal);
}

u32 narrow_to_f16(u32 bits) {
  const u32 magnitude = bits & ~kSignBit;
  // The last place of 0.5f is worth that of a subnormal half, so the addition rounds to it.
  const u32 subnormal = bits_of(from_bits(magnitude) + 0.5f) - bits_of(0.5f);
  const u32 normal = smaller((magnitude - kF16BiasGap + 0xfff + (magnitude >> 13 & 1)) >> 13, 0x7c00U);
  const u32 rounded = (bits >> 16 & 0x8000) | (magnitude < bits_of(0x1p-14f) ? subnormal : normal);
  return magnitude > kInfinityBits ? 0x7fff : rounded;
}

u32 widen_bf16(u32 half) { return half << 16; }
u32 narrow_to_bf16(u32 bits) {
  return (bits & ~kSignBit) > kInfinityBits ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <u32 (*kNarrow)(u32)>
u32 narrow_pair(u32 upper, u32 lower) {
  return kNarrow(upper) << 16 | kNarrow(lower);
}

// `kFunction` on both halves. An f32 has over twice their precision, so a sum or product may round twice.
template <f32 (*kFunction)(f32, f32), u32 (*kWiden)(u32), u32 (*kNarrow)(u32)>
u32 on_halves(u32 a, u32 b) {
  const auto half = [&](int shift) {
    return bits_of(kFunction(from_bits(kWiden(a >> shift)), from_bits(kWiden(b >> shift))));
  };
  return narrow_pair<kNarrow>(half(16), half(0));
}

template <class T>
void select(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const T* const a = registers.read<T>(instruction.source(0));
  const T* const b = registers.read<T>(instruction.source(1));
  const T condition = registers.read_predicate(instruction.source(2));
  Lanes<T> results;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const T takes_a = (condition & kLaneBits<T>[lane]) != 0 ? ~T{0} : 0;
    results[lane] = (a[lane] & takes_a) | (b[lane] & ~takes_a);
  }
  registers.write(instruction.result(0), results, mask);
}

template <LaneMask (*kFunction)(LaneMask, LaneMask)>
void combine_predicates(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const LaneMask result = kFunction(registers.read_predicate(instruction.source(0)),
                                    registers.read_predicate(instruction.source(1)));
  registers.write_predicate(instruction.result(0), result, mask);
}

void negate_predicate(Registers& registers, const Instruction& instruction, LaneMask mask) {
  registers.write_predicate(instruction.result(0), ~registers.read_predicate(instruction.source(0)), mask);
}

// Any condition is one of a few, with its operands swapped or its result inverted.
constexpr u64 kSwaps = 1;
constexpr u64 kInverts = 2;

template <class T, int kCondition>
void compare(Registers& registers, const Instruction& instruction, LaneMask mask) {
  using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;
  const int first = (instruction.options & kSwaps) != 0 ? 1 : 0;
  const auto* const left = registers.read<Stored<T>>(instruction.source(first));
  const auto* const right = registers.read<Stored<T>>(instruction.source(1 - first));
  Bits result = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto a = static_cast<T>(left[lane]);
    const auto b = static_cast<T>(right[lane]);
    const bool holds = kCondition == kLess ? a < b : kCondition == kEqual ? a == b : a <= b;
    result |= kLaneBits<Bits>[lane] & (holds ? ~Bits{0} : 0);
  }
  if ((instruction.options & kInverts) != 0) result = ~result;
  registers.write_predicate(instruction.result(0), static_cast<LaneMask>(result), mask);
}

template <class T>
Semantics find_comparison(u32 condition) {
  constexpr bool kIsFloat = std::is_floating_point_v<T>;
  u64 options = 0;
  if (kIsFloat ? (condition & kUnordered) != 0 : std::popcount(condition) == 2) {
    condition = ~condition & (kLess | kEqual | kGreater);
    options |= kInverts;
  }
  if ((condition & (kLess | kGreater)) == kGreater) {
    condition ^= kLess | kGreater;
    options |= kSwaps;
  }
  if (condition == kLess) return {vectorized<compare<T, kLess>>(), options};
  if (condition == kEqual) return {vectorized<compare<T, kEqual>>(), options};
  if constexpr (kIsFloat) {
    if (condition == (kLess | kEqual)) return {vectorized<compare<T, kLess | kEqual>>(), options};
  }
  return {};
}

Semantics find_setp(const Operation& operation) {
  switch (operation.type) {
    case Type::b16:
    case Type::u16: return find_comparison<u16>(operation.condition);
    case Type::s16: return find_comparison<s16>(operation.condition);
    case Type::b32:
    case Type::u32: return find_comparison<u32>(operation.condition);
    case Type::s32: return find_comparison<s32>(operation.condition);
    case Type::b64:
    case Type::u64: return find_comparison<u64>(operation.condition);
    case Type::s64: return find_comparison<s64>(operation.condition);
    case Type::f32: return operation.ftz ? Semantics{} : find_comparison<f32>(operation.condition);
    case Type::f64: return find_comparison<f64>(operation.condition);
    default: return {};
  }
}

// The low bits of these results depend on low bits only, so `u32` also serves 16 bits, signed or not.
template <class T>
Handler find_modular(const Operation& operation) {
  switch (operation.op) {
    case Op::add: return map<add<T>>();
    case Op::sub: return map<subtract<T>>();
    case Op::mul: return map<multiply<T>>();
    case Op::mad: return map<multiply_add<T>>();
    case Op::neg: return map<negate<T>>();
    case Op::and_: return map<bit_and<T>>();
    case Op::or_: return map<bit_or<T>>();
    case Op::xor_: return map<bit_xor<T>>();
    case Op::not_: return map<bit_not<T>>();
    case Op::shl: return map<shift_left<T>>();
    default: return nullptr;
  }
}

template <class T>
Handler find_for_integer(const Operation& operation) {
  const Op op = operation.op;
  const Mod mode = operation.mode;
  if (op == Op::min) return map<smaller<T>>();
  if (op == Op::max) return map<larger<T>>();
  if (op == Op::shr) return map<shift_right<T>>();
  if constexpr (std::is_unsigned_v<T>) {
    if (op == Op::div) return map<quotient<T>>();
    if (op == Op::rem) return map<remainder<T>>();
  }
  if constexpr (sizeof(T) == 4) {
    if (op == Op::mul && mode == Mod::wide) return map<multiply_wide<T>>();
    if (op == Op::mad && mode == Mod::wide) return map<multiply_add_wide<T>>();
    if (op == Op::mul && mode == Mod::hi) return map<multiply_high<T>>();
  }
  return mode == Mod{} ? find_modular<std::make_unsigned_t<T>>(operation) : nullptr;
}

Handler find_for_b32(const Operation& operation) {
  switch (operation.op) {
    case Op::popc: return map<count_ones>();
    case Op::clz: return map<count_leading_zeros>();
    case Op::bfe: return map<extract_bits>();
    case Op::bfi: return map<insert_bits>();
    case Op::prmt: return operation.mode == Mod{} ? map<permute>() : nullptr;
    case Op::shf:
      if (operation.clamp) return nullptr;
      return operation.mode == Mod::l ? map<funnel_left>() : map<funnel_right>();
    default: return find_for_integer<u32>(operation);
  }
}

Handler find_for_predicate(Op op) {
  switch (op) {
    case Op::and_: return combine_predicates<bit_and<LaneMask>>;
    case Op::or_: return combine_predicates<bit_or<LaneMask>>;
    case Op::xor_: return combine_predicates<bit_xor<LaneMask>>;
    case Op::not_: return negate_predicate;
    default: return nullptr;
  }
}

Handler find_for_f32(const Operation& operation) {
  switch (operation.op) {
    case Op::add: return map_f32<add<f32>>(operation);
    case Op::sub: return map_f32<subtract<f32>>(operation);
    case Op::mul: return map_f32<multiply<f32>>(operation);
    case Op::mad:
    case Op::fma: return map_f32<fused<f32>>(operation);
    case Op::div: return operation.mode == Mod::approx ? nullptr : map_f32<divide<f32>>(operation);
    case Op::min: return map_f32<minimum>(operation);
    case Op::max: return map_f32<maximum>(operation);
    case Op::rcp: return map_f32<reciprocal>(operation);
    case Op::sqrt: return map_f32<root>(operation);
    case Op::rsqrt: return map_f32<reciprocal_root>(operation);
    case Op::ex2: return map_f32<power_of_two>(operation);
    case Op::lg2: return map_f32<logarithm>(operation);
    case Op::abs: return operation.ftz ? nullptr : map<absolute>();
    case Op::neg: return operation.ftz ? nullptr : map<negate<f32>>();
    default: return nullptr;
  }
}

Handler find_for_f64(const Operation& operation) {
  switch (operation.op) {
    case Op::add: return map<add<f64>>();
    case Op::sub: return map<subtract<f64>>();
    case Op::mul: return map<multiply<f64>>();
    case Op::mad:
    case Op::fma: return map<fused<f64>>();
    case Op::div: return map<divide<f64>>();
    default: return nullptr;
  }
}

// A single half has anything in the upper one, so the same handlers serve it.
template <u32 (*kWiden)(u32), u32 (*kNarrow)(u32)>
Handler find_for_halves(const Operation& operation) {
  if (operation.ftz) return nullptr;
  switch (operation.op) {
    case Op::add: return map<on_halves<add<f32>, kWiden, kNarrow>>();
    case Op::mul: return map<on_halves<multiply<f32>, kWiden, kNarrow>>();
    case Op::max: return map<on_halves<maximum, kWiden, kNarrow>>();
    default: return nullptr;
  }
}

// Widening goes by the source's type, and narrowing by the result's.
Handler find_integer_conversion(IntegerFormat to, IntegerFormat from) {
  if (to.bits == 64 && from.bits == 32)
    return from.is_signed ? map<convert<u64, s32>>() : map<convert<u64, u32>>();
  if (to.bits == 32 && from.bits == 64) return map<convert<u32, u64>>();
  if (to.bits == 64 || from.bits == 64) return nullptr;
  if (to.bits == 16 && from.bits == 8 && from.is_signed && !to.is_signed) return nullptr;
  const IntegerFormat narrow = to.bits <= from.bits ? to : from;
  if (narrow.bits == 16) return narrow.is_signed ? map<convert<s32, s16>>() : map<convert<u32, u16>>();
  if (narrow.bits == 8) return narrow.is_signed ? map<convert<s32, s8>>() : map<convert<u32, u8>>();
  return map<convert<u32, u32>>();
}

Handler find_conversion(const Operation& operation) {
  const Type to = operation.type;
  const Type from = operation.source_type;
  if (detail::is_integer(to) && detail::is_integer(from)) {
    return find_integer_conversion(integer_format(to), integer_format(from));
  }
  if (operation.ftz || operation.rounds_to_whole) return nullptr;
  if (to == Type::f32) {
    if (from == Type::f16) return map<widen_f16>();
    if (from == Type::bf16) return map<widen_bf16>();
    if (from == Type::f64) return map<convert<f32, f64>, Finish::canonical_nan>();
    if (from == Type::s32) return map<convert<f32, s32>>();
    if (from == Type::u32) return map<convert<f32, u32>>();
  }
  if (from == Type::f32) {
    if (to == Type::f16) return map<narrow_to_f16>();
    if (to == Type::bf16) return map<narrow_to_bf16>();
    if (to == Type::f16x2) return map<narrow_pair<narrow_to_f16>>();
    if (to == Type::bf16x2) return map<narrow_pair<narrow_to_bf16>>();
    if (to == Type::f64) return map<convert<f64, f32>>();
  }
  return nullptr;
}

Handler find_handler(const Operation& operation) {
  const Op op = operation.op;
  if (op == Op::cvt) return find_conversion(operation);
  if (op == Op::selp)
    return size_of(operation.type) == 8 ? vectorized<select<u64>>() : vectorized<select<u32>>();
  switch (operation.type) {
    case Type::pred: return find_for_predicate(op);
    case Type::b16:
    case Type::u16:
      if (op == Op::shr) return map<shift_right<u16>>();
      [[fallthrough]];
    case Type::s16: return operation.mode == Mod{} ? find_modular<u32>(operation) : nullptr;
    case Type::b32:
    case Type::u32: return find_for_b32(operation);
    case Type::s32: return op == Op::abs ? map<absolute_integer>() : find_for_integer<s32>(operation);
    case Type::b64:
    case Type::u64: return find_for_integer<u64>(operation);
    case Type::s64: return find_for_integer<s64>(operation);
    case Type::f32: return find_for_f32(operation);
    case Type::f64: return find_for_f64(operation);
    case Type::f16:
    case Type::f16x2: return find_for_halves<widen_f16, narrow_to_f16>(operation);
    case Type::bf16:
    case Type::bf16x2: return find_for_halves<widen_bf16, narrow_to_bf16>(operation);
    default: return nullptr;
  }
}

}  // namespace

Semantics find_vectorized(const Operation& operation, const Opcode& opcode) {
  const bool is_plain = opcode.result_count == 1 && operation.rounding == Rounding::nearest_even &&
                        operation.combine == Mod{} && !operation.sat && !operation.satfinite &&
                        !operation.relu && !operation.keeps_nan && !operation.abs;
  if (!is_plain) return {};
  return operation.op == Op::setp ? find_setp(operation) : Semantics{find_handler(operation)};
}

}  // namespace ptxkit::sim
