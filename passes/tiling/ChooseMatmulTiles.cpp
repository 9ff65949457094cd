// Each axis of a matmul starts as large as the instruction and the schedule allow. While the tiles that are live
// together do not fit, one axis is halved: the one whose halving repeats the least work. Halving the columns of
// attention's result, say, has every score computed twice, and halving its rows does not.
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Liveness.h"
#include "passes/analysis/Schedules.h"
#include "passes/tiling/Axes.h"

#include <deque>
#include <numeric>

namespace tilec {
namespace {

/// What the matmuls on an axis allow of its hardware size, and what the user asked for.
struct Limits {
  int64_t multiple = 1, most = kUnlimited, preferred = kUnlimited, hinted = 0;
  /// How much of the axis the registers are to hold at once, in one piece or several.
  int64_t held = kUnlimited;

  void narrow(int64_t multipleOf, int64_t atMost, int64_t hint) {
    multiple = std::lcm(multiple, multipleOf);
    most = std::min(most, atMost);
    hinted = hint ? hint : hinted;
  }
};

int64_t sizeWithin(const Axis &axis, const Limits &limits) {
  auto roundUp = [](int64_t size, int64_t multiple) { return static_cast<int64_t>(llvm::alignTo(size, multiple)); };
  int64_t step = std::lcm(limits.multiple, axis.stepMultiple);
  int64_t most = std::max<int64_t>(std::min(limits.most, limits.held) / step, 1) * step;
  if (limits.hinted)
    most = std::min(most, roundUp(std::min(limits.hinted, most), step));
  if (axis.bound <= most)
    return roundUp(axis.bound, limits.multiple);
  if (!limits.hinted)
    most = std::min(most, roundUp(std::min(limits.preferred, most), step));
  // Even pieces waste the least.
  return axis.isStatic && !limits.hinted
             ? roundUp(llvm::divideCeil(axis.bound, llvm::divideCeil(axis.bound, most)), step)
             : most;
}

int64_t heldSizeOf(const Axis *axis) { return axis->keepsPieces ? axis->bound : std::max<int64_t>(axis->tile, 1); }

/// Whether an operand is loaded before the innermost loop that carries the matmul's results, and so just once for it.
bool outlastsIterations(Value operand, MatmulOp op) {
  auto loop = op->getParentOfType<scf::ForOp>();
  return loop && llvm::any_of(loop.getResults(), isTile) && operand.getDefiningOp<LoadOp>() &&
         loop.isDefinedOutsideOfLoop(operand);
}

/// Adds what a carried tile becomes in its loop, if matmuls are only added to it.
bool addKeptSum(BlockArgument carried, DenseSet<Value> &kept) {
  auto loop = cast<scf::ForOp>(carried.getOwner()->getParentOp());
  DenseSet<Value> chain;
  for (Value sum = carried; sum.hasOneUse();) {
    OpOperand &use = *sum.use_begin();
    chain.insert(sum);
    if (&use == loop.getTiedLoopYieldedValue(carried) && sum != carried) {
      kept.insert_range(chain);
      return true;
    }
    auto inner = dyn_cast<scf::ForOp>(use.getOwner());
    if (inner ? !addKeptSum(inner.getTiedLoopRegionIterArg(&use), chain) : !accumulatedBy(use.getOwner()))
      return false;
    sum = inner ? inner.getTiedLoopResult(&use) : use.getOwner()->getResult(0);
  }
  return false;
}

/// The matmuls of one component, whose tiles are computed together.
class Chooser {
public:
  Chooser(KernelOp kernel, const Axes &axes, const Target &target, ArrayRef<MatmulOp> matmuls,
          const DenseSet<Value> &inRegisters)
      : kernel(kernel), axes(axes), target(target), matmuls(matmuls), inRegisters(inRegisters) {
    for (Value tile : axes.tiles())
      if (auto carried = dyn_cast<BlockArgument>(tile); carried && target.sumBytes && !keptSums.contains(tile))
        addKeptSum(carried, keptSums);
  }

