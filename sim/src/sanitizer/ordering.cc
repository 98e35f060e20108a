#include "sanitizer/ordering.h"

namespace ptxkit::sim::sanitizer {
namespace {

constexpr Scope kScopes[] = {Scope::block, Scope::cluster, Scope::gpu};

// Bulk copies complete in any order, so they take the remaining copiers in turn.
constexpr u32 kBulkCopiers = 254;

// Joins many clocks, and skips the copies of a recent one that each warp of a block brings.
class Gathering {
 public:
  void add(const Clock& clock) { total_.join(clock); }
  void add_common(const Clock& clock) {
    if (clock.empty() || clock.is_copy_of(recent_[0]) || clock.is_copy_of(recent_[1])) return;
    recent_[1] = std::exchange(recent_[0], clock);
    total_.join(clock);
  }

  void add_landed_copies(const WarpOrder& warp, LaneMask mask) {
    for (mask &= warp.copying; mask != 0;) {
      const Time time = warp.landed[first_lane(mask)];
      LaneMask alike = 0;
      for (const int lane : EachLane{mask}) alike |= warp.landed[lane] == time ? lane_bit(lane) : 0;
      add({warp.copier(), alike, time});
      mask &= ~alike;
    }
  }

  // What any of the lanes in `mask` knows beyond its warp.
  void add_lanes(const WarpOrder& warp, LaneMask mask) {
    for (const int lane : EachLane{mask & warp.informed}) add_common(warp.known_by_lane[lane]);
    add_landed_copies(warp, mask);
  }

  // All that happens before the next step of any of the lanes in `mask`. The warp must just have ticked.
  void add_past(const WarpOrder& warp, LaneMask mask) {
    const BlockOrder& block = *warp.block;
    add_common(block.known);
    add_common(warp.known);
    add_lanes(warp, mask);
    add({{block.index, Actor::kWholeBlock}, kAllLanes, block.synced});
    if (warp.synced > block.synced) add({warp.actor, kAllLanes, warp.synced});
    add({warp.actor, mask, warp.now});
  }

  [[nodiscard]] const Clock& total() const { return total_; }

