#include "codegen/nvidia/LookAhead.h"

#include "codegen/nvidia/Stages.h"

namespace tilec::ptx {
namespace {

/// Each load in flight holds a register for each of a thread's rows.
constexpr size_t kMostLookUps = 3;

/// Adds the ops of a loop that a value is computed by, in order. Fails if one cannot simply be run for another trip.
bool collectSources(Value value, scf::ForOp loop, llvm::SetVector<Operation *> &sources) {
  Operation *op = value.getDefiningOp();
  if (loop.isDefinedOutsideOfLoop(value) || value == loop.getInductionVar() || sources.contains(op))
    return true;
  if (!op || op->getNumRegions() != 0 || isa<ReadOp>(op) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) { return collectSources(operand, loop, sources); }))
    return false;
  sources.insert(op);
  return true;
}

Value copyForTrip(ImplicitLocOpBuilder &b, ArrayRef<Operation *> sources, scf::ForOp loop, Value position) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), position);
  for (Operation *op : sources)
    b.clone(*op, mapping);
  return mapping.lookup(sources.back()->getResult(0));
}

void copyLookUpsOf(scf::ForOp loop, DenseMap<Operation *, EarlyLoads> &copies) {
  auto isLookUp = [](LoadOp load) { return llvm::none_of(load->getUsers(), llvm::IsaPred<WriteOp>); };
  // From the last up, since each leaves copies of the earlier ones above it.
  for (Operation *op = loop.getBody()->getTerminator(); op && copies.size() < kMostLookUps; op = op->getPrevNode()) {
    llvm::SetVector<Operation *> sources;
    auto load = dyn_cast<LoadOp>(op);
    bool isCopy =
        llvm::any_of(copies.values(), [&](const EarlyLoads &each) { return each.next.getDefiningOp() == op; });
    if (!load || isCopy || !isLookUp(load) || !collectSources(load, loop, sources))
      continue;
    ImplicitLocOpBuilder b(load.getLoc(), loop);
    Value first = copyForTrip(b, sources.getArrayRef(), loop, loop.getLowerBound());
    b.setInsertionPoint(load);
    // A load may be safe only for trips that exist, so the last trip looks itself up again.
    Number position(b, loop.getInductionVar());
    Number next =
        position.unless(Number(b, loop.getUpperBound()) - position > loop.getStep(), position + loop.getStep());
    copies[load] = {first, copyForTrip(b, sources.getArrayRef(), loop, next)};
  }
}

} // namespace

DenseMap<Operation *, EarlyLoads> copyLookUps(StageOp stage) {
  DenseMap<Operation *, EarlyLoads> copies;
  for (scf::ForOp loop : llvm::to_vector(stage.getOps<scf::ForOp>())) {
    if (loop.getNumResults() != 0 || loop.getOps<LoadOp>().empty())
      continue;
    ImplicitLocOpBuilder b(loop.getLoc(), loop);
    auto runs = scf::IfOp::create(b, Number(b, loop.getLowerBound()) < loop.getUpperBound(), /*withElseRegion=*/false);
    loop->moveBefore(runs.thenYield());
    copyLookUpsOf(loop, copies);
  }
  return copies;
}

Fragment LoadStage::compute(Operation *op, const Layout &layout) {
  auto early = earlyLoads.find(op);
  if (early == earlyLoads.end())
    return StageEmitter::compute(op, layout);
  Fragment first = get(early->second.first, layout), next = get(early->second.next, layout), current;
  for (auto [initial, later] : llvm::zip(first, next)) {
    Value variable = gpu.variable(initial.getType());
    current.push_back(LLVM::LoadOp::create(b, initial.getType(), variable));
    LLVM::StoreOp::create(b, later, variable);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(initial);
    LLVM::StoreOp::create(b, initial, variable);
  }
  return current;
}

} // namespace tilec::ptx
