#include "dialect/Access.h"
#include "dialect/Verify.h"

namespace tilec {
namespace {

template <typename OpType> void copyMapping(Access &access, OpType op) {
  access.tensor = op.getTensor();
  access.offsets = op.getOffsets();
  access.extents = op.getExtents();
  access.axes.assign(op.getAxes().begin(), op.getAxes().end());
  access.repeats.assign(access.axes.size(), 1);
  access.indices = op.getIndices();
  access.indexedAxis = op.getIndexedAxis();
}

LogicalResult verifyAccess(Operation *op, const Access &access, Value tile) {
  int64_t rank = shapeOf(access.tensor).size();
  if (failed(verifyCount(op, "offsets", access.offsets.size(), rank)) ||
      failed(verifyCount(op, "extents", access.extents.size(), rank)) ||
      failed(verifyCount(op, "axes", access.axes.size(), shapeOf(tile).size())) ||
      failed(verifyCount(op, "repeats", access.repeats.size(), shapeOf(tile).size())))
    return failure();
  SmallVector<int64_t> used = llvm::to_vector(llvm::concat<const int64_t>(access.axes, ArrayRef(access.indexedAxis)));
  for (int64_t axis : used)
    if (axis < -1 || axis >= rank || (axis >= 0 && llvm::count(used, axis) > 1))
      return op->emitOpError() << "cannot run along tensor axis " << axis;
  for (int64_t axis : access.strictAxes)
    if (axis < 0 || axis >= rank)
      return op->emitOpError() << "cannot zero or clip tensor axis " << axis;
  if (llvm::any_of(access.repeats, [](int64_t count) { return count < 1; }))
    return op->emitOpError("needs positive repeats");
  if (access.indices && failed(verifyIndices(op, access.indices)))
    return failure();
  if (bool(access.indices) != (access.indexedAxis >= 0) ||
      (access.indices && !broadcastsTo(shapeOf(access.indices), shapeOf(tile))))
    return op->emitOpError("needs indices that broadcast to the tile exactly when it has an indexed axis");
  return verifyElement(op, "the tile", elementOf(tile), elementOf(access.tensor));
}

} // namespace

Access::Access(LoadOp op) : strictAxes(op.getZeroed()) {
  copyMapping(*this, op);
  if (!op.getRepeats().empty())
    repeats.assign(op.getRepeats().begin(), op.getRepeats().end());
}

Access::Access(StoreOp op) : strictAxes(op.getClipped()) { copyMapping(*this, op); }

int64_t Access::tileAxisOf(int64_t tensorAxis) const {
  const auto *found = llvm::find(axes, tensorAxis);
  return found == axes.end() ? -1 : found - axes.begin();
}

LoadOp Access::load(OpBuilder &builder, Location loc, ArrayRef<int64_t> shape, ValueRange sizes) const {
  bool repeated = llvm::any_of(repeats, [](int64_t count) { return count != 1; });
  return LoadOp::create(builder, loc, RankedTensorType::get(shape, elementOf(tensor)), tensor, offsets, extents,
                        indices, axes, indexedAxis, sizes, repeated ? ArrayRef(repeats) : ArrayRef<int64_t>(),
                        strictAxes);
}

StoreOp Access::store(OpBuilder &builder, Location loc, Value tile, bool add) const {
  return StoreOp::create(builder, loc, tile, tensor, offsets, extents, indices, axes, indexedAxis, strictAxes, add,
                         nullptr);
}

OpFoldResult GuardOp::fold(FoldAdaptor adaptor) {
  auto position = dyn_cast_or_null<IntegerAttr>(adaptor.getPosition());
  auto size = dyn_cast_or_null<IntegerAttr>(adaptor.getSize());
  if (!position || !size)
    return {};
  return IntegerAttr::get(getType(), position.getInt() >= 0 && position.getInt() < size.getInt() ? kUnlimited : 0);
}

LogicalResult LoadOp::verify() {
  if (failed(verifyAccess(*this, Access(*this), getResult())))
    return failure();
  return verifyDynamicSizes(*this, getSizes());
}

LogicalResult StoreOp::verify() { return verifyAccess(*this, Access(*this), getSource()); }

LogicalResult MaskOp::verify() {
  if (failed(verifyCount(*this, "extents", getExtents().size(), getType().getRank())))
    return failure();
  return verifyElement(*this, "the value", getValue().getType(), elementOf(getSource()));
}

OpFoldResult MaskOp::fold(FoldAdaptor adaptor) {
  for (auto [extent, size] : llvm::zip(adaptor.getExtents(), getType().getShape())) {
    auto constant = dyn_cast_or_null<IntegerAttr>(extent);
    if (!constant || constant.getInt() < (ShapedType::isDynamic(size) ? kUnlimited : size))
      return {};
  }
  return getSource();
}

LogicalResult LaunchOp::verify() {
  if (getBody()->getNumArguments() != 1 || !getBody()->getArgument(0).getType().isInteger(64))
    return emitOpError("needs one block argument, an i64");
  if (!isHostIndex(getCores()))
    return emitOpError("needs a number of cores that is computed from named sizes and constants");
  return success();
}

} // namespace tilec
