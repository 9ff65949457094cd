// A causal mask changes only the pieces on the diagonal, a window only those at its two ends, and a ragged end only the
// last, yet each would cost every iteration a comparison for each element. They are harmless while some indices that
// rise or fall with the loop's are not negative, which holds for one interval of iterations.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Positions.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"

namespace tilec {
namespace {

constexpr int64_t kLeastElements = 2048;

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

/// Those within which every element of a condition is `wanted`. Returns false if there are none such.
bool addMarginsOfCondition(Idle &idle, Value condition, bool wanted) {
  if (auto both = condition.getDefiningOp<BinaryOp>();
      both && both.getKind() == (wanted ? BinaryKind::And : BinaryKind::Or))
    return addMarginsOfCondition(idle, both.getLhs(), wanted) && addMarginsOfCondition(idle, both.getRhs(), wanted);
  auto comparison = condition.getDefiningOp<CompareOp>();
  if (!comparison || comparison.getRelation() == Relation::Eq || comparison.getRelation() == Relation::Ne)
    return false;
  Relation relation = comparison.getRelation();
  bool firstIsBelow = (relation == Relation::Lt || relation == Relation::Le) == wanted;
  bool isStrict = (relation == Relation::Lt || relation == Relation::Gt) == wanted;
  std::optional<Positions> below = positionsOf(comparison->getOperand(firstIsBelow ? 0 : 1));
  std::optional<Positions> above = positionsOf(comparison->getOperand(firstIsBelow ? 1 : 0));
  if (below && above)
    idle.margins.push_back(above->least() - below->greatest() - (isStrict ? 1 : 0));
  return below && above;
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
  if (!isa<WhereOp>(op))
    return std::nullopt;
  bool keepsFirst = op->getOperand(1).getType() == op->getResult(0).getType();
  Idle idle{op, op->getOperand(keepsFirst ? 1 : 2)};
  if (idle.kept.getType() != op->getResult(0).getType() || !addMarginsOfCondition(idle, op->getOperand(0), keepsFirst))
    return std::nullopt;
  return idle;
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
    Value zero = indices.constant(0), all = indices.divide(Division::Ceil, indices.sub(end, first), step);
    // In iterations from the first.
    Value from = zero, to = all;
    for (const Idle &each : idle)
      for (const Linear &margin : each.margins) {
        narrowTo(margin, from, to);
        to = unlessWrapping(to, margin);
      }
    bool runsToTheEnd = to == all;
    to = indices.max(to, zero);
    if (to == zero)
      return;

    auto splitOffUpTo = [&](Value iterations, IRMapping &mapping) {
      Value middle = indices.add(first, indices.mul(iterations, step));
      auto earlier = cast<scf::ForOp>(OpBuilder(loop).clone(*loop, mapping));
      earlier.setUpperBound(middle);
      loop.setLowerBound(middle);
      loop.getInitArgsMutable().assign(earlier.getResults());
    };
    IRMapping leading, quick;
    if (from != zero)
      splitOffUpTo(indices.min(from, to), leading);
    if (!runsToTheEnd)
      splitOffUpTo(to, quick);
    for (const Idle &each : llvm::reverse(idle))
      quick.lookupOrDefault(each.op->getResult(0)).replaceAllUsesWith(quick.lookupOrDefault(each.kept));
  }

private:
  bool canCount(const Linear &margin) {
    auto isSmall = [](Wide value) { return value > -(1LL << 31) && value < (1LL << 31); };
    Linear atFirst = margin.substitute(index, exactFormOf(loop.getLowerBound()));
    return isSmall(margin.terms.lookup(index)) && isSmall(atFirst.constant) &&
           llvm::all_of(atFirst.terms,
                        [&](auto term) { return isSmall(term.second) && loop.isDefinedOutsideOfLoop(term.first); });
  }

  /// Leaves out the iterations in which a margin may be negative.
  void narrowTo(const Linear &margin, Value &from, Value &to) {
    Linear atFirst = margin.substitute(index, exactFormOf(loop.getLowerBound()));
    Value room = indices.constant(static_cast<int64_t>(atFirst.constant));
    for (auto [term, factor] : atFirst.terms)
      room = indices.add(room, indices.mul(term, indices.constant(static_cast<int64_t>(factor))));
    auto rise = static_cast<int64_t>(margin.terms.lookup(index));
    Value each = indices.mul(loop.getStep(), indices.constant(std::abs(rise))), zero = indices.constant(0);
    if (rise > 0)
      from = indices.max(from, indices.sub(zero, indices.divide(Division::Floor, indices.min(room, zero), each)));
    else
      to = indices.min(to, rise == 0 ? indices.guard(room, indices.unlimited())
                                     : indices.add(indices.divide(Division::Floor, room, each), indices.constant(1)));
  }

  /// No iterations, if a margin may be so far below zero that it wraps. One that wraps from above only seems smaller.
  Value unlessWrapping(Value iterations, const Linear &margin) {
    Linear atFirst = margin.substitute(index, exactFormOf(loop.getLowerBound()));
    for (auto [term, factor] : atFirst.terms) {
      auto most = static_cast<int64_t>(kUnlimited / (atFirst.terms.size() + 1) / (factor < 0 ? -factor : factor));
      Linear harm = Linear(term) * (factor < 0 ? 1 : -1);
      if (provablyAtMost(harm, most))
        continue;
      Value zero = indices.constant(0), limit = indices.constant(most);
      Value spare =
          factor < 0 ? indices.sub(limit, indices.max(term, zero)) : indices.add(limit, indices.min(term, zero));
      iterations = indices.min(iterations, indices.guard(spare, indices.unlimited()));
    }
    return iterations;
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
    // Counting iterations multiplies by the step, which must not wrap.
    if (provablyAtMost(loop.getStep(), INT32_MAX) && !loop.getOps<MatmulOp>().empty() &&
        loop.getOps<scf::ForOp>().empty() && loop.getNumResults() > 0 && llvm::all_of(loop.getResults(), isTile))
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops)
    Splitter(kernel, loop).run();
  removeUnused(kernel.getRegion());
  return success();
}

} // namespace tilec
