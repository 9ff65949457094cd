// A gather's rows come from a chain of dependent loads, such as indices and then a page table. While the producer waits
// for those it starts no copy, and the ring runs dry. A consumer likewise waits for the scales of each step of K. So
// such a load is made one iteration before its result is wanted, and the loads that it depends on an iteration before
// that. A block that only streams has twice the bytes under way by the same means.
#include "codegen/common/Number.h"
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "passes/Passes.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

/// A longer chain would take more code than its waits are worth.
constexpr int kMostInOneLoop = 4;

/// Such a tile is enough to have under way.
bool isLarge(LoadOp load) { return load.getType().getNumElements() > 4096; }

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

/// The assembler moves no load above the call that a division or a power may make. So where a role starts with such
/// work, its first loads go before that.
void loadFirst(RoleOp role) {
  constexpr int64_t mostRegisters = 64;
  Operation *work = nullptr;
  int64_t registers = 0;
  for (Operation &op : llvm::make_early_inc_range(*role.getBody())) {
    auto load = dyn_cast<LoadOp>(op);
    auto binary = dyn_cast<BinaryOp>(op);
    registers += load ? registersOf(load) : 0;
    if (op.getNumRegions() || (load ? load.getIndices() || registers > mostRegisters : !isPure(&op)))
      return;
    if (!work && binary && (binary.getKind() == BinaryKind::Pow || binary.getKind() == BinaryKind::Div))
      work = &op;
    else if (work && (load || (llvm::none_of(op.getOperands(), isTile) && llvm::none_of(op.getResults(), isTile))))
      op.moveBefore(work);
  }
}

} // namespace

LogicalResult prefetchLoads(KernelOp kernel, const Target &) {
  for (Engine engine : {Engine::Load, Engine::Compute})
    for (RoleOp role : rolesOf(kernel, engine)) {
      SmallVector<scf::ForOp> loops;
      bool onlyStreams = !holds<MultiplyOp, CollectOp, AccumulateOp>(role->getParentOp());
      role.walk([&](scf::ForOp loop) {
        // A core seldom has a second work item.
        if (onlyStreams && loop.getLowerBound() == role->getBlock()->getArgument(0))
          return;
        bool waitsForLoads =
            engine == Engine::Load || (onlyStreams && llvm::none_of(loop.getOps<LoadOp>(), isLarge)) ||
            (!loop->hasAttr(kParallelAttr) && llvm::any_of(loop.getOps(), llvm::IsaPred<MultiplyOp, CollectOp>));
        if (waitsForLoads && !loop.getOps<LoadOp>().empty())
          loops.push_back(loop);
      });
      if (onlyStreams)
        loadFirst(role);
      if (loops.empty())
        continue;
      llvm::SmallSetVector<Value, 4> written = Footprint(role->getParentOp()).writes;
      int64_t spare = spareRegistersOf(role);
      for (scf::ForOp loop : loops)
        if (int64_t left = Prefetcher(loop, written).run(spare); !onlyStreams)
          spare = left;
      removeUnused(role.getRegion());
    }
  return success();
}

} // namespace tilec
