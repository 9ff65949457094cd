// Split-K, stream-K and the like.
//
// Work items run in waves, and the last wave may leave most cores idle. Each of its items is then cut into as many
// parts as there are cores for it, along the iterations of its reduction. A part stores its result in the workspace and
// counts itself. The part that arrives last joins them all, in their order, so the result does not depend on which that
// is; and it does the rest of the item. No core ever waits for another, so it does not matter how many are running.
#include "passes/launch/SplitReductions.h"

#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/launch/Parts.h"
#include "passes/tiling/Scans.h"

namespace tilec {
namespace {

struct Item {
  /// Null if each core runs one item.
  scf::ForOp workLoop;
  Block *body = nullptr;
  /// The reduction. Each loop goes on where the one before it ends, as those that were split at a mask do.
  SmallVector<scf::ForOp, 2> loops;
  SmallVector<CarriedReduction> reductions;
};

std::optional<Item> itemOf(LaunchOp launch, const Target &target) {
  Item item{.body = launch.getBody()};
  Value core = launch.getBody()->getArgument(0);
  if (!target.countsArrivals)
    return std::nullopt;
  for (scf::ForOp loop : launch.getOps<scf::ForOp>())
    if (loop->hasAttr(kParallelAttr) && loop.getLowerBound() == core) {
      // With any other use of its number, a core has temporaries of its own.
      if (!isHostIndex(loop.getUpperBound()) || !core.hasOneUse())
        return std::nullopt;
      item.workLoop = loop;
      item.body = loop.getBody();
    }
  for (Operation &op : *item.body) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (item.loops.empty()) {
      if (isStatement(&op))
        return std::nullopt;
      if (loop && llvm::any_of(loop.getResults(), isTile))
        item.loops.push_back(loop);
    } else if (scf::ForOp last = item.loops.back();
               loop && !isStatement(loop) && llvm::equal(loop.getInitArgs(), last.getResults()) &&
               llvm::all_of(last.getResults(), [](Value each) { return each.hasOneUse(); }) &&
               loop.getLowerBound() == last.getUpperBound() && loop.getStep() == last.getStep()) {
      item.loops.push_back(loop);
    }
  }
  if (item.loops.empty())
    return std::nullopt;
  // The producer cannot know which part will be the last, so it could not load for a later matmul.
  for (Operation *op = item.loops.front(); op; op = op->getNextNode())
    if (!llvm::is_contained(item.loops, dyn_cast<scf::ForOp>(op)) &&
        (multiplies(op) || (op->isBeforeInBlock(item.loops.back()) && !isPure(op))))
      return std::nullopt;
  std::optional<SmallVector<CarriedReduction>> reductions = reductionsOf(item.loops.front());
  auto isAlike = [&](scf::ForOp loop) { return reductionsOf(loop) == reductions && canBeCut(loop); };
  if (!reductions || !llvm::all_of(item.loops, isAlike))
    return std::nullopt;
  item.reductions = *reductions;
  return item;
}

class Splitter : Parts {
public:
  Splitter(LaunchOp launch, const Item &item, int64_t wave) : Parts(launch), launch(launch), item(item), wave(wave) {
    loops = item.loops;
    reductions = item.reductions;
  }

