// What the sanitizer reads from a launch's instructions, once, before they run.
#pragma once

#include <vector>

#include "observer.h"

namespace ptxkit::sim::sanitizer {

// The threads that an operation is atomic to, or orders memory for. There is one GPU, so `.sys` is `.gpu`.
enum class Scope : u8 { none, block, cluster, gpu };

// An instruction in the terms of the memory consistency model.
struct Effect {
  Scope scope = Scope::none;  // `none` for a weak access
  bool acquires = false;
  bool releases = false;
  bool observes = false;        // a strong read that can begin an acquire pattern, which `red` cannot
  bool is_whole_block = false;  // a barrier for every thread of the block
  u8 element_size = 0;          // the bytes that a strong access covers atomically

  [[nodiscard]] bool is_strong() const { return scope != Scope::none; }
};

class SanitizedProgram {
 public:
  explicit SanitizedProgram(const LaunchState& state);

  [[nodiscard]] u32 index_of(const Instruction& instruction) const {
    return static_cast<u32>(&instruction - launch.code.data());
  }
  [[nodiscard]] const Effect& effect(u32 index) const { return effects_[index]; }
  [[nodiscard]] const Effect& effect(const Instruction& instruction) const {
    return effects_[index_of(instruction)];
  }

  // The linear index of the cluster that holds a block.
  [[nodiscard]] u32 cluster_of(u32 block) const;

  // The narrowest scope that holds both blocks.
  [[nodiscard]] Scope scope_between(u32 block, u32 other) const;

  const LaunchState& launch;
  bool has_calls = false;
  bool has_fences = false;
  bool has_releases = false;       // by fences or by accesses
  bool has_narrow_scopes = false;  // some fence or strong access is for less than the GPU

  // Whether a thread can be ordered after some, but not all, of the other blocks; the other warps of its
  // block; the other lanes of its warp. Each implies the next.
  bool orders_some_blocks = false;
  bool orders_some_warps = false;
  bool orders_some_lanes = false;

 private:
  std::vector<Effect> effects_;
};

inline bool is_fence(const Instruction& instruction) {
  return instruction.op == Op::fence || instruction.op == Op::membar;
}

}  // namespace ptxkit::sim::sanitizer
