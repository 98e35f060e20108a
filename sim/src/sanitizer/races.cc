#include "sanitizer/races.h"

namespace ptxkit::sim::sanitizer {
namespace {

// How many unordered accesses by one instruction to the same bytes are remembered, in a kernel whose threads
// can synchronize with some others and not the rest. docs/sanitizer.md states these limits.
constexpr int kWeakWitnesses = 64;
constexpr int kStrongWitnesses = 16;

// The earlier accesses by one instruction that cover the bytes of a new one, and are unordered with it.
//
// If nothing orders blocks, two of them from different blocks make the new one redundant: any later access is
// unordered with one of the two. Likewise two from different warps of its block, or two from its warp, if
// those are ordered only all together. Otherwise no number is sure to be enough, and a limit applies.
class Witnesses {
 public:
  void add(const Record& earlier, const Record& access) {
    ++count_;
    if (earlier.block != access.block) {
      blocks_.add(earlier.block);
    } else if (earlier.warp != access.warp) {
      warps_.add(earlier.warp);
    } else {
      lanes_.add(count_);
    }
  }

  [[nodiscard]] bool suffice(const SanitizedProgram& program, int limit) const {
    const bool is_full = count_ >= limit;
    return (blocks_.differ && (is_full || !program.orders_some_blocks)) ||
           (warps_.differ && (is_full || !program.orders_some_warps)) ||
           (lanes_.differ && (is_full || !program.orders_some_lanes));
  }

 private:
  struct Makers {
    u32 first = detail::kNone;
    bool differ = false;

    void add(u32 maker) {
      if (first == detail::kNone) first = maker;
      differ |= first != maker;
    }
  };

  int count_ = 0;
  Makers blocks_;
  Makers warps_;
  Makers lanes_;
};

// One access of a warp, on its way through the sectors that it touches.
class Checker {
 public:
  Checker(const SanitizedProgram& program, FindingLog& log, const WarpOrder& warp, const Record& maker,
          const Memory& memory, History& history, bool locks)
      : program_(program),
        log_(log),
        warp_(warp),
        effect_(program.effect(maker.instruction)),
        memory_(memory),
        history_(history),
        locks_(locks),
        // No other block reaches this shared memory, so nothing from before a barrier can race any more.
        horizon_(memory.space == Space::shared && program.launch.cluster.count() == 1 ? warp.block->synced
                                                                                      : 0),
        access_(maker) {}

  // Splits the lanes into runs that access neighbouring elements, or all the same one.
  void check_lanes(const Access& access, LaneMask mask, bool writes) {
    access_.writes = writes;
    const u64* const offsets = access.offsets;
    const u32 size = access.size;
    const bool can_stride = size <= kSectorSize && std::has_single_bit(size);
    if (access.is_contiguous && mask == kAllLanes && can_stride) {
      return check_neighbours(0, kWarpSize, offsets[0], size);
    }
    while (mask != 0) {
      const int first = first_lane(mask);
      int end = first + 1;
      while (can_stride && end < kWarpSize && has_lane(mask, end) && offsets[end] == offsets[end - 1] + size)
        ++end;
      if (end > first + 1) {
        check_neighbours(first, end - first, offsets[first], size);
        mask &= ~(kAllLanes >> (kWarpSize - end));
        continue;
      }
      LaneMask alike = 0;
      for (const int lane : EachLane{mask}) alike |= offsets[lane] == offsets[first] ? lane_bit(lane) : 0;
      mask &= ~alike;
      if (writes && effect_.observes && !std::has_single_bit(alike)) {
        // The last in line has seen the others' updates, so it gets a newer record.
        const LaneMask last =
            std::rotl(std::bit_floor(std::rotr(alike, access.first_in_line)), access.first_in_line);
        check_alike(alike & ~last, offsets[first], size);
        alike = last;
      }
      check_alike(alike, offsets[first], size);
    }
  }

 private:
  void check_neighbours(int first, int count, u64 offset, u32 size) {
    access_.stride_log2 = static_cast<u8>(std::countr_zero(size));
    access_.lanes = first - static_cast<u32>(offset % kSectorSize >> access_.stride_log2);
    check_range(offset, offset + u64{size} * count, kSectorSize >> access_.stride_log2);
  }

  void check_alike(LaneMask lanes, u64 offset, u32 size) {
    if (access_.writes && !effect_.is_strong() && !std::has_single_bit(lanes)) {
      log_.add_race(event_of(access_, lanes), event_of(access_, lanes & (lanes - 1)), memory_, offset);
    }
    access_.stride_log2 = Record::kNoStride;
    access_.lanes = lanes;
    check_range(offset, offset + size, 0);
  }

