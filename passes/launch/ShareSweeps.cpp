// A softmax or a norm of a long row sweeps it more than once. With a core for each row, few rows leave most cores idle,
// and many push each other out of the cache between sweeps. So the cores of a cluster share a work item.
//
// Each takes the same part of every sweep. After a reduction they store their results, meet, and all join them in the
// same order, so that everything outside the sweeps is computed alike by each. Only the first stores such a tile.
#include "passes/launch/ShareSweeps.h"

#include "core/Signature.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/analysis/Signature.h"
#include "passes/launch/Parts.h"

namespace tilec {
namespace {

using tile::core::Expr;
using tile::core::IntegerOp;

struct Sweeps {
  /// Null if each core runs one item.
  scf::ForOp workLoop;
  SmallVector<scf::ForOp> reducing, storing;
  SmallVector<StoreOp> loneStores;

  /// Fails at an effect that the cores could not share.
  LogicalResult findIn(Block &block) {
    for (Operation &op : block) {
      auto loop = dyn_cast<scf::ForOp>(op);
      if (auto store = dyn_cast<StoreOp>(op))
        loneStores.push_back(store);
      else if (loop && !isStatement(loop) && reductionsOf(loop) && canBeCut(loop))
        reducing.push_back(loop);
      else if (loop && op.hasAttr(kParallelAttr) && loop.getNumResults() == 0 && canBeCut(loop))
        storing.push_back(loop);
      else if ((isStatement(&op) && !isa<scf::IfOp>(op)) || llvm::any_of(op.getRegions(), [&](Region &each) {
                 return !each.empty() && failed(findIn(each.front()));
               }))
        return failure();
    }
    return success();
  }
};

std::optional<Sweeps> sweepsOf(LaunchOp launch, const Target &target) {
  if (target.maxCoresOfItem == 1 || launch.getCluster() > 1 || multiplies(launch))
    return std::nullopt;
  // Nothing would order one core's store with another's access to the same place.
  auto isOrdered = [&](StoreOp store) { return !store.getBefore() && isIsolated(store); };
  if (launch.walk([&](StoreOp store) { return isOrdered(store) ? WalkResult::advance() : WalkResult::interrupt(); })
          .wasInterrupted())
    return std::nullopt;
  Sweeps sweeps;
  Value core = launch.getBody()->getArgument(0);
  for (scf::ForOp loop : launch.getOps<scf::ForOp>())
    if (loop->hasAttr(kParallelAttr) && loop.getLowerBound() == core) {
      if (!isHostIndex(loop.getUpperBound()) || !core.hasOneUse())
        return std::nullopt;
      sweeps.workLoop = loop;
    }
  if (failed(sweeps.findIn(sweeps.workLoop ? *sweeps.workLoop.getBody() : *launch.getBody())) ||
      (sweeps.reducing.empty() && sweeps.storing.empty()))
    return std::nullopt;
  return sweeps;
}

Expr hostBoundOf(Value index) {
  if (isHostIndex(index))
    return hostExprOf(index);
  if (auto least = index.getDefiningOp<arith::MinSIOp>())
    return Expr::combine(IntegerOp::Min, hostBoundOf(least.getLhs()), hostBoundOf(least.getRhs()));
  if (auto most = index.getDefiningOp<arith::MaxSIOp>())
    return Expr::combine(IntegerOp::Max, hostBoundOf(most.getLhs()), hostBoundOf(most.getRhs()));
  return static_cast<int64_t>(std::min<Wide>(rangeOf(index).greatest, INT32_MAX));
}

/// One sweep is taken to be short, if only data says how long it is.
Expr iterationsOf(scf::ForOp loop) {
  Expr end = hostBoundOf(loop.getUpperBound());
  if (end.asConstant() >= tile::core::kVeryLongRowBound || !isHostIndex(loop.getLowerBound()))
    return 1;
  return Expr::combine(IntegerOp::CeilDiv, Expr::combine(IntegerOp::Sub, end, hostExprOf(loop.getLowerBound())),
                       hostBoundOf(loop.getStep()));
}

Expr bytesLoadedBy(scf::ForOp loop) {
  Expr bytes = 0;
  for (LoadOp load : loop.getOps<LoadOp>())
    bytes = Expr::combine(IntegerOp::Add, bytes, tileType(load).getNumElements() * storageBits(elementOf(load)) / 8);
  for (scf::ForOp inner : loop.getOps<scf::ForOp>())
    bytes = Expr::combine(IntegerOp::Add, bytes, bytesLoadedBy(inner));
  return bytes * iterationsOf(loop);
}

class Sharer : Parts {
public:
  Sharer(LaunchOp launch, Sweeps sweeps, int64_t cluster)
      : Parts(launch), launch(launch), sweeps(std::move(sweeps)), cluster(cluster) {}

