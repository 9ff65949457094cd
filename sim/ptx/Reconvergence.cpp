// A diverged warp always runs the lanes that are furthest behind, so that paths meet again as early as they can.
// The text's order does not say who is behind: LLVM puts a loop's latch before its header, and cold blocks last.
// This file orders the basic blocks topologically, with each loop in one piece and its header first.

#include "sim/ptx/Decoder.h"

namespace tile::sim {
namespace {

class BlockSorter {
public:
  explicit BlockSorter(std::vector<std::vector<uint32_t>> successors)
      : successors(std::move(successors)), predecessors(this->successors.size()), region(this->successors.size()) {
    for (uint32_t block = 0; block < this->successors.size(); ++block)
      for (uint32_t next : this->successors[block])
        predecessors[next].push_back(block);
  }

  std::vector<uint32_t> sort() {
    std::vector<uint32_t> sorted, postorder = flood(0, successors);
    // Kosaraju's algorithm yields the loops of a region in topological order; each is then sorted without its header.
    struct Work {
      uint32_t block, region;
    };
    std::vector<Work> stack;
    auto schedule = [&](const std::vector<uint32_t> &blocks) {
      for (uint32_t block : blocks)
        stack.push_back({block, region[block]});
    };
    schedule(postorder);
    while (!stack.empty()) {
      Work work = stack.back();
      stack.pop_back();
      if (region[work.block] != work.region)
        continue;
      flood(work.block, predecessors);
      std::vector<uint32_t> body = flood(work.block, successors);
      body.pop_back();
      sorted.push_back(work.block);
      region[work.block] = ++regions;
      schedule(body);
    }
    return sorted;
  }

private:
  /// Moves the blocks of the start's region that it reaches into a new region, and returns them in postorder.
  std::vector<uint32_t> flood(uint32_t start, const std::vector<std::vector<uint32_t>> &edges) {
    uint32_t from = region[start], to = ++regions;
    std::vector<uint32_t> postorder;
    std::vector<std::pair<uint32_t, size_t>> path{{start, 0}};
    region[start] = to;
    while (!path.empty()) {
      auto &[block, edge] = path.back();
      if (edge == edges[block].size()) {
        postorder.push_back(block);
        path.pop_back();
      } else if (uint32_t next = edges[block][edge++]; region[next] == from) {
        region[next] = to;
        path.emplace_back(next, 0);
      }
    }
    return postorder;
  }

  std::vector<std::vector<uint32_t>> successors, predecessors;
  std::vector<uint32_t> region;
  uint32_t regions = 0;
};

} // namespace

void rankInstructions(Kernel &kernel, const std::vector<std::vector<uint32_t>> &successors) {
  std::vector<Instruction> &code = kernel.code;
  code.front().startsBlock = true;
  for (uint32_t pc = 0; pc < code.size(); ++pc) {
    if (successors[pc].size() == 1 && successors[pc][0] == pc + 1)
      continue;
    for (uint32_t next : successors[pc])
      code[next].startsBlock = true;
    if (pc + 1 < code.size())
      code[pc + 1].startsBlock = true;
  }

  std::vector<uint32_t> starts, blockOf;
  for (uint32_t pc = 0; pc < code.size(); ++pc) {
    if (code[pc].startsBlock)
      starts.push_back(pc);
    blockOf.push_back(starts.size() - 1);
  }
  std::vector<std::vector<uint32_t>> blockSuccessors(starts.size());
  starts.push_back(code.size());
  for (uint32_t block = 0; block < blockSuccessors.size(); ++block)
    for (uint32_t next : successors[starts[block + 1] - 1])
      blockSuccessors[block].push_back(blockOf[next]);

  uint32_t rank = 0;
  for (uint32_t block : BlockSorter(std::move(blockSuccessors)).sort())
    for (uint32_t pc = starts[block]; pc < starts[block + 1]; ++pc)
      code[pc].rank = rank++;
}

} // namespace tile::sim
