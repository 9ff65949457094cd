#include "passes/analysis/Slices.h"

#include "passes/analysis/Memory.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

namespace tilec {
namespace {

bool isScalar(Value tile) { return shapeOf(tile).empty(); }

} // namespace

llvm::SetVector<Operation *> pointwiseSourcesOf(Value tile) {
  llvm::SetVector<Operation *> sources;
  auto add = [&](Value source) {
    if (source.getDefiningOp())
      sources.insert(source.getDefiningOp());
  };
  add(tile);
  for (size_t i = 0; i < sources.size(); ++i)
    if (sources[i]->hasTrait<Pointwise>())
      llvm::for_each(llvm::make_filter_range(sources[i]->getOperands(), std::not_fn(isScalar)), add);
  return topologicalSort(sources);
}

llvm::SetVector<Operation *> tileSourcesOf(Operation *op) {
  llvm::SetVector<Operation *> sources;
  for (size_t i = 0; op; op = i < sources.size() ? sources[i++] : nullptr)
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
      if (Operation *source = operand.getDefiningOp())
        sources.insert(source);
  return sources;
}

bool isSliceable(Value tile, Operation *user) {
  auto isComputed = [](Value source) { return isScalar(source) || source.getDefiningOp(); };
  return tile.getDefiningOp() && llvm::all_of(pointwiseSourcesOf(tile), [&](Operation *op) {
           if (auto load = dyn_cast<LoadOp>(op))
             return shapeOf(load) == shapeOf(tile) && !load.getIndices() && load.getRepeats().empty() &&
                    !llvm::is_contained(load.getAxes(), -1) && !isWrittenBetween(load.getTensor(), load, user);
           return op->hasTrait<Pointwise>() && shapeOf(op->getResult(0)) == shapeOf(tile) &&
                  llvm::all_of(op->getOperands(), isComputed) && !llvm::all_of(op->getOperands(), isScalar);
         });
}

Value computeSlice(OpBuilder &builder, Value tile, function_ref<Value(LoadOp)> partOf) {
  IRMapping parts;
  ArrayRef<int64_t> shape;
  for (Operation *op : pointwiseSourcesOf(tile)) {
    if (auto load = dyn_cast<LoadOp>(op)) {
      parts.map(load.getResult(), partOf(load));
      shape = shapeOf(parts.lookup(load.getResult()));
    } else {
      Value part = builder.clone(*op, parts)->getResult(0);
      part.setType(tileType(part).clone(shape));
    }
  }
  return parts.lookup(tile);
}

} // namespace tilec
