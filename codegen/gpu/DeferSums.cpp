// A running total such as a softmax's is wanted only after its loop. Where a row lies across warps, adding it up takes
// two barriers at each iteration. So the loop keeps a total for each column, and they are added once.
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "passes/analysis/Instructions.h"

namespace tilec {
namespace {

/// A thread keeps only a few more registers for totals of this many elements.
constexpr int64_t kMostElements = 2048;

BinaryOp onlyUserOf(Value tile, BinaryKind kind) {
  auto user = tile.hasOneUse() ? dyn_cast<BinaryOp>(*tile.user_begin()) : nullptr;
  return user && user.getKind() == kind && user.getType() == tile.getType() ? user : nullptr;
}

/// Whether a factor is `exp(peak - max(peak, ...))`. One that might be infinite would make NaN of a column's zero.
bool isAtMostOne(Value factor) {
  auto power = factor.getDefiningOp<UnaryOp>();
  auto gap = power && (power.getKind() == UnaryKind::Exp || power.getKind() == UnaryKind::Exp2)
                 ? power.getSource().getDefiningOp<BinaryOp>()
                 : nullptr;
  auto peak = gap && gap.getKind() == BinaryKind::Sub ? gap.getRhs().getDefiningOp<BinaryOp>() : nullptr;
  return peak && peak.getKind() == BinaryKind::Max && llvm::is_contained(peak->getOperands(), Value(gap.getLhs()));
}

/// For `total * factor + reduce_sum(terms)`, or the same with no factor.
void defer(scf::ForOp loop, BlockArgument total, const Target &target) {
  BinaryOp faded = onlyUserOf(total, BinaryKind::Mul);
  if (faded && !isAtMostOne(faded->getOperand(faded.getLhs() == total)))
    return;
  Value before = faded ? faded.getResult() : Value(total);
  BinaryOp next = onlyUserOf(before, BinaryKind::Add);
  if (!next || !next->hasOneUse() || &*next->use_begin() != loop.getTiedLoopYieldedValue(total))
    return;
  auto sum = next->getOperand(next.getLhs() == before).getDefiningOp<ReduceOp>();
  if (!sum || sum.getKind() != ReduceKind::Sum || !sum->hasOneUse() || sum.getType() != total.getType() ||
      sum->getBlock() != loop.getBody() || elementOf(sum.getSource()) != elementOf(sum))
    return;
  RankedTensorType type = tileType(sum.getSource());
  // Only swapped products have fewer rows than a multiply.
  if (type.getRank() != 2 || sum.getAxis() != 1 || type.getDimSize(0) >= target.rowMultiple ||
      type.getNumElements() > kMostElements || !comesFromProduct(sum.getSource()))
    return;

  ImplicitLocOpBuilder b(sum.getLoc(), loop);
  auto zeroOf = [&](RankedTensorType of) {
    return FullOp::create(b, of, b.getZeroAttr(of.getElementType()), ValueRange());
  };
  auto line = RankedTensorType::get({1, type.getDimSize(1)}, b.getI64Type());
  Value isFirst = CompareOp::create(b, line.clone(b.getI1Type()), Relation::Eq,
                                    IotaOp::create(b, line, 1, ValueRange()), zeroOf(line.clone(ArrayRef<int64_t>())));
  OpOperand *initial = loop.getTiedLoopInit(total);
  initial->set(WhereOp::create(b, type, isFirst, initial->get(), zeroOf(type)));
  Value result = loop.getTiedLoopResult(total);
  for (Value tile : {Value(total), before, Value(next), result})
    tile.setType(type);
  sum.replaceAllUsesWith(sum.getSource());
  sum->moveAfter(loop);
  result.replaceAllUsesWith(sum);
  sum.getSourceMutable().assign(result);
}

} // namespace

LogicalResult deferSums(KernelOp kernel, const Target &target) {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops)
    for (BlockArgument carried : loop.getRegionIterArgs())
      if (isTile(carried) && elementOf(carried).isF32())
        defer(loop, carried, target);
  return success();
}

} // namespace tilec
