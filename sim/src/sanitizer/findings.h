// Collects what the sanitizer finds while a kernel runs, and turns it into `Finding`s afterwards.
//
// Of all occurrences at the same instructions the lowest-numbered threads' is kept, so that a report depends
// on the schedule as little as it can.
#pragma once

#include <map>

#include "sanitizer/effects.h"

namespace ptxkit::sim::sanitizer {

// One thread at one instruction.
struct Event {
  u32 block = 0;
  u32 thread = 0;
  u32 instruction = 0;  // in `LaunchState::code`

  friend auto operator<=>(const Event&, const Event&) = default;
};

inline Event event_of(const WarpState& warp, int lane, u32 instruction) {
  return {static_cast<u32>(warp.block->index), warp.index * kWarpSize + lane, instruction};
}

// Where an undefined value came from.
struct Origin {
  enum class Kind : u8 { memory, local_memory, unset_register, inactive_lane };

  Kind kind = Kind::unset_register;
  bool is_located = false;  // an unset register has no event until something reads it
  Event event{};
  const Memory* memory = nullptr;
  u64 offset = 0;  // in `memory`; of an inactive lane, its number
};

// What must not depend on an undefined value.
enum class Use : u8 { branch, guard, address, global_store, synchronization };

class FindingLog {
 public:
  explicit FindingLog(const SanitizedProgram& program) : program_(program) {}

  void add_race(Event one, Event other, const Memory& memory, u64 offset);
  void add_undefined(Use use, Event event, const Origin& origin);

  // Takes over what another host thread has found.
  void merge(FindingLog& other);

  // Adds to `findings`, with repeats on the same source lines folded.
  void report(std::vector<Finding>& findings) const;

 private:
  struct Key {
    Finding::Kind kind{};
    std::array<u32, 2> instructions{};

    friend auto operator<=>(const Key&, const Key&) = default;
  };
  struct Example {
    std::array<Event, 2> events{};
    u64 offset = 0;
    std::string message;
    u64 count = 0;

    [[nodiscard]] bool precedes(const Example& other) const {
      return other.count == 0 || std::tie(events, offset) < std::tie(other.events, other.offset);
    }
  };

  // Counts an occurrence. Returns null unless it is now the example, and needs its message.
  std::string* count(Finding::Kind kind, std::array<Event, 2> events, u64 offset);

  [[nodiscard]] Finding make_finding(Finding::Kind kind, const Example& example) const;

  const SanitizedProgram& program_;
  std::map<Key, Example> examples_;
};

}  // namespace ptxkit::sim::sanitizer
