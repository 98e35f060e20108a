// Runs one warp: picks the path whose turn it is, and steps through its instructions.
#include <ptxkit/ptxir/detail/text.h>

#include "machine.h"

namespace ptxkit::sim {
namespace {

// Returns how many instructions count.
template <bool kIsObserved>
u64 run_path(Warp& warp) {
  u64 steps = 0;
  do {
    const Instruction& instruction = *warp.next++;
    const LaneMask guard = *reinterpret_cast<const LaneMask*>(warp.banks[0] + instruction.guard.offset);
    const LaneMask mask = warp.active & (guard ^ -static_cast<LaneMask>(instruction.guard.is_negated));
    steps += instruction.is_hidden ? 0 : 1;
    if constexpr (kIsObserved) {
      if (warp.is_traced) warp.observer->step(warp, instruction, warp.active, mask);
    }
    if (mask != 0) [[likely]] {
      instruction.handler(warp, instruction, mask);
    }
  } while (warp.next < warp.stop);
  return steps;
}

bool goes_before(const Path& a, const Path& b) {
  return a.frame->depth != b.frame->depth ? a.frame->depth > b.frame->depth : a.next < b.next;
}

// Makes the best ready path the running one, together with all that stand at the same place.
bool resume(Warp& warp) {
  const Path* best = nullptr;
  for (const Path& path : warp.paths()) {
    if (path.state == Path::State::ready && (best == nullptr || goes_before(path, *best))) best = &path;
  }
  if (best == nullptr) return false;
  warp.next = best->next;
  warp.frame = best->frame;
  warp.banks[0] = best->frame->registers.get();
  warp.stop = warp.first_instruction + warp.launch.code.size();
  warp.active = 0;
  for (std::size_t i = warp.parked_count; i-- > 0;) {
    const Path& path = warp.parked[i];
    if (path.is_waiting() || path.frame != warp.frame) continue;
    if (path.next > warp.next) warp.stop = std::min(warp.stop, path.next);
    if (path.next != warp.next) continue;
    warp.active |= path.lanes;
    warp.parked[i] = warp.parked[--warp.parked_count];
  }
  return true;
}

void count_steps(Warp& warp, u64 steps, const Instruction& last, LaneMask lanes) {
  warp.cluster.clock += steps;
  const std::optional<u64>& limit = warp.launch.device.options.max_steps;
  if (!limit || warp.launch.steps.fetch_add(steps, std::memory_order_relaxed) + steps <= *limit) return;
  warp.fail(Finding::Kind::step_limit, last, first_lane(lanes), "running",
            detail::concat("the launch ran more than ", *limit,
                           " warp instructions; look for an endless loop, or raise the limit"));
}

s32 full_fuel(const Launch& launch) {
  return static_cast<s32>(std::min<u64>(Warp::kFullFuel, launch.device.options.max_steps.value_or(~u64{0})));
}

}  // namespace

Frame::Frame(const Routine& its_routine)
    : routine(its_routine),
      registers(allocate_bytes(routine.register_bytes)),
      local_bytes(allocate_bytes(kWarpSize * routine.local.storage_size())) {
  slot_count = routine.slot_count;
  unset_slots = routine.unset_slots;
  local.layout = &routine.local;
  local.data = local_bytes.get();
  local.size = kWarpSize * routine.local.storage_size();
  stack_bytes = routine.local.storage_size();
  std::memcpy(registers.get(), &kAllLanes, sizeof kAllLanes);
}

Warp::Warp(Block& owner, u32 number)
    : cluster(owner.parent),
      launch(cluster.launch),
      observer(cluster.observer),
      first_instruction(launch.code.data()),
      kernel_frame(launch.program.kernel()) {
  block = &owner;
  index = number;
  banks[1] = launch.program.constants.get();
}

void Warp::reset() {
  const s64 threads = launch.block.count() - s64{kWarpSize} * index;
  live = threads >= kWarpSize ? kAllLanes : lane_bit(static_cast<int>(threads)) - 1;
  frame = &kernel_frame;
  banks[0] = kernel_frame.registers.get();
  kernel_frame.lanes = live;
  if (kernel_frame.local.size != 0)
    std::memset(kernel_frame.local.data, kPoisonByte, kernel_frame.local.size);
  parked[0] = {first_instruction + kernel_frame.routine.entry, &kernel_frame, live};
  parked_count = 1;
  active = at_cluster_barrier = past_cluster_barrier = 0;
  fuel = full_fuel(launch);
  recent_polls = {};
  saw_no_change = false;
  if (observer != nullptr) {
    observer->begin_warp(*this);
    observer->begin_frame(*this, kernel_frame);
  }
}

bool Warp::run() {
  bool has_run = false;
  while (!cluster.has_failed && resume(*this)) {
    has_run = true;
    const Instruction& first = *next;
    const LaneMask lanes = active;
    const u64 steps = observer != nullptr ? run_path<true>(*this) : run_path<false>(*this);
    if (active != 0) park({next, &current_frame(), active});
    const bool is_looping = parked_count != 0 && parked[parked_count - 1].state == Path::State::yielded;
    count_steps(*this, steps, is_looping ? *parked[parked_count - 1].next : first,
                is_looping ? parked[parked_count - 1].lanes : lanes);
  }
  return has_run;
}

void Warp::park(const Path& path) {
  active &= ~path.lanes;
  if (path.state == Path::State::ready) {
    for (Path& other : paths()) {
      if (other.next != path.next || other.frame != path.frame || other.state != path.state) continue;
      other.lanes |= path.lanes;
      return;
    }
  }
  parked[parked_count++] = path;
}

bool Warp::poll(const Instruction& instruction, u64 seen) {
  const u64 key = mix(static_cast<u64>(&instruction - first_instruction), seen);
  const bool is_repeat = std::exchange(recent_polls[key % recent_polls.size()], key) == key;
  saw_no_change |= is_repeat;
  const Op op = instruction.op;
  cluster.this_round.has_polled_memory |= op == Op::ld || op == Op::atom;
  cluster.this_round.has_polled_mbarrier |= op == Op::mbarrier_test_wait || op == Op::mbarrier_try_wait;
  fuel = std::max(0, fuel - (is_repeat ? kFullFuel / 4 : 64));
  return !is_repeat;
}

// If a block ran from one grid-wide barrier right up to the next, those that still wait at the first would
// acquire its arrival at the second. That would order the blocks by the accident of their turns, and hide
// their races.
void Warp::let_spinners_look(LaneMask lanes) {
  if (!launch.device.options.sanitize || launch.spinning_clusters == 0) return;
  cluster.this_round.gives_way = true;
  wait(lanes, Path::State::yielded);
}

void Warp::refuel() {
  cluster.this_round.has_computed |= !std::exchange(saw_no_change, false);
  fuel = full_fuel(launch);
}

Finding::Site Warp::site(std::string action, int lane, const Instruction& instruction) const {
  return launch.site(std::move(action), block->index, kWarpSize * index + lane, instruction);
}

void Warp::fail(Finding::Kind kind, const Instruction& instruction, int lane, std::string action,
                std::string message) {
  constexpr std::size_t kMaxSites = 8;
  std::vector<Finding::Site> sites = {site(std::move(action), lane, instruction)};
  // The step limit is noticed after the lanes have moved on, perhaps out of their frame.
  const Frame* callee = kind == Finding::Kind::step_limit ? &kernel_frame : &current_frame();
  for (; callee->caller != nullptr && sites.size() < kMaxSites; callee = callee->caller) {
    sites.push_back(site("called", lane, *callee->call));
  }
  cluster.fail(kind, std::move(message), std::move(sites));
  reschedule();
}

}  // namespace ptxkit::sim
