// A product with few tiles and a long K leaves most cores idle. Here its parts along K go to the workspace, each from
// other cores, and are then summed in a fixed order, so that the result does not vary from run to run.
#include "passes/matmul/SplitDepth.h"

#include "passes/Passes.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/analysis/Slices.h"

namespace tilec {
namespace {

template <typename OpType> void split(OpType op, const tile::core::Schedule &schedule, IndexBuilder &indices) {
  int64_t hinted = op.getHint() ? op.getHint()->back() : 0, parts = hinted ? hinted : schedule.split;
  if (parts <= 1 || !canSplitDepth(*op))
    return;

  const int64_t granuleSize = granuleOfDepth(schedule);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  MatmulAxes axes(op);
  Value zero = indices.constant(0), one = indices.constant(1), granule = indices.constant(granuleSize);
  Value granules = indices.max(indices.divide(Division::Ceil, sizeOf(indices, op.getA(), axes.aDepth), granule), one);
  Value each = indices.divide(Division::Ceil, granules, indices.constant(parts));
  Value count = indices.min(indices.divide(Division::Ceil, granules, each), indices.constant(parts));
  SmallVector<int64_t> shape{getConstantIntValue(count).value_or(ShapedType::kDynamic), shapeOf(op)[0], shapeOf(op)[1]};
  SmallVector<Value> sizes = allSizesOf(indices, op), dynamicSizes = dynamicSizesOf(indices, op);
  sizes.insert(sizes.begin(), count);
  if (ShapedType::isDynamic(shape[0]))
    dynamicSizes.insert(dynamicSizes.begin(), count);
  Access partials =
      wholeOf(indices, TemporaryOp::create(b, GlobalType::get(b.getContext(), shape, elementOf(op)), sizes));

  auto loop = scf::ForOp::create(b, zero, count, one);
  b.setInsertionPoint(loop.getBody()->getTerminator());
  Value firstGranule = indices.mul(loop.getInductionVar(), each);
  auto within = [&](Value extent, Value perGranule) {
    Value rest = indices.sub(indices.max(extent, zero), indices.mul(firstGranule, perGranule));
    return indices.min(rest, indices.mul(each, perGranule));
  };
  auto loadPart = [&](LoadOp tile, int64_t axis, int64_t block) -> Value {
    Access access(tile);
    int64_t along = access.axes[axis];
    Value perGranule = indices.constant(granuleSize / block), length = indices.mul(each, perGranule);
    Value extent = within(access.extents[along], perGranule);
    advance(indices, access, along, indices.mul(firstGranule, perGranule));
    access.extents[along] = extent;
    SmallVector<int64_t> piece(shapeOf(tile));
    piece[axis] = getConstantIntValue(length).value_or(ShapedType::kDynamic);
    SmallVector<Value> pieceSizes;
    for (int64_t position : {0, 1})
      if (ShapedType::isDynamic(piece[position]))
        pieceSizes.push_back(position == axis ? length : sizeOf(indices, tile, position));
    return access.load(b, tile.getLoc(), piece, pieceSizes);
  };
  auto slice = [&](Value tile, int64_t axis, int64_t block) {
    return computeSlice(b, tile, [&](LoadOp load) { return loadPart(load, axis, block); });
  };
  SmallVector<Value> operands{slice(op.getA(), axes.aDepth, 1), slice(op.getB(), axes.bDepth, 1)};
  for (Value scale : {op.getScaleA(), op.getScaleB()})
    if (scale)
      operands.push_back(slice(scale, 1, scaleBlockOf(elementOf(scale))));
  auto product = cast<OpType>(b.clone(*op));
  for (auto [position, operand] : llvm::enumerate(operands))
    product->setOperand(position, operand);
  product.getDepthMutable().assign(within(op.getDepth(), granule));
  if (hinted) {
    SmallVector<int64_t> hint(*op.getHint());
    hint.back() = 0;
    product.setHint(hint);
  }
  Access place = partials;
  place.offsets[0] = loop.getInductionVar();
  place.extents[0] = one;
  place.axes = {1, 2};
  place.repeats = {1, 1};
  place.store(b, op.getLoc(), product);

  b.setInsertionPoint(op);
  Value all = partials.load(b, op.getLoc(), shape, dynamicSizes);
  shape[0] = 1;
  Value sum = ReduceOp::create(b, op.getType().clone(shape), ReduceKind::Sum, all, 0, count);
  sum.getDefiningOp()->setAttr(kSumsPartsAttr, b.getUnitAttr());
  op.replaceAllUsesWith(ReshapeOp::create(b, op.getType(), sum).getResult());
  op.erase();
}

} // namespace

bool canSplitDepth(Operation &op) {
  return isa<MatmulOp, ScaledMatmulOp>(op) && isa<KernelOp>(op.getParentOp()) && shapeOf(op.getResult(0)).size() == 2 &&
         llvm::all_of(llvm::make_filter_range(op.getOperands(), isTile),
                      [&](Value tile) { return isSliceable(tile, &op); });
}

int64_t granuleOfDepth(const tile::core::Schedule &schedule) {
  constexpr uint64_t longestBlock = 128;
  return static_cast<int64_t>(std::max(longestBlock, llvm::bit_ceil<uint64_t>(schedule.depth)));
}

LogicalResult splitDepth(KernelOp kernel, const Target &target) {
  IndexBuilder indices(kernel);
  for (Operation &op : llvm::make_early_inc_range(*kernel.getBody()))
    llvm::TypeSwitch<Operation *>(&op).Case<MatmulOp, ScaledMatmulOp>(
        [&](auto product) { split(product, scheduleOf(product, target), indices); });
  // The sum of the parts is no longer a matmul, so it can join what follows.
  return forwardStores(kernel, target);
}

} // namespace tilec
