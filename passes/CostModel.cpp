#include "passes/CostModel.h"

#include "passes/Instructions.h"
#include "passes/Memory.h"
#include "passes/PlanCount.h"
#include "passes/Signature.h"
#include "passes/SplitDepth.h"
#include "passes/ThinMatmuls.h"

namespace tilec {
using tile::core::Expr;
using tile::core::IntegerOp;
using tile::core::Schedule;

namespace {

llvm::SetVector<Operation *> derivedFrom(Operation *product) {
  llvm::SetVector<Operation *> derived(llvm::from_range, product->getUsers());
  for (size_t i = 0; i < derived.size(); ++i)
    derived.insert_range((isa<scf::YieldOp>(derived[i]) ? derived[i]->getParentOp() : derived[i])->getUsers());
  return derived;
}

/// Whether a product is reduced or multiplied again, which constrains its tile in ways that are not predicted here.
bool isCombinedFurther(Operation *product) {
  return llvm::any_of(derivedFrom(product), llvm::IsaPred<ReduceOp, MatmulOp>);
}

/// The load that a tile is decoded from, or null.
LoadOp sourceOf(Value tile) {
  Operation *op = tile.getDefiningOp();
  return op && op->hasTrait<Pointwise>() ? sourceOf(op->getOperand(0)) : dyn_cast_or_null<LoadOp>(op);
}

bool hasPowerScales(Value tile) {
  auto product = tile.getDefiningOp<BinaryOp>();
  LoadOp scales = product ? sourceOf(product->getOperand(1)) : nullptr;
  return scales && isa<Float8E8M0FNUType>(elementOf(scales));
}

class Estimator {
public:
  Estimator(const Workload &workload, std::span<const int64_t> sizes, const Target &target,
            const tile::cost::Rates &chip)
      : workload(workload), target(target), rates(chip), bytes(tile::bit_width(workload.instruction.operand) / 8.0) {
    // Another number of cores is taken to come with as much more memory bandwidth.
    rates.memory *= static_cast<double>(target.cores) / chip.cores;
    auto valueOf = [&](const Expr &expr) { return std::max(static_cast<double>(expr.evaluate(sizes)), 1.0); };
    repeats = valueOf(workload.repeats);
    rows = valueOf(workload.rows);
    columns = valueOf(workload.columns);
    depth = valueOf(workload.depth);
  }

  double microsecondsOf(const Schedule &schedule) const {
    auto height = static_cast<double>(schedule.rows), width = static_cast<double>(schedule.columns);
    auto products = static_cast<double>(workload.products), cluster = static_cast<double>(schedule.cluster);
    auto [down, across] = tilesOf(schedule);
    double partDepth = partDepthOf(schedule), parts = std::ceil(depth / partDepth);
    bool isSplit = partsOf(schedule) > 1;
    // For one element of K.
    double leftBytes = schedule.swap ? height * (workload.encodedBits ? workload.encodedBits / 8.0 : bytes) * products
                                     : height * bytes;
    double rightBytes = width * bytes * (schedule.swap ? 1 : products);
    bool sharesRight = rightBytes >= leftBytes || target.pairsCores;
    (sharesRight ? down : across) = std::ceil((sharesRight ? down : across) / cluster) * cluster;
    (sharesRight ? rightBytes : leftBytes) /= cluster;

    double decoding = workload.encodedBits
                          ? tile::cost::castWorkOf(workload.encodedBits == 4 ? tile::i4 : tile::i8, tile::bf16) + 0.5
                          : 0;
    tile::cost::CoreWork item{.vector = height * width * workload.resultWork +
                                        (schedule.swap ? products * height * partDepth * decoding : 0),
                              .fetched = partDepth * (leftBytes + rightBytes),
                              .exchanged = height * width * (isSplit ? kBytesOfSum : workload.resultBytes),
                              .items = 1};
    // The scales of sums are waited for, unless there are teams to hide that.
    if (schedule.swap && workload.accumulators > workload.products && schedule.rows > target.rowMultiple)
      item.waits = partDepth / 128;
    item.matrix[workload.matrixType] = products * tile::cost::matrixWorkOf(height, width, partDepth, target.rowMultiple,
                                                                           schedule.swap && workload.encodedBits);
    double rightElements = columns * depth * products, encodedBytes = rightElements * workload.encodedBits / 8;
    tile::cost::LaunchWork work{.memoryBytes = (schedule.swap && encodedBytes ? encodedBytes : rightElements * bytes) +
                                               rows * (depth * bytes + columns * workload.resultBytes)};
    work.busiest.add(item, std::ceil(repeats * down * across * parts / target.cores));
    double decodingAhead =
        workload.encodedBits && !schedule.swap
            ? rates.nextLaunchUs + priceOf({.memoryBytes = encodedBytes + rightElements * bytes}, rates).total
            : 0;
    double time = priceOf(work, rates).total + decodingAhead;
    return isSplit ? (time + microsecondsToSum(parts)) * kHandicapOfParts : time;
  }

