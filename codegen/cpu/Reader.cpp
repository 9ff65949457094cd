// Computes a fused tile's vector at a point.
#include "codegen/common/Arithmetic.h"
#include "codegen/cpu/Tiles.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tilec::cpu {
namespace {

using AxisMap = SmallVector<int64_t, kMaxTileRank>;

/// Each axis longer than 1 runs along its namesake.
AxisMap broadcastAxes(Value tile) {
  AxisMap axes;
  for (auto [axis, size] : llvm::enumerate(shapeOf(tile)))
    axes.push_back(size == 1 ? -1 : static_cast<int64_t>(axis));
  return axes;
}

/// For each axis of a fusable op's operand, the axis of the result that it runs along, or -1 if its size is 1.
AxisMap resultAxesOf(OpOperand &operand) {
  AxisMap axes = broadcastAxes(operand.get());
  auto transpose = dyn_cast<TransposeOp>(operand.getOwner());
  auto reshape = dyn_cast<ReshapeOp>(operand.getOwner());
  int64_t next = 0;
  for (int64_t &axis : axes) {
    if (axis >= 0 && transpose) {
      axis = llvm::find(transpose.getOrder(), axis) - transpose.getOrder().begin();
    } else if (axis >= 0 && reshape) {
      while (shapeOf(reshape)[next] == 1)
        ++next;
      axis = next++;
    }
  }
  return axes;
}

int64_t axisAlong(ArrayRef<int64_t> axes, int64_t outer) {
  const auto *found = llvm::find(axes, outer);
  return outer < 0 || found == axes.end() ? -1 : found - axes.begin();
}

Point project(Core &core, const Point &point, ArrayRef<int64_t> axes) {
  Point result{{}, axisAlong(axes, point.laneAxis)};
  result.lanes = result.laneAxis < 0 ? 1 : point.lanes;
  for (int64_t axis : axes)
    result.at.push_back(axis < 0 ? core.constant(0).get() : point.at[axis]);
  return result;
}

Value retype(Core &core, Value value, Type type) { return Number(core.b, value).to<arith::BitcastOp>(type); }

Value heldConstant(Core &core, TypedAttr value) {
  return retype(core, emitConstant(core.b, value), heldTypeOf(value.getType()));
}

/// Each entry of the table has its own index folded into its top bits, so that one `xor` with the whole code both
/// takes that out again and puts in the sign.
Value lookUpFp4(Core &core, Value codes) {
  SmallVector<int32_t> entries;
  for (float magnitude : {0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F})
    entries.push_back(std::bit_cast<int32_t>(magnitude) ^ static_cast<int32_t>(entries.size() << 28));
  Number table = Number(core.b, arith::ConstantOp::create(core.b, core.b.getI32VectorAttr(entries))).asF32();
  Number indices = Number(core.b, codes).resize(32, false);
  auto found = LLVM::CallIntrinsicOp::create(core.b, table.type(), core.b.getStringAttr("llvm.x86.avx2.permps"),
                                             ValueRange{table.get(), indices.get()});
  return (Number(core.b, found.getResult(0)).bits() ^ indices << 28).asF32();
}

} // namespace

SmallVector<Tiles::Leaf> Tiles::sourcesOf(Value tile) const {
  SmallVector<Leaf> reached{{tile, broadcastAxes(tile)}};
  for (size_t i = 0; i < reached.size(); ++i) {
    Leaf current = reached[i];
    if (bufferOf(current.tile))
      continue;
    for (OpOperand &operand : current.tile.getDefiningOp()->getOpOperands()) {
      if (!isTile(operand.get()))
        continue;
      Leaf next{operand.get(), resultAxesOf(operand)};
      for (int64_t &axis : next.axes)
        axis = axis < 0 ? -1 : current.axes[axis];
      if (!llvm::is_contained(reached, next))
        reached.push_back(next);
    }
  }
  return reached;
}

SmallVector<Tiles::Leaf> Tiles::leavesOf(Value tile) const {
  return llvm::filter_to_vector(sourcesOf(tile), [&](const Leaf &source) {
    return bufferOf(source.tile) || source.tile.getDefiningOp<LoadOp>();
  });
}

Tiles::Reader::Reader(Tiles &tiles, Value tile, int64_t laneAxis)
    : tiles(tiles), core(tiles.core), root(tile), laneAxis(laneAxis) {
  for (const Leaf &leaf : tiles.leavesOf(tile)) {
    int64_t needed = axisAlong(leaf.axes, laneAxis), quick = tiles.quickAxisOf(leaf.tile).first;
    if (needed < 0 || quick < 0 || needed == quick || turned.contains({leaf.tile, needed}))
      continue;
    Buffer buffer = core.allocate(elementOf(leaf.tile), shapeOf(leaf.tile), needed);
    tiles.copyAlong(leaf.tile, buffer, quick);
    turned[{leaf.tile, needed}] = buffer;
  }
}