  void run() {
    parts = constant(cluster);
    launch.getCoresMutable().assign(apply<arith::MulIOp>(launch.getCores(), parts));
    launch.setCluster(cluster);
    core = launch.getBody()->getArgument(0);
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(core.getUses()));
    b.setInsertionPointToStart(launch.getBody());
    part = divide(Division::Remainder, core, parts);
    Value item = divide(Division::Truncate, core, parts);
    for (OpOperand *use : uses)
      use->set(item);

    for (scf::ForOp loop : sweeps.reducing)
      share(loop);
    for (scf::ForOp loop : sweeps.storing)
      cutRange(loop);
    for (StoreOp store : sweeps.loneStores) {
      b.setInsertionPoint(store);
      store->moveBefore(scf::IfOp::create(b, less(part, constant(1)), /*withElseRegion=*/false).thenYield());
    }
  }

private:
  void share(scf::ForOp loop) {
    loops = {loop};
    reductions = *reductionsOf(loop);
    cutLoops();
    SmallVector<Value> partials = partialResults();
    SmallVector<SmallVector<OpOperand *>> uses;
    Operation *last = loop;
    for (Value partial : partials) {
      uses.emplace_back(llvm::make_pointer_range(partial.getUses()));
      last = last->isBeforeInBlock(partial.getDefiningOp()) ? partial.getDefiningOp() : last;
    }
    b.setInsertionPointAfter(last);
    // The others may still be reading what this core stored at the last iteration.
    if (loop->getParentOfType<scf::ForOp>())
      MeetOp::create(b);
    store(partials, core, launch.getCores());
    MeetOp::create(b);
    for (auto [joined, users] : llvm::zip(join(partials, apply<arith::SubIOp>(core, part), parts, cluster), uses))
      for (OpOperand *use : users)
        use->set(joined);
  }

  LaunchOp launch;
  Sweeps sweeps;
  int64_t cluster;
  Value core;
};

} // namespace

std::optional<SweepingLaunch> asSweeping(LaunchOp launch, const Target &target) {
  std::optional<Sweeps> sweeps = sweepsOf(launch, target);
  if (!sweeps)
    return std::nullopt;
  // A lone reduction is better cut into parts, of which there may be more.
  scf::ForOp first = (sweeps->reducing.empty() ? sweeps->storing : sweeps->reducing).front();
  bool repeats = first->getParentOfType<scf::ForOp>() != sweeps->workLoop;
  if (sweeps->reducing.size() == 1 && sweeps->storing.empty() && !repeats)
    return std::nullopt;
  return SweepingLaunch{hostExprOf(sweeps->workLoop ? sweeps->workLoop.getUpperBound() : launch.getCores()),
                        iterationsOf(first), bytesLoadedBy(first), !sweeps->reducing.empty()};
}

LogicalResult shareSweeps(KernelOp kernel, const Target &target) {
  DenseSet<size_t> multiplying;
  kernel.walk([&](MatmulOp op) { multiplying.insert(statementOf(op).value_or(0)); });
  for (LaunchOp launch : llvm::to_vector(kernel.getOps<LaunchOp>())) {
    // The cluster of a statement that multiplies is for its matmuls.
    bool isAsked = statementOf(launch) && !multiplying.contains(*statementOf(launch));
    int64_t wanted = isAsked ? std::min(scheduleOf(launch, target).cluster, target.maxCoresOfItem) : 0;
    if (std::optional<Sweeps> sweeps = wanted > 1 ? sweepsOf(launch, target) : std::nullopt)
      Sharer(launch, std::move(*sweeps), static_cast<int64_t>(llvm::bit_floor<uint64_t>(wanted))).run();
  }
  return success();
}

} // namespace tilec
