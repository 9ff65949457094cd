// A causal mask changes only the pieces on the diagonal, a window only those at its two ends, and a ragged end only the
// last, yet each would cost every iteration a comparison for each element. They are harmless while some indices that
// rise or fall with the loop's are not negative, which holds for one interval of iterations. Where
// threads load for themselves, with no copy engine to clip a tile, the extents of loads are such masks too.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Positions.h"
#include "passes/matmul/ThinMatmuls.h"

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
  /// For a load, the tensor axis along which its extent then cuts nothing.
  int64_t axis = -1;
};

void addMargins(Idle &idle, Value extent, int64_t size) {
  if (auto least = extent.getDefiningOp<arith::MinSIOp>()) {
    for (Value operand : least->getOperands())
      addMargins(idle, operand, size);
  } else if (auto most = extent.getDefiningOp<arith::MaxSIOp>(); most && isZeroInteger(most.getRhs())) {
    addMargins(idle, most.getLhs(), size);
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

/// Adds margins that imply one, and have none of the loop's own extremes or quotients in them.
void addUnfolded(Idle &idle, const Linear &margin, scf::ForOp loop) {
  for (auto [term, factor] : margin.terms) {
    Operation *op = term.getDefiningOp();
    if (!op || loop.isDefinedOutsideOfLoop(term) || (factor != 1 && factor != -1))
      continue;
    if (isa<arith::MinSIOp, arith::MaxSIOp>(op)) {
      bool needsBoth = isa<arith::MinSIOp>(op) == (factor > 0);
      for (Value operand : op->getOperands().take_front(needsBoth ? 2 : 1))
        addUnfolded(idle, margin.substitute(term, exactFormOf(operand)), loop);
      return;
    }
    auto divide = dyn_cast<DivideOp>(op);
    int64_t divisor = divide ? getConstantIntValue(divide.getRhs()).value_or(0) : 0;
    if (divisor > 0 && divisor <= 1024 && divide.getKind() != Division::Remainder)
      return addUnfolded(idle, margin.substitute(term, 0) * divisor + exactFormOf(divide.getLhs()) * factor, loop);
  }
  idle.margins.push_back(margin);
}

/// For each extent of a load. A few rows are seldom a whole tile, so theirs is left, to be compared before the loop.
void addExtents(std::vector<Idle> &idle, LoadOp load, scf::ForOp loop, const Target &target) {
  Access access(load);
  for (auto [axis, extent] : llvm::enumerate(access.extents)) {
    int64_t along = access.tileAxisOf(axis);
    int64_t size = along < 0 ? 1 : llvm::divideCeilSigned(shapeOf(load)[along], access.repeats[along]);
    bool isOfFewRows = along == 0 && size > 1 && 4 * size <= target.maxRows && loop.isDefinedOutsideOfLoop(extent);
    if (static_cast<int64_t>(axis) == access.indexedAxis || isOfFewRows || isConstantIntValue(extent, kUnlimited))
      continue;
    Idle whole{load, load}, &unfolded = idle.emplace_back(Idle{load, load, {}, static_cast<int64_t>(axis)});
    addMargins(whole, extent, size);
    for (const Linear &margin : whole.margins)
      addUnfolded(unfolded, margin, loop);
  }
}

class Splitter {
public:
  Splitter(KernelOp kernel, scf::ForOp loop) : indices(kernel), loop(loop), index(loop.getInductionVar()) {}

  /// Gives the loop that goes without them, which may be the same one. With `sharesEnds`, one copy of the loop serves
  /// both before and after that.
  scf::ForOp run(std::vector<Idle> idle, bool sharesEnds = false) {
    llvm::erase_if(idle, [&](const Idle &each) {
      return !llvm::all_of(each.margins, [&](const Linear &margin) { return canCount(margin); });
    });
    if (idle.empty())
      return loop;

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
      return loop;

    auto splitOffUpTo = [&](Value iterations, IRMapping &mapping) {
      Value middle = indices.add(first, indices.mul(iterations, step));
      auto earlier = cast<scf::ForOp>(OpBuilder(loop).clone(*loop, mapping));
      earlier.setUpperBound(middle);
      loop.setLowerBound(middle);
      loop.getInitArgsMutable().assign(earlier.getResults());
    };
    IRMapping leading, quick;
    if (sharesEnds && from != zero && !runsToTheEnd) {
      auto at = [&](Value iterations) { return indices.add(first, indices.mul(iterations, step)); };
      runInTwoRounds(at(indices.min(from, to)), at(to), quick);
    } else {
      if (from != zero)
        splitOffUpTo(indices.min(from, to), leading);
      if (!runsToTheEnd)
        splitOffUpTo(to, quick);
    }
    for (const Idle &each : llvm::reverse(idle)) {
      Value tile = quick.lookupOrDefault(each.op->getResult(0));
      if (each.axis >= 0)
        tile.getDefiningOp<LoadOp>().getExtentsMutable()[each.axis].set(indices.unlimited());
      else
        tile.replaceAllUsesWith(quick.lookupOrDefault(each.kept));
    }
    return cast<scf::ForOp>(quick.lookupOrDefault(loop.getOperation()));
  }

private:
  /// The first round runs up to `from` with masks, and on to `to` without. The second runs the rest with masks.
  void runInTwoRounds(Value from, Value to, IRMapping &quick) {
    ImplicitLocOpBuilder b(loop.getLoc(), loop);
    Value one = indices.constant(1);
    auto rounds = scf::ForOp::create(b, indices.constant(0), indices.constant(2), one, loop.getInitArgs());
    rounds->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
    loop->replaceAllUsesWith(rounds.getResults());
    loop->moveBefore(rounds.getBody(), rounds.getBody()->end());
    b.setInsertionPointAfter(loop);
    auto middle = cast<scf::ForOp>(b.clone(*loop, quick));
    scf::YieldOp::create(b, middle.getResults());
    Value isFirst = indices.less(rounds.getInductionVar(), one);
    loop.getInitArgsMutable().assign(rounds.getRegionIterArgs());
    loop.setLowerBound(indices.select(isFirst, loop.getLowerBound(), to));
    loop.setUpperBound(indices.select(isFirst, from, loop.getUpperBound()));
    middle.getInitArgsMutable().assign(loop.getResults());
    middle.setLowerBound(from);
    middle.setUpperBound(indices.select(isFirst, to, from));
  }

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

bool chainsMatmuls(scf::ForOp loop) {
  return llvm::any_of(loop.getOps<MatmulOp>(), [](MatmulOp op) { return comesFromProduct(op.getA()); });
}

bool canSplit(scf::ForOp loop) {
  // Counting iterations multiplies by the step, which must not wrap.
  return provablyAtMost(loop.getStep(), INT32_MAX) && loop.getNumResults() > 0 &&
         llvm::all_of(loop.getResults(), isTile);
}

std::vector<Idle> largeMasksOf(scf::ForOp loop) {
  std::vector<Idle> idle;
  for (Operation &op : *loop.getBody())
    if (std::optional<Idle> found = whenIdle(&op); found && tileType(found->kept).getNumElements() >= kLeastElements)
      idle.push_back(*found);
  return idle;
}

std::vector<Idle> allMasksOf(scf::ForOp loop, const Target &target) {
  std::vector<Idle> idle;
  loop.walk([&](Operation *op) {
    if (auto load = dyn_cast<LoadOp>(op))
      addExtents(idle, load, loop, target);
    else if (std::optional<Idle> found = whenIdle(op))
      idle.push_back(*found);
  });
  // One that always cuts would leave no iteration without it.
  llvm::erase_if(idle, [](const Idle &each) {
    return llvm::any_of(each.margins, [](const Linear &margin) { return IndexRanges().of(margin).greatest < 0; });
  });
  return idle;
}

/// From the outside in, and only within what has been split off, so that the copies do not multiply.
void splitForThreads(KernelOp kernel, Operation *op, const Target &target) {
  auto multiplies = [](Operation &inner) { return isa<MatmulOp>(inner) || inner.hasAttr(kPreferredShapeAttr); };
  if (auto loop = dyn_cast<scf::ForOp>(op);
      loop && canSplit(loop) && llvm::any_of(*loop.getBody(), multiplies) && Footprint(loop).writes.empty())
    op = Splitter(kernel, loop).run(allMasksOf(loop, target));
  for (Region &region : op->getRegions())
    for (Operation *inner : llvm::to_vector(llvm::make_pointer_range(region.getOps())))
      splitForThreads(kernel, inner, target);
}

} // namespace

LogicalResult splitMaskedLoops(KernelOp kernel, const Target &target) {
  // It doubles the loop's code, which does not pay on a processor, where a mask covers a whole vector.
  if (target.bufferBytes == 0)
    return success();
  SmallVector<scf::ForOp> loops;
  if (target.maxRingDepth == 1)
    splitForThreads(kernel, kernel, target);
  else
    kernel.walk([&](scf::ForOp loop) {
      // A skewed loop would drain at each cut, so its masks are skipped by a branch instead.
      bool isSkewed = target.sumBytes && chainsMatmuls(loop);
      if (canSplit(loop) && !loop.getOps<MatmulOp>().empty() && loop.getOps<scf::ForOp>().empty() && !isSkewed)
        loops.push_back(loop);
    });
  // A GPU's assembler takes a good part of a second over each copy of such a loop.
  for (scf::ForOp loop : loops)
    Splitter(kernel, loop).run(largeMasksOf(loop), /*sharesEnds=*/target.tilesInRegisters && chainsMatmuls(loop));
  removeUnused(kernel.getRegion());
  return success();
}

} // namespace tilec
