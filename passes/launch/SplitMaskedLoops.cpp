// A causal mask changes only the pieces on the diagonal, and a ragged end only the last, yet either would cost every
// trip a comparison for each element. Both are harmless while some index that falls with the loop's is not negative, so
// the trips for which that holds come first, and can be counted.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"

namespace tilec {
namespace {

constexpr int64_t kLeastElements = 2048;

/// The least or the greatest element of a tile that is a sum of iotas and indices, if that does not wrap.
std::optional<Linear> boundOf(Value tile, bool greatest) {
  Operation *op = tile.getDefiningOp();
  if (!op || !elementOf(tile).isInteger(64))
    return std::nullopt;
  if (auto iota = dyn_cast<IotaOp>(op))
    return Linear(greatest ? shapeOf(tile)[iota.getAxis()] - 1 : 0);
  if (auto splat = dyn_cast<SplatOp>(op))
    return exactFormOf(splat.getValue());
  if (auto full = dyn_cast<FullOp>(op))
    return Linear(cast<IntegerAttr>(full.getValue()).getInt());
  auto sum = dyn_cast<BinaryOp>(op);
  if (!sum || (sum.getKind() != BinaryKind::Add && sum.getKind() != BinaryKind::Sub))
    return std::nullopt;
  bool adds = sum.getKind() == BinaryKind::Add;
  std::optional lhs = boundOf(op->getOperand(0), greatest), rhs = boundOf(op->getOperand(1), greatest == adds);
  return lhs && rhs ? std::optional(adds ? *lhs + *rhs : *lhs - *rhs) : std::nullopt;
}

/// The same, if it provably does not. Its parts may.
std::optional<Linear> unwrappedBoundOf(Value tile, bool greatest) {
  std::optional low = boundOf(tile, false), high = boundOf(tile, true);
  if (!low || !provablyAtMost(INT64_MIN, *low) || !provablyAtMost(*high, INT64_MAX))
    return std::nullopt;
  return greatest ? high : low;
}

/// `op` gives `kept` unchanged wherever none of the margins is negative.
struct Idle {
  Operation *op;
  Value kept;
  SmallVector<Linear, 2> margins;
};

void addMargins(Idle &idle, Value extent, int64_t size) {
  if (auto least = extent.getDefiningOp<arith::MinSIOp>()) {
    for (Value operand : least->getOperands())
      addMargins(idle, operand, size);
  } else if (getConstantIntValue(extent).value_or(0) < size) {
    idle.margins.push_back(exactFormOf(extent) - size);
  }
}

void addMarginsOfStart(Idle &idle, Value start) {
  if (provablyAtMost(start, 0))
    return;
  if (auto most = start.getDefiningOp<arith::MaxSIOp>()) {
    for (Value operand : most->getOperands())
      addMarginsOfStart(idle, operand);
  } else {
    idle.margins.push_back(exactFormOf(start) * -1);
  }
}

std::optional<Idle> whenIdle(Operation *op) {
  if (auto mask = dyn_cast<MaskOp>(op)) {
    Idle idle{op, mask.getSource()};
    for (auto [extent, size] : llvm::zip(mask.getExtents(), shapeOf(mask)))
      addMargins(idle, extent, size);
    for (Value start : mask.getStarts())
      addMarginsOfStart(idle, start);
    return idle;
  }
  auto condition = isa<WhereOp>(op) ? op->getOperand(0).getDefiningOp<CompareOp>() : nullptr;
  if (!condition || condition.getRelation() == Relation::Eq || condition.getRelation() == Relation::Ne)
    return std::nullopt;
  bool keepsFirst = op->getOperand(1).getType() == op->getResult(0).getType();
  Value kept = op->getOperand(keepsFirst ? 1 : 2);
  Relation relation = condition.getRelation();
  bool firstIsBelow = (relation == Relation::Lt || relation == Relation::Le) == keepsFirst;
  bool isStrict = (relation == Relation::Lt || relation == Relation::Gt) == keepsFirst;
  std::optional below = unwrappedBoundOf(condition->getOperand(firstIsBelow ? 0 : 1), /*greatest=*/true);
  std::optional above = unwrappedBoundOf(condition->getOperand(firstIsBelow ? 1 : 0), /*greatest=*/false);
  if (!below || !above || kept.getType() != op->getResult(0).getType())
    return std::nullopt;
  return Idle{op, kept, {*above - *below - (isStrict ? 1 : 0)}};
}

class Splitter {
public:
  Splitter(KernelOp kernel, scf::ForOp loop) : indices(kernel), loop(loop), index(loop.getInductionVar()) {}

