// A register as a few of the host's vectors, for the loops over lanes that compilers fail to vectorise.
// Chunks pass by reference only, since the calling convention for them depends on the instruction set.
#pragma once

#include "instruction.h"

namespace ptxkit::sim {

template <class T>
struct Chunks {
  using Chunk [[gnu::vector_size(32)]] = T;
  using Unaligned [[gnu::vector_size(32), gnu::aligned(1)]] = T;
  static constexpr int kLanes = sizeof(Chunk) / sizeof(T);
  static constexpr int kCount = kWarpSize / kLanes;

  static Chunk* of(T* lanes) { return reinterpret_cast<Chunk*>(lanes); }
  static const Chunk* of(const T* lanes) { return reinterpret_cast<const Chunk*>(lanes); }

  // The bits that any lane has.
  static T any(const Chunk& chunk) {
    using Words = Chunks<u64>::Chunk;
    const auto& words = reinterpret_cast<const Words&>(chunk);
    const u64 all = words[0] | words[1] | words[2] | words[3];
    return static_cast<T>(sizeof(T) == sizeof(u64) ? all : all | all >> 32);
  }
};

// Lane `i` has `i`.
template <class T>
inline constexpr Lanes<T> kLaneNumbers = [] {
  Lanes<T> numbers{};
  for (int lane = 0; lane < kWarpSize; ++lane) numbers[lane] = lane;
  return numbers;
}();

// Lane `i` has bit `i`. With it, loops that make or use a mask vectorise.
template <class T>
inline constexpr Lanes<T> kLaneBits = [] {
  Lanes<T> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

template <class T>
LaneMask lanes_equal_to(const T* values, T value) {
  using C = Chunks<T>;
  typename C::Chunk lanes{};
#pragma GCC unroll 8
  for (int i = 0; i < C::kCount; ++i) lanes |= C::of(kLaneBits<T>.data())[i] & (C::of(values)[i] == value);
  return static_cast<LaneMask>(C::any(lanes));
}

// Sets each lane to `value(lane)`. It stores whole chunks, which the next instruction can load with no stall.
template <class T, class Value>
void gather_lanes(T* to, const Value& value) {
  using C = Chunks<T>;
  for (int i = 0; i < kWarpSize; i += C::kLanes) {
    if constexpr (sizeof(T) == sizeof(u64)) {
      *C::of(to + i) = typename C::Chunk{value(i), value(i + 1), value(i + 2), value(i + 3)};
    } else {
      *C::of(to + i) = typename C::Chunk{value(i),     value(i + 1), value(i + 2), value(i + 3),
                                         value(i + 4), value(i + 5), value(i + 6), value(i + 7)};
    }
  }
}

// Not `memcpy`, whose narrower stores would stall the next instruction. `from` may be anywhere.
template <class T>
void copy_lanes(T* to, const T* from) {
  using C = Chunks<T>;
#pragma GCC unroll 8
  for (int i = 0; i < C::kCount; ++i) C::of(to)[i] = reinterpret_cast<const typename C::Unaligned*>(from)[i];
}

template <class T>
void fill_lanes(T* to, T value) {
  using C = Chunks<T>;
#pragma GCC unroll 8
  for (int i = 0; i < C::kCount; ++i) C::of(to)[i] = typename C::Chunk{} + value;
}

// `compute(to)` sets all lanes, and reads each chunk of its sources before it writes that of `to`.
template <class T, class Compute>
void compute_into(const Registers& registers, const Operand& result, LaneMask mask, const Compute& compute) {
  Lanes<T> values;
  compute(mask == kAllLanes ? registers.lanes<T>(result) : values.data());
  if (mask != kAllLanes) registers.write(result, values, mask);
}

}  // namespace ptxkit::sim
