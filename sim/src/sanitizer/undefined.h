// Follows undefined values through registers and memory, and reports those that reach a `Use`.
#pragma once

#include "sanitizer/propagation.h"

namespace ptxkit::sim::sanitizer {

// Serves one host thread; its functions answer the events of `Observer`. It sets `WarpState::is_traced` when
// a warp's registers come to hold an undefined value, and needs no `step` otherwise.
class UndefinedTracker {
 public:
  UndefinedTracker(const SanitizedProgram& program, FindingLog& log) : program_(program), log_(log) {}

  static void begin_block(BlockState& block);
  static void begin_frame(WarpState& warp, FrameState& frame);

  // Whether the running call has no undefined value in its registers.
  static bool is_idle(const WarpState& warp) { return registers_of(*warp.frame).is_clean(); }

  void step(WarpState& warp, const Instruction& instruction, LaneMask active, LaneMask mask);
  void access(WarpState& warp, const Instruction& instruction, const Access& access);
  void copy(WarpState& warp, const Instruction& instruction, const Access& from, const Access& to);
  void exchange(WarpState& warp, std::span<const Participant> participants, const u32* source_lanes);

 private:
  [[nodiscard]] Event event(const WarpState& warp, int lane, const Instruction& instruction) const {
    return event_of(warp, lane, program_.index_of(instruction));
  }

  void require_defined(WarpState& warp, const Instruction& instruction, std::span<const Operand> operands,
                       LaneMask mask, Use use);
  void load(WarpState& warp, const Instruction& instruction, const Access& access);
  void store(WarpState& warp, const Instruction& instruction, const Access& access);
  void update(WarpState& warp, const Instruction& instruction, const Access& access);
  void write(Memory& memory, u64 offset, u32 size, const Taint& taint, Event event);

  const SanitizedProgram& program_;
  FindingLog& log_;
};

}  // namespace ptxkit::sim::sanitizer
