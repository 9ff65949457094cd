#include "passes/analysis/IndexAnalysis.h"

#include "dialect/Access.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/SaveAndRestore.h"

#include <map>
#include <numeric>

namespace tilec {

namespace {

/// Proves that a linear form is not negative, by replacing one term after another with its bounds.
class Prover {
public:
  explicit Prover(ArrayRef<Value> holding) : holding(holding) {}

  /// A form in the terms that the other functions take.
  Linear exact(const Linear &form) {
    Linear sum;
    sum.constant = form.constant;
    for (auto [term, factor] : form.terms)
      sum = sum + exact(term) * factor;
    return sum;
  }

  Linear exact(Value index) {
    const Expansion &expansion = expand(index);
    return expansion.isAtLeast && expansion.isAtMost ? expansion.form : Linear(index);
  }

  /// Whether at least one of the forms is never negative at any point. Which one may differ between the cases of a
  /// minimum, a maximum or a selection.
  bool anyNonNegative(ArrayRef<Linear> forms) {
    if (llvm::any_of(forms, [&](const Linear &form) { return isTame(form) && ranges.of(form).least >= 0; }))
      return true;
    if (!llvm::all_of(forms, isTame))
      return false;
    for (const Linear &form : forms)
      for (auto [term, factor] : form.terms)
        if (SmallVector<Value, 2> cases = casesOf(term, factor > 0); !cases.empty())
          return --fuel > 0 && llvm::all_of(cases, [&, term = term](Value choice) {
            return anyNonNegative(llvm::map_to_vector<2>(
                forms, [&](const Linear &each) { return each.substitute(term, exact(choice)); }));
          });
    return llvm::any_of(forms, [&](const Linear &form) { return nonNegativeByBounds(form); });
  }

private:
  /// `scale` times a term is bounded by `value`.
  struct Bound {
    Linear value;
    int64_t scale = 1;
  };

  /// What an index would be if its op did not wrap. Wrapping from below makes it greater, and from above, less.
  struct Expansion {
    Linear form;
    bool isAtLeast = false, isAtMost = false;
  };

  /// Whether its factors are small enough to compute with.
  static bool isTame(const Linear &form) {
    return llvm::all_of(form.terms, [](auto term) { return Interval{term.second, term.second}.isWithin(1LL << 40); });
  }

  const Expansion &expand(Value index) {
    if (auto [entry, isNew] = expansions.try_emplace(index.getAsOpaquePointer()); !isNew)
      return entry->second;
    Expansion expansion;
    if (auto form = unwrappedFormOf(index, [&](Value operand) { return exact(operand); }); form && isTame(*form)) {
      // Ranges alone do not show that `end - i` fits. A short proof is tried, at no cost to the one under way.
      auto holds = [&](const Linear &margin) {
        llvm::SaveAndRestore budget(fuel, 16);
        return anyNonNegative(margin);
      };
      Interval range = ranges.of(*unwrappedFormOf(index, [](Value operand) { return Linear(operand); }));
      expansion = {*form, range.greatest <= INT64_MAX || holds(Linear(INT64_MAX) - *form),
                   range.least >= INT64_MIN || holds(*form - INT64_MIN)};
    }
    return expansions[index.getAsOpaquePointer()] = expansion;
  }

  bool nonNegative(const Linear &form) { return anyNonNegative(exact(form)); }

  /// The values that a term may equal, where a bound on it needs a bound on each.
  static SmallVector<Value, 2> casesOf(Value term, bool fromBelow) {
    Operation *op = term.getDefiningOp();
    if (isa_and_nonnull<arith::SelectOp>(op) ||
        (fromBelow ? isa_and_nonnull<arith::MinSIOp>(op) : isa_and_nonnull<arith::MaxSIOp>(op)))
      return op->getOperands().take_back(2);
    return {};
  }

  bool nonNegativeByBounds(const Linear &form) {
    if (form.terms.empty())
      return form.constant >= 0;
    if (--fuel <= 0 || ranges.of(form).greatest < 0)
      return false;
    // The bounds of a quotient are only tight where its factor is 1.
    int64_t common = 0;
    for (auto [term, factor] : form.terms)
      common = std::gcd(common, static_cast<int64_t>(factor));
    if (common > 1) {
      Linear reduced = form;
      reduced.constant = form.constant / common - (form.constant % common < 0);
      for (auto &entry : reduced.terms)
        entry.second /= common;
      return nonNegativeByBounds(reduced);
    }
    // The term that was computed last goes first, so that what it was computed from can cancel.
    auto [term, factor] =
        *llvm::max_element(form.terms, [&](auto lhs, auto rhs) { return depthOf(lhs.first) < depthOf(rhs.first); });
    SmallVector<Bound, 2> bounds = boundsOf(term, factor > 0);
    if (bounds.empty())
      bounds.push_back({static_cast<int64_t>(factor > 0 ? ranges.of(term).least : ranges.of(term).greatest)});
    for (const Bound &bound : bounds) {
      Linear rest = form.substitute(term, 0);
      if (anyNonNegative(rest * bound.scale + exact(bound.value) * factor + (bound.scale - 1)))
        return true;
    }
    return false;
  }

