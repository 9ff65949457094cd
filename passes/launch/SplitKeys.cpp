// Attention for one token has few work items, each with a long list of keys. Here its nest of loops becomes two. In the
// first, every item's keys are cut into parts that store their sums and peaks. The second joins those in a fixed order
// and does the rest. It is tiled like any other statement, so the join is spread over the cores too.
#include "passes/launch/SplitKeys.h"

#include "passes/Passes.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/analysis/Signature.h"
#include "passes/launch/Parts.h"

namespace tilec {
namespace {

struct Nest {
  /// From the outside in. The host knows their bounds.
  SmallVector<scf::ForOp> around;
  scf::ForOp softmax;
  SmallVector<CarriedReduction> reductions;
};

bool carriesTiles(Operation &op) { return isa<scf::ForOp>(op) && llvm::any_of(op.getResults(), isTile); }

std::optional<Nest> nestOf(Operation *statement) {
  Nest nest;
  for (Operation *op = statement; !nest.softmax;) {
    auto loop = dyn_cast_or_null<scf::ForOp>(op);
    if (!loop || loop.getNumResults() > 0 || !llvm::all_of(loop->getOperands(), isHostIndex))
      return std::nullopt;
    nest.around.push_back(loop);
    auto body = loop.getBody()->without_terminator();
    auto first = llvm::find_if(body, [](Operation &each) { return isStatement(&each) || carriesTiles(each); });
    if (first == body.end() ||
        llvm::any_of(llvm::make_range(body.begin(), first), [](Operation &each) { return multiplies(&each); }))
      return std::nullopt;
    op = &*first;
    if (!isStatement(op))
      nest.softmax = cast<scf::ForOp>(op);
    else if (op->getNextNode() != loop.getBody()->getTerminator())
      return std::nullopt;
  }
  // All the parts run before any item's stores.
  Footprint footprint(statement);
  auto isWritten = [&](Value tensor) { return footprint.writes.contains(tensor); };
  auto isLikeFirst = [&](Value tile) {
    return tileType(tile).hasStaticShape() && shapeOf(tile).size() == shapeOf(nest.softmax.getResult(0)).size();
  };
  std::optional<SmallVector<CarriedReduction>> reductions = reductionsOf(nest.softmax);
  if (!reductions || llvm::none_of(*reductions, [](const CarriedReduction &each) { return each.peak; }) ||
      !multiplies(nest.softmax) || !canBeCut(nest.softmax) || !llvm::all_of(nest.softmax.getResults(), isLikeFirst) ||
      llvm::any_of(footprint.reads, isWritten))
    return std::nullopt;
  nest.reductions = *reductions;
  return nest;
}

Value iterationsOf(IndexBuilder &indices, scf::ForOp loop) {
  Value first = loop.getLowerBound();
  return indices.divide(Division::Ceil, indices.sub(indices.max(loop.getUpperBound(), first), first), loop.getStep());
}

Value itemsOf(IndexBuilder &indices, const Nest &nest) {
  return indices.product(
      llvm::map_to_vector(nest.around, [&](scf::ForOp loop) { return iterationsOf(indices, loop); }));
}

/// What the host knows that an index cannot exceed; or null.
Value limitOf(IndexBuilder &indices, Value index) {
  Operation *op = index.getDefiningOp();
  if (isHostIndex(index) || !isa_and_nonnull<arith::MinSIOp, arith::MaxSIOp>(op))
    return isHostIndex(index) ? index : Value();
  Value lhs = limitOf(indices, op->getOperand(0)), rhs = limitOf(indices, op->getOperand(1));
  if (lhs && rhs)
    return indices.rebuild(op, {lhs, rhs});
  return isa<arith::MaxSIOp>(op) ? Value() : lhs ? lhs : rhs;
}

class KeySplitter : Parts {
public:
  KeySplitter(const Nest &nest, IndexBuilder &indices, int64_t mostParts)
      : Parts(nest.around.front()), nest(nest), indices(indices), mostParts(mostParts) {
    reductions = nest.reductions;
  }

