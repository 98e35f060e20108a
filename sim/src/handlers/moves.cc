// `mov` in all its forms, special registers, and the instructions that compute addresses.
#include "handlers.h"
#include "machine.h"

namespace ptxkit::sim {
namespace {

using detail::Special;

template <class T>
void add_option(Registers& registers, const Instruction& instruction, LaneMask mask) {
  using C = Chunks<T>;
  const T* from = registers.read<T>(instruction.source(0));
  const auto addend = static_cast<T>(instruction.options);
  compute_into<T>(registers, instruction.result(0), mask, [&](T* to) {
#pragma GCC unroll 8
    for (int i = 0; i < C::kCount; ++i) C::of(to)[i] = C::of(from)[i] + addend;
  });
}

// With `options` of 0, this is a plain `mov`.
void copy_plus_option(Registers& registers, const Instruction& instruction, LaneMask mask) {
  if (instruction.result(0).is_wide()) return add_option<u64>(registers, instruction, mask);
  add_option<u32>(registers, instruction, mask);
}

void copy_predicate(Registers& registers, const Instruction& instruction, LaneMask mask) {
  registers.write_predicate(instruction.result(0), registers.read_predicate(instruction.source(0)), mask);
}

template <class Whole>
void pack_pair(Registers& registers, const Instruction& instruction, LaneMask mask) {
  constexpr int kHalf = 4 * sizeof(Whole);
  const u32* low = registers.read<u32>(instruction.source(0));
  const u32* high = registers.read<u32>(instruction.source(1));
  Lanes<Whole> values;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    values[lane] = (low[lane] & (~Whole{0} >> kHalf)) | Whole{high[lane]} << kHalf;
  }
  registers.write(instruction.result(0), values, mask);
}

template <class Whole>
void unpack_pair(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const Whole* whole = registers.read<Whole>(instruction.source(0));
  Lanes<u32> low;
  Lanes<u32> high;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    low[lane] = static_cast<u32>(whole[lane]);
    high[lane] = static_cast<u32>(whole[lane] >> 4 * sizeof(Whole));
  }
  registers.write(instruction.result(0), low, mask);
  registers.write(instruction.result(1), high, mask);
}

// Cuts the bytes of all sources, `options` of them, into the results.
void repack(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const std::size_t from_size = instruction.options / instruction.source_count;
  const std::size_t to_size = instruction.options / instruction.result_count;
  for (const int lane : EachLane{mask}) {
    std::array<std::byte, 64> bytes{};
    for (int i = 0; i < instruction.source_count; ++i) {
      const u64 value = read_lane(registers, instruction.source(i), lane);
      std::memcpy(&bytes[i * from_size], &value, sizeof value);
    }
    for (int i = 0; i < instruction.result_count; ++i) {
      u64 value = 0;
      std::memcpy(&value, &bytes[i * to_size], sizeof value);
      write_lane(registers, instruction.result(i), lane, value);
    }
  }
}

Semantics decode_mov(const Opcode& opcode) {
  const Type type = opcode.modifiers.type();
  if (type == Type::pred) return {copy_predicate};
  if (opcode.result_count == 1 && opcode.source_count == 1) return add_constant(0);
  const int size = size_of(type) * opcode.modifiers.vector_size();
  if (opcode.result_count + opcode.source_count == 3 && (size == 4 || size == 8)) {
    if (opcode.result_count == 1)
      return {size == 4 ? vectorized<pack_pair<u32>>() : vectorized<pack_pair<u64>>()};
    return {size == 4 ? vectorized<unpack_pair<u32>>() : vectorized<unpack_pair<u64>>()};
  }
  return {repack, static_cast<u64>(size)};
}

// `special` is one of the three registers from `x` on.
u64 component(Dim3 point, Special special, Special x) {
  const int axis = static_cast<int>(special) - static_cast<int>(x);
  return static_cast<u64>(axis == 0 ? point.x : axis == 1 ? point.y : point.z);
}

// It counts warp instructions, as if each took a nanosecond, and never stands still.
u64 read_clock(Cluster& cluster) {
  constexpr u64 kTicksOfARead = 32;
  ++cluster.clock_reads;
  return (cluster.launch.shape.number << 36) + (cluster.clock += kTicksOfARead);
}

