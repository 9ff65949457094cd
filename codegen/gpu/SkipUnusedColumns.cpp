// A warp multiplies 8 columns at a time. Of a tile that has 16, many experts need only the first 8. So the loop along K
// gets a second version, for work items that store no more than that.
#include "codegen/common/Number.h"
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "dialect/Access.h"
#include "passes/analysis/IndexRange.h"

#include "mlir/IR/Dominance.h"

namespace tilec {
namespace {

constexpr int64_t kColumnsOfInstruction = 8;

/// Adds the extents of the stores that a tile ends in, along what is now `axis`. Fails if it may go anywhere else.
LogicalResult addStoredExtents(Value tile, int64_t axis, llvm::SetVector<Value> &extents, DenseSet<Value> &seen) {
  if (!seen.insert(tile).second)
    return success();
  for (OpOperand &use : tile.getUses()) {
    Operation *user = use.getOwner();
    auto loop = dyn_cast<scf::ForOp>(isa<scf::YieldOp>(user) ? user->getParentOp() : user);
    auto multiply = dyn_cast<MultiplyOp>(user);
    SmallVector<Value, 2> next(user->getResults());
    if (auto store = dyn_cast<StoreOp>(user);
        store && store.getSource() == tile && !store.getIndices() && next.empty()) {
      extents.insert(store.getExtents()[store.getAxes()[axis]]);
    } else if (loop) {
      unsigned number = use.getOperandNumber() - (loop == user ? loop.getNumControlOperands() : 0);
      next = {loop.getRegionIterArg(number), loop.getResult(number)};
    } else if (!isa<TransposeOp, SumGroupsOp>(user) && !(multiply && multiply.getAccumulator() == tile) &&
               !(user->hasTrait<Pointwise>() && shapeOf(next[0]) == shapeOf(tile))) {
      return failure();
    }
    auto transpose = dyn_cast<TransposeOp>(user);
    int64_t nextAxis = transpose ? transpose.getOrder()[axis] : axis; // A matrix's is its own inverse.
    for (Value later : next)
      if (failed(addStoredExtents(later, nextAxis, extents, seen)))
        return failure();
  }
  return success();
}

void narrow(scf::ForOp loop) {
  for (MultiplyOp op : loop.getOps<MultiplyOp>())
    op->setAttr(kNeededColumnsAttr, Builder(op).getI64IntegerAttr(kColumnsOfInstruction));
}

void skipIn(scf::ForOp loop) {
  llvm::SetVector<Value> extents;
  for (MultiplyOp op : loop.getOps<MultiplyOp>())
    if (DenseSet<Value> seen; shapeOf(op)[1] <= kColumnsOfInstruction || failed(addStoredExtents(op, 1, extents, seen)))
      return;
  if (extents.size() != 1)
    return;
  Value columns = extents[0];
  if (rangeOf(columns).greatest <= kColumnsOfInstruction)
    return narrow(loop);
  // A loop with masks has only the last step.
  if (holds<MaskOp>(loop) || !DominanceInfo().properlyDominates(columns, loop))
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto branch = scf::IfOp::create(b, loop.getResultTypes(), Number(b, columns) > kColumnsOfInstruction, true, true);
  loop->replaceAllUsesWith(branch.getResults());
  for (Block *arm : {branch.thenBlock(), branch.elseBlock()}) {
    b.setInsertionPointToEnd(arm);
    scf::YieldOp::create(b, b.clone(*loop)->getResults());
  }
  narrow(cast<scf::ForOp>(branch.elseBlock()->front()));
  loop.erase();
}

} // namespace

LogicalResult skipUnusedColumns(KernelOp kernel, const Target &) {
  SmallVector<scf::ForOp> loops;
  for (RoleOp role : rolesOf(kernel, Engine::Compute))
    role.walk([&](scf::ForOp loop) {
      if (role->hasAttr(kFewColumnsAttr) && loop.getNumResults() > 0 && !loop.getOps<MultiplyOp>().empty())
        loops.push_back(loop);
    });
  llvm::for_each(llvm::reverse(loops), skipIn);
  return success();
}

} // namespace tilec
