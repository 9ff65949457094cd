// A launch with no matmul that follows another is often a few blocks, each with one short work item. Its time is then
// the number of waits for memory that come one after another. So an item starts all its loads together. Those of the
// kernel's inputs go first, since they need not wait for the launch before.
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "passes/Passes.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

using Tensors = llvm::SmallSetVector<Value, 4>;

class LoadHoister {
public:
  LoadHoister(Block &block, int64_t spareRegisters) : block(block), rest(&block.front()), spare(spareRegisters) {}

  /// Moves up the loads that need nothing of these tensors, to follow those that have moved already.
  void hoistAllBut(const Tensors &avoided) {
    for (Operation *load : llvm::filter_to_vector(llvm::make_pointer_range(block), llvm::IsaPred<LoadOp, ReadOp>)) {
      llvm::SetVector<Operation *> sources;
      if (!collect(load, avoided, sources))
        continue;
      int64_t registers = 0;
      for (Operation *op : sources)
        registers += llvm::sum_of(llvm::map_range(op->getResults(), registersOf));
      if (registers > spare)
        continue;
      spare -= registers;
      load->setAttr(kPinnedAttr, UnitAttr::get(load->getContext()));
      for (Operation *op : sources)
        if (op == rest)
          rest = rest->getNextNode();
        else
          op->moveBefore(rest);
    }
  }

private:
  /// Adds an op after all that it needs. Fails if one of them cannot move.
  bool collect(Operation *op, const Tensors &avoided, llvm::SetVector<Operation *> &sources) const {
    if (!op || op->getBlock() != &block || op->isBeforeInBlock(rest) || sources.contains(op))
      return true;
    bool canMove = isa<LoadOp, ReadOp>(op)
                       ? llvm::none_of(Footprint(op).reads, [&](Value tensor) { return avoided.contains(tensor); })
                       : isPure(op) && !op->getNumRegions() && !synchronizesRole(op);
    if (!canMove || !llvm::all_of(op->getOperands(),
                                  [&](Value operand) { return collect(operand.getDefiningOp(), avoided, sources); }))
      return false;
    sources.insert(op);
    return true;
  }

  Block &block;
  /// The first op that has not moved.
  Operation *rest;
  int64_t spare;
};

} // namespace

LogicalResult hoistLoads(KernelOp kernel, const Target &) {
  // More would cost a large launch some of the blocks that an SM holds.
  constexpr int64_t mostRegisters = 80;
  Tensors written = Footprint(kernel).writes;
  for (RoleOp role : rolesOf(kernel, Engine::Compute)) {
    Operation *launch = role->getParentOp();
    if (launch == *kernel.getOps<LaunchOp>().begin() || holds<MultiplyOp, CollectOp, AccumulateOp>(launch) ||
        role.getBody()->empty())
      continue;
    LoadHoister hoister(*role.getBody(), std::min(spareRegistersOf(role), mostRegisters));
    hoister.hoistAllBut(written);
    hoister.hoistAllBut(Footprint(launch).writes);
  }
  return success();
}

} // namespace tilec
