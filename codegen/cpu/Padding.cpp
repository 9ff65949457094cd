#include "codegen/cpu/Padding.h"

#include "dialect/Access.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

namespace tilec::cpu {
namespace {

Number clamped(Core &core, Value extent, int64_t size, int64_t repeats = 1) {
  return (core.scalar(extent).atLeast(0).atMost(size) * repeats).atMost(size);
}

/// The operands, each with an axis, that are needed at the same position as a result along its axis.
SmallVector<std::pair<Value, int64_t>> sourcesAlong(Operation *op, int64_t axis) {
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return {{transpose.getSource(), transpose.getOrder()[axis]}};
  if (auto matmul = dyn_cast<MatmulOp>(op)) {
    MatmulAxes axes(matmul);
    return {{op->getOperand(axis), axis == 0 ? axes.aRow : axes.bColumn}};
  }
  if (!isa<CastOp, UnaryOp, BinaryOp, ReduceOp, MaskOp>(op))
    return {};
  int64_t size = shapeOf(op->getResult(0))[axis];
  if (auto mask = dyn_cast<MaskOp>(op); mask && getConstantIntValue(mask.getExtents()[axis]) < size)
    return {};
  SmallVector<std::pair<Value, int64_t>> sources;
  // With integers, a product or an `and` can make a known value of an unspecified one.
  if (isa<CastOp>(op) || isa<FloatType>(elementOf(op->getResult(0))))
    for (Value operand : op->getOperands())
      if (isTile(operand) && !shapeOf(operand).empty() && shapeOf(operand)[axis] == size)
        sources.emplace_back(operand, axis);
  return sources;
}

} // namespace

Number emitSpecifiedEnd(Core &core, Value tile, int64_t axis) {
  int64_t size = shapeOf(tile)[axis];
  Number end = core.constant(size);
  llvm::SetVector<std::pair<Value, int64_t>> reached;
  if (size > 1)
    reached.insert({tile, axis});
  for (size_t i = 0; i < reached.size(); ++i) {
    auto [source, along] = reached[i];
    if (auto load = source.getDefiningOp<LoadOp>()) {
      Access access(load);
      if (int64_t tensorAxis = access.axes[along]; tensorAxis >= 0 && !access.isZeroed(tensorAxis))
        end = end.atMost(clamped(core, access.extents[tensorAxis], size, access.repeats[along]));
    } else if (Operation *op = source.getDefiningOp()) {
      reached.insert_range(sourcesAlong(op, along));
    }
  }
  return end;
}

Number emitNonzeroEnd(Core &core, Value tile, int64_t axis) {
  int64_t size = shapeOf(tile)[axis];
  auto hasZero = [](Value value) { return !isa<Float8E8M0FNUType>(elementOf(value)); };
  while (tile.getDefiningOp<CastOp>() && hasZero(tile))
    tile = tile.getDefiningOp<CastOp>().getSource();
  if (auto mask = tile.getDefiningOp<MaskOp>())
    if (matchPattern(mask.getValue(), m_AnyZeroFloat()) || matchPattern(mask.getValue(), m_Zero()))
      return clamped(core, mask.getExtents()[axis], size);
  if (auto load = tile.getDefiningOp<LoadOp>(); load && hasZero(tile)) {
    Access access(load);
    if (int64_t tensorAxis = access.axes[axis]; access.isZeroed(tensorAxis))
      return clamped(core, access.extents[tensorAxis], size, access.repeats[axis]);
  }
  return core.constant(size);
}

} // namespace tilec::cpu
