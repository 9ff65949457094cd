#include "passes/Passes.h"
#include "passes/analysis/Memory.h"

#include "mlir/IR/IRMapping.h"

namespace tilec {
namespace {

bool onlyMultiplies(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  return loop && !isStatement(loop) &&
         llvm::all_of(loop.getYieldedValues(), [](Value sum) { return sum.getDefiningOp<MatmulOp>() != nullptr; });
}

/// Gives the loop that does the work of both, where the second was; or null if the second needs the first's results.
scf::ForOp fuse(scf::ForOp first, scf::ForOp second) {
  llvm::SetVector<Operation *> dependent;
  dependent.insert(first);
  for (size_t i = 0; i < dependent.size(); ++i)
    for (Operation *user : dependent[i]->getUsers())
      if (Operation *op = first->getBlock()->findAncestorOpInBlock(*user); !second->isBeforeInBlock(op))
        dependent.insert(op);
  if (dependent.contains(second))
    return nullptr;

  SmallVector<Value> initial(first.getInitArgs());
  llvm::append_range(initial, second.getInitArgs());
  OpBuilder builder(second);
  auto fused = scf::ForOp::create(builder, first.getLoc(), first.getLowerBound(), first.getUpperBound(),
                                  first.getStep(), initial, [](OpBuilder &, Location, Value, ValueRange) {});
  for (Operation &op : llvm::make_early_inc_range(llvm::make_range(first->getIterator(), fused->getIterator())))
    if (dependent.contains(&op))
      op.moveBefore(second);
  builder.setInsertionPointToEnd(fused.getBody());
  SmallVector<Value> yielded;
  for (scf::ForOp loop : {first, second}) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), fused.getInductionVar());
    mapping.map(loop.getRegionIterArgs(), fused.getRegionIterArgs().drop_front(yielded.size()));
    loop->replaceAllUsesWith(fused.getResults().slice(yielded.size(), loop.getNumResults()));
    for (Operation &op : loop.getBody()->without_terminator())
      builder.clone(op, mapping);
    for (Value sum : loop.getYieldedValues())
      yielded.push_back(mapping.lookupOrDefault(sum));
    loop.erase();
  }
  scf::YieldOp::create(builder, fused.getLoc(), yielded);
  return fused;
}

void fuseIn(Block &block) {
  scf::ForOp last;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (onlyMultiplies(op)) {
      auto loop = cast<scf::ForOp>(op);
      bool alike = last && last.getNumResults() == 1 && loop.getNumResults() == 1 &&
                   last->getResultTypes() == loop->getResultTypes() &&
                   llvm::equal(last->getOperands().take_front(3), loop->getOperands().take_front(3));
      scf::ForOp fused = alike ? fuse(last, loop) : nullptr;
      last = fused ? fused : loop;
    } else if (isStatement(op)) {
      last = nullptr;
    }
  }
}

} // namespace

LogicalResult fuseSiblingLoops(KernelOp kernel, const Target &target) {
  // Without buffers there is no copy to share.
  if (target.bufferBytes == 0)
    return success();
  kernel.walk([](Block *block) { fuseIn(*block); });
  removeRedundancy(kernel);
  return success();
}

} // namespace tilec