  void run() {
    for (Large large : {Large::DepthsAndColumns, Large::Columns, Large::None}) {
      choose(target.spareBufferBytes > 0 ? large : Large::None);
      if (!hasLargeOperands || bufferBytes() <= target.bufferBytes + target.spareBufferBytes)
        break;
    }
    if (!target.hasLoadRole)
      shareCoreIfChained();
    if (target.maxRingDepth > 1)
      for (MatmulOp op : matmuls)
        fitBuffers(op);
  }

  /// Of the operands that are loaded, and of those that are computed. A left one of those may stay in registers.
  std::array<int64_t, 2> bytesOfStep(MatmulOp op) const {
    auto [rows, depth, columns] = axes.ofMatmul(op);
    std::array<int64_t, 2> bytes{};
    auto add = [&](Axis *axis, Value operand, Value scale) {
      int64_t line = depth->tile * storageBits(elementOf(operand)) / 8;
      bytes[!operand.getDefiningOp<LoadOp>()] +=
          (axis ? axis->tile : 1) * (line + (scale ? depth->tile / scaleBlockOf(elementOf(scale)) : 0));
    };
    add(columns, op.getB(), op.getScaleB());
    const MatrixInstruction *instruction = instructionOf(op, target);
    if (!instruction || !instruction->leftInRegisters || op.getA().getDefiningOp<LoadOp>())
      add(rows, op.getA(), op.getScaleA());
    return bytes;
  }

  /// Shortens a matmul's step along K, or failing that narrows its tile. Returns false if neither can be done.
  bool shrink(MatmulOp op) {
    auto [rows, depth, columns] = axes.ofMatmul(op);
    return halve(depth) || (columns && halve(columns));
  }

private:
  /// The axes that may be longer than usual, if the buffers have room for that.
  enum class Large : uint8_t { DepthsAndColumns, Columns, None };

  /// Warps that load for themselves meet at every slot, so they all do the vector work between two matmuls at once.
  /// Two smaller blocks keep out of step.
  void shareCoreIfChained() {
    auto isChained = [](MatmulOp op) { return comesFromProduct(op.getA()); };
    Axis *rows = axes.ofMatmul(matmuls[0])[0];
    if (!rows || limits[rows].hinted || llvm::none_of(matmuls, isChained) ||
        llvm::any_of(matmuls, [&](MatmulOp op) { return axes.ofMatmul(op)[1]->isSplit(); }) || rows->uses != Axis::Rows)
      return;
    int64_t before = std::exchange(limits[rows].most, target.rowMultiple);
    applyLimits();
    DenseSet<Value> seen;
    int64_t bytes = 0;
    for (MatmulOp op : matmuls)
      for (Value operand : {op.getA(), op.getB()})
        if (!comesFromProduct(operand) && seen.insert(operand).second)
          bytes += bytesOf(operand) * (outlastsIterations(operand, op) ? 1 : 2);
    if (2 * peakBytes() > registerBytes() || 2 * bytes > target.bufferBytes)
      limits[rows].most = before;
    applyLimits();
  }

  /// Shrinks a matmul until the buffers hold enough of its steps.
  void fitBuffers(MatmulOp op) {
    constexpr int64_t shortestLineBits = 512;
    Axis *depth = axes.ofMatmul(op)[1];
    // The author's loop may be the one along K.
    auto loop = op->getParentOfType<scf::ForOp>();
    bool isStepped = depth->isSplit() || (matmuls.size() == 1 && loop && llvm::any_of(loop.getResults(), isTile) &&
                                          !outlastsIterations(op.getA(), op) && !outlastsIterations(op.getB(), op) &&
                                          target.groupRegisterBytes && !depth->isStatic);
    auto fits = [&](int64_t steps, int64_t bytes) {
      return (isStepped && !limits[depth].hinted ? steps : 1) * llvm::sum_of(bytesOfStep(op)) <= bytes;
    };
    while (!fits(2, target.bufferBytes + target.spareBufferBytes))
      if (!shrink(op))
        break;
    if ((depth->uses & ~Axis::Reduced) == Axis::Depth && isStepped && !fits(3, target.bufferBytes) &&
        depth->tile * storageBits(elementOf(op.getB())) >= 2 * shortestLineBits)
      halve(depth);
  }