  void check_range(u64 offset, u64 end, u32 lanes_per_sector) {
    while (offset < end) {
      History::Page& page = history_.page_at(offset);
      std::unique_lock lock(page.mutex, std::defer_lock);
      if (locks_) lock.lock();
      do {
        const auto first = static_cast<u32>(offset % kSectorSize);
        const auto size = static_cast<u32>(std::min<u64>(kSectorSize - first, end - offset));
        access_.bytes = byte_range(first, size);
        sector_ = offset - first;
        Records& records = page.sectors[offset % History::kPageSize / kSectorSize];
        if (records.empty()) {
          records.push_back(access_);
        } else {
          check_sector(records);
        }
        access_.lanes += lanes_per_sector;
        offset += size;
      } while (offset < end && offset % History::kPageSize != 0);
    }
  }

  // An access replaces only records of its own instruction, so that which pairs of instructions are found to
  // race does not depend on the order in which they ran.
  void check_sector(Records& records) {
    Record added = access_;
    Witnesses witnesses;
    ByteMask observed = 0;
    ByteMask forgotten_reads = 0;
    bool has_gaps = false;
    for (auto earlier = records.rbegin(); earlier != records.rend(); ++earlier) {
      if (earlier->time < horizon_ && earlier->copier == 0) {
        earlier->bytes = 0;
      } else if ((earlier->bytes & access_.bytes) != 0) {
        if (earlier->writes && (earlier->bytes & forgotten_reads) != 0) earlier->is_observed = true;
        if (earlier->writes || access_.writes || has_strong_reads(*earlier))
          check_conflict(*earlier, observed);
        if (earlier->instruction == access_.instruction && earlier->writes == access_.writes) {
          const ByteMask before = earlier->bytes;
          supersede(*earlier, added, witnesses);
          if (effect_.observes && !access_.writes && earlier->actor() != access_.actor()) {
            forgotten_reads |= before & ~earlier->bytes;
          }
        }
      }
      has_gaps |= earlier->bytes == 0;
    }
    if (has_gaps) {
      const auto is_gap = [](const Record& record) { return record.bytes == 0; };
      records.erase(std::remove_if(records.begin(), records.end(), is_gap), records.end());
    }
    added.is_spare = witnesses.suffice(program_, effect_.is_strong() ? kStrongWitnesses : kWeakWitnesses);
    records.push_back(added);
  }

  [[nodiscard]] bool has_strong_reads(const Record& record) const {
    return program_.effect(record.instruction).observes;
  }

  // A strong write is also ordered before whatever follows a strong read that saw it, with no fence at all.
  // `observed` gathers the bytes for which a newer record is such a read.
  void check_conflict(const Record& earlier, ByteMask& observed) {
    const Effect& effect = program_.effect(earlier.instruction);
    if (is_atomic_to(earlier, effect)) return;
    const ByteMask unordered = unordered_bytes(earlier);
    ByteMask racing = earlier.writes || access_.writes ? unordered : 0;
    if (earlier.writes && effect.is_strong()) racing &= earlier.is_observed ? 0 : ~observed;
    if (racing != 0) report(earlier, std::countr_zero(racing));
    if (effect.observes)
      observed |= earlier.bytes & (follows_a_lane_of(earlier) ? earlier.bytes : ~unordered);
  }

  // Lanes that read together all saw the same, so to follow one of them is enough.
  [[nodiscard]] bool follows_a_lane_of(const Record& earlier) const {
    if (earlier.writes || earlier.has_stride() || access_.has_stride()) return false;
    if (earlier.actor() == warp_.actor && (access_.lanes & ~earlier.lanes) == 0) return true;
    return (warp_.known_to_all(earlier.actor(), earlier.time) & earlier.lanes) != 0;
  }

  // What the manual calls morally strong.
  [[nodiscard]] bool is_atomic_to(const Record& earlier, const Effect& effect) const {
    const Scope scope = std::min(effect.scope, effect_.scope);
    if (scope == Scope::none || effect.element_size != effect_.element_size) return false;
    return scope == Scope::gpu || scope >= program_.scope_between(earlier.block, access_.block);
  }

  // Whether the lanes of a record of the same instruction can join those of the access, or are among them.
  [[nodiscard]] bool can_absorb(const Record& earlier) const {
    if (earlier.actor() != warp_.actor || earlier.bytes != access_.bytes) return false;
    if (earlier.has_stride() || access_.has_stride()) return false;
    return (earlier.lanes & ~access_.lanes) == 0 || (earlier.time == access_.time && !access_.writes);
  }

  // Takes from a record of the same instruction what `added` makes needless.
  void supersede(Record& earlier, Record& added, Witnesses& witnesses) const {
    if (earlier.is_spare) {
      earlier.bytes &= ~access_.bytes;
      return;
    }
    if (can_absorb(earlier)) {
      added.lanes |= earlier.lanes;
      earlier.bytes = 0;
      return;
    }
    earlier.bytes &= ~access_.bytes | unordered_bytes(earlier);
    if ((access_.bytes & ~earlier.bytes) == 0) witnesses.add(earlier, access_);
  }