 private:
  Clock total_;
  std::array<Clock, 2> recent_;
};

struct BarrierOrder : Shadow {
  BlockOrder* whole_block = nullptr;  // if this phase waits for all its threads
  bool accumulates = true;  // a named barrier forgets earlier phases, which other warps may have had
  Gathering arrived;
  Clock completed;
};

BarrierOrder& order_of(Barrier& barrier) {
  if (!barrier.shadow) barrier.shadow = std::make_unique<BarrierOrder>();
  return static_cast<BarrierOrder&>(*barrier.shadow);
}

// Sets the warp's accesses so far apart from those to come.
void tick(WarpOrder& warp) { warp.now = ++warp.block->latest; }

Clock past_of(const WarpOrder& warp, LaneMask mask) {
  Gathering past;
  past.add_past(warp, mask);
  return past.total();
}

// What `lane` knows, given `past_of(warp, 0)`.
Clock past_of_lane(const WarpOrder& warp, int lane, const Clock& common) {
  Gathering past;
  past.add(common);
  past.add_lanes(warp, lane_bit(lane));
  past.add({warp.actor, lane_bit(lane), warp.now});
  return past.total();
}

void forget_lanes(WarpOrder& warp) {
  for (const int lane : EachLane{warp.informed}) warp.known_by_lane[lane] = {};
  warp.informed = 0;
}

OpenPatterns& patterns_of(WarpOrder& warp, int lane) {
  if (warp.patterns.empty()) warp.patterns.resize(kWarpSize);
  return warp.patterns[lane];
}

// Threads that have exited count as having arrived.
void synchronize_block(BlockOrder& block) {
  block.synced = ++block.latest;
  Gathering all;
  for (WarpOrder* warp : block.warps) {
    all.add_common(warp->known);
    all.add_lanes(*warp, kAllLanes);
    forget_lanes(*warp);
    warp->known = {};
    warp->now = block.synced;
  }
  block.known.join(all.total());
}

// Names the threads that `scope` means to those of `block`.
u64 audience(Scope scope, const BlockOrder& block) {
  return scope == Scope::block ? u64{block.index} << 1 : u64{block.cluster} << 1 | 1;
}

bool signals_mbarrier(const Instruction& instruction) {
  return instruction.statement->modifiers.has(Mod::mbarrier_complete_tx_bytes);
}

}  // namespace

void Ordering::begin_block(BlockState& block) const {
  auto order = std::make_unique<BlockOrder>();
  order->index = static_cast<u32>(block.index);
  order->cluster = program_.cluster_of(order->index);
  block.shadow = std::move(order);
}

void Ordering::begin_warp(WarpState& warp) {
  auto order = std::make_unique<WarpOrder>();
  order->block = static_cast<BlockOrder*>(warp.block->shadow.get());
  order->actor = {order->block->index, static_cast<u8>(warp.index)};
  order->threads = warp.live;
  order->block->warps.push_back(order.get());
  warp.shadow = std::move(order);
}

void Ordering::join_again(Clock& to, const Clock& from) {
  if (!to.is_copy_of(last_join_.to) || !from.is_copy_of(last_join_.from)) {
    last_join_ = {to, from, to};
    last_join_.result.join(from);
  }
  to = last_join_.result;
}

void Ordering::learn(WarpOrder& warp, LaneMask mask, const Clock& clock) {
  if (clock.empty()) return;
  if (mask == warp.threads) return join_again(warp.known, clock);
  for (const int lane : EachLane{mask}) join_again(warp.known_by_lane[lane], clock);
  warp.informed |= mask;
}

void Ordering::observe(WarpOrder& warp, int lane, Scope scope, bool acquires, const Clock& clock) {
  if (acquires) return learn(warp, lane_bit(lane), clock);
  if (program_.has_fences && !clock.empty()) join_again(patterns_of(warp, lane).observed[scope], clock);
}

void Ordering::fence(WarpOrder& warp, const Effect& effect, LaneMask mask) {
  const std::span scopes(kScopes, static_cast<u8>(effect.scope));
  if (effect.acquires && !warp.patterns.empty()) {
    for (const Scope scope : scopes) {
      for (const int lane : EachLane{mask}) {
        learn(warp, lane_bit(lane), std::exchange(warp.patterns[lane].observed[scope], {}));
      }
    }
  }
  if (!effect.releases) return;
  tick(warp);
  const Clock common = past_of(warp, 0);
  for (const int lane : EachLane{mask}) {
    const Clock past = past_of_lane(warp, lane, common);
    for (const Scope scope : scopes) patterns_of(warp, lane).fenced[scope] = past;
  }
}

void Ordering::warp_barrier(WarpOrder& warp, LaneMask mask) {
  tick(warp);
  Gathering all;
  all.add_lanes(warp, mask);
  if (mask == warp.threads) {
    warp.synced = warp.now;
    forget_lanes(warp);
  } else {
    all.add({warp.actor, mask, warp.now});
  }
  learn(warp, mask, all.total());
}

void Ordering::arrive(WarpOrder& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier) {
  BarrierOrder& order = order_of(barrier);
  const Effect& effect = program_.effect(instruction);
  order.accumulates = instruction.op != Op::bar && instruction.op != Op::barrier;
  if (effect.is_whole_block) {
    order.whole_block = warp.block;
  } else if (instruction.op == Op::cp_async_mbarrier_arrive) {
    order.arrived.add_landed_copies(warp, mask);
  } else if (instruction.op == Op::cp_async_bulk || instruction.op == Op::cp_reduce_async_bulk) {
    order.arrived.add(warp.last_bulk_copy);
  } else if (effect.releases || signals_mbarrier(instruction)) {
    tick(warp);
    order.arrived.add_past(warp, mask);
  } else if (effect.is_strong() && !warp.patterns.empty()) {
    for (const int lane : EachLane{mask}) order.arrived.add(warp.patterns[lane].fenced[effect.scope]);
  }
}

void Ordering::complete(Barrier& barrier) {
  BarrierOrder& order = order_of(barrier);
  if (order.whole_block != nullptr) synchronize_block(*std::exchange(order.whole_block, nullptr));
  order.completed = order.arrived.total();
  if (!order.accumulates) order.arrived = {};
}

void Ordering::pass(WarpOrder& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier) {
  const Effect& effect = program_.effect(instruction);
  const Clock& completed = order_of(barrier).completed;
  // Accesses from here on are then newer than all arrivals, which clocks can tell without a search.
  if (!completed.empty()) tick(warp);
  if (effect.acquires) return learn(warp, mask, completed);
  for (const int lane : EachLane{mask}) observe(warp, lane, effect.scope, false, completed);
}

void Ordering::read(WarpOrder& warp, int lane, const Effect& effect, const ReleaseSequence& sequence) {
  if (effect.scope == Scope::gpu) observe(warp, lane, Scope::gpu, effect.acquires, sequence.to_gpu);
  if (!program_.has_narrow_scopes) return;
  for (const Scope scope : {Scope::block, Scope::cluster}) {
    const auto found = sequence.to_narrower.find(audience(scope, *warp.block));
    if (scope <= effect.scope && found != sequence.to_narrower.end()) {
      observe(warp, lane, scope, effect.acquires, found->second);
    }
  }
}

void Ordering::write(WarpOrder& warp, int lane, const Effect& effect, const Clock& released,
                     ReleaseSequence& sequence) const {
  for (const Scope scope : std::span(kScopes, static_cast<u8>(effect.scope))) {
    if (scope != Scope::gpu && !program_.has_narrow_scopes) continue;
    const Clock& clock = effect.releases ? released : warp.patterns[lane].fenced[scope];
    if (clock.empty()) continue;
    (scope == Scope::gpu ? sequence.to_gpu : sequence.to_narrower[audience(scope, *warp.block)]).join(clock);
  }
  if (effect.releases) {
    sequence.last_releaser = warp.actor;
    sequence.last_releasing_lane = lane;
  }
}

void Ordering::synchronize(WarpOrder& warp, const Effect& effect, const Access& access,
                           ReleaseSequences& sequences) {
  const bool stores = access.kind == Access::Kind::store;
  const LaneMask writers = stores ? access.mask : access.kind == Access::Kind::update ? access.written : 0;
  Clock common;
  if (effect.releases && writers != 0) {
    tick(warp);
    common = past_of(warp, 0);
  }
  for (const int turn : EachLane{std::rotr(access.mask, access.first_in_line)}) {
    const int lane = (turn + access.first_in_line) % kWarpSize;
    const auto found = sequences.find(access.offsets[lane]);
    if (found != sequences.end()) {
      const ReleaseSequence& sequence = found->second;
      if (effect.observes) read(warp, lane, effect, sequence);
      // A store ends the sequence, unless it follows a release by the same thread.
      if (stores && (sequence.last_releaser != warp.actor || sequence.last_releasing_lane != lane)) {
        sequences.erase(found);
      }
    }
    const bool has_fenced = !warp.patterns.empty() && !warp.patterns[lane].fenced[Scope::block].empty();
    if (has_lane(writers, lane) && (effect.releases || has_fenced)) {
      const Clock released = effect.releases ? past_of_lane(warp, lane, common) : Clock();
      write(warp, lane, effect, released, sequences[access.offsets[lane]]);
    }
  }
}

CopyTicket Ordering::begin_copy(WarpOrder& warp, const Instruction& instruction) {
  const bool is_bulk = instruction.op != Op::cp_async;
  return {++warp.block->latest,
          Actor::kOrderedCopier + (is_bulk ? 1 + warp.bulk_copies++ % kBulkCopiers : 0)};
}

void Ordering::end_copy(WarpOrder& warp, const Instruction& instruction, LaneMask mask, CopyTicket ticket) {
  if (ticket.copier == Actor::kOrderedCopier) {
    warp.copying |= mask;
    for (const int lane : EachLane{mask}) warp.landed[lane] = std::max(warp.landed[lane], ticket.time + 1);
    return;
  }
  const Actor copier{warp.actor.block, warp.actor.warp, static_cast<u8>(ticket.copier)};
  warp.last_bulk_copy = {copier, mask, ticket.time + 1};
  if (!signals_mbarrier(instruction)) learn(warp, mask, warp.last_bulk_copy);
}

}  // namespace ptxkit::sim::sanitizer
