#include "passes/analysis/IndexAnalysis.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

namespace tilec {

Linear::Linear(Value index) {
  Operation *op = index.getDefiningOp();
  if (std::optional<int64_t> known = getConstantIntValue(index)) {
    constant = *known;
  } else if (isa_and_nonnull<arith::AddIOp>(op)) {
    *this = Linear(op->getOperand(0)) + op->getOperand(1);
  } else if (isa_and_nonnull<arith::SubIOp>(op)) {
    *this = Linear(op->getOperand(0)) - op->getOperand(1);
  } else {
    for (int side : {0, 1}) {
      auto factor = isa_and_nonnull<arith::MulIOp>(op) ? getConstantIntValue(op->getOperand(side)) : std::nullopt;
      if (factor && *factor > -(1LL << 31) && *factor < (1LL << 31)) {
        *this = Linear(op->getOperand(1 - side)) * *factor;
        return;
      }
    }
    terms[index] = 1;
  }
}

Linear Linear::operator+(const Linear &other) const {
  Linear sum = *this;
  sum.constant += other.constant;
  for (auto [term, factor] : other.terms) {
    sum.terms[term] += factor;
    if (sum.terms[term] == 0)
      sum.terms.erase(term);
  }
  return sum;
}

Linear Linear::operator*(Wide factor) const {
  if (factor == 0)
    return {};
  Linear product = *this;
  product.constant *= factor;
  for (auto &entry : product.terms)
    entry.second *= factor;
  return product;
}

Linear Linear::substitute(Value term, const Linear &replacement) const {
  Linear rest = *this;
  rest.terms.erase(term);
  return rest + replacement * terms.lookup(term);
}

namespace {

/// Proves that a linear form is not negative, by replacing one term after another with its bounds.
class Prover {
public:
  explicit Prover(ArrayRef<Value> holding) : holding(holding) {}

  /// Whether at least one of the forms is never negative at any point. Which one may differ between the cases of a
  /// minimum, a maximum or a selection.
  bool anyNonNegative(ArrayRef<Linear> forms) {
    for (const Linear &form : forms)
      for (auto [term, factor] : form.terms)
        if (SmallVector<Value, 2> cases = casesOf(term, factor > 0); !cases.empty())
          return --fuel > 0 && llvm::all_of(cases, [&, term = term](Value choice) {
            return anyNonNegative(
                llvm::map_to_vector<2>(forms, [&](const Linear &each) { return each.substitute(term, choice); }));
          });
    return llvm::any_of(forms, [&](const Linear &form) { return nonNegativeByBounds(form); });
  }

private:
  /// `scale` times a term is bounded by `value`.
  struct Bound {
    Linear value;
    int64_t scale = 1;
  };

  bool nonNegative(const Linear &form) { return anyNonNegative(form); }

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
    constexpr Linear::Wide tooLarge = Linear::Wide(1) << 40;
    if (--fuel <= 0 ||
        llvm::any_of(form.terms, [](auto term) { return term.second > tooLarge || term.second < -tooLarge; }))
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
    for (const Bound &bound : boundsOf(term, factor > 0)) {
      Linear rest = form.substitute(term, 0);
      if (nonNegative(rest * bound.scale + bound.value * factor + (bound.scale - 1)))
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
    if (auto size = dyn_cast<SizeOp>(op))
      return {{fromBelow ? 0 : static_cast<int64_t>(size.getBound().value_or(kUnlimited))}};
    if (isa<arith::ExtUIOp>(op))
      return {{fromBelow ? 0 : 1}};
    if (fromBelow && isa<arith::MulIOp>(op) && nonNegative(op->getOperand(0)) && nonNegative(op->getOperand(1)))
      return {{0}};
    return {};
  }

  SmallVector<Bound, 2> boundsOfArgument(BlockArgument argument, bool fromBelow) {
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    if (!loop)
      return fromBelow ? SmallVector<Bound, 2>{{0}} : SmallVector<Bound, 2>{}; // A core's number.
    if (argument == loop.getInductionVar()) {
      if (fromBelow)
        return {{loop.getLowerBound()}};
      auto first = getConstantIntValue(loop.getLowerBound()), end = getConstantIntValue(loop.getUpperBound());
      if (auto step = getConstantIntValue(loop.getStep()); step && first && end && *first < *end)
        return {{static_cast<int64_t>(*first + (Linear::Wide(*end) - *first - 1) / *step * *step)}};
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
  DenseMap<Value, int> depths;
  DenseSet<Value> visiting;
  int fuel = 400;
};

constexpr int64_t kLargestDivisor = 1 << 30;

int64_t divisorOf(Value index, int depth) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant == kUnlimited ? kLargestDivisor
                                   : int64_t(1) << llvm::countr_zero<uint64_t>(*constant | kLargestDivisor);
  if (depth == 0)
    return 1;
  auto of = [&](Value operand) { return divisorOf(operand, depth - 1); };
  // It also gives the owner of a carried index.
  if (scf::ForOp loop = scf::getForInductionVarOwner(index); loop && index == loop.getInductionVar())
    return std::min(of(loop.getLowerBound()), of(loop.getStep()));
  Operation *op = index.getDefiningOp();
  if (auto size = dyn_cast_or_null<SizeOp>(op))
    return size.getDivisor();
  if (isa_and_nonnull<GuardOp>(op))
    return kLargestDivisor;
  if (isa_and_nonnull<arith::MulIOp>(op))
    return std::min(of(op->getOperand(0)) * of(op->getOperand(1)), kLargestDivisor);
  if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp, arith::SelectOp>(op)) {
    int64_t last = of(op->getOperands().back());
    return last == 1 ? 1 : std::min(last, of(op->getOperands().drop_back().back()));
  }
  if (auto divide = dyn_cast_or_null<DivideOp>(op); divide && divide.getKind() != Division::Remainder) {
    int64_t divisor = getConstantIntValue(divide.getRhs()).value_or(0), dividend = of(divide.getLhs());
    if (divisor > 0 && dividend % divisor == 0)
      return dividend / divisor;
  }
  return 1;
}

} // namespace

bool provablyAtMost(const Linear &lhs, const Linear &rhs, ArrayRef<Value> holding) {
  return Prover(holding).anyNonNegative(rhs - lhs);
}

bool provablyLeastAtMost(const Linear &first, const Linear &second, const Linear &rhs, ArrayRef<Value> holding) {
  return Prover(holding).anyNonNegative({rhs - first, rhs - second});
}

scf::ForOp loopThatEnds(Value extent, Operation *user) {
  auto loop = user->getParentOfType<scf::ForOp>();
  while (loop && !provablyAtMost(extent, Linear(loop.getUpperBound()) - loop.getInductionVar()))
    loop = loop->getParentOfType<scf::ForOp>();
  return loop;
}

int64_t knownDivisor(Value index) { return divisorOf(index, 16); }

} // namespace tilec
