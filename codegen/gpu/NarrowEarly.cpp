// Attention's backward pass needs its probabilities twice: narrowed, as an operand, and whole, for the gradient of the
// scores. Beside two sums there is no room for both forms and that gradient. So in such a loop a tile is narrowed just
// when nothing else needs it whole.
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"

namespace tilec {
namespace {

/// Of the ops in its block, other than the cast, the last that needs a cast's source, or what is computed from that
/// element by element; or null.
Operation *lastRivalOf(CastOp cast) {
  llvm::SetVector<Operation *> users(llvm::from_range, cast.getSource().getUsers());
  users.remove(cast);
  Operation *last = nullptr;
  for (size_t i = 0; i < users.size(); ++i) {
    if (users[i]->getBlock() != cast->getBlock())
      return nullptr;
    if (!users[i]->hasTrait<Pointwise>())
      continue;
    users.insert_range(users[i]->getUsers());
    last = !last || last->isBeforeInBlock(users[i]) ? users[i] : last;
  }
  return last;
}

/// Moves a cast to follow another op, and with it what needs the cast before then, if that is only masks and
/// multiplies.
void moveAfter(CastOp cast, Operation *place) {
  llvm::SetVector<Operation *> moved;
  moved.insert(cast);
  for (Operation *op = cast; cast->isBeforeInBlock(place) && op != place;) {
    op = op->getNextNode();
    bool needsCast = llvm::any_of(op->getOperands(), [&](Value each) { return moved.contains(each.getDefiningOp()); });
    if (op->getNumRegions() || isa<ReleaseOp, WriteOp, BarrierOp>(op) || (needsCast && !isa<MaskOp, MultiplyOp>(op)))
      return;
    if (needsCast)
      moved.insert(op);
  }
  for (Operation *op : llvm::reverse(moved))
    op->moveAfter(place);
}

} // namespace

LogicalResult narrowEarly(KernelOp kernel, const Target &) {
  kernel.walk([](scf::ForOp loop) {
    if (llvm::sum_of(llvm::map_range(loop.getResults(), registersOf), int64_t{0}) < kManyCarriedRegisters ||
        loop.getOps<MultiplyOp>().empty())
      return;
    for (CastOp cast : llvm::to_vector(loop.getOps<CastOp>()))
      if (Operation *rival = lastRivalOf(cast); rival && registersOf(cast) < registersOf(cast.getSource()))
        moveAfter(cast, rival);
  });
  return success();
}

} // namespace tilec
