// Integer arithmetic, bit operations and the video instructions, for one lane. Numbers are 128 bits wide
// here, so that nothing overflows before the instruction says so.
#include <bit>
#include <limits>

#include "alu/scalar.h"

namespace ptxkit::sim {
namespace {

constexpr IntegerFormat kS32{32, true};
constexpr u64 kNotFound = 0xffffffff;

s128 absolute(s128 value) { return value < 0 ? -value : value; }

// The part of `a * b` that `.lo`, `.hi` or `.wide` asks for.
u64 product(const Operation& operation, IntegerFormat format, const Sources& in) {
  const bool is_24_bit = operation.op == Op::mul24 || operation.op == Op::mad24;
  const IntegerFormat factor = is_24_bit ? IntegerFormat{24, format.is_signed} : format;
  const u128 whole = static_cast<u128>(factor.decode(in.a)) * static_cast<u128>(factor.decode(in.b));
  return static_cast<u64>(operation.mode == Mod::hi ? whole >> (2 * factor.bits - format.bits) : whole);
}

s128 dot_product(const Operation& operation, const Sources& in) {
  const int count = operation.op == Op::dp4a ? 4 : 2;
  const IntegerFormat a{32 / count, detail::is_signed(operation.type)};
  const IntegerFormat b{8, detail::is_signed(operation.source_type)};
  const int first = operation.mode == Mod::hi ? 2 : 0;
  s128 sum = in.c;
  for (int i = 0; i < count; ++i) sum += a.decode(in.a, i) * b.decode(in.b, first + i);
  return sum;
}

s128 integer_element(const Operation& operation, IntegerFormat format, const Sources& in) {
  const s128 a = format.decode(in.a);
  const s128 b = format.decode(in.b);
  switch (operation.op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul:
    case Op::mul24: return product(operation, format, in);
    case Op::mad:
    case Op::mad24:
      return operation.sat ? kS32.decode(product(operation, format, in)) + kS32.decode(in.c)
                           : product(operation, format, in) + in.c;
    case Op::sad: return absolute(a - b) + in.c;
    // The ISA leaves division by zero open. All ones is what NVIDIA's code for it gives.
    case Op::div: return b == 0 ? -1 : a / b;
    case Op::rem: return b == 0 ? -1 : a % b;
    case Op::abs: return absolute(a);
    case Op::neg: return -a;
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    default: return dot_product(operation, in);
  }
}

u64 find_top_bit(const Operation& operation, IntegerFormat format, u64 value) {
  const s128 number = format.decode(value);
  const int width = static_cast<int>(std::bit_width(static_cast<u64>(number < 0 ? ~number : number)));
  if (width == 0) return kNotFound;
  return operation.mode == Mod::shiftamt ? format.bits - width : width - 1;
}

u64 find_nth_set_bit(u32 mask, u32 base, s64 offset) {
  if (offset == 0) return base < 32 && (mask >> base & 1) != 0 ? base : kNotFound;
  if (offset == std::numeric_limits<s32>::min()) return 0;  // as on a GPU; the ISA's `|offset|` overflows
  const int step = offset > 0 ? 1 : -1;
  for (u32 position = base; position < 32; position += step) {
    if ((mask >> position & 1) != 0 && (offset -= step) == 0) return position;
  }
  return kNotFound;
}

u64 reverse_bits(u64 value, int bits) {
  u64 result = 0;
  for (int i = 0; i < bits; ++i) result = result << 1 | (value >> i & 1);
  return result;
}

u64 extract_field(IntegerFormat format, u64 value, u32 position, u32 length) {
  if (length == 0) return 0;
  const IntegerFormat field{static_cast<int>(std::min(length, 64U)), format.is_signed};
  return static_cast<u64>(field.decode(static_cast<u64>(format.decode(value) >> std::min(position, 64U))));
}

u64 insert_field(u64 field, u64 into, u32 position, u32 length) {
  if (position >= 64) return into;
  const u64 mask = low_bits(length) << position;
  return (into & ~mask) | (field << position & mask);
}

// A bit count of up to 32, under `.clamp` or `.wrap`.
u32 bit_count(bool clamps, u64 value) { return clamps ? std::min(static_cast<u32>(value), 32U) : value & 31; }

u64 look_up_bits(const Sources& in) {
  u64 result = 0;
  for (int row = 0; row < 8; ++row) {
    if ((in.d >> row & 1) == 0) continue;
    result |=
        ((row & 4) != 0 ? in.a : ~in.a) & ((row & 2) != 0 ? in.b : ~in.b) & ((row & 1) != 0 ? in.c : ~in.c);
  }
  return static_cast<u32>(result);
}

// The selector of `prmt`'s default mode that gives byte `i` of the result in `mode`.
u32 byte_selector(Mod mode, u32 control, u32 i) {
  const u32 start = control & 3;
  switch (mode) {
    case Mod::f4e: return start + i;
    case Mod::b4e: return (start - i) & 7;
    case Mod::rc8: return start;
    case Mod::ecl: return std::max(start, i);
    case Mod::ecr: return std::min(start, i);
    case Mod::rc16: return (start & 1) * 2 + (i & 1);
    default: return control >> (4 * i) & 15;
  }
}

u64 permute_bytes(Mod mode, u64 bytes, u32 control) {
  u64 result = 0;
  for (u32 i = 0; i < 4; ++i) {
    const u32 selector = byte_selector(mode, control, i);
    const auto byte = static_cast<s8>(bytes >> (8 * (selector & 7)));
    result |= u64{static_cast<u8>(selector >= 8 ? byte >> 7 : byte)} << (8 * i);
  }
  return result;
}

// {b, a} as one 64-bit value.
u64 joined(const Sources& in) { return in.b << 32 | static_cast<u32>(in.a); }

u64 bit_result(const Operation& operation, const Sources& in) {
  const IntegerFormat format = integer_format(operation.type);
  const u64 a = in.a & low_bits(format.bits);
  const u32 shift = std::min(static_cast<u32>(in.b), 64U);
  switch (operation.op) {
    case Op::and_: return a & in.b;
    case Op::or_: return a | in.b;
    case Op::xor_: return a ^ in.b;
    case Op::not_: return a ^ low_bits(format.bits);
    case Op::cnot: return a == 0 ? 1 : 0;
    case Op::shl: return static_cast<u64>(u128{a} << shift);
    case Op::shr: return static_cast<u64>(format.decode(a) >> shift);
    case Op::shf: {
      const u32 count = bit_count(operation.clamp, in.c);
      return joined(in) >> (operation.mode == Mod::l ? 32 - count : count);
    }
    case Op::popc: return std::popcount(a);
    case Op::clz: return format.bits - std::bit_width(a);
    case Op::bfind: return find_top_bit(operation, format, a);
    case Op::fns: return find_nth_set_bit(a, in.b, static_cast<s32>(in.c));
    case Op::brev: return reverse_bits(a, format.bits);
    case Op::bfe: return extract_field(format, a, in.b & 0xff, in.c & 0xff);
    case Op::bfi: return insert_field(a, in.b, in.c & 0xff, in.d & 0xff);
    case Op::szext: return extract_field(format, a, 0, bit_count(operation.clamp, in.b));
    case Op::bmsk: return low_bits(bit_count(operation.clamp, in.b)) << bit_count(operation.clamp, a);
    case Op::prmt: return permute_bytes(operation.mode, joined(in), in.c);
    default: return look_up_bits(in);
  }
}

// The first step of a video instruction, on numbers that have been extracted.
s128 video_primary(const VideoOperation& operation, s128 a, s128 b) {
  using enum Op;
  // clang-format off
  switch (operation.op) {
    case vadd: case vadd2: case vadd4: return a + b;
    case vsub: case vsub2: case vsub4: return a - b;
    case vavrg2: case vavrg4: return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
    case vabsdiff: case vabsdiff2: case vabsdiff4: return absolute(a - b);
    case vmin: case vmin2: case vmin4: return std::min(a, b);
    case vmax: case vmax2: case vmax4: return std::max(a, b);
    case vshl: return a << bit_count(operation.clamp, static_cast<u64>(b));
    case vshr: return a >> bit_count(operation.clamp, static_cast<u64>(b));
    default: return (order_of(a, b) & operation.condition) != 0 ? 1 : 0;
  }
  // clang-format on
}

// One element of a register, as a scalar video instruction selects it.
struct Part {
  IntegerFormat format;
  int index;

