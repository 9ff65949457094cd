#include "passes/program/IsolateSnapshots.h"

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

bool isAtSamePlace(LoadOp load, StoreOp store) {
  return load && store && load.getTensor() == store.getTensor() && load.getOffsets() == store.getOffsets() &&
         load.getAxes() == store.getAxes() && !load.getIndices() && !store.getIndices() && load.getRepeats().empty() &&
         shapeOf(load) == shapeOf(store.getSource());
}

/// Whether each element that the store overwrites is needed only for its own new value, or for a scan's running one.
bool updatesInPlace(Operation *reader, Operation *writer, const llvm::SetVector<Operation *> &dependents) {
  return isAtSamePlace(dyn_cast<LoadOp>(reader), dyn_cast<StoreOp>(writer)) &&
         llvm::all_of(dependents, [&](Operation *op) {
           return op == reader || op->hasTrait<Pointwise>() || isa<MaskOp, ScanOp, StoreOp>(op);
         });
}

/// Whether the stores can share their loops, as those of an optimiser's step do.
bool areInStep(ArrayRef<StoreOp> stores) {
  DenseMap<Value, StoreOp> byTensor;
  StoreOp first = stores.front();
  for (StoreOp store : stores)
    if (store.getIndices() || store.getAdd() || shapeOf(store.getSource()) != shapeOf(first.getSource()) ||
        store.getExtents() != first.getExtents() || store.getAxes() != first.getAxes() ||
        !byTensor.try_emplace(rootOf(store.getTensor()), store).second)
      return false;
  llvm::SetVector<Operation *> sources(stores.begin(), stores.end());
  for (size_t i = 0; i < sources.size(); ++i) {
    auto load = dyn_cast<LoadOp>(sources[i]);
    StoreOp writer = load ? byTensor.lookup(rootOf(load.getTensor())) : nullptr;
    if (load ? load.getIndices() || (writer && (!isAtSamePlace(load, writer) || load->getBlock() != first->getBlock()))
             : i >= stores.size() && !sources[i]->hasTrait<Pointwise>() &&
                   !isa<MaskOp, FullOp, SplatOp, IotaOp>(sources[i]))
      return false;
    for (Value operand : llvm::make_filter_range(sources[i]->getOperands(), isTile)) {
      if (!operand.getDefiningOp())
        return false;
      sources.insert(operand.getDefiningOp());
    }
  }
  return true;
}

/// Marks each run of neighbouring stores that are in step, if one overwrites what a later one needs.
void markStoresInStep(Block &block, const DenseSet<Operation *> &endangered) {
  SmallVector<StoreOp> run;
  auto close = [&] {
    if (llvm::any_of(run, [&](StoreOp store) { return endangered.contains(store); }))
      for (StoreOp store : llvm::drop_begin(run))
        store->setAttr(kInStepAttr, UnitAttr::get(store.getContext()));
    run.clear();
  };
  for (Operation &op : block) {
    if (!isa<StoreOp, ReadOp>(op) && !op.getNumRegions())
      continue;
    auto store = dyn_cast<StoreOp>(op);
    if (!store || !areInStep(llvm::to_vector(llvm::concat<const StoreOp>(ArrayRef(run), ArrayRef(store)))))
      close();
    if (store)
      run.push_back(store);
  }
  close();
}

/// Whether a load's only users from `writer` on are the stores that are in step with that.
bool isKeptInStep(Operation *reader, Operation *writer, Operation *last,
                  const llvm::SetVector<Operation *> &dependents) {
  for (Operation *op = writer; op != last;)
    if (op = op->getNextNode(); isStatement(op) && !op->hasAttr(kInStepAttr))
      return false;
  return isa<StoreOp>(last) && updatesInPlace(reader, writer, dependents);
}

/// The first op that may change what a reader saw, while that is still needed; or null.
Operation *overwriterOf(Operation *reader) {
  Footprint footprint(reader);
  footprint.reads.remove_if([](Value tensor) {
    auto argument = tensor.getDefiningOp<ArgumentOp>();
    return argument && argument.getRole() == Role::Input;
  });
  // A loop that writes runs where it stands.
  if (footprint.reads.empty() || !footprint.writes.empty())
    return nullptr;
  llvm::SetVector<Operation *> dependents = dependentsOf(reader);
  Operation *last = *llvm::max_element(dependents, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *op = reader; op != last;) {
    op = op->getNextNode();
    if (llvm::any_of(Footprint(op).writes, [&](Value tensor) { return footprint.reads.contains(tensor); }) &&
        !(op == last ? updatesInPlace(reader, op, dependents) : isKeptInStep(reader, op, last, dependents)))
      return op;
  }
  return nullptr;
}

} // namespace

bool isFollowedInStep(StoreOp store) {
  Operation *next = store->getNextNode();
  while (next && !isStatement(next))
    next = next->getNextNode();
  return next && next->hasAttr(kInStepAttr);
}

LogicalResult isolateSnapshots(KernelOp kernel, const Target &) {
  SmallVector<Operation *> readers;
  kernel.walk([&](Operation *op) {
    op->removeAttr(kInStepAttr);
    if (isa<LoadOp, scf::ForOp, scf::IfOp>(op))
      readers.push_back(op);
  });
  DenseSet<Operation *> overwriters;
  llvm::erase_if(readers, [&](Operation *reader) { return !*overwriters.insert(overwriterOf(reader)).first; });
  if (readers.empty())
    return success();
  kernel.walk([&](Block *block) { markStoresInStep(*block, overwriters); });
  // A copy could come between two such stores, so they are kept only if none is needed.
  if (llvm::none_of(readers, overwriterOf))
    return success();
  kernel.walk([](StoreOp store) { store->removeAttr(kInStepAttr); });
  IndexBuilder indices(kernel);
  for (Operation *reader : readers)
    if (overwriterOf(reader))
      for (Value result : reader->getResults())
        if (isTile(result) && !result.use_empty())
          spill(indices, result);
  return success();
}

} // namespace tilec
