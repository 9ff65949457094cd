#include "passes/matmul/WidenUnitAxes.h"

#include "dialect/Access.h"
#include "passes/analysis/Instructions.h"

namespace tilec {
namespace {

Value widen(ImplicitLocOpBuilder &b, Value tile, int64_t axis) {
  SmallVector<int64_t> shape(shapeOf(tile));
  shape[axis] = 2;
  auto source = tile.getDefiningOp<LoadOp>();
  if (!source || source.getAxes()[axis] < 0 || source.getIndices())
    return BroadcastOp::create(b, tileType(tile).clone(shape), tile);
  // The load's own extent keeps it from reading the second element.
  OpBuilder beside(source);
  return Access(source).load(beside, source.getLoc(), shape, source.getSizes());
}

/// The left (0) or right (1) operand, and its scale with it.
void widenOperand(ImplicitLocOpBuilder &b, MatmulOp op, int side, int64_t axis) {
  op->setOperand(side, widen(b, op->getOperand(side), axis));
  if (Value scale = scaleOf(op, side))
    (side ? op.getScaleBMutable() : op.getScaleAMutable()).assign(widen(b, scale, axis));
}

} // namespace

void widenUnitAxes(MatmulOp op, const Target &target, IndexBuilder &indices) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  MatmulAxes axes(op);
  if (shapeOf(op.getA())[axes.aDepth] == 1)
    widenOperand(b, op, 0, axes.aDepth);
  if (shapeOf(op.getB())[axes.bDepth] == 1)
    widenOperand(b, op, 1, axes.bDepth);
  for (int side : {0, 1}) {
    RankedTensorType type = op.getType();
    int64_t axis = type.getRank() - 2 + side;
    if (type.getDimSize(axis) != 1 || (side ? target.columnMultiple : target.rowMultiple) == 1)
      continue;
    b.setInsertionPoint(op);
    widenOperand(b, op, side, side ? axes.bColumn : axes.aRow);
    SmallVector<int64_t> shape(type.getShape());
    shape[axis] = 2;
    op.getResult().setType(type.clone(shape));
    b.setInsertionPointAfter(op);
    auto narrowed = ReduceOp::create(b, type, ReduceKind::Sum, op, axis, indices.constant(1));
    op.getResult().replaceAllUsesExcept(narrowed, narrowed);
  }
}

} // namespace tilec