  // A lane of the access at `byte`, and the lanes of `earlier` there that don't happen before it, if any.
  [[nodiscard]] std::pair<int, LaneMask> unordered_lanes(const Record& earlier, int byte,
                                                         LaneMask known) const {
    const LaneMask others = earlier.lanes_at(byte) & ~known;
    if (others == 0) return {};
    for (const int lane : EachLane{access_.lanes_at(byte)}) {
      const LaneMask unordered = others & ~warp_.known_to(lane, earlier.actor(), earlier.time);
      if (unordered != 0) return {lane, unordered};
    }
    return {};
  }

  // The bytes of both where some lane of `earlier` does not happen before some lane of the access.
  [[nodiscard]] ByteMask unordered_bytes(const Record& earlier) const {
    if (earlier.actor() == warp_.actor && earlier.lanes == access_.lanes &&
        earlier.stride_log2 == access_.stride_log2 &&
        (earlier.has_stride() || std::has_single_bit(earlier.lanes))) {
      return 0;
    }
    const LaneMask known = warp_.known_to_all(earlier.actor(), earlier.time);
    if (known == kAllLanes) return 0;
    const ByteMask overlap = earlier.bytes & access_.bytes;
    const bool is_other_warp = earlier.block != access_.block || earlier.warp != access_.warp;
    if (known == 0 && warp_.informed == 0 && is_other_warp) return overlap;

    const u32 step = 1U << std::min({earlier.stride_log2, access_.stride_log2, u8{5}});
    ByteMask unordered = 0;
    for (ByteMask rest = overlap; rest != 0;) {
      const int byte = std::countr_zero(rest);
      const ByteMask element = byte_range(byte & -step, step);
      if (unordered_lanes(earlier, byte, known).second != 0) unordered |= element;
      rest &= ~element;
    }
    return unordered & overlap;
  }

  static Event event_of(const Record& record, LaneMask lanes) {
    return {record.block, u32{record.warp} * kWarpSize + first_lane(lanes), record.instruction};
  }

  void report(const Record& earlier, int byte) {
    const auto [lane, others] =
        unordered_lanes(earlier, byte, warp_.known_to_all(earlier.actor(), earlier.time));
    log_.add_race(event_of(earlier, others), event_of(access_, lane_bit(lane)), memory_, sector_ + byte);
  }

  const SanitizedProgram& program_;
  FindingLog& log_;
  const WarpOrder& warp_;
  const Effect& effect_;
  const Memory& memory_;
  History& history_;
  const bool locks_;
  const Time horizon_;
  Record access_;   // the part of it in the current sector
  u64 sector_ = 0;  // the offset of that
};

// Of the lanes that one store sends to one address, a GPU lets one write. That is safe if they bring the same
// value, and Triton ends each reduction so. This leaves out the lanes that only repeat an earlier one.
LaneMask distinct_writers(const Registers& registers, const Access& access) {
  if (access.is_contiguous) return access.mask;
  const u64 bits = ~u64{0} >> (64 - 8 * std::min(access.element_size, 8U));
  const auto repeats = [&](int lane, int other) {
    return access.offsets[lane] == access.offsets[other] &&
           std::ranges::all_of(access.stored, [&](const Operand& value) {
             return ((read_lane(registers, value, lane) ^ read_lane(registers, value, other)) & bits) == 0;
           });
  };
  LaneMask distinct = 0;
  u64 end = 0;  // of the offsets so far
  for (const int lane : EachLane{access.mask}) {
    LaneMask rest = access.offsets[lane] < end ? distinct : 0;
    while (rest != 0 && !repeats(lane, first_lane(rest))) rest &= rest - 1;
    if (rest == 0) distinct |= lane_bit(lane);
    end = std::max(end, access.offsets[lane] + 1);
  }
  return distinct;
}

}  // namespace

void RaceDetector::check(const WarpState& warp, Record maker, const Access& access, History& history) {
  const bool locks = is_concurrent_ && access.memory->space == Space::global;
  Checker checker(program_, log_, order_of(warp), maker, *access.memory, history, locks);
  if (access.kind == Access::Kind::update) {
    checker.check_lanes(access, access.written, true);
    checker.check_lanes(access, access.mask & ~access.written, false);
  } else if (program_.launch.code[maker.instruction].op == Op::st &&
             !program_.effect(maker.instruction).is_strong()) {
    checker.check_lanes(access, distinct_writers(warp, access), true);
  } else {
    checker.check_lanes(access, access.mask, access.kind == Access::Kind::store);
  }
}

}  // namespace ptxkit::sim::sanitizer