  int depthOf(Value index) {
    if (int known = depths.lookup(index))
      return known;
    Operation *op = isa<OpResult>(index) ? index.getDefiningOp() : index.getParentBlock()->getParentOp();
    int depth = 1;
    for (Value operand : op->getOperands())
      if (operand.getType().isInteger(64))
        depth = std::max(depth, depthOf(operand) + 1);
    return depths[index] = depth;
  }

  SmallVector<Bound, 2> boundsOf(Value term, bool fromBelow) {
    if (auto argument = dyn_cast<BlockArgument>(term))
      return boundsOfArgument(argument, fromBelow);
    Operation *op = term.getDefiningOp();
    if (isa<arith::MinSIOp, arith::MaxSIOp>(op))
      return {{op->getOperand(0)}, {op->getOperand(1)}};
    if (auto divide = dyn_cast<DivideOp>(op))
      return boundsOfQuotient(divide, fromBelow);
    if (isa<GuardOp>(op))
      return {{!fromBelow || llvm::is_contained(holding, term) ? kUnlimited : 0}};
    if (const Expansion &expansion = expand(term); fromBelow ? expansion.isAtLeast : expansion.isAtMost)
      return {{expansion.form}};
    if (fromBelow && isa<arith::MulIOp>(op) &&
        (ranges.of(op->getOperand(0)) * ranges.of(op->getOperand(1))).fitsIndex() && ranges.of(term).least < 0 &&
        nonNegative(op->getOperand(0)) && nonNegative(op->getOperand(1)))
      return {{0}};
    return {};
  }

  SmallVector<Bound, 2> boundsOfArgument(BlockArgument argument, bool fromBelow) {
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    if (!loop)
      return {};
    if (argument == loop.getInductionVar()) {
      if (fromBelow)
        return {{loop.getLowerBound()}};
      if (llvm::all_of(loop->getOperands().take_front(3), [](Value each) { return getConstantIntValue(each); }))
        return {};
      int64_t lattice = std::min(knownDivisor(loop.getLowerBound()), knownDivisor(loop.getStep()));
      auto lastBefore = [&](Value limit) { return Bound{Linear(limit) - std::min(lattice, knownDivisor(limit))}; };
      SmallVector<Bound, 2> bounds{lastBefore(loop.getUpperBound())};
      // One of two ends may be whole steps away though the other is not.
      if (auto least = loop.getUpperBound().getDefiningOp<arith::MinSIOp>())
        for (Value limit : least.getOperands())
          if (std::min(lattice, knownDivisor(limit)) > knownDivisor(least))
            bounds.push_back(lastBefore(limit));
      return bounds;
    }
    // A carried index that only grows is at least its first value. A loop that is being built has no yield yet.
    if (!fromBelow || !loop.getBody()->mightHaveTerminator() || !visiting.insert(argument).second)
      return {};
    bool grows = nonNegative(Linear(loop.getTiedLoopYieldedValue(argument)->get()) - argument);
    visiting.erase(argument);
    return grows ? SmallVector<Bound, 2>{{loop.getTiedLoopInit(argument)->get()}} : SmallVector<Bound, 2>{};
  }

  SmallVector<Bound, 2> boundsOfQuotient(DivideOp op, bool fromBelow) {
    Linear dividend(op.getLhs());
    int64_t divisor = getConstantIntValue(op.getRhs()).value_or(0);
    bool constant = divisor > 0 && divisor < (1 << 20);
    if (constant && op.getKind() != Division::Remainder && knownDivisor(op.getLhs()) % divisor == 0)
      return {{dividend, divisor}};
    if (constant && op.getKind() == Division::Ceil)
      return {{fromBelow ? dividend : dividend + (divisor - 1), divisor}};
    if (constant && op.getKind() == Division::Remainder && !fromBelow)
      return {{divisor - 1}};
    bool natural = nonNegative(dividend) && nonNegative(op.getRhs());
    if (constant && (op.getKind() == Division::Floor || (natural && op.getKind() == Division::Truncate)))
      return {{fromBelow ? dividend - (divisor - 1) : dividend, divisor}};
    if (natural)
      return {{fromBelow ? Linear(0) : dividend}};
    return {};
  }