  void run(int64_t mostParts) {
    dealUnits(mostParts);
    cutLoops();
    SmallVector<Value> partials = partialResults();
    Operation *lastPartial =
        *llvm::max_element(llvm::map_to_vector(partials, [](Value each) { return each.getDefiningOp(); }),
                           [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
    auto rest = llvm::to_vector(llvm::make_pointer_range(
        llvm::make_range(std::next(lastPartial->getIterator()), item.body->without_terminator().end())));
    SmallVector<SmallVector<OpOperand *>> uses;
    for (Value partial : partials)
      uses.emplace_back(llvm::make_pointer_range(partial.getUses()));

    b.setInsertionPointAfter(lastPartial);
    auto finish = scf::IfOp::create(b, storeAndCount(partials), /*withElseRegion=*/false);
    b.setInsertionPoint(finish.thenYield());
    Value count = arith::SelectOp::create(b, isCut, parts, constant(0)), first = apply<arith::SubIOp>(slot, part);
    for (auto [joined, users] : llvm::zip(join(partials, first, count, mostParts), uses))
      for (OpOperand *use : users)
        use->set(joined);
    for (Operation *op : rest)
      op->moveBefore(finish.thenYield());
  }

private:
  /// A **unit** is an item of a full wave, or a part of one of the last wave.
  void dealUnits(int64_t mostParts) {
    Value items = item.workLoop ? beforeLaunch(item.workLoop.getUpperBound()) : launch.getCores();
    Value zero = constant(0), one = constant(1), room = constant(wave);
    items = apply<arith::MaxSIOp>(items, zero);
    Value inLastWave = divide(Division::Remainder, items, room), whole = apply<arith::SubIOp>(items, inLastWave);
    Value each = apply<arith::MinSIOp>(divide(Division::Floor, room, apply<arith::MaxSIOp>(inLastWave, one)),
                                       constant(mostParts));
    each = apply<arith::MaxSIOp>(each, one);
    slots = apply<arith::MulIOp>(inLastWave, each);
    Value units = apply<arith::AddIOp>(whole, slots),
          cores = item.workLoop ? apply<arith::MinSIOp>(units, room) : units;
    launch.getCoresMutable().assign(cores);
    if (item.workLoop) {
      item.workLoop.setUpperBound(units);
      item.workLoop.setStep(room);
    }

    Value unit = item.body->getArgument(0);
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(unit.getUses()));
    b.setInsertionPointToStart(item.body);
    slot = apply<arith::MaxSIOp>(apply<arith::SubIOp>(unit, whole), zero);
    counter = divide(Division::Truncate, slot, each);
    part = divide(Division::Remainder, slot, each);
    parts = arith::SelectOp::create(b, less(unit, whole), one, each);
    Value number = apply<arith::AddIOp>(apply<arith::MinSIOp>(unit, whole), counter);
    for (OpOperand *use : uses)
      use->set(number);
  }

  /// Gives whether this core is to finish the item.
  Value storeAndCount(ValueRange partials) {
    isCut = less(constant(1), parts);
    auto branch = scf::IfOp::create(b, b.getI1Type(), isCut, true, true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(branch.thenBlock());
    store(partials, slot, slots);
    Value counters = temporary(slots, {}, b.getI32Type());
    counters.getDefiningOp()->setAttr(kCountersAttr, b.getUnitAttr());
    scf::YieldOp::create(b, ArriveOp::create(b, counters, counter, parts).getResult());
    b.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(b, arith::ConstantIntOp::create(b, 1, 1).getResult());
    return branch.getResult(0);
  }

  LaunchOp launch;
  Item item;
  int64_t wave;
  /// How many places there are for parts; and of the unit at hand, its place and its item's counter.
  Value slots, slot, counter, isCut;
};

int64_t waveOf(LaunchOp launch, const Target &target) {
  return target.cores * (multiplies(launch) ? blocksPerCoreOf(*launch.getBody(), target) : kVectorItemsOfCore);
}

} // namespace

std::optional<SplittableLaunch> asSplittable(LaunchOp launch, const Target &target) {
  std::optional<Item> item = itemOf(launch, target);
  auto storesScan = [](scf::ForOp loop) { return isLoopOfScan(loop) && isStatement(loop); };
  if (!item && !multiplies(launch) && llvm::any_of(launch.getOps<scf::ForOp>(), storesScan))
    return SplittableLaunch{launch.getCores(), waveOf(launch, target)};
  if (!item)
    return std::nullopt;
  return SplittableLaunch{item->workLoop ? item->workLoop.getUpperBound() : launch.getCores(), waveOf(launch, target)};
}

LogicalResult splitReductions(KernelOp kernel, const Target &target) {
  for (LaunchOp launch : llvm::to_vector(kernel.getOps<LaunchOp>())) {
    int64_t mostParts = statementOf(launch) ? scheduleOf(launch, target).parts : 0;
    if (std::optional<Item> item = mostParts > 1 && launch.getCluster() == 1 ? itemOf(launch, target) : std::nullopt)
      Splitter(launch, *item, waveOf(launch, target)).run(mostParts);
  }
  return success();
}

} // namespace tilec
