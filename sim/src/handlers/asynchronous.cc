// `mbarrier`, and the copies that run in the background. A copy is checked when it is issued, but lands only
// when a thread waits for it, so that a missing wait shows.
#include <ptxkit/ptxir/detail/text.h>

#include "access.h"

namespace ptxkit::sim {
namespace {

using detail::concat;
using Groups = PendingCopy::Groups;

constexpr s64 kLargestCount = (1 << 20) - 1;

const detail::Modifiers& modifiers_of(const Instruction& instruction) {
  return instruction.statement->modifiers;
}
Space space_of(const Instruction& instruction) { return static_cast<Space>(instruction.options); }

CopyQueue& queue_of(Warp& warp) {
  if (!warp.copies) warp.copies = std::make_unique<CopyQueue>();
  return *warp.copies;
}

void land(Warp& warp, PendingCopy& copy, LaneMask lanes) {
  const Instruction& instruction = *copy.instruction;
  const std::unique_lock lock = warp.launch.lock_for(*copy.to);
  for (const int lane : EachLane{lanes}) {
    std::byte* const to = copy.to->data + copy.to_offsets[lane];
    const std::byte* const from = copy.from != nullptr ? copy.from->data + copy.from_offsets[lane] : to;
    if (instruction.op != Op::cp_reduce_async_bulk) {
      std::memmove(to, from, copy.source_size);
      std::memset(to + copy.source_size, 0, copy.size - copy.source_size);
      continue;
    }
    const Type type = modifiers_of(instruction).type();
    const Mod op = update_operation(modifiers_of(instruction));
    for (u32 offset = 0; offset < copy.size; offset += size_of(type)) {
      u64 operand = 0;
      std::memcpy(&operand, from + offset, size_of(type));
      update_element(warp, *copy.to, to + offset, op, type, operand);
    }
  }
  copy.lanes &= ~lanes;
  warp.cluster.wrote_global |= copy.to->space == Space::global;
  if (warp.observer != nullptr) warp.observer->end_copy(warp, instruction, lanes, copy.ticket);
}

// `due(copy)` gives the lanes for which a copy is to land.
template <class Due>
void land_copies(Warp& warp, const Due& due) {
  std::vector<PendingCopy>& pending = queue_of(warp).pending;
  for (PendingCopy& copy : pending) {
    if (const LaneMask lanes = due(copy) & copy.lanes; lanes != 0) land(warp, copy, lanes);
  }
  std::erase_if(pending, [](const PendingCopy& copy) { return copy.lanes == 0; });
}

// `from` is null if only zeros are copied. Returns the copy's number.
u64 issue(Warp& warp, const Instruction& instruction, Groups groups, const Request& write,
          const Placement& to, const Request& read, const Placement* from) {
  constexpr std::size_t kMaxPending = 4096;
  if (queue_of(warp).pending.size() == kMaxPending) land_all_copies(warp);
  CopyQueue& queue = queue_of(warp);
  PendingCopy& copy = queue.pending.emplace_back();
  copy.instruction = &instruction;
  copy.number = queue.issued++;
  copy.lanes = from != nullptr ? from->mask : to.mask;
  copy.groups = groups;
  copy.size = write.size;
  copy.to = to.memory;
  copy.to_offsets = to.offsets;
  copy.group = queue.committed[groups == Groups::plain ? 0 : 1];
  if (from != nullptr) {
    copy.source_size = read.size;
    copy.from = from->memory;
    copy.from_offsets = from->offsets;
  }
  if (warp.observer != nullptr) {
    Access written = to.as_access(write);
    written.mask = copy.lanes;
    written.is_contiguous &= copy.lanes == kAllLanes;
    copy.ticket = warp.observer->begin_copy(warp, instruction,
                                            from != nullptr ? from->as_access(read) : Access{}, written);
  }
  return copy.number;
}

Lanes<u32> source_sizes(const Warp& warp, const Instruction& instruction, u32 size) {
  Lanes<u32> sizes;
  sizes.fill(size);
  if (instruction.source_count < 4 || instruction.source(3).is_wide()) return sizes;
  if (!instruction.source(3).is_predicate()) {
    std::copy_n(warp.read<u32>(instruction.source(3)), kWarpSize, sizes.begin());
  } else {
    for (const int lane : EachLane{warp.read_predicate(instruction.source(3))}) sizes[lane] = 0;
  }
  return sizes;
}

void copy_async(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  const u32 size = *registers.read<u32>(instruction.source(2));
  const Lanes<u32> sizes = source_sizes(warp, instruction, size);
  Request write{Space::shared, Access::Kind::store, size, size};
  Request read{Space::global, Access::Kind::load, size, size};
  write.at(registers, instruction, 0);
  read.at(registers, instruction, 1);
  while (mask != 0) {
    read.size = sizes[first_lane(mask)];
    if (read.size > size) {
      return warp.fail(Finding::Kind::out_of_bounds, instruction, first_lane(mask), "copies",
                       concat("a copy of ", size, " bytes is asked to read ", read.size));
    }
    Placement to;
    Placement from;
    if (!to.find(warp, instruction, write, mask & lanes_equal_to(sizes.data(), read.size))) return;
    if (read.size != 0 && !from.find(warp, instruction, read, to.mask)) return;
    issue(warp, instruction, Groups::plain, write, to, read, read.size != 0 ? &from : nullptr);
    mask &= ~(read.size != 0 ? from.mask : to.mask);
  }
}

// `options` is the kind of group, here and in `wait_for_groups`.
void commit_group(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Lanes<u32>& committed = queue_of(static_cast<Warp&>(registers)).committed[instruction.options];
  for (const int lane : EachLane{mask}) ++committed[lane];
}

void wait_for_groups(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  if (instruction.op == Op::cp_async_wait_all) commit_group(registers, instruction, mask);
  const u32 spared = instruction.source_count == 0 ? 0 : *registers.read<u32>(instruction.source(0));
  const Lanes<u32>& committed = queue_of(warp).committed[instruction.options];
  land_copies(warp, [&](const PendingCopy& copy) {
    LaneMask due = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      due |= kLaneBits<u32>[lane] & -u32{committed[lane] - copy.group[lane] > spared};
    }
    return copy.groups == static_cast<Groups>(instruction.options) ? due & mask : 0;
  });
}

// Calls `use(barrier, lanes)` for each barrier that the address operand `source` names.
template <class Use>
void for_each_mbarrier(Warp& warp, const Instruction& instruction, Space space, int source, LaneMask mask,
                       const Use& use) {
  Request request{space, Access::Kind::update, sizeof(u64), sizeof(u64)};
  request.at(warp, instruction, source);
  for (Placement place;
       mask != 0 && !warp.cluster.has_failed && place.find(warp, instruction, request, mask);) {
    const int lane = first_lane(mask);
    const u64 offset = place.offsets[lane];
    const auto& blocks = warp.cluster.blocks;
    const auto owner =
        std::ranges::find(blocks, place.memory, [](const auto& block) { return &block->shared; });
    if (owner == blocks.end() ||
        (instruction.op != Op::mbarrier_init && !(*owner)->mbarriers.contains(offset))) {
      return warp.fail(Finding::Kind::barrier, instruction, lane, "uses it",
                       concat(warp.launch.describe(*place.memory, offset), " is no mbarrier: ",
                              owner == blocks.end() ? "it is not in shared memory"
                                                    : "run `mbarrier.init` first, and then a barrier"));
    }
    const LaneMask lanes = place.mask & lanes_equal_to(place.offsets.data(), offset);
    use((*owner)->mbarriers[offset], lanes);
    if (instruction.op == Op::mbarrier_inval) (*owner)->mbarriers.erase(offset);
    mask &= ~lanes;
  }
}

void complete_if_due(Cluster& cluster, Mbarrier& barrier) {
  ++cluster.activity;
  if (barrier.pending != 0 || barrier.pending_bytes != 0) return;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  if (cluster.observer != nullptr) cluster.observer->complete(barrier);
}

void signal(const Mbarrier::Signal& signal, Mbarrier& barrier) {
  Warp& warp = *signal.warp;
  if (signal.first != signal.last) {
    land_copies(warp, [&](const PendingCopy& copy) {
      const bool is_covered = signal.arrivals == 0 || copy.groups == Groups::plain;
      return is_covered && copy.number >= signal.first && copy.number < signal.last ? signal.lanes : 0;
    });
  }
  if (warp.observer != nullptr) warp.observer->arrive(warp, *signal.instruction, signal.lanes, barrier);
  barrier.pending -= signal.arrivals;
  barrier.pending_bytes -= signal.bytes;
  complete_if_due(warp.cluster, barrier);
}

// Lands what the barrier's phase waits for, as far as it has been issued.
void hurry(Mbarrier& barrier) {
  for (const u32 phase = barrier.phase; phase == barrier.phase && !barrier.signals.empty();) {
    const Mbarrier::Signal next = barrier.signals.front();
    barrier.signals.pop_front();
    signal(next, barrier);
  }
}

void initialize(Warp& warp, const Instruction& instruction, Mbarrier& barrier, LaneMask lanes) {
  const s64 count = warp.read<u32>(instruction.source(1))[first_lane(lanes)];
  if (count == 0 || count > kLargestCount) {
    return warp.fail(Finding::Kind::barrier, instruction, first_lane(lanes), "initialises it",
                     concat("the count of an mbarrier is from 1 to ", kLargestCount, ", not ", count));
  }
  barrier = {};
  barrier.expected = barrier.pending = count;
}

// An arrival's result has the phase in its low half, and the pending count in its high half.
void arrive(Warp& warp, const Instruction& instruction, Mbarrier& barrier, LaneMask lanes) {
  const bool expects_bytes = modifiers_of(instruction).has(Mod::expect_tx);
  LaneMask unreported = 0;
  for (const int lane : EachLane{lanes}) {
    const s64 operand = instruction.source_count > 1 ? warp.read<u32>(instruction.source(1))[lane] : 1;
    const s64 count = expects_bytes ? 1 : operand;
    if (count > barrier.pending) hurry(barrier);
    if (count > barrier.pending) {
      return warp.fail(
          Finding::Kind::barrier, instruction, lane, "arrives",
          concat("an mbarrier gets more arrivals in one phase than its count of ", barrier.expected));
    }
    write_lane(warp, instruction.result(0), lane, static_cast<u64>(barrier.pending) << 32 | barrier.phase);
    if (expects_bytes) barrier.pending_bytes += operand;
    if (instruction.op == Op::mbarrier_arrive_drop) barrier.expected -= count;
    barrier.pending -= count;
    unreported |= lane_bit(lane);
    if (warp.observer != nullptr && (barrier.pending == 0 || lanes >> lane == 1)) {
      warp.observer->arrive(warp, instruction, std::exchange(unreported, 0), barrier);
    }
    complete_if_due(warp.cluster, barrier);
  }
}

void test(Warp& warp, const Instruction& instruction, Mbarrier& barrier, LaneMask lanes) {
  const auto passing = [&] {
    LaneMask passed = 0;
    for (const int lane : EachLane{lanes}) {
      if (((read_lane(warp, instruction.source(1), lane) ^ barrier.phase) & 1) != 0) passed |= lane_bit(lane);
    }
    return passed;
  };
  if (passing() != lanes) hurry(barrier);
  const LaneMask passed = passing();
  warp.write_predicate(instruction.result(0), passed, lanes);
  if (passed != 0 && warp.observer != nullptr) warp.observer->pass(warp, instruction, passed, barrier);
  if (passed != lanes) warp.poll(instruction, barrier.phase);
}

void count_bytes(Warp& warp, const Instruction& instruction, Mbarrier& barrier, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) {
    const s64 bytes = warp.read<u32>(instruction.source(1))[lane];
    barrier.pending_bytes += instruction.op == Op::mbarrier_expect_tx ? bytes : -bytes;
    complete_if_due(warp.cluster, barrier);
  }
}

