// Chooses the instrument that the options ask for, and lets the sanitizer and the profile share a run.
#include <deque>

#include "profile/profiler.h"
#include "sanitizer/sanitizer.h"

namespace ptxkit::sim {
namespace {

// The profile counts steps and accesses; the other events are the sanitizer's alone.
class BothObservers final : public Observer {
 public:
  BothObservers(Observer& sanitizer, Observer& profiler) : sanitizer_(sanitizer), profiler_(profiler) {}

  void step(WarpState& warp, const Instruction& instruction, LaneMask active, LaneMask mask) override {
    profiler_.step(warp, instruction, active, mask);
    sanitizer_.step(warp, instruction, active, mask);
  }
  void access(WarpState& warp, const Instruction& instruction, const Access& access) override {
    profiler_.access(warp, instruction, access);
    sanitizer_.access(warp, instruction, access);
  }
  u64 begin_copy(WarpState& warp, const Instruction& instruction, const Access& from,
                 const Access& to) override {
    profiler_.begin_copy(warp, instruction, from, to);
    return sanitizer_.begin_copy(warp, instruction, from, to);
  }

  void begin_block(BlockState& block) override { sanitizer_.begin_block(block); }
  void begin_warp(WarpState& warp) override { sanitizer_.begin_warp(warp); }
  void begin_frame(WarpState& warp, FrameState& frame) override { sanitizer_.begin_frame(warp, frame); }
  void end_block(BlockState& block) override { sanitizer_.end_block(block); }
  void end_copy(WarpState& warp, const Instruction& instruction, LaneMask mask, u64 ticket) override {
    sanitizer_.end_copy(warp, instruction, mask, ticket);
  }
  void exchange(WarpState& warp, std::span<const Participant> participants,
                const u32* source_lanes) override {
    sanitizer_.exchange(warp, participants, source_lanes);
  }
  void arrive(WarpState& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier) override {
    sanitizer_.arrive(warp, instruction, mask, barrier);
  }
  void complete(Barrier& barrier) override { sanitizer_.complete(barrier); }
  void pass(WarpState& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier) override {
    sanitizer_.pass(warp, instruction, mask, barrier);
  }

 private:
  Observer& sanitizer_;
  Observer& profiler_;
};

class BothInstruments final : public Instrument {
 public:
  void allocate(Memory& memory) override { sanitizer_->allocate(memory); }
  void host_write(Memory& memory, u64 offset, u64 size) override {
    sanitizer_->host_write(memory, offset, size);
  }
  void host_copy(Memory& to, u64 to_offset, Memory& from, u64 from_offset, u64 size) override {
    sanitizer_->host_copy(to, to_offset, from, from_offset, size);
  }

  std::vector<Observer*> begin_launch(const LaunchState& launch, int threads) override {
    std::vector<Observer*> observers = sanitizer_->begin_launch(launch, threads);
    const std::vector<Observer*> profilers = profiler_->begin_launch(launch, threads);
    for (int i = 0; i < threads; ++i) observers[i] = &observers_.emplace_back(*observers[i], *profilers[i]);
    return observers;
  }

  void end_launch(const LaunchState& launch, SimulatorReport& report) override {
    observers_.clear();
    sanitizer_->end_launch(launch, report);
    profiler_->end_launch(launch, report);
  }

 private:
  std::unique_ptr<Instrument> sanitizer_ = make_sanitizer(/*shares_steps=*/true);
  std::unique_ptr<Instrument> profiler_ = make_profiler();
  std::deque<BothObservers> observers_;
};

}  // namespace

std::unique_ptr<Instrument> make_instrument(const SimulatorOptions& options) {
  if (options.sanitize && options.profile) return std::make_unique<BothInstruments>();
  return options.sanitize ? make_sanitizer(/*shares_steps=*/false) : make_profiler();
}

}  // namespace ptxkit::sim