  /// Whether each part of K would have a core to itself, and be long enough to fill that core's pipeline.
  bool hasRoomFor(const Schedule &schedule) const {
    auto [down, across] = tilesOf(schedule);
    auto parts = static_cast<double>(schedule.split);
    return down * across * parts <= static_cast<double>(target.cores) && depth >= parts * kLeastPartDepth;
  }

  /// A large operand that meets only one tile of the other.
  int64_t streamedOperand(const Schedule &schedule) const {
    auto [down, across] = schedule.swap ? std::pair(columns, rows) : std::pair(rows, columns);
    if (repeats > 1 || std::max(down, across) * depth < kElementsWorthStreaming)
      return 0;
    return across <= schedule.columns ? 1 : down <= schedule.rows ? 2 : 0;
  }

  bool gainsByRebasing() const {
    return workload.canRebase &&
           repeats * rows * columns * depth * rates.cores / rates.matrix[workload.matrixType] / target.cores >
               kMicrosecondsToRebase;
  }

  /// Such rows are better as the columns, of which a tile may have fewer.
  bool hasFewRows() const { return rows <= 64; }

private:
  static constexpr double kElementsWorthStreaming = 1 << 22, kMicrosecondsToRebase = 25;
  static constexpr double kBytesOfSum = 4, kLeastPartDepth = 512, kPartsLoadedAtOnce = 4;
  /// Half the cores can keep memory busy, which the price does not show, so a small promised gain is a loss.
  static constexpr double kHandicapOfParts = 1.2;

  /// Along the hardware's rows and columns.
  std::pair<double, double> tilesOf(const Schedule &schedule) const {
    return {std::ceil((schedule.swap ? columns : rows) / static_cast<double>(schedule.rows)),
            std::ceil((schedule.swap ? rows : columns) / static_cast<double>(schedule.columns))};
  }

  double partsOf(const Schedule &schedule) const {
    return static_cast<double>(std::max<int64_t>({workload.parts, schedule.split, 1}));
  }

  double partDepthOf(const Schedule &schedule) const {
    auto granule = static_cast<double>(granuleOfDepth(schedule));
    return std::min(depth, std::ceil(depth / granule / partsOf(schedule)) * granule);
  }

  /// The launch that adds up the parts.
  double microsecondsToSum(double parts) const {
    double waits = std::max(4.0, parts / kPartsLoadedAtOnce);
    return rates.nextLaunchUs +
           priceOf({.memoryBytes = parts * rows * columns * kBytesOfSum, .startingWaits = waits}, rates).total;
  }

