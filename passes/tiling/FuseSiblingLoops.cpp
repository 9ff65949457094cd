#include "passes/Passes.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Reductions.h"
#include "passes/analysis/Schedules.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetOperations.h"

namespace tilec {
namespace {

bool onlyMultiplies(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  return loop && !isStatement(loop) &&
         llvm::all_of(loop.getYieldedValues(), [](Value sum) { return sum.getDefiningOp<MatmulOp>() != nullptr; });
}

/// Each has a hardware tile of registers to itself.
constexpr unsigned kMostReductions = 4;

bool onlyReduces(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  return loop && !isStatement(loop) && loop.getNumResults() > 0 && reductionsOf(loop) &&
         llvm::none_of(loop.getOps(), [](Operation &inner) { return isa<MatmulOp>(inner) || inner.getNumRegions(); });
}

bool intersect(const llvm::SmallSetVector<Value, 4> &lhs, const llvm::SmallSetVector<Value, 4> &rhs) {
  return llvm::any_of(lhs, [&](Value tensor) { return rhs.contains(tensor); });
}

bool canChangePlaces(Operation *one, Operation *other) {
  Footprint lhs(one), rhs(other);
  return !intersect(lhs.writes, rhs.reads) && !intersect(lhs.writes, rhs.writes) && !intersect(lhs.reads, rhs.writes);
}

/// Gives the loop that does the work of both, where the second was. It is null if the second needs the first's results,
/// or if the first and what needs it cannot move there.
scf::ForOp fuse(scf::ForOp first, scf::ForOp second) {
  llvm::SetVector<Operation *> dependent;
  dependent.insert(first);
  for (size_t i = 0; i < dependent.size(); ++i)
    for (Operation *user : dependent[i]->getUsers())
      if (Operation *op = first->getBlock()->findAncestorOpInBlock(*user); !second->isBeforeInBlock(op))
        dependent.insert(op);
  if (dependent.contains(second))
    return nullptr;
  SmallVector<Operation *> moved;
  for (Operation &op : llvm::make_range(first->getIterator(), std::next(second->getIterator()))) {
    if (isMemoryEffectFree(&op))
      continue;
    if (dependent.contains(&op))
      moved.push_back(&op);
    else if (!llvm::all_of(moved, [&](Operation *each) { return canChangePlaces(each, &op); }))
      return nullptr;
  }

  SmallVector<Value> initial(first.getInitArgs());
  llvm::append_range(initial, second.getInitArgs());
  OpBuilder builder(second);
  auto fused = scf::ForOp::create(builder, first.getLoc(), first.getLowerBound(), first.getUpperBound(),
                                  first.getStep(), initial, [](OpBuilder &, Location, Value, ValueRange) {});
  inheritStatement(first, fused);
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

bool haveSameBounds(scf::ForOp first, scf::ForOp second) {
  return llvm::equal(first->getOperands().take_front(3), second->getOperands().take_front(3));
}

void fuseMultiplies(Block &block) {
  scf::ForOp last;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (onlyMultiplies(op)) {
      auto loop = cast<scf::ForOp>(op);
      bool alike = last && last.getNumResults() == 1 && loop.getNumResults() == 1 &&
                   last->getResultTypes() == loop->getResultTypes() && haveSameBounds(last, loop);
      scf::ForOp fused = alike ? fuse(last, loop) : nullptr;
      last = fused ? fused : loop;
    } else if (isStatement(op)) {
      last = nullptr;
    }
  }
}

void fuseReductions(Block &block) {
  scf::ForOp last;
  for (Operation *op : llvm::filter_to_vector(llvm::make_pointer_range(block), onlyReduces)) {
    auto loop = cast<scf::ForOp>(op);
    bool alike = last && last.getNumResults() + loop.getNumResults() <= kMostReductions && haveSameBounds(last, loop) &&
                 intersect(Footprint(last).reads, Footprint(loop).reads);
    scf::ForOp fused = alike ? fuse(last, loop) : nullptr;
    last = fused ? fused : loop;
  }
}

/// The places in the source of the products that a loop computes afresh at each iteration, and does not only add up.
DenseSet<Location> sweptProductsOf(scf::ForOp loop) {
  DenseSet<Location> products;
  for (MatmulOp op : loop.getOps<MatmulOp>())
    if (!op.getAccumulator())
      products.insert(op.getLoc());
  return products;
}

/// A softmax's sum, and the product of its exponentials, each need all the scores.
void fuseSweepsOfProduct(Block &block) {
  scf::ForOp last;
  for (scf::ForOp loop : llvm::to_vector(block.getOps<scf::ForOp>())) {
    if (isStatement(loop))
      continue;
    auto isPerRow = [](scf::ForOp each) {
      return llvm::all_of(each.getResults(),
                          [](Value tile) { return isTile(tile) && llvm::is_contained(shapeOf(tile), 1); });
    };
    bool alike = last && haveSameBounds(last, loop) && (isPerRow(last) || isPerRow(loop)) &&
                 llvm::set_intersects(sweptProductsOf(last), sweptProductsOf(loop));
    scf::ForOp fused = alike ? fuse(last, loop) : nullptr;
    last = fused ? fused : loop;
  }
}

} // namespace

LogicalResult fuseSiblingLoops(KernelOp kernel, const Target &target) {
  // Without buffers there is no copy to share.
  if (target.bufferBytes == 0)
    return success();
  kernel.walk([&](Block *block) {
    fuseMultiplies(*block);
    fuseSweepsOfProduct(*block);
    // Elsewhere the tiles were sized to fill a buffer, which has no room for a second accumulator.
    if (target.tilesInRegisters)
      fuseReductions(*block);
  });
  removeRedundancy(kernel);
  return success();
}

} // namespace tilec