void Tiles::Reader::specialize(function_ref<void(int64_t)> emitNest) {
  constexpr int64_t leastElements = 2048, mostTogether = 4;
  if (tileType(root).getNumElements() < leastElements)
    return emitNest(1);
  Number holds(core.b, arith::ConstantOp::create(core.b, core.b.getBoolAttr(true)));
  DenseSet<Operation *> general;
  int64_t together = 1;
  for (const Leaf &source : tiles.sourcesOf(root)) {
    int64_t axis = axisAlong(source.axes, laneAxis);
    Operation *op = source.tile.getDefiningOp();
    if (tiles.bufferOf(source.tile) || turned.contains({source.tile, axis}))
      continue;
    if (auto mask = dyn_cast<MaskOp>(op)) {
      for (auto [extent, size] : llvm::zip(mask.getExtents(), shapeOf(mask)))
        holds = holds & (core.scalar(extent) >= size);
      uncut.insert(op);
    } else if (auto load = dyn_cast<LoadOp>(op)) {
      Value whole = tiles.accessOf(load).isWhole(axis);
      (whole ? uncut : general).insert(op);
      holds = whole ? holds & whole : holds;
      if (axis >= 0 && !load.getRepeats().empty())
        together = std::clamp(load.getRepeats()[axis] / core.unit.lanes, together, mostTogether);
    }
  }
  // A load with a slow path is too much code to have twice.
  if (uncut.empty() || !general.empty()) {
    uncut.clear();
    return emitNest(1);
  }
  core.branch(
      holds,
      [&] {
        emitNest(together);
        return Value();
      },
      [&] {
        uncut.clear();
        emitNest(1);
        return Value();
      });
  uncut.clear();
}

Value Tiles::Reader::at(const Point &point) {
  computed.clear();
  return evaluate(root, project(core, point, broadcastAxes(root)));
}

Value Tiles::Reader::evaluate(Value tile, const Point &point) {
  for (const auto &[known, value] : computed[tile])
    if (known == point)
      return value;
  auto copy = turned.find({tile, point.laneAxis});
  const Buffer *buffer = copy != turned.end() ? &copy->second : tiles.bufferOf(tile);
  Value value = buffer ? core.read(*buffer, point) : compute(tile.getDefiningOp(), point);
  computed[tile].emplace_back(point, value);
  return value;
}

Value Tiles::Reader::evaluateOperand(OpOperand &operand, const Point &point) {
  return evaluate(operand.get(), project(core, point, resultAxesOf(operand)));
}

Value Tiles::Reader::compute(Operation *op, const Point &point) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](FullOp full) { return heldConstant(core, full.getValue()); })
      .Case([&](SplatOp splat) { return core.scalar(splat.getValue()).get(); })
      .Case([&](IotaOp iota) {
        Value first = point.at[iota.getAxis()];
        return iota.getAxis() == point.laneAxis ? (core.laneNumbers(point.lanes).resize(64) + first).get() : first;
      })
      .Case<TransposeOp, ReshapeOp, BroadcastOp>([&](auto) { return evaluateOperand(op->getOpOperand(0), point); })
      .Case([&](MaskOp mask) {
        return uncut.contains(op) ? evaluateOperand(mask.getSourceMutable(), point) : computeMask(mask, point);
      })
      .Case([&](LoadOp load) {
        if (uncut.contains(op))
          return tiles.accessOf(load).loadWhole(point);
        return tiles.accessOf(load).load(point, load.getIndices() ? evaluateOperand(load.getIndicesMutable()[0], point)
                                                                  : Value());
      })
      .Default([&](Operation *) { return computePointwise(op, point); });
}

Value Tiles::Reader::computePointwise(Operation *op, const Point &point) {
  SmallVector<Value, 3> operands;
  for (OpOperand &operand : op->getOpOperands())
    operands.push_back(evaluateOperand(operand, point));
  int64_t lanes = llvm::any_of(ValueRange(operands).getTypes(), llvm::IsaPred<VectorType>) ? point.lanes : 1;
  for (Value &value : operands)
    value = core.spread(value, lanes);
  if (!isa<WhereOp>(op))
    for (auto [value, tile] : llvm::zip(operands, op->getOperands()))
      value = retype(core, value, registerTypeOf(elementOf(tile)));
  if (core.unit.looksUpEight && lanes == 8 && isa<CastOp>(op) && isa<Float4E2M1FNType>(elementOf(op->getOperand(0))) &&
      elementOf(op->getResult(0)).isF32())
    return lookUpFp4(core, operands[0]);
  return retype(core, emitPointwise(core.b, op, operands), heldTypeOf(elementOf(op->getResult(0))));
}

Value Tiles::Reader::computeMask(MaskOp op, const Point &point) {
  Number value(core.b, evaluateOperand(op.getSourceMutable(), point));
  Number inside(core.b, arith::ConstantOp::create(core.b, core.b.getBoolAttr(true)));
  for (auto [axis, extent] : llvm::enumerate(op.getExtents()))
    if (axis != point.laneAxis)
      inside = inside & (core.scalar(extent) > point.at[axis]);
  if (point.laneAxis >= 0) {
    Number end = core.constant(0).unless(inside, core.scalar(op.getExtents()[point.laneAxis]).atLeast(0));
    inside = core.lanesBelow(end - point.at[point.laneAxis], point.lanes);
  }
  return Number(core.b, heldConstant(core, op.getValue())).unless(inside, value);
}

} // namespace tilec::cpu
