#include "passes/launch/WorkOrder.h"

#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"

namespace tilec {
namespace {

constexpr int64_t kBandRows = 16, kNarrowOperand = int64_t{128} * 64;

/// The ops that depend on a loop's index through their operands.
DenseSet<Operation *> dependentsOf(scf::ForOp loop) {
  llvm::SetVector<Operation *> found(llvm::from_range, loop.getInductionVar().getUsers());
  for (size_t i = 0; i < found.size(); ++i) {
    Operation *op = isa<scf::YieldOp>(found[i]) ? found[i]->getParentOp() : found[i];
    found.insert_range(op->getUsers());
    if (auto inner = dyn_cast<scf::ForOp>(op))
      for (Value argument : inner.getRegionIterArgs())
        found.insert_range(argument.getUsers());
  }
  return {found.begin(), found.end()};
}

/// Whether the path through the body may differ with a loop's index.
bool steersControl(scf::ForOp loop, scf::ForOp innermost) {
  DenseSet<Operation *> dependents = dependentsOf(loop);
  auto steers = [&](Operation *op) {
    auto controls = op->getOperands().take_front(isa<scf::ForOp>(op) ? 3 : isa<scf::IfOp>(op) ? 1 : 0);
    bool varies = llvm::any_of(controls, [&](Value value) {
      auto argument = dyn_cast<BlockArgument>(value);
      if (loop.isDefinedOutsideOfLoop(value))
        return false;
      if (argument && argument.getArgNumber() == 0)
        return value == loop.getInductionVar();
      // What a loop or a branch carries is not followed one value at a time.
      return argument || value.getDefiningOp()->getNumRegions() || dependents.contains(value.getDefiningOp());
    });
    return varies ? WalkResult::interrupt() : WalkResult::advance();
  };
  return innermost.getBody()->walk(steers).wasInterrupted();
}

bool mayBeFewAndOdd(scf::ForOp loop) {
  constexpr int64_t few = 4;
  std::optional<APInt> count = loop.getStaticTripCount();
  return (!count || (*count)[0]) &&
         provablyAtMost(loop.getUpperBound(), Linear(loop.getLowerBound()) + Linear(loop.getStep()) * few);
}

bool canCluster(scf::ForOp innermost, const Target &target) {
  Footprint footprint(innermost);
  return target.maxClusterSize >= 2 && target.cores % 2 == 0 && scheduleOf(innermost, target).stages != 1 &&
         llvm::none_of(footprint.reads, [&](Value tensor) { return footprint.writes.contains(tensor); });
}

} // namespace

WorkOrder::WorkOrder(ArrayRef<scf::ForOp> box, bool multiplies, const Target &target, tile::core::Schedule chosen)
    : schedule(std::move(chosen)) {
  if (!multiplies || box.empty())
    return;
  alternates = target.matrixSharesPerCore == 1 && steersControl(box.back(), box.back());
  if (alternates)
    return;
  if (box.size() >= 2)
    band = schedule.band ? schedule.band : kBandRows;
  // The parts of a reduction differ in what they load.
  if (schedule.parts > 1)
    return;
  if (target.pairsCores)
    choosePair(box, target);
  else
    chooseCluster(box, target);
}

/// A pair lies along a loop on which no right operand depends, and each of its cores loads half of those.
void WorkOrder::choosePair(ArrayRef<scf::ForOp> box, const Target &target) {
  scf::ForOp innermost = box.back();
  int64_t asked = schedule.cluster;
  SmallVector<LoadOp> loads;
  bool possible = canCluster(innermost, target), onlyLoads = true;
  innermost.walk([&](MatmulOp op) {
    if (hintOf(op, 0))
      asked = asksForPair(op, target) ? 2 : 1;
    auto load = op.getB().getDefiningOp<LoadOp>();
    possible &=
        load && !load.getIndices() && instructionOf(op, target) && shapeOf(op)[1] % (2 * target.columnMultiple) == 0;
    onlyLoads &= op.getA().getDefiningOp<LoadOp>() != nullptr;
    loads.push_back(load);
  });
  if (!possible || asked == 1 || (!asked && (!onlyLoads || box.size() < 2)))
    return;
  for (size_t level = box.size(); level-- > 0;) {
    scf::ForOp loop = box[level];
    DenseSet<Operation *> dependents = dependentsOf(loop);
    // An odd count wastes an item, and nothing can be said of counts that come from data.
    if ((!asked && !llvm::all_of(loop->getOperands(), isHostIndex)) || steersControl(loop, innermost) ||
        provablyAtMost(loop.getUpperBound(), Linear(loop.getLowerBound()) + loop.getStep()) ||
        llvm::any_of(loads, [&](LoadOp load) { return dependents.contains(load); }))
      continue;
    cluster = 2;
    clusteredLoop = level;
    sharedLoads = loads;
    return;
  }
}

void WorkOrder::chooseCluster(ArrayRef<scf::ForOp> box, const Target &target) {
  int64_t wanted = schedule.cluster ? schedule.cluster : box.size() >= 2 ? 2 : 1;
  if (wanted < 2 || !canCluster(box.back(), target))
    return;
  int64_t most = 0;
  bool isChained = false;
  box.back()->walk([&](MatmulOp op) { isChained |= comesFromProduct(op.getA()); });
  for (size_t level = box.size() - std::min<size_t>(box.size(), 2); level < box.size(); ++level) {
    scf::ForOp loop = box[level], innermost = box.back();
    // An odd count wastes an item, and nothing can be said of counts that come from data.
    if (!llvm::all_of(loop->getOperands(), isHostIndex) || steersControl(loop, innermost) ||
        (!schedule.cluster && mayBeFewAndOdd(loop)))
      continue;
    DenseSet<Operation *> dependents = dependentsOf(loop);
    SmallVector<LoadOp> loads;
    int64_t bits = 0;
    innermost.walk([&](LoadOp load) {
      if (dependents.contains(load) || load.getIndices() || llvm::none_of(load->getUsers(), llvm::IsaPred<MatmulOp>))
        return;
      loads.push_back(load);
      bits += load.getType().getNumElements() * storageBits(elementOf(load));
    });
    // A narrow head's softmax takes longer than its loads, so a pair would only keep each other waiting.
    auto isNarrow = [](LoadOp load) { return load.getType().getNumElements() <= kNarrowOperand; };
    if (!schedule.cluster && isChained && llvm::all_of(loads, isNarrow))
      continue;
    if (bits > most) {
      most = bits;
      cluster = 2;
      clusteredLoop = level;
      sharedLoads = loads;
    }
  }
}

WorkOrder::Place WorkOrder::placeOf(ImplicitLocOpBuilder &b, Value item, SmallVector<Value> counts, Value items,
                                    Value cores) const {
  auto constant = [&](int64_t value) -> Value { return arith::ConstantIntOp::create(b, value, 64); };
  auto plus = [&](Value lhs, Value rhs) { return b.createOrFold<arith::AddIOp>(lhs, rhs); };
  auto minus = [&](Value lhs, Value rhs) { return b.createOrFold<arith::SubIOp>(lhs, rhs); };
  auto times = [&](Value lhs, Value rhs) { return b.createOrFold<arith::MulIOp>(lhs, rhs); };
  auto least = [&](Value lhs, Value rhs) { return b.createOrFold<arith::MinSIOp>(lhs, rhs); };
  // These bounds hold anyway. Stated, they can be proved, which saves checks in divisions and copies.
  auto atLeast = [&](Value value, int64_t bound) { return b.createOrFold<arith::MaxSIOp>(value, constant(bound)); };
  auto divide = [&](Value lhs, Value rhs) {
    lhs = atLeast(lhs, 0);
    rhs = atLeast(rhs, 1);
    return std::pair(b.createOrFold<DivideOp>(Division::Truncate, lhs, rhs),
                     b.createOrFold<DivideOp>(Division::Remainder, lhs, rhs));
  };

  if (alternates) {
    auto [round, core] = divide(item, cores);
    Value first = minus(item, core), last = minus(least(plus(first, cores), items), constant(1));
    Value isOdd = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, divide(round, constant(2)).second, constant(0));
    item = arith::SelectOp::create(b, isOdd, minus(last, core), item);
  }
  Value rank, realCount;
  if (cluster > 1) {
    std::tie(item, rank) = divide(item, constant(cluster));
    realCount = counts[clusteredLoop];
    counts[clusteredLoop] = divide(plus(realCount, constant(cluster - 1)), constant(cluster)).first;
  }

  Place place{SmallVector<Value>(counts.size())};
  size_t left = counts.size();
  auto take = [&](Value count, bool isLast) {
    Value position = item;
    if (!isLast)
      std::tie(item, position) = divide(item, count);
    return position;
  };
  if (band) {
    Value rows = counts[left - 2], columns = counts[left - 1];
    Value height = constant(llvm::divideCeil(band, clusteredLoop == left - 2 ? cluster : 1));
    auto [number, within] = divide(take(times(rows, columns), left == 2), times(height, columns));
    Value firstRow = times(number, height);
    auto [column, row] = divide(within, least(height, minus(rows, firstRow)));
    place.positions[--left] = column;
    place.positions[--left] = plus(firstRow, row);
  }
  for (; left > 0; --left)
    place.positions[left - 1] = take(counts[left - 1], left == 1);

  if (cluster > 1) {
    Value &position = place.positions[clusteredLoop];
    position = plus(times(position, constant(cluster)), rank);
    place.isReal = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, position, realCount);
    position = least(position, minus(realCount, constant(1)));
  }
  for (Value &position : place.positions)
    position = atLeast(position, 0);
  return place;
}

} // namespace tilec
