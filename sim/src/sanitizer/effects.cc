#include "sanitizer/effects.h"

namespace ptxkit::sim::sanitizer {
namespace {

using detail::Modifiers;

Scope scope_of(const Modifiers& modifiers, Scope otherwise) {
  if (modifiers.has(Mod::cta)) return Scope::block;
  if (modifiers.has(Mod::cluster)) return Scope::cluster;
  return modifiers.find({Mod::gpu, Mod::gl, Mod::sys, Mod::volatile_}) ? Scope::gpu : otherwise;
}

Effect effect_of_access(Op op, const Modifiers& modifiers) {
  const bool is_atomic = op == Op::atom || op == Op::red || op == Op::red_async;
  const Scope scope = scope_of(modifiers, is_atomic ? Scope::gpu : Scope::none);
  return {.scope = scope,
          .acquires = modifiers.find({Mod::acquire, Mod::acq_rel}).has_value(),
          .releases = modifiers.find({Mod::release, Mod::acq_rel}).has_value(),
          .observes = scope != Scope::none && (op == Op::ld || op == Op::atom),
          .element_size = static_cast<u8>(size_of(modifiers.type()))};
}

// `fence.sc` counts as `fence.acq_rel`: the order among such fences is the luck of the schedule.
Effect effect_of_fence(const Modifiers& modifiers) {
  if (modifiers.find({Mod::proxy, Mod::mbarrier_init})) return {};
  return {.scope = scope_of(modifiers, Scope::gpu),
          .acquires = !modifiers.has(Mod::release),
          .releases = !modifiers.has(Mod::acquire)};
}

Effect effect_of(const Instruction& instruction) {
  if (instruction.is_hidden) return {};
  const Modifiers& modifiers = instruction.statement->modifiers;
  switch (instruction.op) {
    case Op::ld:
    case Op::st:
    case Op::atom:
    case Op::red:
    case Op::red_async: return effect_of_access(instruction.op, modifiers);
    case Op::cp_reduce_async_bulk:
      return {.scope = Scope::gpu, .element_size = static_cast<u8>(size_of(modifiers.type()))};
    case Op::fence:
    case Op::membar: return effect_of_fence(modifiers);
    case Op::bar:
    case Op::barrier: {
      const int operands_without_count = modifiers.has(Mod::red) ? 3 : 1;
      return {.scope = Scope::block,
              .acquires = true,
              .releases = true,
              .is_whole_block = instruction.statement->operand_count == operands_without_count};
    }
    case Op::barrier_cluster:
    case Op::mbarrier_arrive:
    case Op::mbarrier_arrive_drop:
    case Op::mbarrier_test_wait:
    case Op::mbarrier_try_wait: {
      const bool orders = !modifiers.has(Mod::relaxed);
      const Scope scope = instruction.op == Op::barrier_cluster ? Scope::cluster : Scope::block;
      return {.scope = scope_of(modifiers, scope), .acquires = orders, .releases = orders};
    }
    default: return {};
  }
}

}  // namespace

SanitizedProgram::SanitizedProgram(const LaunchState& state) : launch(state) {
  effects_.reserve(launch.code.size());
  for (const Instruction& instruction : launch.code) {
    const Effect effect = effects_.emplace_back(effect_of(instruction));
    const bool touches_memory = is_fence(instruction) || effect.element_size != 0;
    has_calls |= instruction.op == Op::call;
    has_fences |= is_fence(instruction) && effect.is_strong();
    has_releases |= touches_memory && effect.releases;
    has_narrow_scopes |= touches_memory && effect.is_strong() && effect.scope != Scope::gpu;
    orders_some_warps |= effect.releases && !effect.is_whole_block;
    orders_some_lanes |= orders_some_warps || instruction.op == Op::bar_warp_sync;
  }
  orders_some_blocks = has_releases || (orders_some_warps && launch.cluster.count() > 1);
}

u32 SanitizedProgram::cluster_of(u32 block) const {
  const Dim3& grid = launch.grid;
  const Dim3& cluster = launch.cluster;
  const s64 x = block % grid.x / cluster.x;
  const s64 y = block / grid.x % grid.y / cluster.y;
  const s64 z = block / grid.x / grid.y / cluster.z;
  return static_cast<u32>(x + grid.x / cluster.x * (y + grid.y / cluster.y * z));
}

Scope SanitizedProgram::scope_between(u32 block, u32 other) const {
  if (block == other) return Scope::block;
  return cluster_of(block) == cluster_of(other) ? Scope::cluster : Scope::gpu;
}

}  // namespace ptxkit::sim::sanitizer
