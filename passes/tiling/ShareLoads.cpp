// Attention's backward pass multiplies by its queries twice, and only the second time needs zeros past their end.
// Latent attention takes its values from the first columns of its keys. In both, one copy can serve two matmuls.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

bool onlyFeedsMatmuls(LoadOp load) {
  return !load.getIndices() && load.getRepeats().empty() && shapeOf(load).size() == 2 &&
         llvm::all_of(load->getUses(),
                      [](OpOperand &use) { return isa<MatmulOp>(use.getOwner()) && use.getOperandNumber() < 2; });
}

/// Whether `part` is the first corner of `whole`, and both cut it in the same places.
bool isCornerOf(LoadOp part, LoadOp whole) {
  Access small(part), large(whole);
  if (small.tensor != large.tensor || small.axes != large.axes || small.offsets != large.offsets ||
      small.starts != large.starts || shapeOf(part)[0] > shapeOf(whole)[0] || shapeOf(part)[1] > shapeOf(whole)[1])
    return false;
  // Where an axis that the tiles do not span is out of range, neither reads anything.
  SmallVector<Value> holding;
  for (auto [own, other] : llvm::zip(small.extents, large.extents))
    if (own == other && own.getDefiningOp<GuardOp>())
      holding.push_back(own);
  for (auto [axis, own, other] : llvm::enumerate(small.extents, large.extents)) {
    int64_t along = small.tileAxisOf(axis), size = along < 0 ? 1 : shapeOf(part)[along];
    if (own != other &&
        !(provablyLeastAtMost(own, size, other, holding) && provablyLeastAtMost(other, size, own, holding)))
      return false;
  }
  return true;
}

void share(LoadOp part, LoadOp whole) {
  llvm::SmallSetVector<int64_t, 4> zeroed(llvm::from_range, whole.getZeroed());
  zeroed.insert_range(part.getZeroed());
  // The smaller may have had the condition of an axis that it does not span in the extent of one that it zeroes.
  for (int64_t axis = 0; !part.getZeroed().empty() && axis < std::ssize(whole.getExtents()); ++axis)
    if (!llvm::is_contained(whole.getAxes(), axis) && !llvm::equal(part.getExtents(), whole.getExtents()))
      zeroed.insert(axis);
  whole.setZeroed(zeroed.getArrayRef());
  OpBuilder builder(part);
  part.replaceAllUsesWith(part.getType() == whole.getType() ? whole.getResult()
                                                            : SliceOp::create(builder, part.getLoc(), part.getType(),
                                                                              whole, ArrayRef<int64_t>{0, 0}));
  part.erase();
}

} // namespace

LogicalResult shareLoads(KernelOp kernel, const Target &target) {
  // Without a producer there is no copy to save.
  if (target.maxRingDepth == 1)
    return success();
  SmallVector<LoadOp> loads, kept;
  kernel.walk([&](LoadOp load) {
    if (onlyFeedsMatmuls(load))
      loads.push_back(load);
  });
  for (LoadOp load : loads) {
    auto *whole = llvm::find_if(kept, [&](LoadOp earlier) {
      // A matrix unit with sums of its own takes whole buffers.
      return earlier->getBlock() == load->getBlock() && (target.sumBytes == 0 || earlier.getType() == load.getType()) &&
             isCornerOf(load, earlier) && !isWrittenBetween(load.getTensor(), earlier, load);
    });
    if (whole == kept.end())
      kept.push_back(load);
    else
      share(load, *whole);
  }
  return success();
}

} // namespace tilec
