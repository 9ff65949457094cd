#include "passes/analysis/Reductions.h"

#include "passes/analysis/Memory.h"

#include "mlir/IR/Matchers.h"

namespace tilec {
namespace {

/// How a value depends on what the loop carries.
struct Form {
  enum Kind : uint8_t {
    Free,     ///< Not at all.
    Carried,  ///< It is `carried` itself.
    Combined, ///< `carried` combined by `how` with free values.
    Gap,      ///< m - next_m, for the m that is `peak`.
    Fade,     ///< The exponential of that.
    Below,    ///< A free value less next_m.
    Weights,  ///< Linear in the exponential of that.
    Rescaled, ///< `carried` times the fade, plus weights.
    Turned,   ///< Weights, transposed.
    Other,
  } kind = Free;
  unsigned carried = 0, peak = 0;
  ReduceKind how = ReduceKind::Sum;
  UnaryKind exponential = UnaryKind::Exp;
  /// For Below and Weights: the condition without which an element had no say in the peak, and so may overflow.
  Value visible;

  bool hasScaleOf(const Form &other) const { return peak == other.peak && exponential == other.exponential; }
  bool operator==(const Form &) const = default;
};

const Form kOther{Form::Other};

bool isZeros(Value tile) {
  auto full = tile.getDefiningOp<FullOp>();
  return full && matchPattern(full.getValue(), m_AnyZeroFloat());
}

/// Whether two values are computed alike from the same sources.
bool isSame(Value lhs, Value rhs) {
  Operation *one = lhs.getDefiningOp(), *other = rhs.getDefiningOp();
  auto compare = [](Value left, Value right) { return success(isSame(left, right)); };
  return lhs == rhs ||
         (one && other && one->getNumResults() == 1 && one->getNumRegions() == 0 &&
          OperationEquivalence::isEquivalentTo(one, other, compare, nullptr, OperationEquivalence::IgnoreLocations));
}

/// Whether a condition holds only where another does.
bool implies(Value condition, Value other) {
  auto both = condition.getDefiningOp<BinaryOp>();
  return isSame(condition, other) || (both && both.getKind() == BinaryKind::And &&
                                      (implies(both.getLhs(), other) || implies(both.getRhs(), other)));
}

/// Shows that no score is above a peak: everywhere, which gives null, or else wherever the result holds.
///
/// A part has a lower peak than the whole loop would have by then, so any other score's weight might overflow.
std::optional<Value> whereBounds(Value peak, Value scores) {
  if (isSame(peak, scores))
    return Value();
  // Padding is left out of the sums too.
  if (isa_and_nonnull<MaskOp, CastOp>(scores.getDefiningOp()))
    if (std::optional<Value> found = whereBounds(peak, scores.getDefiningOp()->getOperand(0)))
      return found;
  Operation *op = peak.getDefiningOp();
  if (auto reduce = dyn_cast_or_null<ReduceOp>(op);
      (reduce && reduce.getKind() == ReduceKind::Max) || isa_and_nonnull<MaskOp, CastOp>(op))
    return whereBounds(op->getOperand(0), scores);
  if (auto where = dyn_cast_or_null<WhereOp>(op); where && whereBounds(where.getIfTrue(), scores) == Value())
    return where.getCondition();
  auto binary = dyn_cast_or_null<BinaryOp>(op);
  auto scaled = scores.getDefiningOp<BinaryOp>();
  for (int side = 0; binary && side < 2; ++side) {
    std::optional<Value> found;
    if (binary.getKind() == BinaryKind::Max)
      found = whereBounds(op->getOperand(side), scores);
    // The peak is often scaled after it is found.
    for (int own = 0; binary.getKind() == BinaryKind::Mul && scaled && scaled.getKind() == BinaryKind::Mul && own < 2;
         ++own)
      if (!found && isSame(op->getOperand(1 - side), scaled->getOperand(1 - own)))
        found = whereBounds(op->getOperand(side), scaled->getOperand(own));
    if (found)
      return found;
  }
  return std::nullopt;
}

class Classifier {
public:
  explicit Classifier(scf::ForOp loop) : loop(loop) {
    for (auto [number, carried] : llvm::enumerate(loop.getRegionIterArgs()))
      forms[carried] = {Form::Carried, static_cast<unsigned>(number)};
    visit(*loop.getBody());
  }

