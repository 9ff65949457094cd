// Single elements, on the scalar unit: where they are in GM, and what each op makes of them. This is the plain, slow
// lowering of every op, and how the cube core finds the rows of a gather.
#include "codegen/ascend/Walker.h"
#include "codegen/common/Arithmetic.h"
#include "codegen/common/Transcendentals.h"
#include "passes/analysis/IndexAnalysis.h"

#include <fmt/core.h>

namespace tilec::ascend {

Value emitPlainPointwise(ImplicitLocOpBuilder &b, Operation *op, ValueRange operands) {
  auto unary = dyn_cast<UnaryOp>(op);
  auto binary = dyn_cast<BinaryOp>(op);
  auto wide = [&](int position) { return Number(b, operands[position]).toF32(); };
  Type element = elementOf(op->getResult(0));
  if (unary && (unary.getKind() == UnaryKind::Sin || unary.getKind() == UnaryKind::Cos))
    return (unary.getKind() == UnaryKind::Sin ? emitSinInF32(wide(0)) : emitCosInF32(wide(0))).toFloat(element);
  if (binary && binary.getKind() == BinaryKind::Pow)
    return emitPowInF32(wide(0), wide(1)).toFloat(element);
  return emitPointwise(b, op, operands);
}

const TensorAddress &Walker::addressOf(Value tensor) {
  return addresses.try_emplace(tensor.getAsOpaquePointer(), tensor).first->second;
}

Value Walker::elementAt(Value tile, ArrayRef<Value> position) {
  Position own;
  SmallVector<const void *> key{tile.getAsOpaquePointer()};
  for (auto [size, coordinate] : llvm::zip(shapeOf(tile), position)) {
    own.push_back(size == 1 ? zero : coordinate);
    key.push_back(own.back().getAsOpaquePointer());
  }
  if (auto found = known.find(key); found != known.end())
    return found->second;
  Value element = readHeld(tile, own);
  if (!element)
    element = computeElement(tile.getDefiningOp(), own);
  return depth > 0 ? known[key] = element : element;
}

Value Walker::computeElement(Operation *op, ArrayRef<Value> position) {
  ++depth;
  Value element = llvm::TypeSwitch<Operation *, Value>(op)
                      .Case([&](FullOp full) { return emitConstant(b, full.getValue()); })
                      .Case([&](SplatOp splat) { return scalar(splat.getValue()).get(); })
                      .Case([&](IotaOp iota) { return position[iota.getAxis()]; })
                      .Case([&](LoadOp load) {
                        Place place = locate(Access(load), shapeOf(load), position);
                        return core
                            .valueWhen(place.isInside, registerTypeOf(elementOf(load)),
                                       [&] { return readElement(load.getTensor(), place.offset); })
                            .get();
                      })
                      .Case([&](MaskOp mask) {
                        Number value(b, elementAt(mask.getSource(), position));
                        for (auto [coordinate, extent, size] : llvm::zip(position, mask.getExtents(), shapeOf(mask)))
                          if (!provablyAtMost(size, extent))
                            value = value.unless(scalar(extent) <= coordinate, emitConstant(b, mask.getValue()));
                        for (auto [axis, start] : llvm::zip(mask.getClipped(), mask.getStarts()))
                          value = value.unless(scalar(start) > position[axis], emitConstant(b, mask.getValue()));
                        return value.get();
                      })
                      .Case<TransposeOp, ReshapeOp>([&](Operation *) {
                        Position source = originOf(shapeOf(op->getOperand(0)).size());
                        for (auto [axis, coordinate] : llvm::zip(sourceAxesOf(op), position))
                          if (axis >= 0)
                            source[axis] = coordinate;
                        return elementAt(op->getOperand(0), source);
                      })
                      .Default([&](Operation *) {
                        return emitPlainPointwise(b, op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                                                    return elementAt(operand, position);
                                                  }));
                      });
  if (--depth == 0)
    known.clear();
  return element;
}

Walker::Place Walker::locate(const Access &access, ArrayRef<int64_t> shape, ArrayRef<Value> position) {
  Number isInside = core.boolean(true);
  SmallVector<Value> coordinates;
  for (auto [along, offset, extent] : llvm::enumerate(access.offsets, access.extents)) {
    int64_t axis = access.tileAxisOf(along);
    Number at(b, axis < 0 ? zero : position[axis]);
    bool isIndexed = static_cast<int64_t>(along) == access.indexedAxis;
    if (isIndexed) {
      at = {b, elementAt(access.indices, position)};
      isInside = isInside & (at >= 0);
    } else if (axis >= 0) {
      at = at / access.repeats[axis];
    }
    if (isIndexed || !provablyAtMost(axis < 0 ? 1 : shape[axis], extent))
      isInside = isInside & (at < scalar(extent));
    coordinates.push_back(at + scalar(offset));
    if (Value start = access.starts[along])
      isInside = isInside & (at >= scalar(start));
  }
  return {isInside,
          {b, addressOf(access.tensor).emitOffset(b, coordinates, [&](int slot) { return core.readSlot(slot); })}};
}

Number Walker::endAlong(const Access &access, int64_t axis, int64_t size) {
  if (axis < 0 || access.axes[axis] < 0 || provablyAtMost(size, access.extents[access.axes[axis]]))
    return core.index(size);
  return scalar(access.extents[access.axes[axis]]).atMost(size).atLeast(0);
}

Number Walker::startAlong(const Access &access, int64_t axis, int64_t size) {
  if (axis < 0 || access.axes[axis] < 0 || !access.starts[access.axes[axis]])
    return {b, zero};
  return scalar(access.starts[access.axes[axis]]).atMost(size).atLeast(0);
}

Number Walker::strideOf(Value tensor, int64_t storedAxis) {
  return {b, emitExpr(b, addressOf(tensor).strides()[storedAxis], [&](int slot) { return core.readSlot(slot); })};
}

Number Walker::bytesOf(Number elements, Value tensor) {
  int bits = storageBits(elementOf(tensor));
  return bits == 4 ? elements.shiftRightSigned(1) : elements * (bits / 8);
}

Value Walker::readElement(Value tensor, Number offset) {
  Value root = rootOf(tensor);
  Number stored(b, core.readGlobal(*addressOf(tensor).base().asSlot(), bytesOf(offset, tensor),
                                   registerTypeOf(elementOf(tensor)),
                                   partition.written.contains(root) ? core.bufferOfTensor(root) : nullptr));
  return storageBits(elementOf(tensor)) == 4 ? stored >> ((offset & 1) << 2).resize(8) & 15 : stored;
}

WindowRef Walker::windowOf(Value tensor, StringRef element, Number offset, Value rows, Value columns, Value pitch) {
  Value root = rootOf(tensor);
  return {element,
          *addressOf(tensor).base().asSlot(),
          bytesOf(offset, tensor),
          partition.ordered.contains(root) ? core.bufferOfTensor(root) : nullptr,
          fmt::format("GmRows<{}>", element),
          {rows, columns},
          {pitch}};
}

void Walker::inRuns(Number first, Number end, Number pitch, Number columns, int64_t greatestPitch,
                    function_ref<void(Number, Number, Number)> transfer) {
  Number isInRange = (pitch >= columns) & (pitch <= greatestPitch);
  Number count = core.index(1).unless(isInRange, (end - first).atLeast(1));
  core.loop(first, end, count, [&](Number row) { transfer(row, count, columns.unless(isInRange, pitch)); });
}

} // namespace tilec::ascend
