// The basic blocks of a function, in the order in which its code is laid out.
//
// A warp always runs the lanes that are earliest in the code. So that they catch up with the others, a block
// comes after all that lead to it, a loop is in one piece, and it has one jump back, at its very end.
#pragma once

#include <optional>
#include <vector>

#include <ptxkit/ptxir/detail/ir.h>

namespace ptxkit::sim {

struct BasicBlock {
  u32 begin = 0;  // in Function::body; only the last statement may branch
  u32 end = 0;
  std::vector<u32> targets{};  // of that branch
  u32 falls_to = detail::kNone;

  // In the decoded code, once there is some.
  u32 first_instruction = 0;
  u32 end_instruction = 0;

  [[nodiscard]] std::vector<u32> successors() const;
};

struct FlowGraph {
  // With a seed, the sides of each branch come in a random order; otherwise, as written.
  FlowGraph(const detail::Function& function, std::optional<u64> seed);

  std::vector<BasicBlock> blocks;
  std::vector<u32> order;  // leaves out blocks that nothing reaches
  u32 last_block = 0;      // where the body ends, with or without a `ret`
};

}  // namespace ptxkit::sim