void arrive_after_copies(Warp& warp, const Instruction& instruction, Mbarrier& barrier, LaneMask lanes) {
  const auto count = static_cast<u32>(std::popcount(lanes));
  if (!modifiers_of(instruction).has(Mod::noinc)) barrier.pending += count;
  barrier.signals.push_back({&warp, &instruction, lanes, 0, queue_of(warp).issued, count, 0});
  ++warp.cluster.activity;
}

void use_mbarrier(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  for_each_mbarrier(warp, instruction, space_of(instruction), 0, mask,
                    [&](Mbarrier& barrier, LaneMask lanes) {
                      switch (instruction.op) {
                        case Op::mbarrier_init: return initialize(warp, instruction, barrier, lanes);
                        case Op::mbarrier_arrive:
                        case Op::mbarrier_arrive_drop: return arrive(warp, instruction, barrier, lanes);
                        case Op::mbarrier_test_wait:
                        case Op::mbarrier_try_wait: return test(warp, instruction, barrier, lanes);
                        case Op::mbarrier_expect_tx:
                        case Op::mbarrier_complete_tx: return count_bytes(warp, instruction, barrier, lanes);
                        case Op::cp_async_mbarrier_arrive:
                          return arrive_after_copies(warp, instruction, barrier, lanes);
                        default: return;
                      }
                    });
}

