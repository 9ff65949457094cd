#include "passes/Memory.h"
#include "passes/Passes.h"

namespace tilec {
namespace {

bool isZero(TypedAttr value) {
  auto real = dyn_cast<FloatAttr>(value);
  return real ? real.getValue().isPosZero() : cast<IntegerAttr>(value).getValue().isZero();
}

std::optional<Access> masked(IndexBuilder &indices, LoadOp load, MaskOp mask) {
  // A second load costs more than a mask, unless the tile is going to a matmul's buffer anyway.
  if (!isZero(mask.getValue()) || !load.getRepeats().empty() ||
      !(load->hasOneUse() || llvm::all_of(mask->getUsers(), llvm::IsaPred<MatmulOp>)))
    return std::nullopt;
  Access access(load);
  SmallVector<Value> indexExtents(access.axes.size(), indices.unlimited());
  for (auto [position, along, extent] : llvm::enumerate(access.axes, mask.getExtents())) {
    if (extent == indices.unlimited())
      continue;
    if (along >= 0) {
      access.extents[along] = indices.min(extent, access.extents[along]);
      if (!access.isStrict(along))
        access.strictAxes.push_back(along);
    } else if (access.indices && shapeOf(access.indices)[position] == shapeOf(load)[position]) {
      indexExtents[position] = extent;
    } else {
      return std::nullopt;
    }
  }
  if (ImplicitLocOpBuilder b(mask.getLoc(), mask); access.indices)
    access.indices = b.createOrFold<MaskOp>(access.indices, indexExtents, b.getI64IntegerAttr(-1));
  return access;
}

/// The load that a tile is, perhaps cast.
LoadOp uncast(Value tile) {
  auto cast = tile.getDefiningOp<CastOp>();
  return (cast ? cast.getSource() : tile).getDefiningOp<LoadOp>();
}

/// Has an operand that is decoded for a matmul load zeros past the end of K, so that it needs no mask. A block that
/// straddles the end keeps its scale: if that is NaN, so are the block's valid elements, and the sum.
bool foldIntoDecoding(IndexBuilder &indices, MaskOp mask) {
  Operation *decoding = mask.getSource().getDefiningOp();
  auto product = dyn_cast_or_null<BinaryOp>(decoding);
  LoadOp elements = uncast(product ? product->getOperand(0) : mask.getSource());
  // E4M3 scales have their signs dropped.
  auto magnitudes = product ? product->getOperand(1).getDefiningOp<UnaryOp>() : nullptr;
  if (product && (product.getKind() != BinaryKind::Mul || (magnitudes && magnitudes.getKind() != UnaryKind::Abs)))
    return false;
  LoadOp scales = product ? uncast(magnitudes ? magnitudes->getOperand(0) : product->getOperand(1)) : nullptr;
  if (!elements || elements == decoding || isa<Float8E8M0FNUType>(elementOf(elements)) || elements.getIndices() ||
      (product && (!scales || scales.getRepeats().empty())) ||
      !llvm::all_of(mask->getUsers(), llvm::IsaPred<MatmulOp>) ||
      isWrittenBetween(elements.getTensor(), elements, mask) ||
      (scales && isWrittenBetween(scales.getTensor(), scales, mask)))
    return false;
  std::optional<Access> access = masked(indices, elements, mask);
  if (!access)
    return false;
  ImplicitLocOpBuilder b(decoding->getLoc(), mask);
  auto load = [&](const Access &from) {
    return b.createOrFold<CastOp>(mask.getType(), from.load(b, b.getLoc(), shapeOf(mask)).getResult());
  };
  Value result;
  if (scales) {
    Access blocks(scales);
    for (auto [along, repeats, extent] : llvm::zip(blocks.axes, blocks.repeats, mask.getExtents())) {
      if (extent == indices.unlimited())
        continue;
      if (along < 0)
        return false;
      blocks.extents[along] =
          indices.min(blocks.extents[along], indices.divide(Division::Ceil, extent, indices.constant(repeats)));
      if (!blocks.isStrict(along))
        blocks.strictAxes.push_back(along);
    }
    Value values = load(*access), factors = load(blocks);
    if (magnitudes)
      factors = UnaryOp::create(b, mask.getType(), UnaryKind::Abs, factors);
    result = BinaryOp::create(b, mask.getType(), BinaryKind::Mul, values, factors);
  } else {
    result = b.createOrFold<CastOp>(mask.getType(), access->load(b, b.getLoc(), shapeOf(mask)).getResult(),
                                    cast<CastOp>(decoding).getRounding());
  }
  mask.replaceAllUsesWith(result);
  mask.erase();
  return true;
}

} // namespace

LogicalResult foldLoads(KernelOp kernel, const Target &target) {
  IndexBuilder indices(kernel);
  SmallVector<Operation *> candidates;
  kernel.walk([&](Operation *op) {
    if (isa<MaskOp, TransposeOp, ReshapeOp>(op))
      candidates.push_back(op);
  });
  for (Operation *op : candidates) {
    if (auto mask = dyn_cast<MaskOp>(op); mask && target.bufferBytes > 0 && foldIntoDecoding(indices, mask))
      continue;
    auto load = op->getOperand(0).getDefiningOp<LoadOp>();
    if (!load || isWrittenBetween(load.getTensor(), load, op))
      continue;
    std::optional<Access> access;
    if (auto mask = dyn_cast<MaskOp>(op))
      access = masked(indices, load, mask);
    else if (!load.getIndices())
      access = rearranged(load, sourceAxesOf(op));
    if (!access)
      continue;
    OpBuilder builder(op);
    op->getResult(0).replaceAllUsesWith(access->load(builder, load.getLoc(), shapeOf(op->getResult(0))));
    op->erase();
    if (load->use_empty())
      load.erase();
  }
  removeRedundancy(kernel);
  return success();
}

} // namespace tilec
