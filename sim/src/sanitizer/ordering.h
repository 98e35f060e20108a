// Happens-before, which the PTX memory model calls causality order: what each thread knows of the others.
//
// An access bears the time of its warp, which moves on whenever the warp synchronizes. What a thread knows is
// kept in three layers, for its block, its warp and itself, so that the common barriers just set a number.
#pragma once

#include <unordered_map>

#include "sanitizer/clock.h"
#include "sanitizer/effects.h"

namespace ptxkit::sim::sanitizer {

struct WarpOrder;

// What all threads of a block know.
struct BlockOrder : Shadow {
  u32 index = 0;
  u32 cluster = 0;
  Time latest = 0;
  Time synced = 0;  // they know each other's accesses before this
  Clock known;
  std::vector<WarpOrder*> warps;
};

// A clock for each `Scope` but `none`.
template <class T>
struct ByScope : std::array<T, 3> {
  T& operator[](Scope scope) { return std::array<T, 3>::operator[](static_cast<u8>(scope) - 1); }
};

// The halves of release and acquire patterns that a thread has begun.
struct OpenPatterns {
  ByScope<Clock> fenced;    // what it knew at its last release fence of that scope or a wider one
  ByScope<Clock> observed;  // what an acquire fence of that scope or a wider one would teach it
};

struct WarpOrder : Shadow {
  Actor actor;
  BlockOrder* block = nullptr;
  LaneMask threads = 0;  // the lanes that exist
  Time now = 0;
  Time synced = 0;  // its threads know each other's accesses before this
  Clock known;
  LaneMask informed = 0;  // the lanes that know more, which is in `known_by_lane`
  std::array<Clock, kWarpSize> known_by_lane;
  std::vector<OpenPatterns> patterns;    // by lane; empty until one is begun
  LaneMask copying = 0;                  // the lanes that have had a `cp.async` land
  std::array<Time, kWarpSize> landed{};  // each lane knows its own from before this time
  Clock last_bulk_copy;                  // the one that landed last
  u32 bulk_copies = 0;

  [[nodiscard]] Actor copier() const { return {actor.block, actor.warp, Actor::kOrderedCopier}; }

  // The lanes of `other` whose accesses at `time` happen before whatever any lane does next.
  [[nodiscard]] LaneMask known_to_all(Actor other, Time time) const {
    if (other.block == actor.block && other.copier == 0) {
      if (time < block->synced || (other.warp == actor.warp && time < synced)) return kAllLanes;
    }
    if (block->known.empty() && known.empty()) return 0;
    return block->known.known_lanes(other, time) | known.known_lanes(other, time);
  }

  // Those that `lane` knows besides.
  [[nodiscard]] LaneMask known_to(int lane, Actor other, Time time) const {
    const LaneMask itself = other == actor || (other == copier() && time < landed[lane]) ? lane_bit(lane) : 0;
    return has_lane(informed, lane) ? itself | known_by_lane[lane].known_lanes(other, time) : itself;
  }
};

inline WarpOrder& order_of(const WarpState& warp) { return static_cast<WarpOrder&>(*warp.shadow); }

// What has been released through the last strong store to a location, and the updates since.
struct ReleaseSequence {
  Clock to_gpu;
  std::unordered_map<u64, Clock> to_narrower;  // by scope, and block or cluster
  Actor last_releaser;
  int last_releasing_lane = -1;
};

// By offset in a memory.
using ReleaseSequences = std::unordered_map<u64, ReleaseSequence>;

// An asynchronous copy, as the maker of its accesses.
struct CopyTicket {
  Time time = 0;
  u32 copier = 0;
};

// Keeps the clocks of one host thread's blocks. Its functions answer the events of `Observer`.
class Ordering {
 public:
  explicit Ordering(const SanitizedProgram& program) : program_(program) {}

  void begin_block(BlockState& block) const;
  static void begin_warp(WarpState& warp);

  void fence(WarpOrder& warp, const Effect& effect, LaneMask mask);
  void warp_barrier(WarpOrder& warp, LaneMask mask);

  void arrive(WarpOrder& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier);
  static void complete(Barrier& barrier);
  void pass(WarpOrder& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier);

  // A strong access acquires and releases. The access itself keeps the time that the warp had before.
  void synchronize(WarpOrder& warp, const Effect& effect, const Access& access, ReleaseSequences& sequences);

  static CopyTicket begin_copy(WarpOrder& warp, const Instruction& instruction);
  void end_copy(WarpOrder& warp, const Instruction& instruction, LaneMask mask, CopyTicket ticket);

 private:
  void learn(WarpOrder& warp, LaneMask mask, const Clock& clock);
  void observe(WarpOrder& warp, int lane, Scope scope, bool acquires, const Clock& clock);
  void read(WarpOrder& warp, int lane, const Effect& effect, const ReleaseSequence& sequence);
  void write(WarpOrder& warp, int lane, const Effect& effect, const Clock& released,
             ReleaseSequence& sequence) const;

  // `to.join(from)`. Warps that pass a barrier repeat one and the same join, so the last is remembered.
  void join_again(Clock& to, const Clock& from);

  const SanitizedProgram& program_;
  struct {
    Clock to, from, result;
  } last_join_;
};

}  // namespace ptxkit::sim::sanitizer
