// A nest of parallel loops becomes one list of work, of which core c of P takes items c, c + P, c + 2P and so on.
//
// The innermost loops whose bounds do not depend on each other form a box, whose items are numbered by arithmetic.
// Loops outside it make the nest ragged (a group's rows, say, come from tensor data). Every core **walks** those in
// full, doing only their index arithmetic, and keeps count of where its next item falls in the box at hand. So the list
// is found on the device, and is never written down.
#include "core/Signature.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/launch/Parts.h"
#include "passes/launch/PrivateMemory.h"
#include "passes/launch/WorkOrder.h"
#include "passes/program/FindParallelLoops.h"
#include "passes/tiling/Scans.h"

namespace tilec {
namespace {

/// What stays at the top of the kernel, outside every launch.
bool isDeclaration(Operation *op) {
  return isa<SizeOp, ArgumentOp, ScalarOp, RequireOp, TemporaryOp, ReshapeTensorOp, arith::ConstantOp>(op) ||
         (op->getNumResults() == 1 && isHostIndex(op->getResult(0)));
}

/// The ops of a block that `roots` need, the roots included, in their order.
SmallVector<Operation *> sliceOf(ArrayRef<Operation *> roots, function_ref<bool(Operation *)> include) {
  llvm::SetVector<Operation *> needed(llvm::from_range, roots);
  for (size_t i = 0; i < needed.size(); ++i)
    needed[i]->walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (Operation *source = operand.getDefiningOp();
            source && source->getBlock() == roots[0]->getBlock() && include(source))
          needed.insert(source);
    });
  SmallVector<Operation *> ordered(needed.begin(), needed.end());
  llvm::sort(ordered, [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
  return ordered;
}

/// Whether a statement is the first to need a long reduction.
bool startsLongReduction(Operation *statement, DenseSet<Operation *> &seen) {
  bool isFirst = false;
  for (Operation *op : sliceOf(statement, std::not_fn(isDeclaration)))
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && !isStatement(loop) && seen.insert(loop).second)
      isFirst |= rangeOf(loop.getInductionVar()).width() > tile::core::kLongRowBound;
  return isFirst;
}

/// Sorts the top-level statements into launches. Each parallel loop gets its own, unless it needs a value that only the
/// launch of an earlier statement can have; that, and all else, runs on one core. Only a launch's first reduction can
/// be split, so a long one starts a launch too.
SmallVector<SmallVector<Operation *>> groupStatements(KernelOp kernel, const Target &target) {
  SmallVector<SmallVector<Operation *>> groups;
  DenseSet<Operation *> reductions;
  auto isSpread = [](ArrayRef<Operation *> group) { return group.size() == 1 && group[0]->hasAttr(kParallelAttr); };
  for (Operation &statement : *kernel.getBody()) {
    if (!isStatement(&statement))
      continue;
    SmallVector<Operation *> group{&statement};
    Operation *earliest = &statement;
    for (Operation *op : sliceOf(&statement, std::not_fn(isDeclaration))) {
      if (op == &statement)
        break;
      Footprint footprint(op);
      if (!footprint.writes.empty() || llvm::any_of(footprint.reads, [&](Value tensor) {
            return isWrittenBetween(tensor, op, &statement) || Footprint(&statement).writes.contains(tensor);
          })) {
        earliest = op;
        statement.removeAttr(kParallelAttr);
        break;
      }
    }
    bool startsLaunch = target.countsArrivals && startsLongReduction(&statement, reductions);
    while (!groups.empty() && (!groups.back().back()->isBeforeInBlock(earliest) ||
                               (!startsLaunch && !isSpread(group) && !isSpread(groups.back())))) {
      group.insert(group.begin(), groups.back().begin(), groups.back().end());
      groups.pop_back();
    }
    groups.push_back(group);
  }
  return groups;
}

/// Whether computing a tile again for each item of work costs little.
bool isCheap(Operation *op) {
  return op->getNumRegions() == 0 && !isa<ReduceOp, ScanOp, SortRunsOp, MatmulOp, TemporaryOp>(op);
}

/// The parallel loop that is all that the body of `loop` does, if there is one.
scf::ForOp onlyInnerLoop(scf::ForOp loop) {
  scf::ForOp inner;
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (op.hasAttr(kParallelAttr) && !inner)
      inner = cast<scf::ForOp>(op);
    else if (!isCheap(&op) || isStatement(&op))
      return nullptr;
  }
  if (!inner)
    return nullptr;
  // Each item would read again what another may have written by then.
  Footprint footprint(inner);
  for (Operation &op : loop.getBody()->without_terminator())
    if (&op != inner &&
        llvm::any_of(Footprint(&op).reads, [&](Value tensor) { return footprint.writes.contains(tensor); }))
      return nullptr;
  return inner;
}