[[gnu::noinline]] u64 uniform_special(Warp& warp, Special special) {
  using enum Special;
  const Launch& launch = warp.launch;
  const auto is_of = [&](Special x) { return static_cast<unsigned>(special) - static_cast<unsigned>(x) < 3; };
  if (is_of(ntid_x)) return component(launch.block, special, ntid_x);
  if (is_of(ctaid_x)) return component(warp.home().id, special, ctaid_x);
  if (is_of(nctaid_x)) return component(launch.grid, special, nctaid_x);
  if (is_of(clusterid_x)) return component(warp.cluster.id, special, clusterid_x);
  if (is_of(nclusterid_x)) return component(launch.clusters, special, nclusterid_x);
  if (is_of(cluster_ctaid_x))
    return component(point_in(launch.cluster, warp.block->rank), special, cluster_ctaid_x);
  if (is_of(cluster_nctaid_x)) return component(launch.cluster, special, cluster_nctaid_x);
  switch (special) {
    case warpid: return warp.index;
    case nwarpid: return launch.device.warps_per_sm;
    case smid: return warp.block->index % launch.device.sm_count;
    case nsmid: return launch.device.sm_count;
    case gridid: return launch.shape.number;
    case clock:
    case clock64:
    case globaltimer:
    case globaltimer_lo: return read_clock(warp.cluster);
    case clock_hi:
    case globaltimer_hi: return read_clock(warp.cluster) >> 32;
    case total_smem_size:
    case aggr_smem_size: return round_up(launch.shared.storage_size(), kSharedPacking);
    case dynamic_smem_size: return launch.shape.dynamic_shared_bytes;
    case is_explicit_cluster: return launch.shape.cluster ? 1 : 0;
    case cluster_ctarank: return warp.block->rank;
    case cluster_nctarank: return static_cast<u64>(launch.cluster.count());
    default: return 0;
  }
}

void read_uniform_special(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const u64 value = uniform_special(static_cast<Warp&>(registers), static_cast<Special>(instruction.options));
  broadcast(registers, instruction.result(0), value, mask);
}

void read_thread_id(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const Warp& warp = static_cast<Warp&>(registers);
  registers.write(instruction.result(0), warp.launch.thread_ids[warp.index][instruction.options], mask);
}

constexpr u32 lane_special(Special special, int lane) {
  const LaneMask below = lane_bit(lane) - 1;
  switch (special) {
    case Special::lanemask_eq: return lane_bit(lane);
    case Special::lanemask_le: return below | lane_bit(lane);
    case Special::lanemask_lt: return below;
    case Special::lanemask_ge: return ~below;
    case Special::lanemask_gt: return ~below & ~lane_bit(lane);
    default: return static_cast<u32>(lane);
  }
}

// `options` is 0 for %laneid, and counts on through the lane masks.
void read_lane_special(Registers& registers, const Instruction& instruction, LaneMask mask) {
  static constexpr auto kValues = [] {
    std::array<Lanes<u32>, 6> values{};
    for (int i = 0; i < 6; ++i) {
      const auto special =
          i == 0 ? Special::laneid : static_cast<Special>(static_cast<int>(Special::lanemask_eq) + i - 1);
      for (int lane = 0; lane < kWarpSize; ++lane) values[i][lane] = lane_special(special, lane);
    }
    return values;
  }();
  registers.write(instruction.result(0), kValues[instruction.options], mask);
}

void give_shared_address(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const u64 base = static_cast<Warp&>(registers).home().shared_base;
  broadcast(registers, instruction.result(0), base + instruction.options, mask);
}

void give_frame_address(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const u64 base = static_cast<Warp&>(registers).current_frame().local_base;
  broadcast(registers, instruction.result(0), base + instruction.options, mask);
}

void give_argument_address(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const Warp& warp = static_cast<Warp&>(registers);
  const Frame& frame = warp.current_frame();
  const CallSite& site = warp.launch.program.calls[frame.call->options];
  broadcast(registers, instruction.result(0), frame.caller->local_base + site.addresses[instruction.options],
            mask);
}