  Form formOf(Value value) const { return forms.lookup(value); }

private:
  void visit(Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (auto inner = dyn_cast<scf::ForOp>(op)) {
        visitInner(inner);
        continue;
      }
      bool isFree = true;
      op.walk([&](Operation *each) {
        isFree &= llvm::all_of(each->getOperands(), [&](Value operand) { return formOf(operand).kind == Form::Free; });
      });
      for (Value result : isFree ? ValueRange() : op.getResults())
        forms[result] = formOfResult(&op);
    }
  }

  /// It may go on with a plain reduction of the outer loop's.
  void visitInner(scf::ForOp inner) {
    for (auto [carried, initial] : llvm::zip(inner.getRegionIterArgs(), inner.getInitArgs()))
      forms[carried] = Form(formOf(initial));
    visit(*inner.getBody());
    bool isSound = true;
    for (auto [initial, next] : llvm::zip(inner.getInitArgs(), inner.getYieldedValues())) {
      Form first = formOf(initial), last = formOf(next);
      isSound &= first.kind == Form::Free
                     ? last.kind == Form::Free
                     : last.kind == Form::Combined && last.carried == first.carried &&
                           last.how == combineKindOf(first, last.how) && first.kind <= Form::Combined;
    }
    for (auto [result, next] : llvm::zip(inner.getResults(), inner.getYieldedValues()))
      forms[result] = isSound ? Form(formOf(next)) : kOther;
  }

  static ReduceKind combineKindOf(const Form &form, ReduceKind otherwise) {
    return form.kind == Form::Combined ? form.how : otherwise;
  }

  static Form combine(const Form &sofar, const Form &term, ReduceKind how) {
    if (term.kind == Form::Free && (sofar.kind == Form::Carried || sofar.kind == Form::Combined) &&
        combineKindOf(sofar, how) == how)
      return {.kind = Form::Combined, .carried = sofar.carried, .how = how};
    bool addsWeights = how == ReduceKind::Sum && term.kind == Form::Weights && !term.visible && sofar.hasScaleOf(term);
    return addsWeights && (sofar.kind == Form::Weights || sofar.kind == Form::Rescaled) ? sofar : kOther;
  }

  static Form multiply(const Form &lhs, const Form &rhs) {
    if (lhs.kind == Form::Carried && rhs.kind == Form::Fade)
      return {.kind = Form::Rescaled, .carried = lhs.carried, .peak = rhs.peak, .exponential = rhs.exponential};
    return lhs.kind == Form::Weights && rhs.kind == Form::Free ? lhs : kOther;
  }

  Form subtract(Value scores, Value rhs) {
    Form lhs = formOf(scores), next = formOf(rhs);
    if (next.kind != Form::Combined || next.how != ReduceKind::Max || loop.getYieldedValues()[next.carried] != rhs)
      return kOther;
    if (lhs.kind == Form::Carried && lhs.carried == next.carried)
      return {.kind = Form::Gap, .peak = next.carried};
    std::optional<Value> visible = lhs.kind == Form::Free ? whereBounds(rhs, scores) : std::nullopt;
    return visible ? Form{.kind = Form::Below, .peak = next.carried, .visible = *visible} : kOther;
  }

  Form formOfBinary(BinaryOp op) {
    Form lhs = formOf(op.getLhs()), rhs = formOf(op.getRhs());
    auto eitherWay = [&](auto rule) { return rule(lhs, rhs) == kOther ? rule(rhs, lhs) : rule(lhs, rhs); };
    for (ReduceKind how : {ReduceKind::Sum, ReduceKind::Max, ReduceKind::Min})
      if (op.getKind() == combinerOf(how))
        return eitherWay([&](const Form &one, const Form &other) { return combine(one, other, how); });
    if (op.getKind() == BinaryKind::Mul)
      return eitherWay(multiply);
    return op.getKind() == BinaryKind::Sub ? subtract(op.getLhs(), op.getRhs()) : kOther;
  }