  bool halve(Axis *axis) {
    int64_t before = axis->tile;
    limits[axis].most = before / 2;
    applyLimits();
    return axis->tile < before;
  }

  void choose(Large large) {
    limits.clear();
    llvm::SmallPtrSet<Axis *, 4> wholeDepths, wideColumns;
    for (MatmulOp op : large != Large::None ? matmuls : ArrayRef<MatmulOp>()) {
      auto [rows, depth, columns] = axes.ofMatmul(op);
      // An operand whose K is whole stays in its buffer, where one that is cut is fetched again at each iteration.
      if (large == Large::DepthsAndColumns && depth->isStatic && depth->bound <= kLongestWholeDepth &&
          (outlastsIterations(op.getA(), op) || outlastsIterations(op.getB(), op)))
        wholeDepths.insert(depth);
      if (columns && columns->isStatic && columns->bound > target.maxColumns && columns->bound % 128 == 0 &&
          op->getParentOfType<scf::ForOp>() && isCostlyToCut(columns))
        wideColumns.insert(columns);
    }
    hasLargeOperands = !wholeDepths.empty() || !wideColumns.empty();
    for (MatmulOp op : matmuls) {
      auto [rows, depth, columns] = axes.ofMatmul(op);
      setLimits(op, wholeDepths.contains(depth), wideColumns.contains(columns));
    }
    if (poolsAccumulators())
      keepCostlyColumnsWhole();
    applyLimits();
    for (int64_t peak = peakBytes(); peak > registerBytes() && halveCheapestAxis(peak);)
      peak = peakBytes();
    for (MatmulOp op : keptWhole.empty() ? ArrayRef<MatmulOp>() : matmuls)
      fitOperands(op);
  }

  /// Whether the room that fewer rows leave can go to more columns, for any count of rows.
  bool poolsAccumulators() const { return target.bufferBytes > 0 && !target.groupRegisterBytes && !target.sumBytes; }

  void keepCostlyColumnsWhole() {
    for (MatmulOp op : matmuls)
      if (Axis *columns = axes.ofMatmul(op)[2]; columns && columns->isStatic && columns->bound > limits[columns].most &&
                                                !(columns->uses & Axis::Rows) &&
                                                columns->bound <= kWidestWhole * target.maxColumns &&
                                                op->getParentOfType<scf::ForOp>() && isCostlyToCut(columns)) {
        Limits &own = limits[columns];
        own.most = own.held = static_cast<int64_t>(llvm::alignTo(columns->bound, own.multiple));
        keptWhole.insert(columns);
      }
  }

  /// Halves a matmul's other axes, the longest first, until its operands fit their buffers.
  void fitOperands(MatmulOp op) {
    auto bytesOfPiece = [&](Value tile) {
      return axes.hardwareType(tile).getShape().take_back(2)[0] * axes.hardwareType(tile).getShape().back() *
             storageBits(elementOf(tile)) / 8;
    };
    while (bytesOfPiece(op.getA()) + bytesOfPiece(op.getB()) > target.bufferBytes / target.maxRingDepth) {
      Axis *chosen = nullptr;
      auto rankOf = [&](Axis *axis) { return std::pair(!keptWhole.contains(axis), axis->tile); };
      for (Axis *axis : axes.ofMatmul(op))
        if (axis && axis->tile > std::lcm(limits[axis].multiple, axis->stepMultiple) &&
            (!chosen || rankOf(axis) > rankOf(chosen)))
          chosen = axis;
      if (!chosen)
        return;
      limits[chosen].most = chosen->tile / 2;
      applyLimits();
    }
  }

  /// Whether the schedule fits a swapped product's tile to its rows, more closely than the target's other tiles can be.
  bool takesFineColumns(MatmulOp op, const tile::core::Schedule &schedule) const {
    const MatrixInstruction *instruction = instructionOf(op, target);
    return schedule.swap && schedule.columns % target.columnMultiple != 0 && instruction &&
           instruction->fineColumnMultiple && op.getB().getDefiningOp<LoadOp>() && op.getBTrans();
  }

