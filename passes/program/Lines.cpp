#include "passes/program/Lines.h"

#include "passes/analysis/IndexRange.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {

Lines::Lines(IndexBuilder &indices, ArgsortOp op, const Box &box)
    : indices(indices), b(op.getLoc(), op), op(op), box(box), axis(static_cast<int64_t>(op.getAxis())),
      sizes(allSizesOf(indices, op.getKeys())), shape(shapeOf(op.getKeys())), size(sizes[axis]),
      length(indices.max(indices.sub(box[axis].end, box[axis].start), indices.constant(0))) {
  if (int64_t wanted = shapeOf(op)[axis]; ShapedType::isStatic(wanted))
    longestRun = static_cast<int64_t>(llvm::PowerOf2Ceil(wanted));
}

int64_t Lines::longestSize() const {
  return static_cast<int64_t>(std::min<Wide>(rangeOf(size).greatest, int64_t{1} << 54));
}

Value Lines::keptOf(Value count, int64_t covered) {
  if (covered <= longestRun)
    return count;
  Value each = indices.constant(covered), kept = indices.constant(longestRun);
  return indices.add(indices.mul(indices.divide(Division::Floor, count, each), kept),
                     indices.min(indices.divide(Division::Remainder, count, each), kept));
}

void Lines::setSize(Value along) {
  sizes[axis] = along;
  int64_t constant = getConstantIntValue(along).value_or(0);
  shape[axis] = constant > 0 ? constant : ShapedType::kDynamic;
}

void Lines::setSizeOfResult() {
  shape[axis] = shapeOf(op)[axis];
  sizes[axis] = ShapedType::isStatic(shape[axis]) ? indices.constant(shape[axis]) : size;
}

SmallVector<Value> Lines::dynamicSizes() const {
  SmallVector<Value> dynamic;
  for (auto [declared, actual] : llvm::zip(shape, sizes))
    if (ShapedType::isDynamic(declared))
      dynamic.push_back(actual);
  return dynamic;
}

Value Lines::positionsAlongAxis() {
  return IotaOp::create(b, RankedTensorType::get(shape, b.getI64Type()), axis, dynamicSizes());
}

Access Lines::allocate(Type element) {
  Access access = wholeOf(indices, TemporaryOp::create(b, GlobalType::get(b.getContext(), shape, element), sizes));
  for (auto [other, span] : llvm::enumerate(box))
    if (static_cast<int64_t>(other) != axis) {
      access.starts[other] = span.start;
      access.extents[other] = span.end;
    }
  return access;
}

Access Lines::narrowed(Access access, Value count, Value places) const {
  access.extents[access.axes[axis]] = count;
  if (places) {
    access.indexedAxis = std::exchange(access.axes[axis], -1);
    access.indices = places;
  }
  return access;
}

Value Lines::load(const Access &access, Value count, Value places) {
  return narrowed(access, count, places).load(b, b.getLoc(), shape, dynamicSizes());
}

SmallVector<int64_t> Lines::hardwareTile(int64_t elements) const {
  SmallVector<int64_t> tile(sizes.size());
  for (auto [side, whole] : llvm::reverse(llvm::zip(tile, sizes))) {
    side = static_cast<int64_t>(
        llvm::PowerOf2Ceil(static_cast<int64_t>(std::clamp<Wide>(rangeOf(whole).greatest, 1, elements))));
    elements /= side;
  }
  return tile;
}

Value Lines::number(int64_t value) {
  return FullOp::create(b, RankedTensorType::get({}, b.getI64Type()), b.getI64IntegerAttr(value), ValueRange());
}

Value Lines::splat(Value index) {
  return SplatOp::create(b, RankedTensorType::get({}, b.getI64Type()), index, ValueRange());
}

Value Lines::apply(BinaryKind kind, Value lhs, Value rhs) {
  return BinaryOp::create(b, (shapeOf(lhs).empty() ? rhs : lhs).getType(), kind, lhs, rhs);
}

Value Lines::compare(Relation relation, Value lhs, Value rhs) {
  return CompareOp::create(b, tileType(lhs).clone(b.getI1Type()), relation, lhs, rhs);
}

Value Lines::where(Value condition, Value then, Value otherwise) {
  return WhereOp::create(b, (shapeOf(then).empty() ? otherwise : then).getType(), condition, then, otherwise);
}

Value Lines::repeat(int64_t first, int64_t end, Value initial, function_ref<Value(Value, Value)> body) {
  if (end == first + 1)
    return body(number(first), initial);
  auto step = [&](OpBuilder &, Location, Value index, ValueRange carried) {
    scf::YieldOp::create(b, body(splat(index), carried[0]));
  };
  return scf::ForOp::create(b, indices.constant(first), indices.constant(end), indices.constant(1), initial, step)
      .getResult(0);
}

Value Lines::joinPlaces(Value keys, Value places) {
  return apply(BinaryKind::Or, apply(BinaryKind::Shl, CastOp::create(b, places.getType(), keys), number(32)), places);
}

Value Lines::mergeInPasses(int64_t covered, int64_t ways, function_ref<void(int64_t, bool, Value)> pass,
                           function_ref<Access(bool)> buffer) {
  Value zero = indices.constant(0), one = indices.constant(1), isInSecond = zero;
  bool merges = covered < longestSize();
  for (bool fillsSecond = true; covered < longestSize(); covered *= ways, fillsSecond = !fillsSecond) {
    Value isNeeded = indices.min(indices.max(indices.sub(size, indices.constant(covered)), zero), one);
    pass(covered, fillsSecond, isNeeded);
    isInSecond = fillsSecond ? indices.add(isInSecond, isNeeded) : indices.sub(isInSecond, isNeeded);
  }
  setSizeOfResult();
  Value count = indices.min(length, sizes[axis]), isInFirst = indices.less(isInSecond, one);
  Value first = load(buffer(false), indices.select(isInFirst, count, zero));
  return !merges ? first
                 : where(compare(Relation::Eq, splat(isInSecond), number(0)), first,
                         load(buffer(true), indices.select(isInFirst, zero, count)));
}

} // namespace tilec
