#include "passes/Slices.h"

#include "passes/Memory.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

namespace tilec {
namespace {

bool isScalar(Value tile) { return shapeOf(tile).empty(); }

/// The tile, and all but the scalars that it comes from through pointwise ops.
llvm::SetVector<Value> sourcesOf(Value tile) {
  llvm::SetVector<Value> sources;
  sources.insert(tile);
  for (size_t i = 0; i < sources.size(); ++i)
    if (Operation *op = sources[i].getDefiningOp(); op && op->hasTrait<Pointwise>())
      sources.insert_range(llvm::make_filter_range(op->getOperands(), std::not_fn(isScalar)));
  return sources;
}

} // namespace

bool isSliceable(Value tile, Operation *user) {
  return llvm::all_of(sourcesOf(tile), [&](Value source) {
    Operation *op = source.getDefiningOp();
    if (!op || shapeOf(source) != shapeOf(tile))
      return false;
    auto load = dyn_cast<LoadOp>(op);
    return load ? !load.getIndices() && load.getRepeats().empty() && !llvm::is_contained(load.getAxes(), -1) &&
                      !isWrittenBetween(load.getTensor(), load, user)
                : op->hasTrait<Pointwise>() && !llvm::all_of(op->getOperands(), isScalar);
  });
}

Value computeSlice(OpBuilder &builder, Value tile, function_ref<Value(LoadOp)> partOf) {
  SetVector<Operation *> ops;
  for (Value source : sourcesOf(tile))
    ops.insert(source.getDefiningOp());
  IRMapping parts;
  ArrayRef<int64_t> shape;
  for (Operation *op : topologicalSort(ops)) {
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