  void setLimits(MatmulOp op, bool keepsDepthWhole, bool sharesColumns) {
    const MatrixInstruction *instruction = instructionOf(op, target);
    tile::core::Schedule schedule = scheduleOf(op, target);
    auto [rows, depth, columns] = axes.ofMatmul(op);
    int64_t bits = std::max(storageBits(elementOf(op.getA())), storageBits(elementOf(op.getB())));
    int64_t step = std::max<int64_t>(target.depthBytes * 8 / bits, 1);
    auto wanted = [&](int first, int64_t scheduled) { return hintOf(op, first) ? hintOf(op, first) : scheduled; };
    int64_t widest = target.maxColumns * (sharesColumns ? target.maxRows / target.rowMultiple : 1);
    limits[rows].narrow(std::lcm(target.rowMultiple, instruction ? instruction->rowMultiple : 1), target.maxRows,
                        wanted(0, schedule.rows));
    int64_t multiple = takesFineColumns(op, schedule) ? instruction->fineColumnMultiple : target.columnMultiple;
    limits[columns].narrow(std::lcm(sharesColumns ? 128 : multiple, instruction ? instruction->columnMultiple : 1),
                           widest, wanted(4, schedule.columns));
    limits[columns].held = std::min(limits[columns].held, widest);
    limits[depth].narrow(instruction ? instruction->depthMultiple : target.columnMultiple,
                         instruction && instruction->promoteEvery ? instruction->promoteEvery
                         : keepsDepthWhole && instruction ? kLongestWholeDepth
                                                          : std::max(2 * step, schedule.swap ? schedule.depth : 0),
                         wanted(2, schedule.depth));
    if (depth->uses == Axis::Depth)
      limits[depth].preferred = step;
    limits.erase(static_cast<Axis *>(nullptr));
  }

  void applyLimits() {
    for (auto &[axis, own] : limits) {
      axis->tile = sizeWithin(*axis, own);
      axis->keepsPieces = axis->isStatic && (axis->uses & Axis::Columns) && (axis->uses & Axis::Depth) &&
                          axis->bound <= std::min(own.held, kMostKeptPieces * axis->tile);
    }
  }

  /// Returns false if none can be.
  bool halveCheapestAxis(int64_t peak) {
    std::optional<std::tuple<bool, double, int64_t>> best;
    std::pair<Axis *, int64_t> choice;
    for (auto &[axis, own] : limits) {
      bool isRows = (axis->uses & Axis::Rows) && (target.groupRegisterBytes || poolsAccumulators());
      int64_t size = heldSizeOf(axis);
      if (!isRows && !(axis->uses & Axis::Columns))
        continue;
      int64_t before = std::exchange(own.held, size / 2);
      applyLimits();
      int64_t after = peakBytes();
      // Of tiles with one area, the squarest loads the least.
      auto cost = poolsAccumulators()
                      ? std::tuple(after >= peak, matrixWork(), -size)
                      : std::tuple(after >= peak, matrixWork() * (isRows ? kSlownessOfFewerRows : 1), after);
      if (heldSizeOf(axis) < size && (!best || cost < *best)) {
        best = cost;
        choice = {axis, size / 2};
      }
      own.held = before;
      applyLimits();
    }
    if (best)
      limits[choice.first].held = choice.second;
    applyLimits();
    return best.has_value();
  }

  int64_t registerBytes() const {
    constexpr int64_t sumBytes = 4;
    // Plain multiplies keep their operands in registers too.
    if (llvm::any_of(matmuls, [&](MatmulOp op) { return !instructionOf(op, target); }))
      return target.accumulatorElements * sumBytes / (target.groupRegisterBytes || target.registerBytes ? 2 : 4);
    if (target.registerBytes)
      return target.registerBytes;
    return target.groupRegisterBytes ? target.groupRegisterBytes * (target.maxRows / target.rowMultiple)
                                     : target.accumulatorElements * sumBytes;
  }

