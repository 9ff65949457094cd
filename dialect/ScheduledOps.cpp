#include "dialect/Access.h"
#include "dialect/Verify.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {
namespace {

/// Starts as an op holds them.
struct Clipping {
  SmallVector<Value> starts;
  SmallVector<int64_t> axes;

  explicit Clipping(ArrayRef<Value> byAxis) {
    for (auto [axis, start] : llvm::enumerate(byAxis))
      if (cutsSomething(start)) {
        starts.push_back(start);
        axes.push_back(static_cast<int64_t>(axis));
      }
  }

  static bool cutsSomething(Value start) { return start && getConstantIntValue(start).value_or(1) > 0; }
};

template <typename OpType> SmallVector<Value> startsByAxis(OpType op) {
  SmallVector<Value> starts(op.getExtents().size());
  for (auto [axis, start] : llvm::zip(op.getClipped(), op.getStarts()))
    if (Clipping::cutsSomething(start))
      starts[axis] = start;
  return starts;
}

template <typename OpType> LogicalResult verifyStarts(OpType op) {
  for (int64_t axis : op.getClipped())
    if (axis < 0 || axis >= std::ssize(op.getExtents()))
      return op.emitOpError() << "cannot clip axis " << axis;
  return verifyCount(op, "starts", op.getStarts().size(), op.getClipped().size());
}

template <typename OpType> void copyMapping(Access &access, OpType op) {
  access.tensor = op.getTensor();
  access.offsets = op.getOffsets();
  access.starts = startsByAxis(op);
  access.extents = op.getExtents();
  access.axes.assign(op.getAxes().begin(), op.getAxes().end());
  access.repeats.assign(access.axes.size(), 1);
  access.indices = op.getIndices();
  access.indexedAxis = op.getIndexedAxis();
}

LogicalResult verifyAccess(Operation *op, const Access &access, ArrayRef<int64_t> shape, Type element) {
  int64_t rank = shapeOf(access.tensor).size();
  if (failed(verifyCount(op, "offsets", access.offsets.size(), rank)) ||
      failed(verifyCount(op, "extents", access.extents.size(), rank)) ||
      failed(verifyCount(op, "axes", access.axes.size(), shape.size())) ||
      failed(verifyCount(op, "repeats", access.repeats.size(), shape.size())))
    return failure();
  SmallVector<int64_t> used = llvm::to_vector(llvm::concat<const int64_t>(access.axes, ArrayRef(access.indexedAxis)));
  for (int64_t axis : used)
    if (axis < -1 || axis >= rank || (axis >= 0 && llvm::count(used, axis) > 1))
      return op->emitOpError() << "cannot run along tensor axis " << axis;
  for (int64_t axis : access.zeroedAxes)
    if (axis < 0 || axis >= rank)
      return op->emitOpError() << "cannot zero tensor axis " << axis;
  if (llvm::any_of(access.repeats, [](int64_t count) { return count < 1; }))
    return op->emitOpError("needs positive repeats");
  if (access.indices && failed(verifyIndices(op, access.indices)))
    return failure();
  if (bool(access.indices) != (access.indexedAxis >= 0) ||
      (access.indices && !broadcastsTo(shapeOf(access.indices), shape)))
    return op->emitOpError("needs indices that broadcast to the tile exactly when it has an indexed axis");
  return verifyElement(op, "the tile", element, elementOf(access.tensor));
}

} // namespace

Access::Access(LoadOp op) : zeroedAxes(op.getZeroed()) {
  copyMapping(*this, op);
  if (!op.getRepeats().empty())
    repeats.assign(op.getRepeats().begin(), op.getRepeats().end());
}

Access::Access(StoreOp op) : combiner(op.getCombiner()), fetches(op.getBefore() != nullptr) { copyMapping(*this, op); }

Access::Access(CopyOp op) : zeroedAxes(op.getZeroed()) { copyMapping(*this, op); }

int64_t Access::tileAxisOf(int64_t tensorAxis) const {
  const auto *found = llvm::find(axes, tensorAxis);
  return found == axes.end() ? -1 : found - axes.begin();
}

LoadOp Access::load(OpBuilder &builder, Location loc, ArrayRef<int64_t> shape, ValueRange sizes) const {
  bool repeated = llvm::any_of(repeats, [](int64_t count) { return count != 1; });
  Clipping clipping(starts);
  return LoadOp::create(builder, loc, RankedTensorType::get(shape, elementOf(tensor)), tensor, offsets, clipping.starts,
                        extents, indices, axes, indexedAxis, clipping.axes, sizes,
                        repeated ? ArrayRef(repeats) : ArrayRef<int64_t>(), zeroedAxes);
}