  ArrayRef<Value> holding;
  IndexRanges ranges;
  /// References to its entries are held while others are added.
  std::map<void *, Expansion> expansions;
  DenseMap<Value, int> depths;
  DenseSet<Value> visiting;
  int fuel = 400;
};

constexpr int64_t kLargestDivisor = 1 << 30;
constexpr int kDivisorDepth = 16;

/// Wrapping keeps a power of two a divisor.
class Divisors {
public:
  int64_t of(Value index, int depth = kDivisorDepth) {
    Divisor found = ofExtent(index, depth);
    return found.mayBeUnlimited && ranges.of(index).greatest >= kNearlyUnlimited ? 1 : found.value;
  }

  /// The index is a multiple of `value`, unless it may be unlimited and is at least kNearlyUnlimited.
  struct Divisor {
    int64_t value = 1;
    bool mayBeUnlimited = false;
  };

  Divisor ofExtent(Value index, int depth = kDivisorDepth) {
    if (std::optional<int64_t> constant = getConstantIntValue(index))
      return *constant >= kUnlimited - kLargestShift
                 ? Divisor{kLargestDivisor, true}
                 : Divisor{int64_t(1) << llvm::countr_zero<uint64_t>(*constant | kLargestDivisor)};
    if (depth-- == 0)
      return {};
    // It also gives the owner of a carried index.
    if (scf::ForOp loop = scf::getForInductionVarOwner(index); loop && index == loop.getInductionVar())
      return {std::min(of(loop.getLowerBound(), depth), of(loop.getStep(), depth))};
    Operation *op = index.getDefiningOp();
    if (auto size = dyn_cast_or_null<SizeOp>(op))
      return {static_cast<int64_t>(size.getDivisor())};
    if (isa_and_nonnull<GuardOp>(op))
      return {kLargestDivisor, true};
    if (isa_and_nonnull<arith::MulIOp>(op))
      return {std::min(of(op->getOperand(0), depth) * of(op->getOperand(1), depth), kLargestDivisor)};
    if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp, arith::SelectOp>(op)) {
      Value lhs = op->getOperands().drop_back().back(), rhs = op->getOperands().back();
      bool picks = !isa<arith::AddIOp, arith::SubIOp>(op);
      Divisor last = picks ? ofExtent(rhs, depth) : Divisor{of(rhs, depth)};
      if (last.value == 1)
        return {};
      Divisor first = ofExtent(lhs, depth);
      if (first.mayBeUnlimited && !picks && !(isa<arith::SubIOp>(op) && isShift(rhs)))
        first = {ranges.of(lhs).greatest >= kNearlyUnlimited ? 1 : first.value};
      return {std::min(first.value, last.value), first.mayBeUnlimited || last.mayBeUnlimited};
    }
    if (auto divide = dyn_cast_or_null<DivideOp>(op); divide && divide.getKind() != Division::Remainder) {
      int64_t divisor = getConstantIntValue(divide.getRhs()).value_or(0), dividend = of(divide.getLhs(), depth);
      if (divisor > 0 && dividend % divisor == 0)
        return {dividend / divisor};
    }
    return {};
  }

private:
  static constexpr int64_t kLargestShift = int64_t(1) << 56;
  static constexpr int64_t kNearlyUnlimited = kUnlimited - (kDivisorDepth + 1) * kLargestShift;

  bool isShift(Value index) { return ranges.of(index).least >= 0 && ranges.of(index).greatest <= kLargestShift; }

  IndexRanges ranges;
};

} // namespace

bool provablyAtMost(const Linear &lhs, const Linear &rhs, ArrayRef<Value> holding) {
  Prover prover(holding);
  return prover.anyNonNegative(prover.exact(rhs - lhs));
}

bool provablyLeastAtMost(const Linear &first, const Linear &second, const Linear &rhs, ArrayRef<Value> holding) {
  Prover prover(holding);
  return prover.anyNonNegative({prover.exact(rhs - first), prover.exact(rhs - second)});
}

Linear exactFormOf(Value index) { return Prover({}).exact(index); }

scf::ForOp loopThatEnds(StoreOp store, int64_t axis) {
  Access access(store);
  Value extent = access.extents[axis], position = axis == access.indexedAxis ? access.indices : access.offsets[axis];
  // A short extent is also within what remains of a loop along another axis, if that has only whole steps.
  auto ends = [&](scf::ForOp loop) {
    return !(loop.isDefinedOutsideOfLoop(position) && loop.isDefinedOutsideOfLoop(extent)) &&
           provablyAtMost(extent, Linear(loop.getUpperBound()) - loop.getInductionVar());
  };
  auto loop = store->getParentOfType<scf::ForOp>();
  while (loop && !ends(loop))
    loop = loop->getParentOfType<scf::ForOp>();
  return loop;
}

int64_t knownDivisor(Value index) { return Divisors().of(index); }
int64_t knownDivisorOfExtent(Value extent) { return Divisors().ofExtent(extent).value; }

} // namespace tilec
