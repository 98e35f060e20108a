#include "sanitizer/sanitizer.h"

#include "sanitizer/races.h"
#include "sanitizer/undefined.h"

namespace ptxkit::sim::sanitizer {
namespace {

// The histories of global memory, which last for one launch.
class GlobalHistories {
 public:
  // Gives a memory its place to find its history quickly.
  static void prepare(Memory& memory) { memory.history = std::make_unique<Link>(); }

  // Any host thread may call this.
  History& of(const Memory& memory) {
    auto& link = static_cast<Link&>(*memory.history);
    if (link.launch.load(std::memory_order_acquire) != launch_) {
      const std::lock_guard lock(mutex_);
      if (link.launch != launch_) {
        link.history = histories_.emplace_back(std::make_unique<History>(memory.size)).get();
        link.launch = launch_;
      }
    }
    return *link.history;
  }

  void end_launch() {
    histories_.clear();
    ++launch_;
  }

 private:
  struct Link : Shadow {
    std::atomic<u64> launch = 0;  // the one for which `history` is valid
    History* history = nullptr;
  };

  u64 launch_ = 1;
  std::mutex mutex_;
  std::vector<std::unique_ptr<History>> histories_;
};

class SanitizingObserver final : public Observer {
 public:
  SanitizingObserver(const SanitizedProgram& program, GlobalHistories& histories, bool is_concurrent,
                     bool shares_steps)
      : program_(program),
        histories_(histories),
        // A fence has no event but its step.
        always_traces_(shares_steps || program.has_fences),
        log_(program),
        ordering_(program),
        races_(program, log_, is_concurrent),
        undefined_(program, log_) {}

  FindingLog& log() { return log_; }

  void begin_block(BlockState& block) override {
    block.shared.history = std::make_unique<History>(block.shared.size);
    ordering_.begin_block(block);
    UndefinedTracker::begin_block(block);
  }

  void begin_warp(WarpState& warp) override {
    warp.is_traced = always_traces_;
    Ordering::begin_warp(warp);
  }

  void begin_frame(WarpState& warp, FrameState& frame) override {
    UndefinedTracker::begin_frame(warp, frame);
  }

  void end_block(BlockState& /*block*/) override {}

  void step(WarpState& warp, const Instruction& instruction, LaneMask active, LaneMask mask) override {
    if (is_fence(instruction) && mask != 0)
      ordering_.fence(order_of(warp), program_.effect(instruction), mask);
    if (!UndefinedTracker::is_idle(warp)) return undefined_.step(warp, instruction, active, mask);
    // With calls, other frames of the warp may still hold undefined values.
    if (!always_traces_ && !program_.has_calls) warp.is_traced = false;
  }

  void access(WarpState& warp, const Instruction& instruction, const Access& access) override {
    undefined_.access(warp, instruction, access);
    History* const history = history_of(access);
    if (history == nullptr) return;
    WarpOrder& order = order_of(warp);
    const Record maker = record_by(order, instruction, {order.now, 0});
    const Effect& effect = program_.effect(instruction);
    if (effect.is_strong() && program_.has_releases) {
      ordering_.synchronize(order, effect, access, history->release_sequences);
    }
    races_.check(warp, maker, access, *history);
  }

  u64 begin_copy(WarpState& warp, const Instruction& instruction, const Access& from,
                 const Access& to) override {
    undefined_.copy(warp, instruction, from, to);
    WarpOrder& order = order_of(warp);
    const CopyTicket ticket = Ordering::begin_copy(order, instruction);
    for (const Access* access : {&from, &to}) {
      History* const history = history_of(*access);
      if (history != nullptr) races_.check(warp, record_by(order, instruction, ticket), *access, *history);
    }
    return std::bit_cast<u64>(ticket);
  }

  void end_copy(WarpState& warp, const Instruction& instruction, LaneMask mask, u64 ticket) override {
    ordering_.end_copy(order_of(warp), instruction, mask, std::bit_cast<CopyTicket>(ticket));
  }

  void exchange(WarpState& warp, std::span<const Participant> participants,
                const u32* source_lanes) override {
    undefined_.exchange(warp, participants, source_lanes);
    if (participants.front().instruction->op != Op::bar_warp_sync) return;
    LaneMask mask = 0;
    for (const Participant& participant : participants) mask |= participant.mask;
    ordering_.warp_barrier(order_of(warp), mask);
  }

  void arrive(WarpState& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier) override {
    ordering_.arrive(order_of(warp), instruction, mask, barrier);
  }

  void complete(Barrier& barrier) override { Ordering::complete(barrier); }

  void pass(WarpState& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier) override {
    ordering_.pass(order_of(warp), instruction, mask, barrier);
  }

 private:
  // Null for memory that no two threads can race on.
  History* history_of(const Access& access) {
    if (access.memory == nullptr) return nullptr;
    if (access.memory->space == Space::global) return &histories_.of(*access.memory);
    return static_cast<History*>(access.memory->history.get());
  }

  [[nodiscard]] Record record_by(const WarpOrder& warp, const Instruction& instruction,
                                 CopyTicket when) const {
    return {.time = when.time,
            .instruction = program_.index_of(instruction),
            .block = warp.actor.block,
            .warp = warp.actor.warp,
            .copier = static_cast<u8>(when.copier)};
  }

  const SanitizedProgram& program_;
  GlobalHistories& histories_;
  const bool always_traces_;
  FindingLog log_;
  Ordering ordering_;
  RaceDetector races_;
  UndefinedTracker undefined_;
};

class Sanitizer final : public Instrument {
 public:
  explicit Sanitizer(bool shares_steps) : shares_steps_(shares_steps) {}

  void allocate(Memory& memory) override {
    memory.shadow = std::make_unique<GlobalDefinedness>(memory.size);
    GlobalHistories::prepare(memory);
  }

  void host_write(Memory& memory, u64 offset, u64 size) override {
    global_of(memory).host_write(offset, size);
  }

  void host_copy(Memory& to, u64 to_offset, Memory& from, u64 from_offset, u64 size) override {
    global_of(to).host_copy(to_offset, global_of(from), from_offset, size);
  }

  std::vector<Observer*> begin_launch(const LaunchState& launch, int threads) override {
    program_.emplace(launch);
    std::vector<Observer*> observers;
    for (int i = 0; i < threads; ++i) {
      observers_.push_back(
          std::make_unique<SanitizingObserver>(*program_, histories_, threads > 1, shares_steps_));
      observers.push_back(observers_.back().get());
    }
    return observers;
  }

  void end_launch(const LaunchState& /*launch*/, SimulatorReport& report) override {
    FindingLog all(*program_);
    for (const auto& observer : observers_) all.merge(observer->log());
    all.report(report.findings);
    observers_.clear();
    histories_.end_launch();
  }

 private:
  const bool shares_steps_;
  GlobalHistories histories_;
  std::optional<SanitizedProgram> program_;
  std::vector<std::unique_ptr<SanitizingObserver>> observers_;
};

}  // namespace
}  // namespace ptxkit::sim::sanitizer

std::unique_ptr<ptxkit::sim::Instrument> ptxkit::sim::make_sanitizer(bool shares_steps) {
  return std::make_unique<sanitizer::Sanitizer>(shares_steps);
}
