// A gather's rows come from a chain of dependent loads, such as indices and then a page table. While the producer waits
// for those it starts no copy, and the ring runs dry. A consumer likewise waits for the scales of each step of K. So
// such a load is made one iteration before its result is wanted, and the loads that it depends on an iteration before
// that.
#include "codegen/common/Number.h"
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "passes/Passes.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

/// A longer chain would take more code than its waits are worth.
constexpr int kMostInOneLoop = 4;

class Prefetcher {
public:
  Prefetcher(scf::ForOp loop, const llvm::SmallSetVector<Value, 4> &written) : loop(loop), written(written) {}

  /// Returns the registers that are left.
  int64_t run(int64_t spare) {
    // From the last up, since each leaves copies of the earlier ones above it.
    for (Operation *op = loop.getBody()->getTerminator(); op && early.size() < kMostInOneLoop; op = op->getPrevNode()) {
      llvm::SetVector<Operation *> sources;
      auto load = dyn_cast<LoadOp>(op);
      if (!load || load->use_empty() || early.contains(op) || registersOf(load) > spare ||
          !collectSources(load, sources))
        continue;
      spare -= registersOf(load);
      prefetch(load, sources.getArrayRef());
    }
    return spare;
  }

private:
  /// Adds the ops of the loop that a value is computed by, in order. Fails if one cannot simply run for another
  /// iteration.
  bool collectSources(Value value, llvm::SetVector<Operation *> &sources) {
    Operation *op = value.getDefiningOp();
    if (loop.isDefinedOutsideOfLoop(value) || value == loop.getInductionVar() || sources.contains(op))
      return true;
    auto load = dyn_cast_or_null<LoadOp>(op);
    if (!op || op->getNumRegions() || (load ? written.contains(rootOf(load.getTensor())) : !isPure(op)) ||
        synchronizesRole(op) ||
        !llvm::all_of(op->getOperands(), [&](Value operand) { return collectSources(operand, sources); }))
      return false;
    sources.insert(op);
    return true;
  }

  Value copyFor(ImplicitLocOpBuilder &b, ArrayRef<Operation *> sources, Value position) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), position);
    for (Operation *op : sources)
      b.clone(*op, mapping);
    return mapping.lookup(sources.back()->getResult(0));
  }

  void prefetch(LoadOp load, ArrayRef<Operation *> sources) {
    // A load may be safe only for iterations that exist, so the last one loads its own again.
    requireIteration(loop);
    ImplicitLocOpBuilder b(load.getLoc(), loop);
    Value first = copyFor(b, sources, loop.getLowerBound());
    b.setInsertionPoint(load);
    Number position(b, loop.getInductionVar());
    Value next = copyFor(
        b, sources,
        position.unless(Number(b, loop.getUpperBound()) - position > loop.getStep(), position + loop.getStep()));
    early.insert(next.getDefiningOp());
    IRRewriter rewriter(loop);
    DictionaryAttr attributes = loop->getDiscardableAttrDictionary();
    loop = cast<scf::ForOp>(
        *loop.replaceWithAdditionalYields(rewriter, first, false, [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
          return SmallVector<Value>{next};
        }));
    loop->setDiscardableAttrs(attributes);
    load.replaceAllUsesWith(loop.getRegionIterArgs().back());
  }

  scf::ForOp loop;
  const llvm::SmallSetVector<Value, 4> &written;
  llvm::SmallPtrSet<Operation *, 4> early;
};

} // namespace

LogicalResult prefetchLoads(KernelOp kernel, const Target &) {
  for (Engine engine : {Engine::Load, Engine::Compute})
    for (RoleOp role : rolesOf(kernel, engine)) {
      SmallVector<scf::ForOp> loops;
      role.walk([&](scf::ForOp loop) {
        bool feedsMultiplies =
            engine == Engine::Load ||
            (!loop->hasAttr(kParallelAttr) && llvm::any_of(loop.getOps(), llvm::IsaPred<MultiplyOp, CollectOp>));
        if (feedsMultiplies && !loop.getOps<LoadOp>().empty())
          loops.push_back(loop);
      });
      if (loops.empty())
        continue;
      llvm::SmallSetVector<Value, 4> written = Footprint(role->getParentOp()).writes;
      int64_t spare = spareRegistersOf(role);
      for (scf::ForOp loop : loops)
        spare = Prefetcher(loop, written).run(spare);
      removeUnused(role.getRegion());
    }
  return success();
}

} // namespace tilec
