#include "passes/Passes.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

/// The ops in the reader's block that depend on its tiles, or hold an op that does.
llvm::SetVector<Operation *> dependentsOf(Operation *reader) {
  llvm::SetVector<Operation *> dependents;
  dependents.insert(reader);
  for (size_t i = 0; i < dependents.size(); ++i)
    for (Value result : dependents[i]->getResults())
      if (isTile(result))
        for (Operation *user : result.getUsers())
          dependents.insert(reader->getBlock()->findAncestorOpInBlock(*user));
  return dependents;
}

/// Whether each element that the store overwrites is needed only for its own new value, or for a scan's running one.
bool updatesInPlace(Operation *reader, Operation *writer, const llvm::SetVector<Operation *> &dependents) {
  auto load = dyn_cast<LoadOp>(reader);
  auto store = dyn_cast<StoreOp>(writer);
  return load && store && load.getTensor() == store.getTensor() && load.getOffsets() == store.getOffsets() &&
         load.getAxes() == store.getAxes() && !load.getIndices() && !store.getIndices() && load.getRepeats().empty() &&
         shapeOf(load) == shapeOf(store.getSource()) && llvm::all_of(dependents, [&](Operation *op) {
           return op == reader || op->hasTrait<Pointwise>() || isa<MaskOp, ScanOp, StoreOp>(op);
         });
}

bool mayBeOverwritten(Operation *reader) {
  Footprint footprint(reader);
  footprint.reads.remove_if([](Value tensor) {
    auto argument = tensor.getDefiningOp<ArgumentOp>();
    return argument && argument.getRole() == Role::Input;
  });
  // A loop that writes runs where it stands.
  if (footprint.reads.empty() || !footprint.writes.empty())
    return false;
  llvm::SetVector<Operation *> dependents = dependentsOf(reader);
  Operation *last = *llvm::max_element(dependents, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *op = reader; op != last;) {
    op = op->getNextNode();
    if (llvm::any_of(Footprint(op).writes, [&](Value tensor) { return footprint.reads.contains(tensor); }) &&
        !(op == last && updatesInPlace(reader, op, dependents)))
      return true;
  }
  return false;
}

} // namespace

LogicalResult isolateSnapshots(KernelOp kernel, const Target &) {
  SmallVector<Operation *> readers;
  kernel.walk([&](Operation *op) {
    if (isa<LoadOp, scf::ForOp, scf::IfOp>(op))
      readers.push_back(op);
  });
  IndexBuilder indices(kernel);
  for (Operation *reader : readers)
    if (mayBeOverwritten(reader))
      for (Value result : reader->getResults())
        if (isTile(result) && !result.use_empty())
          spill(indices, result);
  return success();
}

} // namespace tilec
