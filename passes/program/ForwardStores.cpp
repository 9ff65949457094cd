// A kernel that calls others passes their results through temporaries. Where one is written whole and then read whole,
// the reader takes the tile instead, so that the two statements fuse: an activation or a residual with the matmul
// before it, or a norm with whatever computes its input element by element.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Slices.h"
#include "passes/matmul/SplitDepth.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {
namespace {

bool isProduct(Operation *op) { return isa<MatmulOp, ScaledMatmulOp>(op); }
bool isSweep(Operation *op) { return isa<ReduceOp, ScanOp>(op) && !op->hasAttr(kSumsPartsAttr); }

bool isWhole(IndexBuilder &indices, const Access &access, Value tile) {
  SmallVector<Value> sizes = sizesOf(access.tensor);
  return !access.indices && !access.hasStarts() && llvm::equal(access.axes, llvm::seq<int64_t>(std::ssize(sizes))) &&
         llvm::all_of(access.repeats, [](int64_t repeats) { return repeats == 1; }) &&
         llvm::all_of(llvm::seq<int64_t>(std::ssize(sizes)), [&](int64_t axis) {
           return isZeroInteger(access.offsets[axis]) && provablyAtMost(sizes[axis], access.extents[axis]) &&
                  provablyEqual(sizeOf(indices, tile, axis), sizes[axis]);
         });
}

/// The ops that a tile goes to, as far as their stores.
llvm::SetVector<Operation *> usersOf(Value tile) {
  llvm::SetVector<Operation *> users(llvm::from_range, tile.getUsers());
  for (size_t i = 0; i < users.size(); ++i)
    users.insert_range(users[i]->getUsers());
  return users;
}

/// Whether the fused statement would compute no matmul or sweep more often, and leave each its own tiles.
bool gains(StoreOp store, LoadOp load) {
  llvm::SetVector<Operation *> before = tileSourcesOf(store), after = usersOf(load), beside;
  auto isPlain = [&](Operation *op) {
    auto later = dyn_cast<StoreOp>(op);
    return op->getBlock() == store->getBlock() &&
           (later ? shapeOf(later.getSource()) == shapeOf(load) && !later.getIndices()
                  : op->hasTrait<Pointwise>() || isa<ReduceOp>(op));
  };
  // A launch has little room for parameters, and an endless chain would save ever less of its traffic.
  constexpr int64_t mostViews = 16;
  if (!llvm::all_of(after, isPlain) || llvm::count_if(before, llvm::IsaPred<LoadOp>) > mostViews ||
      llvm::any_of(before, [](Operation *op) { return op->getNumRegions() || isa<StoreOp>(op); }))
    return false;
  for (Operation *op : llvm::make_filter_range(after, llvm::IsaPred<StoreOp>))
    beside.insert_range(tileSourcesOf(op));
  if (llvm::any_of(beside, [](Operation *op) { return op->getNumRegions() || isProduct(op); }))
    return false;
  return llvm::none_of(before, [](Operation *op) { return isProduct(op) || isSweep(op); }) ||
         (llvm::none_of(beside, isSweep) && llvm::count_if(after, llvm::IsaPred<StoreOp>) == 1 &&
          store.getSource().hasOneUse());
}

} // namespace

LogicalResult forwardStores(KernelOp kernel, const Target &) {
  IndexBuilder indices(kernel);
  for (TemporaryOp temporary : llvm::to_vector(kernel.getOps<TemporaryOp>())) {
    auto users = llvm::to_vector(temporary->getUsers());
    if (users.size() != 2 || users[0]->getParentOp() != kernel || users[1]->getParentOp() != kernel)
      continue;
    llvm::sort(users, [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
    auto store = dyn_cast<StoreOp>(users[0]);
    auto load = dyn_cast<LoadOp>(users[1]);
    if (!store || !load || store.getAdd() || store.getCombiner() != ReduceKind::Sum || store.getHint() ||
        store.getSource().getType() != load.getType() || !isWhole(indices, Access(store), store.getSource()) ||
        !isWhole(indices, Access(load), load) || !gains(store, load))
      continue;
    // A view that is overwritten meanwhile would only have to be copied instead.
    if (llvm::any_of(usersOf(load), [&](Operation *later) {
          return isa<StoreOp>(later) && llvm::any_of(tileSourcesOf(store), [&](Operation *source) {
                   auto view = dyn_cast<LoadOp>(source);
                   return view && (isWrittenBetween(view.getTensor(), view, later) ||
                                   Footprint(later).writes.contains(rootOf(view.getTensor())));
                 });
        }))
      continue;
    load.replaceAllUsesWith(store.getSource());
    load.erase();
    store.erase();
    temporary.erase();
  }
  return success();
}

} // namespace tilec
