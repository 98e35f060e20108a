#include "sanitizer/undefined.h"

namespace ptxkit::sim::sanitizer {
namespace {

constexpr u64 low_bytes(u32 count) { return ~u64{0} >> (64 - 8 * count); }

ScratchDefinedness& scratch_of(const Memory& memory) {
  return static_cast<ScratchDefinedness&>(*memory.shadow);
}

void reset_scratch(Memory& memory) {
  if (!memory.shadow) memory.shadow = std::make_unique<ScratchDefinedness>();
  scratch_of(memory).reset(memory.size);
}

bool is_defined(const Memory& memory, u64 offset, u64 size) {
  return memory.space == Space::global ? global_of(memory).is_defined(offset, size)
                                       : scratch_of(memory).is_defined(offset, size);
}

void define(Memory& memory, u64 offset, u64 size) {
  if (memory.space == Space::global) return global_of(memory).define(offset, size);
  scratch_of(memory).define(offset, size);
}

// The lanes whose bytes are not all defined.
LaneMask tainted_lanes(const Access& access) {
  const Memory& memory = *access.memory;
  if (memory.space == Space::constant || memory.space == Space::param) return 0;
  if (memory.space == Space::global && global_of(memory).is_wholly_defined()) return 0;
  if (access.is_contiguous && is_defined(memory, access.offsets[0], u64{access.size} * kWarpSize)) return 0;
  LaneMask lanes = 0;
  for (const int lane : EachLane{access.mask}) {
    if (!is_defined(memory, access.offsets[lane], access.size)) lanes |= lane_bit(lane);
  }
  return lanes;
}

void define(const Access& access, LaneMask mask) {
  Memory& memory = *access.memory;
  if (memory.space == Space::global && global_of(memory).is_wholly_defined()) return;
  if (access.is_contiguous && mask == kAllLanes) {
    return define(memory, access.offsets[0], u64{access.size} * kWarpSize);
  }
  for (const int lane : EachLane{mask}) define(memory, access.offsets[lane], access.size);
}

// Up to 8 bytes, as `event` reads them.
Taint read(const Memory& memory, u64 offset, u32 size, Event event) {
  u64 bits = 0;
  if (memory.space == Space::global) {
    for (u32 i = 0; i < size; ++i)
      bits |= global_of(memory).is_defined(offset + i, 1) ? 0 : u64{0xff} << (8 * i);
  } else {
    bits = scratch_of(memory).undefined_bits(offset, size);
  }
  if (bits == 0) return {};
  const u64 first = offset + std::countr_zero(bits) / 8;
  if (memory.space != Space::global) {
    if (const Origin* origin = scratch_of(memory).origin_at(first)) return {bits, *origin};
  }
  if (memory.space == Space::local) return {bits, {Origin::Kind::local_memory, true, event}};
  return {bits, {Origin::Kind::memory, true, event, &memory, first}};
}

// The bytes that a register gives to an access, or takes from it: 8 of a 128-bit element's 16.
u32 part_size(const Access& access) { return std::min(access.element_size, 8U); }

// The bits that are undefined after an atomic update with defined operands, if `old_bits` were before.
u64 bits_left_by(const WarpState& warp, const Instruction& update, int lane, u64 old_bits) {
  const std::optional<Mod> op = update.statement->modifiers.find({Mod::exch, Mod::and_, Mod::or_, Mod::xor_});
  if (old_bits == 0 || op == Mod::exch) return 0;
  if (op == Mod::and_) return old_bits & read_lane(warp, update.source(1), lane);
  if (op == Mod::or_) return old_bits & ~read_lane(warp, update.source(1), lane);
  return op == Mod::xor_ ? old_bits : ~u64{0};
}

void set_all(WarpState& warp, FrameState& frame, const Operand& operand, LaneMask mask,
             const WarpTaint& taints) {
  RegisterDefinedness& registers = registers_of(frame);
  for (const int lane : EachLane{mask}) registers.set(operand, lane, taints[lane]);
  if (!registers.is_clean()) warp.is_traced = true;
}

}  // namespace

void UndefinedTracker::begin_block(BlockState& block) { reset_scratch(block.shared); }

void UndefinedTracker::begin_frame(WarpState& warp, FrameState& frame) {
  if (!frame.shadow) frame.shadow = std::make_unique<RegisterDefinedness>();
  registers_of(frame).reset(frame, warp.live);
  reset_scratch(frame.local);
  if (!registers_of(frame).is_clean()) warp.is_traced = true;
}

// A value is reported once, and counts as defined from then on.
void UndefinedTracker::require_defined(WarpState& warp, const Instruction& instruction,
                                       std::span<const Operand> operands, LaneMask mask, Use use) {
  RegisterDefinedness& registers = registers_of(*warp.frame);
  for (const Operand& operand : operands) {
    for (const int lane : EachLane{registers.tainted(operand) & mask}) {
      log_.add_undefined(use, event(warp, lane, instruction), registers.taint(operand, lane).origin);
    }
    registers.define(operand, mask);
  }
}

void UndefinedTracker::step(WarpState& warp, const Instruction& instruction, LaneMask active, LaneMask mask) {
  const Op op = instruction.op;
  const bool jumps = op == Op::bra || op == Op::brx_idx || op == Op::call || op == Op::ret || op == Op::exit;
  require_defined(warp, instruction, {&instruction.guard, 1}, active, jumps ? Use::branch : Use::guard);
  const std::span<const Operand> sources = instruction.sources();
  // clang-format off
  switch (op) {
    case Op::bra: case Op::brx_idx: case Op::call:
      require_defined(warp, instruction, sources, mask, Use::branch);
      break;
    case Op::ld: case Op::ldu: case Op::st: case Op::st_async: case Op::atom: case Op::red: case Op::red_async:
    case Op::wmma_load: case Op::wmma_store:
      if (sources.empty()) break;
      return require_defined(warp, instruction, sources.first(1), mask, Use::address);
    case Op::ldmatrix: case Op::stmatrix: {
      const detail::Modifiers& modifiers = instruction.statement->modifiers;
      const LaneMask rows = modifiers.has(Mod::x1) ? 0xff : modifiers.has(Mod::x2) ? 0xffff : kAllLanes;
      return require_defined(warp, instruction, sources.first(1), mask & rows, Use::address);
    }
    case Op::cp_async: case Op::cp_async_bulk: case Op::cp_reduce_async_bulk:
      return require_defined(warp, instruction, sources, mask, Use::address);
    case Op::shfl: case Op::vote: case Op::match: case Op::redux:
      return require_defined(warp, instruction, sources.last(1), mask, Use::synchronization);
    case Op::bar: case Op::barrier: case Op::bar_warp_sync: case Op::elect: case Op::mbarrier_init:
    case Op::mbarrier_expect_tx: case Op::mbarrier_complete_tx: case Op::mbarrier_arrive:
    case Op::mbarrier_arrive_drop: case Op::mbarrier_test_wait: case Op::mbarrier_try_wait:
      require_defined(warp, instruction, sources, mask, Use::synchronization);
      break;
    default: break;
  }
  // clang-format on
  propagate(warp, instruction, mask, event(warp, 0, instruction));
}

void UndefinedTracker::access(WarpState& warp, const Instruction& instruction, const Access& access) {
  switch (access.kind) {
    case Access::Kind::load: return load(warp, instruction, access);
    case Access::Kind::store: return store(warp, instruction, access);
    case Access::Kind::update: return update(warp, instruction, access);
  }
}

void UndefinedTracker::load(WarpState& warp, const Instruction& instruction, const Access& access) {
  RegisterDefinedness& registers = registers_of(*warp.frame);
  const LaneMask tainted = tainted_lanes(access);
  if (tainted == 0 && registers.is_clean()) return;
  const u32 size = part_size(access);
  // Some matrix loads fill a register in several accesses.
  const bool is_partial = instruction.op == Op::wmma_load;
  const u64 kept = is_partial ? ~(low_bytes(size) << 8 * access.first_byte) : 0;
  const bool extends_sign = !is_partial && detail::is_signed(instruction.statement->modifiers.type());
  for (u64 at = 0; const Operand& operand : access.loaded) {
    if (tainted == 0 && !is_partial) {
      registers.define(operand, access.mask);
      continue;
    }
    WarpTaint taints;
    for (const int lane : EachLane{access.mask}) {
      Taint& taint = taints[lane] = registers.taint(operand, lane);
      taint.bits &= kept;
      if (!has_lane(tainted, lane)) continue;
      Taint loaded = read(*access.memory, access.offsets[lane] + at, size, event(warp, lane, instruction));
      if (extends_sign && loaded.bits >> (8 * size - 1) != 0) loaded.bits |= ~low_bytes(size);
      if (loaded.bits != 0) taint = {taint.bits | loaded.bits << 8 * access.first_byte, loaded.origin};
    }
    set_all(warp, *warp.frame, operand, access.mask, access.is_transposed ? transposed(taints) : taints);
    at += size;
  }
}

void UndefinedTracker::write(Memory& memory, u64 offset, u32 size, const Taint& taint, Event event) {
  if ((taint.bits & low_bytes(size)) == 0) return;
  if (memory.space == Space::global) return log_.add_undefined(Use::global_store, event, taint.origin);
  scratch_of(memory).store(offset, size, taint.bits, taint.origin);
}

void UndefinedTracker::store(WarpState& warp, const Instruction& instruction, const Access& access) {
  define(access, access.mask);
  const RegisterDefinedness& registers = registers_of(*warp.frame);
  if (registers.is_clean()) return;
  const u32 size = part_size(access);
  for (std::size_t i = 0; i < access.stored.size(); ++i) {
    const LaneMask tainted = registers.tainted(access.stored[i]) & access.mask;
    if (tainted == 0) continue;
    WarpTaint taints;
    for (const int lane : EachLane{tainted}) {
      taints[lane] = read_taint(registers, access.stored[i], lane, event(warp, lane, instruction));
      taints[lane].bits >>= 8 * access.first_byte;
    }
    if (access.is_transposed) taints = transposed(taints);
    for (const int lane : EachLane{access.mask}) {
      write(*access.memory, access.offsets[lane] + i * size, size, taints[lane],
            event(warp, lane, instruction));
    }
  }
}

// The new contents are wholly undefined if an operand is in part. The old ones pass on what still matters.
void UndefinedTracker::update(WarpState& warp, const Instruction& instruction, const Access& access) {
  RegisterDefinedness& registers = registers_of(*warp.frame);
  const LaneMask tainted = tainted_lanes(access);
  if (tainted == 0 && registers.is_clean()) return;
  const u32 size = part_size(access);
  for (const int lane : EachLane{access.mask}) {
    const Event here = event(warp, lane, instruction);
    Taint operands;
    for (const Operand& operand : access.stored) {
      if (has_lane(registers.tainted(operand), lane)) operands = read_taint(registers, operand, lane, here);
    }
    for (u32 i = 0; i < access.size / size; ++i) {
      const u64 offset = access.offsets[lane] + u64{i} * size;
      const Taint old = read(*access.memory, offset, size, here);
      const Taint taint = operands.bits != 0
                              ? Taint{~u64{0}, operands.origin}
                              : Taint{bits_left_by(warp, instruction, lane, old.bits), old.origin};
      define(*access.memory, offset, size);
      write(*access.memory, offset, size, taint, here);
      if (i < access.loaded.size()) registers.set(access.loaded[i], lane, old);
    }
  }
  if (!registers.is_clean()) warp.is_traced = true;
}

// To read the destination before the copy lands is a race, so it may count as landed at once.
void UndefinedTracker::copy(WarpState& warp, const Instruction& instruction, const Access& from,
                            const Access& to) {
  define(to, to.mask);
  if (from.memory == nullptr) return;
  for (const int lane : EachLane{tainted_lanes(from)}) {
    const Event here = event(warp, lane, instruction);
    for (u32 at = 0; at < from.size; at += 8) {
      const u32 size = std::min(8U, from.size - at);
      write(*to.memory, to.offsets[lane] + at, size, read(*from.memory, from.offsets[lane] + at, size, here),
            here);
    }
  }
}

void UndefinedTracker::exchange(WarpState& warp, std::span<const Participant> participants,
                                const u32* source_lanes) {
  const Instruction& first = *participants.front().instruction;
  if (first.op == Op::bar_warp_sync || first.op == Op::elect) return;
  LaneMask present = 0;
  bool are_clean = true;
  for (const Participant& participant : participants) {
    present |= participant.mask;
    are_clean &= registers_of(*participant.frame).is_clean();
  }
  if (are_clean && (first.op != Op::shfl || present == kAllLanes)) return;

  WarpTaint offered;
  Taint any;  // with a bit for each lane whose offer is undefined
  for (const auto& [instruction, frame, mask] : participants) {
    const RegisterDefinedness& registers = registers_of(*frame);
    for (const int lane : EachLane{registers.tainted(instruction->source(0)) & mask}) {
      offered[lane] = read_taint(registers, instruction->source(0), lane, event(warp, lane, *instruction));
      any = {any.bits | lane_bit(lane), offered[lane].origin};
    }
  }
  if (any.bits != 0 && !first.statement->modifiers.has(Mod::ballot)) any.bits = ~u64{0};

  for (const auto& [instruction, frame, mask] : participants) {
    WarpTaint taints;
    for (const int lane : EachLane{mask}) {
      if (first.op != Op::shfl) {
        taints[lane] = any;
        continue;
      }
      const Event here = event(warp, lane, *instruction);
      const u32 source = source_lanes[lane];
      taints[lane] = has_lane(present, static_cast<int>(source))
                         ? offered[source]
                         : Taint{~u64{0}, {Origin::Kind::inactive_lane, true, here, nullptr, source}};
      // An undefined choice of lane.
      const Taint choice = read_taint(registers_of(*frame), instruction->source(1), lane, here);
      if ((choice.bits & (kWarpSize - 1)) != 0) taints[lane] = {~u64{0}, choice.origin};
    }
    set_all(warp, *frame, instruction->result(0), mask, taints);
    for (const Operand& flag : instruction->results().subspan(1)) registers_of(*frame).define(flag, mask);
  }
}

}  // namespace ptxkit::sim::sanitizer