  void run(const Target &target) {
    Value one = indices.constant(1), items = indices.max(itemsOf(indices, nest), indices.constant(0));
    Value each = indices.divide(Division::Floor, indices.constant(partsWantedBy(target)), indices.max(items, one));
    parts = indices.max(indices.min(each, indices.constant(mostParts)), one);
    Value item = indices.constant(0);
    for (scf::ForOp loop : nest.around) {
      Value passed = indices.sub(loop.getInductionVar(), loop.getLowerBound());
      item = indices.add(indices.mul(item, iterationsOf(indices, loop)),
                         indices.divide(Division::Floor, passed, loop.getStep()));
    }
    firstSlot = indices.mul(item, parts);
    storeParts(indices.mul(items, parts));
    joinParts();
  }

private:
  void storeParts(Value slots) {
    IRMapping copies;
    b.setInsertionPoint(work);
    Operation *copy = b.clone(*work, copies);
    for (scf::ForOp loop : nest.around)
      copies.lookup(loop.getOperation())->setAttr(kParallelAttr, b.getUnitAttr());
    auto softmax = cast<scf::ForOp>(copies.lookup(nest.softmax.getOperation()));
    Block &body = *softmax->getBlock();
    while (softmax->getNextNode() != body.getTerminator())
      body.getTerminator()->getPrevNode()->erase();
    auto all = llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
    b.setInsertionPoint(body.getTerminator());
    auto ofParts = scf::ForOp::create(b, indices.constant(0), parts, indices.constant(1));
    ofParts->setAttr(kParallelAttr, b.getUnitAttr());
    for (Operation *op : all)
      op->moveBefore(ofParts.getBody()->getTerminator());

    part = ofParts.getInductionVar();
    loops = {softmax};
    cutLoops();
    b.setInsertionPoint(ofParts.getBody()->getTerminator());
    Operation *original = std::exchange(work, copy);
    store(softmax.getResults(), apply<arith::AddIOp>(copies.lookupOrDefault(firstSlot), part), slots);
    work = original;
  }

  void joinParts() {
    b.setInsertionPoint(nest.softmax);
    auto all = llvm::map_to_vector(stored, [&](Value tensor) -> Value {
      SmallVector<int64_t> shape(shapeOf(tensor));
      shape[0] = mostParts;
      return slotsOf(tensor, firstSlot, parts).load(b, b.getLoc(), shape);
    });
    auto reduce = [&](Value tile, ReduceKind kind) {
      SmallVector<int64_t> shape(shapeOf(tile));
      shape[0] = 1;
      return ReduceOp::create(b, tileType(tile).clone(shape), kind, tile, 0, parts);
    };
    for (auto [result, tile, reduction] : llvm::zip(nest.softmax.getResults(), all, reductions)) {
      if (std::optional<unsigned> peak = reduction.peak)
        tile = rescale(reduction, tile, all[*peak], reduce(all[*peak], ReduceKind::Max));
      result.replaceAllUsesWith(ReshapeOp::create(b, result.getType(), reduce(tile, reduction.kind)));
    }
    nest.softmax.erase();
  }

  Nest nest;
  IndexBuilder &indices;
  int64_t mostParts;
  /// That of the item at hand, in the original nest.
  Value firstSlot;
};

SmallVector<Nest> nestsOf(KernelOp kernel) {
  SmallVector<Nest> nests;
  for (scf::ForOp loop : kernel.getOps<scf::ForOp>())
    if (std::optional<Nest> nest = nestOf(loop); nest && statementOf(loop))
      nests.push_back(*nest);
  return nests;
}

} // namespace

std::map<size_t, KeyLoop> keyLoopsOf(KernelOp kernel) {
  IndexBuilder indices(kernel);
  std::map<size_t, KeyLoop> found;
  for (Nest &nest : nestsOf(kernel)) {
    unsigned peak = *llvm::find_if(nest.reductions, [](const CarriedReduction &each) { return each.peak; })->peak;
    KeyLoop loop{.items = hostExprOf(itemsOf(indices, nest)),
                 .rows = tileType(nest.softmax.getResult(peak)).getNumElements()};
    if (Value end = limitOf(indices, nest.softmax.getUpperBound()), step = nest.softmax.getStep();
        end && isHostIndex(step))
      loop.iterations = hostExprOf(indices.divide(Division::Ceil, end, step));
    found.emplace(*statementOf(nest.softmax), loop);
  }
  return found;
}

LogicalResult splitKeys(KernelOp kernel, const Target &target) {
  IndexBuilder indices(kernel);
  bool hasSplit = false;
  for (const Nest &nest : nestsOf(kernel))
    if (int64_t mostParts = scheduleOf(nest.softmax, target).split; mostParts > 1) {
      KeySplitter(nest, indices, mostParts).run(target);
      hasSplit = true;
    }
  return hasSplit ? simplifyIndices(kernel, target) : success();
}

} // namespace tilec
