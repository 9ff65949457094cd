#include "passes/launch/Parts.h"

#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"

namespace tilec {

bool multiplies(Operation *op) {
  return op->walk([](MatmulOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

bool canBeCut(scf::ForOp loop) {
  return rangeOf(loop.getStep()).isWithin(INT32_MAX) &&
         (rangeOf(loop.getLowerBound()) | rangeOf(loop.getUpperBound())).isWithin(Wide(1) << 61) &&
         llvm::all_of(loop.getResults(), [](Value each) { return std::ssize(shapeOf(each)) < kMaxTileRank; });
}

Value Parts::beforeLaunch(Value index) {
  if (Operation *op = index.getDefiningOp(); work->isAncestor(op)) {
    llvm::for_each(op->getOperands(), [&](Value operand) { beforeLaunch(operand); });
    op->moveBefore(work);
  }
  return index;
}

void Parts::cutRange(MutableArrayRef<scf::ForOp> chain) {
  b.setInsertionPoint(chain.front());
  Value begin = chain.front().getLowerBound(), step = chain.front().getStep();
  Value span = apply<arith::SubIOp>(apply<arith::MaxSIOp>(chain.back().getUpperBound(), begin), begin);
  Value iterations = divide(Division::Ceil, span, step);
  // The bound holds anyway. Stated, it keeps what has been proved of the loop's index.
  auto startOfPart = [&](Value number) {
    Value before =
        apply<arith::MulIOp>(apply<arith::MaxSIOp>(divide(Division::Ceil, iterations, parts), constant(0)), number);
    before = apply<arith::MaxSIOp>(apply<arith::MinSIOp>(before, iterations), constant(0));
    return apply<arith::AddIOp>(begin, apply<arith::MulIOp>(before, step));
  };
  Value low = startOfPart(part), high = startOfPart(apply<arith::AddIOp>(part, constant(1)));
  for (scf::ForOp loop : chain) {
    loop.setLowerBound(apply<arith::MaxSIOp>(loop.getLowerBound(), low));
    loop.setUpperBound(apply<arith::MinSIOp>(loop.getUpperBound(), high));
  }
}

Value Parts::identityLike(Value tile, ReduceKind kind) {
  return FullOp::create(b, tileType(tile), identityOf(kind, elementOf(tile)), ValueRange());
}

Value Parts::choose(Value isPositive, Value then, Value otherwise) {
  auto scalar = [&](Value index) {
    return SplatOp::create(b, RankedTensorType::get({}, b.getI64Type()), index, ValueRange());
  };
  Value condition = CompareOp::create(b, RankedTensorType::get({}, b.getI1Type()), Relation::Gt, scalar(isPositive),
                                      scalar(constant(0)));
  return WhereOp::create(b, then.getType(), condition, then, otherwise);
}

bool Parts::isPeak(unsigned number) const {
  return llvm::any_of(reductions, [&](const CarriedReduction &each) { return each.peak == number; });
}

/// A later part may see nothing but minus infinity, where the whole loop would have had a finite peak by then. What
/// it subtracts must stay finite, or its weights would be NaN.
void Parts::keepFinite(scf::ForOp loop, unsigned number) {
  OpBuilder::InsertionGuard guard(b);
  Value peak = loop.getYieldedValues()[number];
  b.setInsertionPointAfterValue(peak);
  auto element = cast<FloatType>(elementOf(peak));
  APFloat least = APFloat::getLargest(element.getFloatSemantics(), /*Negative=*/true);
  Value lowest = FullOp::create(b, tileType(peak), b.getFloatAttr(element, least), ValueRange());
  Value floor = choose(part, lowest, identityLike(peak, ReduceKind::Max));
  peak.replaceUsesWithIf(binary(BinaryKind::Max, peak, floor), [](OpOperand &use) {
    auto gap = dyn_cast<BinaryOp>(use.getOwner());
    return gap && gap.getKind() == BinaryKind::Sub && use.getOperandNumber() == 1;
  });
}

void Parts::cutLoops() {
  scf::ForOp first = loops.front();
  for (Operation *op = first->getNextNode(), *next = nullptr; loops.size() > 1 && op != loops.back(); op = next) {
    next = op->getNextNode();
    if (!isa<scf::ForOp>(op))
      op->moveBefore(first);
  }
  b.setInsertionPoint(first);
  cutRange(loops);
  for (auto [number, initial] : llvm::enumerate(first.getInitArgsMutable())) {
    if (isPeak(number))
      for (scf::ForOp loop : loops)
        keepFinite(loop, number);
    Value start = identityLike(initial.get(), reductions[number].kind);
    auto full = initial.get().getDefiningOp<FullOp>();
    if (!full || full.getValue() != start.getDefiningOp<FullOp>().getValue())
      initial.set(choose(part, start, initial.get()));
  }
}

SmallVector<Value> Parts::partialResults() {
  scf::ForOp loop = loops.back();
  SmallVector<Value> partials(loop.getResults());
  if (llvm::any_of(reductions, [](const CarriedReduction &each) { return each.peak; }))
    return partials;
  Operation *last = loop;
  for (auto [partial, reduction] : llvm::zip(partials, reductions))
    while (partial.hasOneUse()) {
      auto reduce = dyn_cast<ReduceOp>(*partial.user_begin());
      if (!reduce || reduce.getKind() != reduction.kind || reduce->getBlock() != loop->getBlock())
        break;
      reduce->moveAfter(std::exchange(last, reduce));
      partial = reduce;
    }
  return partials;
}

Access Parts::slotsOf(Value tensor, Value first, Value count) {
  Access access;
  access.tensor = tensor;
  access.extents = sizesOf(tensor);
  access.extents[0] = count ? count : constant(1);
  access.offsets.assign(access.extents.size(), constant(0));
  access.offsets[0] = first;
  access.starts.resize(access.extents.size());
  access.axes = llvm::to_vector(llvm::seq<int64_t>(count ? 0 : 1, std::ssize(access.extents)));
  access.repeats.assign(access.axes.size(), 1);
  return access;
}

Value Parts::temporary(Value count, ArrayRef<int64_t> shape, Type element) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(work);
  SmallVector<int64_t> whole{getConstantIntValue(count).value_or(ShapedType::kDynamic)};
  SmallVector<Value> sizes{count};
  for (int64_t size : shape) {
    whole.push_back(size);
    sizes.push_back(constant(size));
  }
  return TemporaryOp::create(b, GlobalType::get(b.getContext(), whole, element), sizes);
}

Value Parts::binary(BinaryKind kind, Value lhs, Value rhs) {
  return BinaryOp::create(b, lhs.getType(), kind, lhs, rhs);
}

Value Parts::rescale(const CarriedReduction &reduction, Value sum, Value ownPeak, Value peak) {
  // Two peaks of minus infinity have no difference either.
  Value isSame = CompareOp::create(b, tileType(ownPeak).clone(b.getI1Type()), Relation::Eq, ownPeak, peak);
  Value gap = WhereOp::create(b, ownPeak.getType(), isSame, identityLike(ownPeak, ReduceKind::Sum),
                              binary(BinaryKind::Sub, ownPeak, peak));
  return binary(BinaryKind::Mul, sum, UnaryOp::create(b, gap.getType(), reduction.exponential, gap));
}

SmallVector<Value> Parts::combine(ValueRange lhs, ValueRange rhs) {
  SmallVector<Value> results;
  for (auto [reduction, one, other] : llvm::zip(reductions, lhs, rhs))
    results.push_back(reduction.peak ? Value() : binary(combinerOf(reduction.kind), one, other));
  for (auto [number, reduction] : llvm::enumerate(reductions))
    if (std::optional<unsigned> peak = reduction.peak)
      results[number] = binary(BinaryKind::Add, rescale(reduction, lhs[number], lhs[*peak], results[*peak]),
                               rescale(reduction, rhs[number], rhs[*peak], results[*peak]));
  return results;
}

int64_t Parts::howManyFit(ValueRange partials, int64_t elementsAtOnce, int64_t most) {
  int64_t elements =
      llvm::sum_of(llvm::map_range(partials, [](Value each) { return tileType(each).getNumElements(); }));
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::clamp<int64_t>(elementsAtOnce / elements, 1, most)));
}

Value Parts::loadBatch(Value tensor, ReduceKind kind, Value first, Value count, int64_t batch) {
  SmallVector<int64_t> shape(shapeOf(tensor));
  if (batch == 1) {
    Access one = slotsOf(tensor, first, nullptr);
    one.extents[0] = count;
    return one.load(b, b.getLoc(), ArrayRef(shape).drop_front());
  }
  shape[0] = batch;
  SmallVector<Value> extents(shape.size(), constant(kUnlimited));
  extents[0] = count;
  Value all = slotsOf(tensor, first, count).load(b, b.getLoc(), shape);
  all = MaskOp::create(b, all, extents, identityOf(kind, elementOf(all)));
  shape[0] = 1;
  Value one = ReduceOp::create(b, tileType(all).clone(shape), kind, all, 0, nullptr);
  return ReshapeOp::create(b, tileType(all).clone(ArrayRef(shape).drop_front()), one);
}

ValueRange Parts::join(ValueRange partials, Value first, Value count, int64_t mostParts) {
  // Each load is waited for, so several parts are loaded at a time: as one tile, or where the results must keep
  // their layouts, as several.
  bool keepsLayouts =
      multiplies(work) || llvm::any_of(reductions, [](const CarriedReduction &each) { return each.peak; });
  int64_t batch = keepsLayouts ? 1 : howManyFit(partials, 4096, std::min<int64_t>(llvm::PowerOf2Ceil(mostParts), 1024));
  int64_t loads = keepsLayouts ? howManyFit(partials, 16384, std::min<int64_t>(mostParts, 8)) : 1;
  auto body = [&](OpBuilder &inner, Location, Value number, ValueRange sofar) {
    OpBuilder::InsertionGuard guard(b);
    b.restoreInsertionPoint(inner.saveInsertionPoint());
    SmallVector<Value> left, joined;
    SmallVector<SmallVector<Value>> loaded(loads);
    for (auto [ahead, tiles] : llvm::enumerate(loaded)) {
      Value own = apply<arith::AddIOp>(number, constant(static_cast<int64_t>(ahead)));
      left.push_back(apply<arith::SubIOp>(count, own));
      for (auto [reduction, tensor] : llvm::zip(reductions, stored))
        tiles.push_back(loadBatch(tensor, reduction.kind, apply<arith::AddIOp>(first, own), left.back(), batch));
    }
    for (auto [index, tile] : llvm::enumerate(sofar))
      joined.push_back(choose(number, tile, identityLike(tile, reductions[index].kind)));
    for (auto [ahead, tiles] : llvm::enumerate(loaded)) {
      for (auto [index, tile] : llvm::enumerate(tiles))
        tile = ahead == 0 ? tile : choose(left[ahead], tile, identityLike(tile, reductions[index].kind));
      joined = combine(joined, tiles);
    }
    scf::YieldOp::create(b, joined);
  };
  return scf::ForOp::create(b, constant(0), count, constant(batch * loads), partials, body).getResults();
}

void Parts::store(ValueRange partials, Value slot, Value slots) {
  stored.clear();
  for (Value partial : partials) {
    stored.push_back(temporary(slots, shapeOf(partial), elementOf(partial)));
    slotsOf(stored.back(), slot, nullptr).store(b, b.getLoc(), partial);
  }
}

} // namespace tilec