StoreOp Access::store(OpBuilder &builder, Location loc, Value tile, bool add) const {
  Clipping clipping(starts);
  return StoreOp::create(builder, loc, fetches ? tile.getType() : Type(), tile, tensor, offsets, clipping.starts,
                         extents, indices, axes, indexedAxis, clipping.axes, add, nullptr, combiner);
}

CopyOp Access::copy(OpBuilder &builder, Location loc, CopyKind kind, Value buffer) const {
  Clipping clipping(starts);
  return CopyOp::create(builder, loc, kind, tensor, offsets, clipping.starts, extents, indices, axes, indexedAxis,
                        clipping.axes, zeroedAxes, buffer);
}

void MaskOp::build(OpBuilder &builder, OperationState &state, Value source, ValueRange extents, TypedAttr value,
                   ArrayRef<Value> starts) {
  Clipping clipping(starts);
  build(builder, state, source.getType(), source, extents, clipping.starts, value, clipping.axes);
}

SmallVector<Value> MaskOp::getStartsByAxis() { return startsByAxis(*this); }

OpFoldResult GuardOp::fold(FoldAdaptor adaptor) {
  auto position = dyn_cast_or_null<IntegerAttr>(adaptor.getPosition());
  auto size = dyn_cast_or_null<IntegerAttr>(adaptor.getSize());
  if (!position || !size)
    return {};
  return IntegerAttr::get(getType(), position.getInt() >= 0 && position.getInt() < size.getInt() ? kUnlimited : 0);
}

LogicalResult LoadOp::verify() {
  if (failed(verifyStarts(*this)) ||
      failed(verifyAccess(*this, Access(*this), shapeOf(getResult()), elementOf(getResult()))))
    return failure();
  return verifyDynamicSizes(*this, getSizes());
}

LogicalResult StoreOp::verify() {
  if (failed(verifyStarts(*this)) || failed(verifyBefore(*this)))
    return failure();
  if (Value before = getBefore(); before && !(before.hasOneUse() && isa<StoreOp>(*before.user_begin()) &&
                                              before.user_begin()->getBlock() == (*this)->getBlock()))
    return emitOpError("needs one store in its block to take what was there before");
  return verifyAccess(*this, Access(*this), shapeOf(getSource()), elementOf(getSource()));
}

LogicalResult CopyOp::verify() {
  BufferType buffer = getBuffer().getType();
  return failed(verifyStarts(*this))
             ? failure()
             : verifyAccess(*this, Access(*this), {buffer.getRows(), buffer.getColumns()}, buffer.getElementType());
}

LogicalResult SliceOp::verify() { return verifyPart(*this, getSource().getType(), getOffsets(), getType()); }

LogicalResult SortRunsOp::verify() {
  if (getAxis() >= shapeOf(getSource()).size() || !llvm::isPowerOf2_64(getRun()))
    return emitOpError("needs an axis of its source, and a run that is a power of two");
  return verifyElement(*this, "the source", elementOf(getSource()), Builder(*this).getI64Type());
}

LogicalResult MaskOp::verify() {
  if (failed(verifyCount(*this, "extents", getExtents().size(), getType().getRank())) || failed(verifyStarts(*this)))
    return failure();
  return verifyElement(*this, "the value", getValue().getType(), elementOf(getSource()));
}

OpFoldResult MaskOp::fold(FoldAdaptor adaptor) {
  for (auto [extent, size] : llvm::zip(adaptor.getExtents(), getType().getShape())) {
    auto constant = dyn_cast_or_null<IntegerAttr>(extent);
    if (!constant || constant.getInt() < (ShapedType::isDynamic(size) ? kUnlimited : size))
      return {};
  }
  return llvm::any_of(getStarts(), Clipping::cutsSomething) ? OpFoldResult() : getSource();
}

LogicalResult LaunchOp::verify() {
  if (getBody()->getNumArguments() != 1 || !getBody()->getArgument(0).getType().isInteger(64))
    return emitOpError("needs one block argument, an i64");
  if (!isHostIndex(getCores()))
    return emitOpError("needs a number of cores that is computed from named sizes and constants");
  return success();
}

} // namespace tilec