void give_pending_count(Registers& registers, const Instruction& instruction, LaneMask mask) {
  for (const int lane : EachLane{mask}) {
    write_lane(registers, instruction.result(0), lane,
               read_lane(registers, instruction.source(0), lane) >> 32);
  }
}

void copy_bulk(Registers& registers, const Instruction& instruction, LaneMask mask) {
  constexpr u32 kGranule = 16;
  Warp& warp = static_cast<Warp&>(registers);
  const detail::Modifiers& modifiers = modifiers_of(instruction);
  const auto kind = instruction.op == Op::cp_async_bulk ? Access::Kind::store : Access::Kind::update;
  for (const int lane : EachLane{mask}) {
    const u32 size = registers.read<u32>(instruction.source(2))[lane];
    if (size % kGranule != 0) {
      return warp.fail(Finding::Kind::misaligned, instruction, lane, "copies",
                       concat("the size of a bulk copy, ", size, " bytes, is no multiple of ", kGranule));
    }
    if (size == 0) continue;
    Request write{modifiers.space(0), kind, size, kGranule};
    Request read{modifiers.space(1), Access::Kind::load, size, kGranule};
    Placement to;
    Placement from;
    if (!to.find(warp, instruction, write.at(registers, instruction, 0), lane_bit(lane)) ||
        !from.find(warp, instruction, read.at(registers, instruction, 1), lane_bit(lane))) {
      return;
    }
    const Groups groups = read.space == Space::global ? Groups::none : Groups::bulk;
    const u64 number = issue(warp, instruction, groups, write, to, read, &from);
    if (modifiers.has(Mod::bulk_group)) continue;
    for_each_mbarrier(warp, instruction, write.space, 3, lane_bit(lane),
                      [&](Mbarrier& barrier, LaneMask lanes) {
                        barrier.signals.push_back({&warp, &instruction, lanes, number, number + 1, 0, size});
                        ++warp.cluster.activity;
                      });
  }
}