class LaunchFormer {
public:
  LaunchFormer(KernelOp kernel, const Target &target, ArrayRef<Operation *> statements)
      : target(target), schedule(scheduleOf(statements[0], target)), statements(statements), indices(kernel),
        b(statements[0]->getLoc(), statements.back()) {}

  LogicalResult form() {
    if (statements.size() == 1 && statements[0]->hasAttr(kParallelAttr))
      for (auto loop = cast<scf::ForOp>(statements[0]); loop; loop = onlyInnerLoop(loop))
        nest.push_back(loop);
    else
      warnOfSerialLoops();
    measureBox();
    cores = chooseCores();
    SmallVector<Operation *> slice = sliceOf(statements, std::not_fn(isDeclaration));
    b.setInsertionPointAfter(statements.back());
    auto launch = LaunchOp::create(b, cores, order.cluster, schedule.str());
    Block &body = launch.getRegion().emplaceBlock();
    Value core = body.addArgument(b.getI64Type(), b.getLoc());
    b.setInsertionPointToEnd(&body);
    for (Operation *op : slice)
      if (nest.empty() || op != nest[0])
        b.clone(*op, mapping);
    stride = cores;
    if (isChecked())
      checkWindows(core);
    if (!nest.empty())
      walk(0, core);
    return givePrivateTemporaries(launch);
  }

private:
  void warnOfSerialLoops() {
    for (Operation *op : statements)
      if (auto loop = dyn_cast<scf::ForOp>(op);
          loop && target.cores > 1 && !isLoopOfScan(loop) &&
          !provablyAtMost(loop.getUpperBound(), Linear(loop.getLowerBound()) + loop.getStep()))
        emitWarning(op->getLoc(),
                    "this loop runs on one core, since its iterations may depend on each other; if they do "
                    "not, use parallel_loop");
  }

  bool isChecked() const { return !nest.empty() && nest[0]->hasAttr(kParallelIfApartAttr); }