  void run() {
    std::vector<Idle> idle;
    for (Operation &op : *loop.getBody())
      if (std::optional<Idle> found = whenIdle(&op);
          found && tileType(found->kept).getNumElements() >= kLeastElements &&
          llvm::all_of(found->margins, [&](const Linear &margin) { return canCount(margin); }))
        idle.push_back(*found);
    if (idle.empty())
      return;

    Value first = loop.getLowerBound(), step = loop.getStep();
    // The distance to an end that is far below the start would wrap.
    Value end = isZeroInteger(first) ? loop.getUpperBound() : indices.max(loop.getUpperBound(), first);
    Value trips = indices.divide(Division::Ceil, indices.sub(end, first), step);
    for (const Idle &each : idle)
      for (const Linear &margin : each.margins)
        trips = unlessWrapping(indices.min(trips, tripsWithin(margin)), margin);
    Value middle = indices.add(first, indices.mul(indices.max(trips, indices.constant(0)), step));
    if (middle == first)
      return;

    IRMapping mapping;
    auto quick = cast<scf::ForOp>(OpBuilder(loop).clone(*loop, mapping));
    quick.setUpperBound(middle);
    for (const Idle &each : llvm::reverse(idle))
      mapping.lookup(each.op->getResult(0)).replaceAllUsesWith(mapping.lookupOrDefault(each.kept));
    loop.setLowerBound(middle);
    loop.getInitArgsMutable().assign(quick.getResults());
  }

private:
  bool canCount(const Linear &margin) {
    auto isSmall = [](Wide value) { return value > -(1LL << 31) && value < (1LL << 31); };
    Linear atFirst = margin.substitute(index, exactFormOf(loop.getLowerBound()));
    return isSmall(margin.terms.lookup(index)) && isSmall(atFirst.constant) &&
           llvm::all_of(atFirst.terms,
                        [&](auto term) { return isSmall(term.second) && loop.isDefinedOutsideOfLoop(term.first); });
  }

  /// For how many trips from the first a margin is not negative; perhaps fewer, and perhaps less than none.
  Value tripsWithin(const Linear &margin) {
    Linear atFirst = margin.substitute(index, exactFormOf(loop.getLowerBound()));
    Value room = indices.constant(static_cast<int64_t>(atFirst.constant));
    for (auto [term, factor] : atFirst.terms)
      room = indices.add(room, indices.mul(term, indices.constant(static_cast<int64_t>(factor))));
    auto fall = static_cast<int64_t>(-margin.terms.lookup(index));
    if (fall <= 0)
      return indices.guard(room, indices.unlimited());
    Value each = indices.mul(loop.getStep(), indices.constant(fall));
    return indices.add(indices.divide(Division::Floor, room, each), indices.constant(1));
  }

  /// No trips, if a margin may be so far below zero that it wraps. One that wraps from above only seems smaller.
  Value unlessWrapping(Value trips, const Linear &margin) {
    Linear atFirst = margin.substitute(index, exactFormOf(loop.getLowerBound()));
    for (auto [term, factor] : atFirst.terms) {
      auto most = static_cast<int64_t>(kUnlimited / (atFirst.terms.size() + 1) / (factor < 0 ? -factor : factor));
      Linear harm = Linear(term) * (factor < 0 ? 1 : -1);
      if (provablyAtMost(harm, most))
        continue;
      Value zero = indices.constant(0), limit = indices.constant(most);
      Value spare =
          factor < 0 ? indices.sub(limit, indices.max(term, zero)) : indices.add(limit, indices.min(term, zero));
      trips = indices.min(trips, indices.guard(spare, indices.unlimited()));
    }
    return trips;
  }

  IndexBuilder indices;
  scf::ForOp loop;
  Value index;
};

} // namespace

LogicalResult splitMaskedLoops(KernelOp kernel, const Target &target) {
  // It doubles the loop's code, which pays only where the matrix unit is fast enough to wait for the masks.
  if (target.maxRingDepth == 1)
    return success();
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    // Counting trips multiplies by the step, which must not wrap.
    if (provablyAtMost(loop.getStep(), INT32_MAX) && !loop.getOps<MatmulOp>().empty() &&
        loop.getOps<scf::ForOp>().empty() && !isStatement(loop) && llvm::all_of(loop.getResults(), isTile))
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops)
    Splitter(kernel, loop).run();
  removeUnused(kernel.getRegion());
  return success();
}

} // namespace tilec