  Part(u32 code, bool is_signed)
      : format{code == 0 ? 32 : 32 / static_cast<int>(std::bit_floor(code)), is_signed},
        index(static_cast<int>(code - std::bit_floor(code))) {}
  [[nodiscard]] s128 of(u64 value) const { return format.decode(value, index); }
};

u64 video_multiply_add(const VideoOperation& operation, s128 product, u64 addend) {
  const IntegerFormat format{32, operation.a_is_signed || operation.b_is_signed ||
                                     operation.negates_product || operation.negates_addend};
  s128 sum = operation.negates_product ? -product : product;
  sum += operation.negates_addend ? -format.decode(addend) : format.decode(addend);
  sum = (sum + (operation.plus_one ? 1 : 0)) >> operation.scale;
  return format.encode(operation.sat ? format.saturate(sum) : sum);
}

}  // namespace

Results integer_arithmetic(const Operation& operation, const Sources& in) {
  const IntegerFormat format = integer_format(operation.type);
  const auto element = [&](const Sources& sources) {
    s128 value = integer_element(operation, format, sources);
    if (operation.sat) value = format.saturate(value);
    return operation.relu && value < 0 ? 0 : value;
  };
  if (element_count(operation.type) == 1) return {static_cast<u64>(element(in))};
  return {format.encode(element(in)) | format.encode(element({in.a >> 16, in.b >> 16}), 1)};
}

// A subtraction adds the complement, so after one the flag is set if nothing was borrowed. The ISA describes
// the opposite, which a chain of subtractions cannot tell from this; one that mixes in additions can.
Results carry_arithmetic(const Operation& operation, const Sources& in) {
  const IntegerFormat format = integer_format(operation.type);
  const Op op = operation.op;
  const bool multiplies = op == Op::mad || op == Op::madc;
  const bool subtracts = op == Op::sub || op == Op::subc;
  const bool reads_carry = op == Op::addc || op == Op::subc || op == Op::madc;
  const u64 left = multiplies ? product(operation, format, in) : in.a;
  const u64 right = multiplies ? in.c : in.b;
  const u64 mask = low_bits(format.bits);
  const bool carry = reads_carry ? (multiplies ? in.d : in.c) != 0 : subtracts;
  const u128 sum = u128{left & mask} + ((subtracts ? ~right : right) & mask) + (carry ? 1 : 0);
  return {static_cast<u64>(sum), sum > mask};
}

Results bit_operation(const Operation& operation, const Sources& in) {
  const u64 value = bit_result(operation, in);
  return {value, combine_bits(operation.combine, value != 0 ? 1 : 0, in.e) != 0};
}

Results scalar_video(const VideoOperation& operation, const Sources& in) {
  const s128 a = Part(operation.a_parts, operation.a_is_signed).of(in.a);
  const s128 b = Part(operation.b_parts, operation.b_is_signed).of(in.b);
  if (operation.op == Op::vmad) return {video_multiply_add(operation, a * b, in.c)};

  const Part d(operation.d_parts, operation.d_is_signed);
  s128 value = video_primary(operation, a, b);
  if (operation.sat) value = d.format.saturate(value);
  if (operation.combine == Mod::add) value += d.of(in.c);
  if (operation.combine == Mod::min) value = std::min(value, d.of(in.c));
  if (operation.combine == Mod::max) value = std::max(value, d.of(in.c));
  return {insert_field(static_cast<u64>(value), in.c, d.index * d.format.bits, d.format.bits)};
}

Results packed_video(const VideoOperation& operation, const Sources& in) {
  const int count = video_element_count(operation.op);
  const int bits = 32 / count;
  u64 result = in.c;
  for (int i = 0; i < count; ++i) {
    if ((operation.d_parts >> i & 1) == 0) continue;
    const auto element = [&](int parts, bool is_signed) {
      return IntegerFormat{bits, is_signed}.decode(joined(in), parts >> (3 * i) & 7);
    };
    s128 value = video_primary(operation, element(operation.a_parts, operation.a_is_signed),
                               element(operation.b_parts, operation.b_is_signed));
    if (operation.sat) value = IntegerFormat{bits, operation.d_is_signed}.saturate(value);
    result = operation.combine == Mod::add ? result + static_cast<u64>(value)
                                           : insert_field(static_cast<u64>(value), result, i * bits, bits);
  }
  return {result};
}

}  // namespace ptxkit::sim