  /// Every core checks that each iteration's window lies after all the earlier ones. If not, the first does all the
  /// work.
  void checkWindows(Value core) {
    scf::ForOp window;
    nest[0].walk([&](scf::ForOp loop) { window = loop->hasAttr(kWindowAttr) ? loop : window; });
    auto bounds =
        llvm::map_to_vector(nest[0]->getOperands(), [&](Value each) { return mapping.lookupOrDefault(each); });
    auto check = [&](OpBuilder &, Location, Value index, ValueRange sofar) {
      IRMapping own = mapping;
      own.map(nest[0].getInductionVar(), index);
      for (Operation *op : sliceOf(nest[0].getBody()->findAncestorOpInBlock(*window), IndexBuilder::isMovable))
        if (IndexBuilder::isMovable(op))
          b.clone(*op, own);
      Value first = own.lookupOrDefault(window.getLowerBound()), end = own.lookupOrDefault(window.getUpperBound());
      Value overlaps = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, first, sofar[0]);
      scf::YieldOp::create(b, ValueRange{apply<arith::MaxSIOp>(sofar[0], end),
                                         arith::SelectOp::create(b, overlaps, indices.constant(0), sofar[1])});
    };
    Value areApart = scf::ForOp::create(b, bounds[0], bounds[1], bounds[2],
                                        ValueRange{indices.constant(INT64_MIN), indices.constant(1)}, check)
                         .getResult(1);
    isSerial = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, areApart, indices.constant(1));
    stride = arith::SelectOp::create(b, isSerial, indices.constant(1), cores);
    Value isIdle = arith::CmpIOp::create(b, arith::CmpIPredicate::sge, core, stride);
    outerEnd = arith::SelectOp::create(b, isIdle, bounds[0], bounds[1]);
  }

  void measureBox() {
    walked = isChecked() && nest.size() > 1 ? 1 : 0;
    auto fitsFrom = [&](size_t first) {
      return llvm::all_of(ArrayRef(nest).drop_front(first), [&](scf::ForOp loop) {
        return loop.getNumResults() == 0 && llvm::all_of(loop->getOperands(), [&](Value bound) {
                 return nest[first].isDefinedOutsideOfLoop(bound);
               });
      });
    };
    while (!fitsFrom(walked))
      ++walked;
  }

  /// The least of `limit` and what the host knows of an extent.
  Value limitedBy(Value limit, Value extent) {
    if (auto least = extent.getDefiningOp<arith::MinSIOp>())
      return limitedBy(limitedBy(limit, least.getLhs()), least.getRhs());
    return isHostIndex(extent) ? indices.min(limit, extent) : limit;
  }

  /// One core, or none where the host can tell that nothing would be stored, as at a tail that is empty.
  Value serialCores() {
    Value any = indices.constant(0);
    for (Operation *op : statements) {
      Value wanted = indices.constant(1);
      if (auto store = dyn_cast<StoreOp>(op))
        for (Value extent : store.getExtents())
          wanted = limitedBy(wanted, extent);
      any = indices.max(any, wanted);
    }
    return any;
  }

  Value chooseCores() {
    if (nest.empty())
      return serialCores();
    bool multiplies = tilec::multiplies(nest[0]), hasTemporaries = false;
    placeOnChip(nest[0], multiplies ? 0 : target.privateBytes);
    nest[0].walk([&](TemporaryOp op) { hasTemporaries |= !op->hasAttr(kOnChipAttr); });
    if (isChecked())
      schedule.cluster = 1;
    order = WorkOrder(ArrayRef(nest).drop_front(walked), multiplies, target, schedule);
    order.alternates &= walked == 0 && !isChecked();
    int64_t shares = multiplies ? target.matrixSharesPerCore * blocksPerCoreOf(*nest[0].getBody(), target)
                                : target.vectorSharesPerCore;
    bool hostCounts = walked == 0 && !isChecked() && llvm::all_of(nest, [](scf::ForOp loop) {
                        return llvm::all_of(loop->getOperands(), isHostIndex);
                      });
    // Each share walks the whole nest, and has its own temporaries.
    if (!hostCounts || hasTemporaries)
      shares = std::min<int64_t>(shares, 4);
    Value most = indices.constant(target.cores * shares);
    if (!hostCounts)
      return most;
    Value items = indices.constant(1);
    for (auto [level, loop] : llvm::enumerate(nest)) {
      Value span = indices.sub(indices.max(loop.getUpperBound(), loop.getLowerBound()), loop.getLowerBound());
      Value count = indices.max(indices.divide(Division::Ceil, span, loop.getStep()), indices.constant(0));
      Value cluster = indices.constant(level == order.clusteredLoop ? order.cluster : 1);
      items = indices.mul(items, indices.mul(indices.divide(Division::Ceil, count, cluster), cluster));
    }
    // So many items that are not tiny cannot outnumber the cores that a launch may have.
    coreForEachItem = !multiplies && shares >= kManyShares &&
                      (provablyAtMost(items, tile::core::kOrdinaryBound) ||
                       nest.back()
                           .walk([](StoreOp store) {
                             return tileType(store.getSource()).getNumElements() >= 256 ? WalkResult::interrupt()
                                                                                        : WalkResult::advance();
                           })
                           .wasInterrupted());
    return coreForEachItem ? items : indices.min(items, most);
  }

  template <typename OpType> Value apply(Value lhs, Value rhs) { return b.createOrFold<OpType>(lhs, rhs); }
  Value divide(Division kind, Value lhs, Value rhs) { return b.createOrFold<DivideOp>(kind, lhs, rhs); }

  static bool computesTile(Operation &op) { return llvm::any_of(op.getResults(), isTile); }

  /// Copies the indices, or the tiles, that a loop of the nest computes around the next one.
  void copyAround(size_t level, bool tiles) {
    for (Operation &op : nest[level].getBody()->without_terminator())
      if (&op != nest[level + 1] && computesTile(op) == tiles)
        b.clone(op, mapping);
  }

  /// Returns where the core's next item falls, counted from the end of this loop's work.
  Value walk(size_t level, Value next) {
    if (level == walked)
      return runBox(next);
    scf::ForOp original = nest[level];
    auto operands =
        llvm::map_to_vector(original->getOperands(), [&](Value value) { return mapping.lookupOrDefault(value); });
    operands[1] = level == 0 && outerEnd ? outerEnd : operands[1];
    operands.push_back(next);
    auto loop = scf::ForOp::create(b, operands[0], operands[1], operands[2], ArrayRef(operands).drop_front(3));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(loop.getBody());
    mapping.map(original.getBody()->getArguments(), loop.getBody()->getArguments().drop_back());
    if (level + 1 < nest.size()) {
      copyAround(level, /*tiles=*/false);
    } else if (original.getNumResults()) {
      for (Operation *op : sliceOf(original.getBody()->getTerminator(), [](Operation *) { return true; }))
        if (!isa<scf::YieldOp>(op))
          b.clone(*op, mapping);
    }
    auto yielded =
        llvm::map_to_vector(original.getYieldedValues(), [&](Value value) { return mapping.lookupOrDefault(value); });
    yielded.push_back(walk(level + 1, loop.getRegionIterArgs().back()));
    scf::YieldOp::create(b, yielded);
    loop->setAttr(kParallelAttr, b.getUnitAttr());
    return loop.getResults().back();
  }

  /// A loop's index at one of its iterations. What was known of its range is stated again where proofs would miss it.
  Value indexAt(scf::ForOp loop, Value position) {
    Value step = mapping.lookupOrDefault(loop.getStep());
    Wide last = rangeOf(loop.getInductionVar()).width() / std::max<Wide>(rangeOf(loop.getStep()).least, 1);
    if (last < rangeOf(position).greatest)
      position = apply<arith::MinSIOp>(position, indices.constant(static_cast<int64_t>(last)));
    return apply<arith::AddIOp>(mapping.lookupOrDefault(loop.getLowerBound()), apply<arith::MulIOp>(position, step));
  }

  Value runBox(Value next) {
    MutableArrayRef<scf::ForOp> box = MutableArrayRef(nest).drop_front(walked);
    auto mapped = [&](Value value) { return mapping.lookupOrDefault(value); };
    SmallVector<Value> counts;
    Value items = indices.constant(1);
    for (scf::ForOp loop : box) {
      Value first = mapped(loop.getLowerBound()),
            end = loop == nest[0] && outerEnd ? outerEnd : mapped(loop.getUpperBound());
      // The distance to an end that is far below the start would wrap.
      Value span = isZeroInteger(first) ? end : apply<arith::SubIOp>(apply<arith::MaxSIOp>(end, first), first);
      counts.push_back(
          apply<arith::MaxSIOp>(divide(Division::Ceil, span, mapped(loop.getStep())), indices.constant(0)));
      Value cluster = indices.constant(counts.size() == order.clusteredLoop + 1 ? order.cluster : 1);
      items =
          apply<arith::MulIOp>(items, apply<arith::MulIOp>(divide(Division::Ceil, counts.back(), cluster), cluster));
    }
    // A launch with no cores never runs, but a step must still be positive.
    auto work = scf::ForOp::create(b, next, items, isZeroInteger(cores) ? indices.constant(1) : stride);
    work->setAttr(kParallelAttr, b.getUnitAttr());
    b.setInsertionPointToStart(work.getBody());
    WorkOrder::Place place = order.placeOf(b, work.getInductionVar(), counts, items, cores);
    for (LoadOp load : order.sharedLoads)
      load->setAttr(kSharedAttr, b.getUnitAttr());
    for (auto [loop, position] : llvm::zip(box, place.positions))
      mapping.map(loop.getInductionVar(), indexAt(loop, position));
    for (size_t level = walked; level + 1 < nest.size(); ++level)
      copyAround(level, /*tiles=*/false);
    for (size_t level = 0; level + 1 < nest.size(); ++level)
      copyAround(level, /*tiles=*/true);
    for (Operation &op : nest.back().getBody()->without_terminator())
      b.clone(op, mapping);
    if (place.isReal)
      work.walk([&](StoreOp store) {
        if (store.getBefore())
          return;
        b.setInsertionPoint(store);
        store->moveBefore(scf::IfOp::create(b, place.isReal, /*withElseRegion=*/false).thenYield());
        if (auto fetch = store.getSource().getDefiningOp<StoreOp>())
          fetch->moveBefore(store);
      });
    if (isSerial) {
      b.setInsertionPoint(work.getBody()->getTerminator());
      b.setInsertionPoint(scf::IfOp::create(b, isSerial, /*withElseRegion=*/false).thenYield());
      MeetOp::create(b);
    }
    b.setInsertionPointAfter(work);
    // With no loop, nothing is computed ahead of it and kept in registers, and every load starts at once.
    if (coreForEachItem) {
      work.getInductionVar().replaceAllUsesWith(next);
      work->getBlock()->getOperations().splice(work->getIterator(), work.getBody()->getOperations(),
                                               work.getBody()->begin(), std::prev(work.getBody()->end()));
      work.erase();
    }
    Value behind = apply<arith::SubIOp>(next, items);
    return apply<arith::SubIOp>(behind, apply<arith::MulIOp>(divide(Division::Floor, behind, stride), stride));
  }

  /// Moves the tensors that the launch declares out of it. Each core gets its own slice of a temporary.
  LogicalResult givePrivateTemporaries(LaunchOp launch) {
    b.setInsertionPoint(launch);
    DenseSet<Value> sliced;
    WalkResult result = launch.walk([&](Operation *op) {
      if (!isa<TemporaryOp, ReshapeTensorOp>(op))
        return WalkResult::advance();
      op->moveBefore(launch);
      auto reshape = dyn_cast<ReshapeTensorOp>(op);
      if (nest.empty() || op->hasAttr(kOnChipAttr) || (reshape && !sliced.contains(reshape.getSource())))
        return WalkResult::advance();
      if (reshape && !provablyEqual(indices.product(reshape.getSizes()),
                                    indices.product(sizesOf(reshape.getSource()).drop_front()))) {
        emitError(op->getLoc(), "a reshape of a temporary that is declared in a loop must keep all its elements");
        return WalkResult::interrupt();
      }
      Value tensor = op->getResult(0);
      SmallVector<int64_t> shape(shapeOf(tensor));
      shape.insert(shape.begin(), ShapedType::kDynamic);
      tensor.setType(GlobalType::get(b.getContext(), shape, elementOf(tensor)));
      op->insertOperands(reshape ? 1 : 0, cores);
      sliced.insert(tensor);
      return WalkResult::advance();
    });
    for (Value tensor : sliced)
      for (Operation *user : llvm::to_vector(tensor.getUsers()))
        addCoreAxis(user, launch.getBody()->getArgument(0));
    return failure(result.wasInterrupted());
  }

  void addCoreAxis(Operation *user, Value core) {
    auto withCore = [&](Access access) {
      access.offsets.insert(access.offsets.begin(), core);
      access.starts.insert(access.starts.begin(), nullptr);
      access.extents.insert(access.extents.begin(), indices.unlimited());
      for (int64_t &axis : llvm::concat<int64_t>(access.axes, access.zeroedAxes, MutableArrayRef(access.indexedAxis)))
        axis += axis >= 0;
      return access;
    };
    OpBuilder builder(user);
    if (isa<ReadOp>(user)) {
      user->insertOperands(1, core);
    } else if (auto load = dyn_cast<LoadOp>(user)) {
      load.replaceAllUsesWith(withCore(Access(load)).load(builder, load.getLoc(), shapeOf(load)).getResult());
      load.erase();
    } else if (auto store = dyn_cast<StoreOp>(user)) {
      store->replaceAllUsesWith(
          withCore(Access(store)).store(builder, store.getLoc(), store.getSource(), store.getAdd()));
      store.erase();
    }
  }

  const Target &target;
  tile::core::Schedule schedule;
  ArrayRef<Operation *> statements;
  IndexBuilder indices;
  ImplicitLocOpBuilder b;
  IRMapping mapping;
  SmallVector<scf::ForOp> nest;
  /// How many loops of the nest are outside its box.
  size_t walked = 0;
  WorkOrder order;
  bool coreForEachItem = false;
  /// How many there are, and how many of them take work.
  Value cores, stride;
  /// For a loop that is checked: whether its iterations overlap after all, and its end as this core sees it.
  Value isSerial, outerEnd;
};

} // namespace

LogicalResult formLaunches(KernelOp kernel, const Target &target) {
  for (ArrayRef<Operation *> statements : groupStatements(kernel, target))
    if (failed(LaunchFormer(kernel, target, statements).form()))
      return failure();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
    if (!isa<LaunchOp>(op) && !isDeclaration(&op))
      op.erase();
  removeUnused(kernel.getRegion());
  return success();
}

} // namespace tilec
