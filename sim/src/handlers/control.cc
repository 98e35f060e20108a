// Branches, calls, returns and exits.
#include <ptxkit/ptxir/detail/text.h>

#include "handlers.h"
#include "machine.h"

namespace ptxkit::sim {
namespace {

using detail::concat;

// Leaves `lanes` at `place`, ahead of the running ones.
void leave_ahead(Warp& warp, const Instruction* place, LaneMask lanes) {
  warp.park({place, &warp.current_frame(), lanes});
  warp.stop = std::min(warp.stop, place);
}

void branch_forward(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  if (mask != warp.active) return leave_ahead(warp, warp.next + instruction.displacement, mask);
  warp.next += instruction.displacement;
}

void branch_back(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  if (mask != warp.active) leave_ahead(warp, warp.next, warp.active & ~mask);
  warp.next += instruction.displacement;
  if (warp.burn_fuel()) warp.wait(mask, Path::State::yielded);
}

void branch_indexed(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  const u32* indices = registers.read<u32>(instruction.source(0));
  const auto count = static_cast<u32>(instruction.options);
  if (mask != warp.active) leave_ahead(warp, warp.next + count, warp.active & ~mask);
  while (mask != 0) {
    const u32 index = indices[first_lane(mask)];
    if (index >= count) {
      return warp.fail(Finding::Kind::trap, instruction, first_lane(mask), "branches",
                       concat("the index of a branch is ", index, ", but it has ", count, " targets"));
    }
    const LaneMask lanes = mask & lanes_equal_to(indices, index);
    leave_ahead(warp, warp.next + index, lanes);
    mask &= ~lanes;
  }
  warp.reschedule();
}

void enter(Warp& warp, const Instruction& instruction, const Routine& callee, LaneMask lanes) {
  Frame& caller = warp.current_frame();
  const u64 local_base = caller.local_base + caller.routine.local.address_span();
  const u64 stack_bytes = caller.stack_bytes + callee.local.storage_size();
  if (caller.depth == kMaxCallDepth || stack_bytes > kMaxLocalBytes ||
      !std::in_range<u32>(local_base + callee.local.address_span())) {
    return warp.fail(Finding::Kind::trap, instruction, first_lane(lanes), "calls",
                     concat("stack overflow, ", caller.depth, " calls deep; the limits are ", kMaxCallDepth,
                            " calls and ", kMaxLocalBytes, " bytes of local memory"));
  }
  Frame& frame = warp.cluster.take_frame(callee);
  frame.lanes = lanes;
  frame.depth = caller.depth + 1;
  frame.local_base = local_base;
  frame.stack_bytes = stack_bytes;
  frame.caller = &caller;
  frame.call = &instruction;
  if (warp.observer != nullptr) warp.observer->begin_frame(warp, frame);
  warp.park({warp.first_instruction + callee.entry, &frame, lanes});
  warp.reschedule();
}

// Null unless the address is that of a function which takes what the site passes.
const Routine* callee_at(const Program& program, const CallSite& site, u64 address) {
  const u64 index = address - kFunctionWindow;
  if (index >= program.routine_of.size() || program.routine_of[index] == detail::kNone) return nullptr;
  const Routine& routine = program.routines[program.routine_of[index]];
  const detail::Function& function = *routine.function;
  const bool fits = function.results.size() + function.parameters.size() <= site.addresses.size();
  return fits && !function.is_kernel ? &routine : nullptr;
}

void call(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  const Program& program = warp.launch.program;
  const CallSite& site = program.calls[instruction.options];
  if (site.callee != detail::kNone) return enter(warp, instruction, program.routines[site.callee], mask);
  while (mask != 0) {
    const u64 address = read_lane(registers, instruction.source(0), first_lane(mask));
    const Routine* callee = callee_at(program, site, address);
    if (callee == nullptr) {
      return warp.fail(Finding::Kind::trap, instruction, first_lane(mask), "calls",
                       concat("a call goes to 0x", absl::Hex(address), ", which is no function of its type"));
    }
    const LaneMask lanes = mask & lanes_equal_to(registers.read<u64>(instruction.source(0)), address);
    enter(warp, instruction, *callee, lanes);
    mask &= ~lanes;
  }
}

void leave(Cluster& cluster, Frame& frame, LaneMask lanes) {
  frame.lanes &= ~lanes;
  if (frame.lanes == 0) cluster.give_back(frame);
}

void return_from_call(Registers& registers, const Instruction& /*instruction*/, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  Frame& frame = warp.current_frame();
  // Recursion can run for ages without a loop.
  warp.park(
      {frame.call + 1, frame.caller, mask, 0, warp.burn_fuel() ? Path::State::yielded : Path::State::ready});
  leave(warp.cluster, frame, mask);
  warp.reschedule();
}

void exit_threads(Registers& registers, const Instruction& /*instruction*/, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  for (Frame* frame = &warp.current_frame(); frame->caller != nullptr; frame = frame->caller) {
    leave(warp.cluster, *frame, mask);
  }
  warp.active &= ~mask;
  warp.live &= ~mask;
  warp.cluster.live_threads -= std::popcount(mask);
  ++warp.cluster.activity;
  if (warp.parked_count != 0) resolve_exchanges(warp);
  resolve_barriers_after_exit(warp, mask);
  warp.reschedule();
}

void trap(Registers& registers, const Instruction& instruction, LaneMask mask) {
  static_cast<Warp&>(registers).fail(Finding::Kind::trap, instruction, first_lane(mask), "traps",
                                     concat("a thread ran `", spelling(instruction.op), "`"));
}

void sleep(Registers& registers, const Instruction& instruction, LaneMask mask) {
  Warp& warp = static_cast<Warp&>(registers);
  warp.cluster.clock += registers.read<u32>(instruction.source(0))[first_lane(mask)];
  warp.poll(instruction, 0);
}

}  // namespace

Semantics branch(s64 displacement) { return {displacement < 0 ? branch_back : branch_forward}; }

Semantics no_operation() {
  return {[](Registers&, const Instruction&, LaneMask) {}};
}

Semantics decode_control(Op op) {
  switch (op) {
    case Op::brx_idx: return {branch_indexed};
    case Op::call: return {call};
    case Op::ret: return {return_from_call};
    case Op::exit: return {exit_threads};
    case Op::trap:
    case Op::brkpt: return {trap};
    case Op::nanosleep: return {sleep};
    default: return {};
  }
}

}  // namespace ptxkit::sim
