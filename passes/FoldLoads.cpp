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

} // namespace

LogicalResult foldLoads(KernelOp kernel, const Target &target) {
  IndexBuilder indices(kernel);
  SmallVector<Operation *> candidates;
  kernel.walk([&](Operation *op) {
    if (isa<MaskOp, TransposeOp, ReshapeOp>(op))
      candidates.push_back(op);
  });
  for (Operation *op : candidates) {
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