constexpr u64 kRankBits = u64{0xff} << kSharedAddressBits;

void test_space(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const auto wanted = static_cast<Space>(instruction.options);
  const u64 own_rank = static_cast<Warp&>(registers).home().shared_base;
  LaneMask inside = 0;
  for (const int lane : EachLane{mask}) {
    const u64 address = read_lane(registers, instruction.source(0), lane);
    const Space space = space_of(address);
    const bool is_own_shared = space == Space::shared_cluster && (address & kRankBits) == own_rank;
    if (space == wanted || (wanted == Space::shared && is_own_shared) ||
        (wanted == Space::global && space == Space::param)) {
      inside |= lane_bit(lane);
    }
  }
  registers.write_predicate(instruction.result(0), inside, mask);
}

void map_address(Registers& registers, const Instruction& instruction, LaneMask mask) {
  for (const int lane : EachLane{mask}) {
    const u64 rank = std::min<u64>(read_lane(registers, instruction.source(1), lane), 0xff);
    const u64 address = read_lane(registers, instruction.source(0), lane);
    write_lane(registers, instruction.result(0), lane, (address & ~kRankBits) | rank << kSharedAddressBits);
  }
}

void rank_of_address(Registers& registers, const Instruction& instruction, LaneMask mask) {
  for (const int lane : EachLane{mask}) {
    const u64 address = read_lane(registers, instruction.source(0), lane);
    write_lane(registers, instruction.result(0), lane, (address & kRankBits) >> kSharedAddressBits);
  }
}

// The decoder adds the stack pointer, which grows downwards, as the last result, and as the last source but
// one. The last source is the floor of the stack.
void allocate_on_stack(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const int last = instruction.source_count - 1;
  for (const int lane : EachLane{mask}) {
    const auto source = [&](int i) { return read_lane(registers, instruction.source(i), lane); };
    const u64 alignment = std::max<u64>(last == 3 ? source(1) : 1, 8);
    const u64 address = (source(last - 1) - source(0)) / alignment * alignment;
    if (source(0) > kAllocaBytes || address < source(last) || address > source(last - 1)) {
      return static_cast<Warp&>(registers).fail(
          Finding::Kind::out_of_bounds, instruction, lane, "allocates",
          "one call may `alloca` " + std::to_string(kAllocaBytes) + " bytes in all, and this is more");
    }
    for (const Operand& result : instruction.results()) write_lane(registers, result, lane, address);
  }
}

}  // namespace

Semantics add_constant(s64 addend) { return {vectorized<copy_plus_option>(), static_cast<u64>(addend)}; }
Semantics shared_address(u64 address) { return {vectorized<give_shared_address>(), address}; }
Semantics frame_address(u64 address) { return {vectorized<give_frame_address>(), address}; }
Semantics argument_address(u32 index) { return {give_argument_address, index}; }

Semantics special_register(Special special) {
  const auto after = [&](Special first) { return static_cast<u64>(special) - static_cast<u64>(first); };
  if (after(Special::tid_x) < 3) return {vectorized<read_thread_id>(), after(Special::tid_x)};
  if (special == Special::laneid) return {vectorized<read_lane_special>(), 0};
  if (after(Special::lanemask_eq) < 5)
    return {vectorized<read_lane_special>(), 1 + after(Special::lanemask_eq)};
  return {vectorized<read_uniform_special>(), static_cast<u64>(special)};
}

Semantics decode_move(const Opcode& opcode) {
  switch (opcode.op) {
    case Op::mov: return decode_mov(opcode);
    case Op::cvta: {
      const auto window = static_cast<s64>(window_of(opcode.modifiers.space()));
      return add_constant(opcode.modifiers.has(Mod::to) ? -window : window);
    }
    case Op::isspacep: return {test_space, static_cast<u64>(opcode.modifiers.space())};
    case Op::mapa: return {map_address};
    case Op::getctarank: return {rank_of_address};
    case Op::alloca: return {allocate_on_stack};
    default: return {};
  }
}

}  // namespace ptxkit::sim