  /// Weights stay so when they are summed along an axis on which they all have one scale.
  Form summedAlong(const Form &form, int64_t axis) {
    if (form.kind != Form::Weights || form.visible)
      return kOther;
    ArrayRef<int64_t> shape = shapeOf(loop.getRegionIterArg(form.peak));
    return axis < std::ssize(shape) && shape[axis] == 1 ? form : kOther;
  }

  Form formOfResult(Operation *op) {
    if (op->getNumRegions() || op->getNumOperands() == 0)
      return kOther;
    Form first = formOf(op->getOperand(0));
    if (auto binary = dyn_cast<BinaryOp>(op))
      return formOfBinary(binary);
    if (auto product = dyn_cast<MatmulOp>(op)) {
      if (Form right = formOf(product.getB()); first.kind == Form::Free && product.getBTrans() &&
                                               !product.getAccumulator() && summedAlong(right, 1) != kOther)
        return {.kind = Form::Turned, .peak = right.peak, .exponential = right.exponential};
      if (formOf(product.getB()).kind != Form::Free || (first.kind != Form::Free && product.getATrans()))
        return kOther;
      Form term = first.kind == Form::Free ? first : summedAlong(first, 1);
      return product.getAccumulator() ? combine(formOf(product.getAccumulator()), term, ReduceKind::Sum) : term;
    }
    if (auto turn = dyn_cast<TransposeOp>(op); turn && first.kind == Form::Turned && sourceAxesOf(turn)[0] == 1)
      return {.kind = Form::Weights, .peak = first.peak, .exponential = first.exponential};
    if (auto unary = dyn_cast<UnaryOp>(op);
        unary && (unary.getKind() == UnaryKind::Exp || unary.getKind() == UnaryKind::Exp2))
      return first.kind != Form::Gap && first.kind != Form::Below
                 ? kOther
                 : Form{.kind = first.kind == Form::Gap ? Form::Fade : Form::Weights,
                        .peak = first.peak,
                        .exponential = unary.getKind(),
                        .visible = first.visible};
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return reduce.getKind() == ReduceKind::Sum ? summedAlong(first, reduce.getAxis()) : kOther;
    if (auto where = dyn_cast<WhereOp>(op)) {
      Form kept = formOf(where.getIfTrue());
      if (kept.visible && implies(where.getCondition(), kept.visible))
        kept.visible = nullptr;
      return first.kind == Form::Free && isZeros(where.getIfFalse()) && kept.kind == Form::Weights ? kept : kOther;
    }
    // A narrower type would round each part's weights in a way that the program did not ask for.
    auto mask = dyn_cast<MaskOp>(op);
    Value result = op->getResult(0);
    bool isLinear = mask ? matchPattern(mask.getValue(), m_AnyZeroFloat())
                         : isa<CastOp>(op) && isa<FloatType>(elementOf(result)) && storageBits(elementOf(result)) >= 16;
    return isLinear && first.kind == Form::Weights ? first : kOther;
  }

  scf::ForOp loop;
  DenseMap<Value, Form> forms;
};

} // namespace

std::optional<SmallVector<CarriedReduction>> reductionsOf(scf::ForOp loop) {
  // Narrower sums round at each iteration.
  auto isWide = [](Value result) { return isTile(result) && storageBits(elementOf(result)) >= 32; };
  if (loop.getNumResults() == 0 || !llvm::all_of(loop.getResults(), isWide))
    return std::nullopt;
  Classifier classifier(loop);
  SmallVector<CarriedReduction> reductions;
  for (auto [number, next] : llvm::enumerate(loop.getYieldedValues())) {
    Form form = classifier.formOf(next);
    if ((form.kind != Form::Combined && form.kind != Form::Rescaled) || form.carried != number)
      return std::nullopt;
    reductions.push_back(form.kind == Form::Combined ? CarriedReduction{form.how}
                                                     : CarriedReduction{ReduceKind::Sum, form.peak, form.exponential});
  }
  return reductions;
}

} // namespace tilec
