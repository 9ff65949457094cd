// A tensor is padded by filling all of it, and then copying into the middle. One store of a shifted view does both.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

bool isPlain(const Access &access) {
  return !access.indices && !access.hasStarts() && !llvm::is_contained(access.axes, -1) &&
         llvm::all_of(access.repeats, [](int64_t repeats) { return repeats == 1; });
}

bool loadsInput(LoadOp load) {
  auto argument = load ? load.getTensor().getDefiningOp<ArgumentOp>() : nullptr;
  return argument && argument.getRole() == Role::Input;
}

void fold(IndexBuilder &indices, StoreOp fill, StoreOp copy) {
  auto constant = fill.getSource().getDefiningOp<FullOp>();
  auto load = copy.getSource().getDefiningOp<LoadOp>();
  if (!loadsInput(load) || fill.getAdd() || copy.getAdd())
    return;
  Access outer(fill), inner(copy), source(load);
  if (outer.tensor != inner.tensor || outer.axes != inner.axes || outer.axes.size() != outer.offsets.size() ||
      !isPlain(outer) || !isPlain(inner) || !isPlain(source) || !source.zeroedAxes.empty())
    return;
  SmallVector<Value> starts, ends;
  for (auto [position, along, from] : llvm::enumerate(outer.axes, source.axes)) {
    Value shift = indices.sub(inner.offsets[along], outer.offsets[along]);
    Value length = indices.min(inner.extents[along], sizeOf(indices, load, static_cast<int64_t>(position)));
    Value end = indices.add(length, shift);
    int64_t border = getConstantIntValue(shift).value_or(-1);
    if (border < 0 || border > INT32_MAX || !provablyAtMost(end, outer.extents[along]) ||
        !provablyAtMost(end, sizeOf(indices, constant, static_cast<int64_t>(position))))
      return;
    source.offsets[from] = indices.sub(source.offsets[from], shift);
    source.extents[from] = indices.add(indices.min(source.extents[from], length), shift);
    starts.push_back(source.starts[from] = border ? shift : nullptr);
    ends.push_back(end);
  }
  ImplicitLocOpBuilder b(copy.getLoc(), copy);
  Value shifted = source.load(b, load.getLoc(), shapeOf(constant), constant.getSizes());
  fill.getSourceMutable().assign(MaskOp::create(b, shifted, ends, constant.getValue(), starts));
  fill->moveBefore(copy);
  copy.erase();
}

} // namespace

LogicalResult foldFills(KernelOp kernel, const Target &target) {
  // Elsewhere a view that starts before its tensor is slow to load.
  if (!target.tilesInRegisters)
    return success();
  IndexBuilder indices(kernel);
  SmallVector<Operation *> accesses;
  for (Operation &op : kernel.getOps())
    if ((isa<LoadOp, StoreOp, ReadOp>(op) || op.getNumRegions()) && !loadsInput(dyn_cast<LoadOp>(op)))
      accesses.push_back(&op);
  for (size_t i = 0; i + 1 < accesses.size(); ++i)
    if (auto fill = dyn_cast<StoreOp>(accesses[i]); fill && fill.getSource().getDefiningOp<FullOp>())
      if (auto copy = dyn_cast<StoreOp>(accesses[i + 1]); copy && copy.getSource().getDefiningOp<LoadOp>()) {
        fold(indices, fill, copy);
        ++i;
      }
  return success();
}

} // namespace tilec
