#include "flow_graph.h"

#include <numeric>

#include "program.h"

namespace ptxkit::sim {
namespace {

using detail::kNone;
using detail::Statement;

bool ends_block(const Statement& statement) {
  return statement.kind == Statement::Kind::instruction &&
         (statement.op == Op::bra || statement.op == Op::brx_idx || statement.op == Op::ret ||
          statement.op == Op::exit);
}

std::vector<BasicBlock> split_into_blocks(const detail::Function& function) {
  std::vector<BasicBlock> blocks(1);
  std::vector<u32> binding(function.labels.size(), 0);  // a block, or a `.branchtargets` statement
  const auto start_block = [&](u32 at) {
    blocks.back().end = at;
    blocks.back().falls_to = static_cast<u32>(blocks.size());
    blocks.push_back({at, at});
  };
  for (u32 i = 0; i < function.body.size(); ++i) {
    const Statement& statement = function.body[i];
    if (statement.kind == Statement::Kind::label) {
      start_block(i);
      binding[statement.index] = static_cast<u32>(blocks.size() - 1);
    }
    if (statement.kind == Statement::Kind::branch_targets) binding[statement.index] = i;
    if (ends_block(statement)) start_block(i + 1);
  }
  blocks.back().end = static_cast<u32>(function.body.size());

  for (BasicBlock& block : blocks) {
    if (block.begin == block.end || !ends_block(function.body[block.end - 1])) continue;
    const Statement& last = function.body[block.end - 1];
    if (last.guard == kNone) block.falls_to = kNone;
    if (last.op == Op::ret || last.op == Op::exit) continue;
    const u32 bound = binding[function.operands_of(last).back().id];
    if (last.op == Op::bra) {
      block.targets = {bound};
      continue;
    }
    for (const detail::Operand& label : function.operands_of(function.body[bound])) {
      block.targets.push_back(binding[label.id]);
    }
  }
  return blocks;
}

// A depth-first walk from the entry.
struct Walk {
  Walk(const std::vector<BasicBlock>& blocks, std::optional<u64> seed)
      : entered(blocks.size(), kNone), left(blocks.size(), kNone), predecessors(blocks.size()) {
    std::vector<std::pair<u32, std::vector<u32>>> stack;
    const auto enter = [&](u32 block) {
      entered[block] = static_cast<u32>(preorder.size());
      preorder.push_back(block);
      // The successor that is walked first ends up last.
      std::vector<u32> successors = blocks[block].successors();
      std::ranges::sort(successors, {}, [&](u32 next) { return seed ? mix(*seed + 1, next + 1) : next; });
      stack.emplace_back(block, std::move(successors));
    };
    for (enter(0); !stack.empty();) {
      auto& [block, rest] = stack.back();
      if (rest.empty()) {
        left[block] = static_cast<u32>(preorder.size());
        postorder.push_back(block);
        stack.pop_back();
        continue;
      }
      const u32 next = rest.back();
      rest.pop_back();
      predecessors[next].push_back(block);
      if (entered[next] == kNone) enter(next);
    }
  }

  [[nodiscard]] bool descends_from(u32 block, u32 ancestor) const {
    return entered[block] >= entered[ancestor] && entered[block] < left[ancestor];
  }

  std::vector<u32> preorder;
  std::vector<u32> postorder;
  std::vector<u32> entered;
  std::vector<u32> left;
  std::vector<std::vector<u32>> predecessors;
};

// For each block, the head of the innermost loop that has it, other than its own; or `kNone`. Inner loops are
// found first, and then stand for their blocks, as in Tarjan's test of reducibility.
std::vector<u32> find_loop_heads(const Walk& walk) {
  std::vector<u32> heads(walk.entered.size(), kNone);
  std::vector<u32> outermost(heads.size());
  std::iota(outermost.begin(), outermost.end(), 0);
  const auto representative = [&](u32 block) {
    while (outermost[block] != block) block = outermost[block] = outermost[outermost[block]];
    return block;
  };
  std::vector<u32> to_visit;
  for (auto head = walk.preorder.rbegin(); head != walk.preorder.rend(); ++head) {
    to_visit = walk.predecessors[*head];
    while (!to_visit.empty()) {
      const u32 block = representative(to_visit.back());
      to_visit.pop_back();
      if (block == *head || !walk.descends_from(block, *head)) continue;
      heads[block] = outermost[block] = *head;
      to_visit.insert(to_visit.end(), walk.predecessors[block].begin(), walk.predecessors[block].end());
    }
  }
  return heads;
}

// Unless the loop's only jump back is in the block just laid out, sends all of them through a new last block.
void close_loop(FlowGraph& graph, const Walk& walk, u32 head) {
  std::vector<u32> latches = walk.predecessors[head];
  std::erase_if(latches, [&](u32 block) { return !walk.descends_from(block, head); });
  if (latches.empty() || (latches.size() == 1 && latches.front() == graph.order.back())) return;
  const auto added = static_cast<u32>(graph.blocks.size());
  for (const u32 latch : latches) {
    BasicBlock& block = graph.blocks[latch];
    std::ranges::replace(block.targets, head, added);
    if (block.falls_to == head) block.falls_to = added;
  }
  graph.blocks.push_back(
      {.begin = graph.blocks[head].begin, .end = graph.blocks[head].begin, .falls_to = head});
  graph.order.push_back(added);
}

}  // namespace

std::vector<u32> BasicBlock::successors() const {
  std::vector<u32> all = targets;
  if (falls_to != kNone) all.push_back(falls_to);
  return all;
}

FlowGraph::FlowGraph(const detail::Function& function, std::optional<u64> seed)
    : blocks(split_into_blocks(function)), last_block(static_cast<u32>(blocks.size() - 1)) {
  const Walk walk(blocks, seed);
  const std::vector<u32> heads = find_loop_heads(walk);

  // What each loop has directly, in postorder; the function itself comes last.
  const auto whole = static_cast<u32>(blocks.size());
  std::vector<std::vector<u32>> members(whole + 1);
  for (const u32 block : walk.postorder)
    members[heads[block] == kNone ? whole : heads[block]].push_back(block);
  for (std::vector<u32> open = {whole}; !open.empty();) {
    if (std::vector<u32>& rest = members[open.back()]; !rest.empty()) {
      order.push_back(rest.back());
      open.push_back(rest.back());
      rest.pop_back();
      continue;
    }
    if (open.back() != whole) close_loop(*this, walk, open.back());
    open.pop_back();
  }
}

}  // namespace ptxkit::sim