  int64_t bytesOf(Value tile) const {
    return llvm::product_of(llvm::map_range(axes.of(tile), heldSizeOf), int64_t{1}) * storageBits(elementOf(tile)) / 8;
  }

  int64_t peakBytes() {
    int component = axes.ofMatmul(matmuls[0])[1]->component;
    auto sizeOf = [&](Value tile) {
      return inRegisters.contains(tile) && axes.of(tile).front()->component == component ? bytesOf(tile) : 0;
    };
    auto extraOf = [&](Operation *op) -> int64_t {
      auto product = dyn_cast<MatmulOp>(op);
      if (!product || !target.groupRegisterBytes || !sizeOf(product))
        return 0;
      auto [rows, depth, columns] = axes.ofMatmul(product);
      // Only groups that have no rows of their own can take the columns beyond an instruction's.
      if (columns->tile > target.maxColumns && rows->tile > target.rowMultiple)
        return registerBytes();
      // The sums of an instruction that keeps few bits are added to the total, by halves if they are wide.
      const MatrixInstruction *instruction = instructionOf(product, target);
      if (!instruction || !instruction->promoteEvery ||
          !(depth->isSplit() || llvm::any_of(op->getUsers(), accumulatedBy)))
        return 0;
      return sizeOf(product) / (columns->tile > target.maxColumns / 2 && columns->tile <= target.maxColumns ? 2 : 1);
    };
    int64_t peak = Pressure{sizeOf, extraOf}.peakIn(*kernel.getBody());
    if (keptSums.empty())
      return peak;
    // Sums that the matrix unit keeps take no registers until their loop ends. Its memory must hold the rest too.
    auto unlessKept = [&](Value tile) { return keptSums.contains(tile) ? 0 : sizeOf(tile); };
    return std::max(Pressure{unlessKept}.peakIn(*kernel.getBody()), peak * registerBytes() / target.sumBytes);
  }

  /// With two of the largest operand that changes at each iteration, so that loading it overlaps the multiplies.
  int64_t bufferBytes() const {
    DenseSet<Value> seen;
    int64_t held = 0, streamed = 0;
    for (MatmulOp op : matmuls)
      for (Value operand : {op.getA(), op.getB()}) {
        bool isLoaded = operand.getDefiningOp<LoadOp>() != nullptr;
        if (isLoaded && !outlastsIterations(operand, op))
          streamed = std::max(streamed, bytesOf(operand));
        else if ((isLoaded || operand == op.getB() || axes.ofMatmul(op)[0]->tile < target.maxRows) &&
                 seen.insert(operand).second)
          held += bytesOf(operand);
      }
    return held + 2 * streamed;
  }

  /// The axes of later matmuls' results that a matmul's own lacks, and for each piece of which it is computed again.
  const llvm::SetVector<Axis *> &repeatingAxesOf(MatmulOp op) {
    auto [entry, isNew] = repeating.try_emplace(op);
    if (!isNew)
      return entry->second;
    llvm::SetVector<Operation *> later(llvm::from_range, op->getUsers());
    for (size_t i = 0; i < later.size(); ++i) {
      later.insert_range((isa<scf::YieldOp>(later[i]) ? later[i]->getParentOp() : later[i])->getUsers());
      if (auto product = dyn_cast<MatmulOp>(later[i]))
        for (Axis *axis : axes.of(product))
          if (!llvm::is_contained(axes.of(op), axis))
            entry->second.insert(axis);
    }
    return entry->second;
  }

  bool isCostlyToCut(Axis *axis) {
    return llvm::any_of(matmuls, [&](MatmulOp op) { return repeatingAxesOf(op).contains(axis); });
  }

