#include "passes/matmul/TransposeAhead.h"

#include "passes/analysis/Memory.h"

namespace tilec {

Value AheadTransposer::copyOf(Value tensor, int64_t axis, Operation *user) {
  Value &copy = copies[{tensor, axis}];
  if (copy)
    return copy;
  OpBuilder builder(kernel.getBody()->findAncestorOpInBlock(*user));
  Access whole = wholeOf(indices, tensor);
  std::swap(whole.axes[axis], whole.axes.back());
  SmallVector<int64_t> shape;
  SmallVector<Value> sizes;
  for (int64_t along : whole.axes) {
    shape.push_back(shapeOf(tensor)[along]);
    if (ShapedType::isDynamic(shape.back()))
      sizes.push_back(sizesOf(tensor)[along]);
  }
  Value turned = whole.load(builder, user->getLoc(), shape, sizes);
  copy = temporaryFor(builder, indices, turned).store(builder, user->getLoc(), turned).getTensor();
  return copy;
}

Access AheadTransposer::contiguousAlong(Access access, int64_t tileAxis, Operation *user) {
  auto argument = access.tensor.getDefiningOp<ArgumentOp>();
  int64_t along = access.axes[tileAxis], last = std::ssize(access.offsets) - 1;
  if (!argument || argument.getRole() != Role::Input || access.indices || shapeOf(argument).size() > kMaxTileRank ||
      llvm::is_contained(shapeOf(argument), 0) || along < 0 || along == fastAxisOf(argument))
    return access;
  access.tensor = copyOf(argument, along, user);
  std::swap(access.offsets[along], access.offsets[last]);
  std::swap(access.starts[along], access.starts[last]);
  std::swap(access.extents[along], access.extents[last]);
  for (int64_t &axis : llvm::concat<int64_t>(access.axes, access.zeroedAxes))
    axis = axis == along ? last : axis == last ? along : axis;
  return access;
}

/// Whether the elements that lie side by side belong to different matrices of a batch, as an image's channels do.
static bool interleavesMatrices(LoadOp load) {
  auto argument = load.getTensor().getDefiningOp<ArgumentOp>();
  if (!argument || !argument.getContiguousAxis() || argument.getStorage() != Storage::Plain)
    return false;
  int64_t fast = fastAxisOf(argument), position = Access(load).tileAxisOf(fast);
  return position < 0 ? !getConstantIntValue(load.getOffsets()[fast]) : position + 2 < load.getType().getRank();
}

void AheadTransposer::run(MatmulOp op, const MatrixInstruction &instruction) {
  MatmulAxes axes(op);
  for (auto [side, depthAxis] : llvm::enumerate(std::array{axes.aDepth, axes.bDepth})) {
    auto load = op->getOperand(side).getDefiningOp<LoadOp>();
    if (!load || shapeOf(load)[depthAxis] == 1 ||
        (instruction.transposes && instruction.paddedBits <= storageBits(elementOf(load)) &&
         !interleavesMatrices(load)))
      continue;
    OpBuilder builder(op);
    if (Access access = contiguousAlong(Access(load), depthAxis, op); access.tensor != load.getTensor())
      op->setOperand(side, access.load(builder, load.getLoc(), shapeOf(load), load.getSizes()));
  }
}

} // namespace tilec