// `st.async` and `red.async`. They take effect at once.
void store_and_signal(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  const Type type = modifiers_of(instruction).type();
  const Mod op = instruction.op == Op::st_async ? Mod::exch : update_operation(modifiers_of(instruction));
  const int count = instruction.source_count - 2;
  const auto element_size = static_cast<u32>(size_of(type));
  Request request{space_of(instruction), op == Mod::exch ? Access::Kind::store : Access::Kind::update,
                  count * element_size, count * element_size};
  request.at(registers, instruction);
  for (Placement place; mask != 0 && place.find(warp, instruction, request, mask); mask &= ~place.mask) {
    if (warp.observer != nullptr) {
      Access access = place.as_access(request);
      access.stored = instruction.sources().subspan(1, count);
      access.element_size = element_size;
      warp.observer->access(warp, instruction, access);
    }
    for (const int lane : EachLane{place.mask}) {
      for (int i = 0; i < count; ++i) {
        update_element(warp, *place.memory, place.at(lane) + std::size_t{element_size} * i, op, type,
                       read_lane(registers, instruction.source(1 + i), lane));
      }
    }
    for_each_mbarrier(
        warp, instruction, request.space, count + 1, place.mask, [&](Mbarrier& barrier, LaneMask lanes) {
          signal({&warp, &instruction, lanes, 0, 0, 0, request.size * std::popcount(lanes)}, barrier);
        });
  }
}

}  // namespace

void land_all_copies(Warp& warp) {
  land_copies(warp, [](const PendingCopy&) { return kAllLanes; });
}

Semantics decode_asynchronous(const Opcode& opcode, Space space) {
  constexpr auto kPlain = static_cast<u64>(Groups::plain);
  constexpr auto kBulk = static_cast<u64>(Groups::bulk);
  switch (opcode.op) {
    case Op::cp_async: return {copy_async};
    case Op::cp_async_commit_group: return {commit_group, kPlain};
    case Op::cp_async_wait_group:
    case Op::cp_async_wait_all: return {wait_for_groups, kPlain};
    case Op::cp_async_bulk:
    case Op::cp_reduce_async_bulk: return {copy_bulk};
    case Op::cp_async_bulk_commit_group: return {commit_group, kBulk};
    case Op::cp_async_bulk_wait_group: return {wait_for_groups, kBulk};
    case Op::st_async:
    case Op::red_async:
      if (!opcode.modifiers.has(Mod::mbarrier_complete_tx_bytes)) return {};
      return {store_and_signal, static_cast<u64>(space)};
    case Op::cp_async_mbarrier_arrive:
    case Op::mbarrier_init:
    case Op::mbarrier_inval:
    case Op::mbarrier_expect_tx:
    case Op::mbarrier_complete_tx:
    case Op::mbarrier_arrive:
    case Op::mbarrier_arrive_drop:
    case Op::mbarrier_test_wait:
    case Op::mbarrier_try_wait: return {use_mbarrier, static_cast<u64>(space)};
    case Op::mbarrier_pending_count: return {give_pending_count};
    default: return {};
  }
}

}  // namespace ptxkit::sim