  double matrixWork() {
    // The size of an axis that has no bound is a guess.
    auto lengthOf = [](Axis *axis) { return axis ? static_cast<double>(std::min<int64_t>(axis->bound, 4096)) : 1; };
    double total = 0;
    for (MatmulOp op : matmuls) {
      double work = llvm::product_of(llvm::map_range(axes.ofMatmul(op), lengthOf), 1.0);
      for (Axis *axis : repeatingAxesOf(op))
        work *= std::ceil(lengthOf(axis) / static_cast<double>(heldSizeOf(axis)));
      // A result that is reduced along an axis that is cut is computed again for whatever uses the reduction.
      for (Axis *axis : axes.of(op))
        work *= (axis->uses & Axis::Reduced) && heldSizeOf(axis) < axis->bound ? 2 : 1;
      total += work;
    }
    return total;
  }

  static constexpr int64_t kMostKeptPieces = 4, kLongestWholeDepth = 1024, kWidestWhole = 4;
  /// Groups that share a tile by columns each read all of the left operand, and must meet for every reduction.
  static constexpr double kSlownessOfFewerRows = 1.25;

  KernelOp kernel;
  const Axes &axes;
  const Target &target;
  ArrayRef<MatmulOp> matmuls;
  const DenseSet<Value> &inRegisters;
  DenseSet<Value> keptSums;
  llvm::MapVector<Axis *, Limits> limits;
  std::map<Operation *, llvm::SetVector<Axis *>> repeating;
  llvm::SmallPtrSet<Axis *, 4> keptWhole;
  bool hasLargeOperands = false;
};

/// Operands that are loaded and operands that are computed have rings of their own, each as large as its largest step.
void fitTogether(ArrayRef<std::pair<MatmulOp, Chooser *>> matmuls, int64_t room) {
  for (bool hasShrunk = true; hasShrunk;) {
    std::array<int64_t, 2> most{};
    std::array<std::pair<MatmulOp, Chooser *>, 2> largest{};
    for (auto [op, chooser] : matmuls)
      for (auto [kind, bytes] : llvm::enumerate(chooser->bytesOfStep(op)))
        if (bytes > most[kind])
          most[kind] = bytes, largest[kind] = {op, chooser};
    auto [op, chooser] = largest[most[1] > most[0]];
    hasShrunk = most[0] + most[1] > room && chooser->shrink(op);
  }
}

/// The tiles of a product's size that are computed from one, or are carried. Any other can be loaded or made again.
DenseSet<Value> tilesInRegisters(const Axes &axes) {
  DenseSet<Value> derived, large;
  for (Value tile : axes.tiles()) {
    Operation *op = tile.getDefiningOp();
    if (op && !op->getNumRegions() && !isa<MatmulOp>(op) &&
        llvm::none_of(op->getOperands(), [&](Value operand) { return derived.contains(operand); }))
      continue;
    derived.insert(tile);
    if (llvm::count_if(axes.of(tile), [](Axis *axis) { return axis->inMatmul(); }) > 1)
      large.insert(tile);
  }
  return large;
}

} // namespace

void chooseMatmulTiles(KernelOp kernel, Axes &axes, const Target &target) {
  for (Axis &axis : axes.all())
    if (!axis.inMatmul() && (axis.uses & Axis::Batch))
      axis.tile = 1;
  llvm::MapVector<int, SmallVector<MatmulOp>> byComponent;
  kernel.walk([&](MatmulOp op) { byComponent[axes.ofMatmul(op)[1]->component].push_back(op); });
  DenseSet<Value> inRegisters = byComponent.empty() ? DenseSet<Value>() : tilesInRegisters(axes);
  std::deque<Chooser> choosers;
  std::map<std::optional<size_t>, SmallVector<std::pair<MatmulOp, Chooser *>>> byStatement;
  for (const auto &[component, matmuls] : byComponent) {
    choosers.emplace_back(kernel, axes, target, matmuls, inRegisters).run();
    for (MatmulOp op : matmuls)
      byStatement[statementOf(op)].emplace_back(op, &choosers.back());
  }
  if (target.maxRingDepth > 1)
    for (const auto &[statement, matmuls] : byStatement)
      fitTogether(matmuls, target.bufferBytes + target.spareBufferBytes);
}

} // namespace tilec
