// `ld`, `ldu` and `st`.
#include "access.h"

namespace ptxkit::sim {
namespace {

struct Options {
  Space space;
  u8 count;  // of registers
};

// What a register holds for an element of type `T`.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T, int kCount>
void load_contiguous(const Registers& registers, const Instruction& instruction, const T* __restrict from) {
  if constexpr (kCount == 1 && std::is_same_v<T, Wide<T>>) {
    return copy_lanes(registers.lanes<T>(instruction.result(0)), from);
  }
  std::array<Lanes<Wide<T>>, kCount> values;
  for (int lane = 0; lane < kWarpSize; ++lane) {
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) values[i][lane] = static_cast<Wide<T>>(from[kCount * lane + i]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) registers.write(instruction.result(i), values[i], kAllLanes);
}

template <class T>
void load_placed(const Registers& registers, const Instruction& instruction, const Placement& place,
                 int count) {
  const T* const first = reinterpret_cast<const T*>(place.at(0));
  if (place.is_contiguous) {
    if (count == 1) return load_contiguous<T, 1>(registers, instruction, first);
    if constexpr (sizeof(T) == 4) {
      if (count == 2) return load_contiguous<T, 2>(registers, instruction, first);
      if (count == 4) return load_contiguous<T, 4>(registers, instruction, first);
    }
  }
  for (int i = 0; i < count; ++i) {
    const std::byte* const data = place.memory->data + i * sizeof(T);
    const auto element = [&](int lane) {
      return static_cast<Wide<T>>(*reinterpret_cast<const T*>(data + place.offsets[lane]));
    };
    Wide<T>* const to = registers.lanes<Wide<T>>(instruction.result(i));
    if (place.is_uniform) {
      fill_lanes(to, static_cast<Wide<T>>(first[i]));
    } else if (place.mask == kAllLanes) {
      gather_lanes(to, element);
    } else {
      for (const int lane : EachLane{place.mask}) to[lane] = element(lane);
    }
  }
}

template <class T, int kCount>
void store_contiguous(const Registers& registers, const Instruction& instruction, T* __restrict to) {
  const auto source = [&](int i) { return registers.read<Wide<T>>(instruction.source(1 + i % kCount)); };
  const Wide<T>*const a = source(0), *const b = source(1), *const c = source(2), *const d = source(3);
#if !defined(__clang__)
#pragma GCC ivdep
#endif
  for (int lane = 0; lane < kWarpSize; ++lane) {
    to[kCount * lane] = static_cast<T>(a[lane]);
    if constexpr (kCount >= 2) to[kCount * lane + 1] = b[lane];
    if constexpr (kCount == 4) {
      to[kCount * lane + 2] = c[lane];
      to[kCount * lane + 3] = d[lane];
    }
  }
}

template <class T>
void store_placed(const Registers& registers, const Instruction& instruction, const Placement& place,
                  int count) {
  if (place.is_contiguous) {
    T* const first = reinterpret_cast<T*>(place.at(0));
    if (count == 1) return store_contiguous<T, 1>(registers, instruction, first);
    if constexpr (sizeof(T) == 4) {
      if (count == 2) return store_contiguous<T, 2>(registers, instruction, first);
      if (count == 4) return store_contiguous<T, 4>(registers, instruction, first);
    }
  }
  for (int i = 0; i < count; ++i) {
    std::byte* const data = place.memory->data + i * sizeof(T);
    const Wide<T>* const from = registers.read<Wide<T>>(instruction.source(1 + i));
    for (const int lane : EachLane{place.mask}) {
      *reinterpret_cast<T*>(data + place.offsets[lane]) = static_cast<T>(from[lane]);
    }
  }
}

[[gnu::noinline]] void observe(Warp& warp, const Instruction& instruction, const Request& request,
                               const Placement& place) {
  const int count = unpack<Options>(instruction).count;
  Access access = place.as_access(request);
  access.element_size = request.size / count;
  if (request.kind == Access::Kind::load) {
    access.loaded = instruction.results();
  } else {
    access.stored = instruction.sources().subspan(1, count);
  }
  warp.observer->access(warp, instruction, access);
}

// A strong access is `volatile`, or has an ordering: other threads may be waiting for it, or it for them.
template <class T, Access::Kind kKind, bool kIsStrong>
void transfer(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  const auto [space, count] = unpack<Options>(instruction);
  const auto size = static_cast<u32>(count * sizeof(T));
  Request request{space, kKind, size, size};
  request.at(registers, instruction);
  for (Placement place; mask != 0 && place.find(warp, instruction, request, mask); mask &= ~place.mask) {
    std::unique_lock<std::mutex> lock;
    if constexpr (kIsStrong) {
      lock = warp.launch.lock_for(*place.memory);
      std::atomic_thread_fence(std::memory_order_release);
    }
    if (warp.observer != nullptr) observe(warp, instruction, request, place);
    if constexpr (kKind == Access::Kind::load) {
      load_placed<T>(registers, instruction, place, count);
    } else {
      store_placed<T>(registers, instruction, place, count);
      warp.cluster.wrote_global |= place.memory->space == Space::global;
    }
    if constexpr (kIsStrong && kKind == Access::Kind::load) {
      std::atomic_thread_fence(std::memory_order_acquire);
      const int lane = first_lane(place.mask);
      const bool is_new =
          warp.poll(instruction, mix(place.offsets[lane], read_lane(registers, instruction.result(0), lane)));
      if (is_new && place.memory->space == Space::global) warp.let_spinners_look(place.mask);
    } else if constexpr (kIsStrong) {
      ++warp.cluster.activity;
    }
  }
}

template <class T, Access::Kind kKind>
Handler transfer_for(bool is_strong) {
  return is_strong ? transfer<T, kKind, true> : vectorized<transfer<T, kKind, false>>();
}

Handler load_for(Type type, bool is_strong) {
  constexpr auto kLoad = Access::Kind::load;
  switch (size_of(type)) {
    case 1: return type == Type::s8 ? transfer_for<s8, kLoad>(is_strong) : transfer_for<u8, kLoad>(is_strong);
    case 2:
      return type == Type::s16 ? transfer_for<s16, kLoad>(is_strong) : transfer_for<u16, kLoad>(is_strong);
    case 4: return transfer_for<u32, kLoad>(is_strong);
    default: return transfer_for<u64, kLoad>(is_strong);
  }
}

Handler store_for(Type type, bool is_strong) {
  constexpr auto kStore = Access::Kind::store;
  switch (size_of(type)) {
    case 1: return transfer_for<u8, kStore>(is_strong);
    case 2: return transfer_for<u16, kStore>(is_strong);
    case 4: return transfer_for<u32, kStore>(is_strong);
    default: return transfer_for<u64, kStore>(is_strong);
  }
}

template <class T>
void load_parameter(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const std::byte* data = static_cast<Warp&>(registers).launch.parameters.data + instruction.displacement;
  for (int i = 0; i < instruction.result_count; ++i) {
    broadcast(registers, instruction.result(i), static_cast<Wide<T>>(reinterpret_cast<const T*>(data)[i]),
              mask);
  }
}

}  // namespace

Semantics decode_load_or_store(const Opcode& opcode, Space space) {
  if (opcode.op != Op::ld && opcode.op != Op::ldu && opcode.op != Op::st) return {};
  const detail::Modifiers& modifiers = opcode.modifiers;
  const Type type = modifiers.type();
  const auto count = static_cast<u8>(modifiers.vector_size() * (type == Type::b128 ? 2 : 1));
  const bool is_strong =
      modifiers.find({Mod::volatile_, Mod::relaxed, Mod::acquire, Mod::release}).has_value();
  return {opcode.op == Op::st ? store_for(type, is_strong) : load_for(type, is_strong),
          pack(Options{space, count})};
}

Semantics load_kernel_parameter(Type type) {
  switch (size_of(type)) {
    case 1: return {type == Type::s8 ? load_parameter<s8> : load_parameter<u8>};
    case 2: return {type == Type::s16 ? load_parameter<s16> : load_parameter<u16>};
    case 4: return {vectorized<load_parameter<u32>>()};
    default: return {vectorized<load_parameter<u64>>()};
  }
}

}  // namespace ptxkit::sim