  const Workload &workload;
  const Target &target;
  tile::cost::Rates rates;
  double bytes, repeats, rows, columns, depth;
};

} // namespace

std::optional<Workload> workloadOf(KernelOp kernel, const Target &target, bool canSplit) {
  SmallVector<MatmulOp> products;
  kernel.walk([&](MatmulOp op) { products.push_back(op); });
  if (products.empty() || llvm::any_of(products, [&](MatmulOp op) {
        return op->getBlock() != products[0]->getBlock() || op.getType() != products[0].getType() ||
               op.getA() != products[0].getA() || isCombinedFurther(op);
      }))
    return std::nullopt;
  MatmulOp op = products[0];
  const MatrixInstruction *instruction = instructionOf(op, target);
  ArrayRef<int64_t> hints = op.getHint().value_or(ArrayRef<int64_t>());
  canSplit &= products.size() == 1;
  int64_t parts = !canSplit ? 1 : hints.empty() ? 0 : hints.consume_back();
  if (!instruction || llvm::any_of(hints, [](int64_t hint) { return hint != 0; }))
    return std::nullopt;

  IndexBuilder indices(kernel);
  auto sizeAlong = [&](Value tile, int64_t axis) { return hostExprOf(sizeOf(indices, tile, axis)); };
  int64_t rank = op.getType().getRank();
  Workload workload{.rows = sizeAlong(op, rank - 2),
                    .columns = sizeAlong(op, rank - 1),
                    .depth = sizeAlong(op.getA(), MatmulAxes(op).aDepth),
                    .products = std::ssize(products),
                    .accumulators = std::ssize(products),
                    .instruction = *instruction,
                    .matrixType = matrixTypeOf(op, target),
                    .parts = parts};
  llvm::SetVector<Operation *> derived = derivedFrom(op);
  kernel.walk([&](StoreOp store) {
    workload.writesOnlyProducts &= derived.contains(store) || !store.getTensor().getDefiningOp<ArgumentOp>();
  });
  for (Operation *later : derived) {
    workload.resultWork += later->hasTrait<Pointwise>() ? workOf(later) : 0;
    workload.resultBytes += isa<StoreOp>(later) ? storageBits(elementOf(later->getOperand(0))) / 8.0 : 0;
  }
  for (int64_t axis = 0; axis < rank - 2; ++axis)
    workload.repeats = workload.repeats * sizeAlong(op, axis);
  if (LoadOp right = sourceOf(op.getB())) {
    workload.encodedBits = right != op.getB().getDefiningOp() && rank == 2 ? storageBits(elementOf(right)) : 0;
    LoadOp left = sourceOf(op.getA());
    workload.canSwap = rank == 2 && !op.getScaleA();
    // Copies of gathered rows are not shared, and their threads would wait on the other core for nothing.
    workload.canCluster = !left || !left.getIndices();
    workload.canRebase = left && isa<Float4E2M1FNType>(elementOf(left)) && elementOf(left) == elementOf(right) &&
                         hasPowerScales(op.getA()) && hasPowerScales(op.getB());
    workload.columnsAreContiguous = !op.getBTrans() && instruction->transposes;
  }
  for (Operation *around = op->getParentOp(); around != kernel; around = around->getParentOp()) {
    auto loop = dyn_cast<scf::ForOp>(around);
    if (!loop || !llvm::all_of(loop->getOperands().take_front(3), isHostIndex))
      return std::nullopt;
    Expr span = Expr::combine(IntegerOp::Sub, hostExprOf(loop.getUpperBound()), hostExprOf(loop.getLowerBound()));
    Expr &count = loop.getNumResults() ? workload.depth : workload.repeats;
    count = count * Expr::combine(IntegerOp::CeilDiv, span, hostExprOf(loop.getStep()));
    if (loop.getNumResults() && !llvm::all_of(op->getUsers(), [](Operation *user) {
          return isa<BinaryOp>(user) && cast<BinaryOp>(user).getKind() == BinaryKind::Add;
        }))
      workload.accumulators = 2 * workload.products;
  }
  return workload;
}

std::vector<Candidate> rankSchedules(const Workload &workload, std::span<const int64_t> sizes, const Target &target,
                                     const tile::cost::Rates *rates) {
  if (!rates)
    return {{scheduleForRows(workload.rows.evaluate(sizes), target), 0}};
  Estimator estimator(workload, sizes, target, *rates);
  std::vector<Candidate> estimates;
  auto estimate = [&](const Schedule &schedule) {
    double time = estimator.microsecondsOf(schedule);
    estimates.insert(std::ranges::upper_bound(estimates, time, {}, &Candidate::microseconds), {schedule, time});
  };
  auto consider = [&](Schedule schedule) {
    schedule.stream = estimator.streamedOperand(schedule);
    schedule.rebase = !schedule.swap && estimator.gainsByRebasing();
    estimate(schedule);
    if (workload.parts != 0 || schedule.rebase || schedule.cluster != 1)
      return;
    // With few elements for each thread, the loads of several parts are under way at once while they are summed.
    // The size holds for the whole kernel, though, and would slow any other work several times.
    if (workload.writesOnlyProducts)
      schedule.vector = target.vectorElements / 16;
    for (schedule.split = 2; estimator.hasRoomFor(schedule); schedule.split *= 2)
      estimate(schedule);
  };
  int64_t step = target.depthBytes * 8 / tile::bit_width(workload.instruction.operand);
  for (int64_t rows = target.maxRows; rows >= target.rowMultiple; rows /= 2) {
    for (int64_t columns : {256, 224, 208, 192, 160, 128, 96, 64, 32}) {
      // Contiguous columns are copied 128 bytes at a time only if there is a whole number of those.
      if (columns * workload.accumulators * target.maxRows > target.accumulatorElements ||
          (workload.columnsAreContiguous && columns % 64 != 0) || columns % workload.instruction.columnMultiple != 0)
        continue;
      for (int64_t cluster = 1; cluster <= (workload.canCluster ? target.maxClusterSize : 1); cluster *= 2)
        consider({.rows = rows, .columns = columns, .cluster = cluster});
    }
    if (!workload.canSwap || (!workload.encodedBits && !estimator.hasFewRows()))
      continue;
    for (int64_t columns : {16, 32, 64})
      if (!workload.encodedBits)
        consider({.rows = rows, .columns = columns, .depth = 2 * step, .cluster = 1, .swap = 1});
      // A row's scales come to 16 bytes, the least that can be copied in bulk, only with so long a step.
      else if (workload.instruction.leftInRegisters && target.fetchesTiles &&
               (rows * workload.products == target.rowMultiple || workload.encodedBits * workload.products == 4))
        consider({.rows = rows, .columns = columns, .depth = 512, .cluster = 1, .swap = 1});
  }
  return estimates;
}

} // namespace tilec
