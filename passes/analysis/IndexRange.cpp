#include "passes/analysis/IndexRange.h"

#include "core/FloatFormat.h"
#include "core/Limits.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tilec {
namespace {

using tile::core::kMaxElements;

Interval ofType(Type element) {
  auto [least, greatest] = tile::core::rangeOf(*dtypeOf(element));
  return {least, greatest};
}

Interval ofDivision(Division kind, Interval lhs, Interval rhs) {
  Wide largest = std::max(-lhs.least, lhs.greatest);
  if (kind == Division::Remainder) {
    Wide most = std::max<Wide>(std::max(-rhs.least, rhs.greatest) - 1, 0);
    return {std::clamp<Wide>(lhs.least, -most, 0), std::clamp<Wide>(lhs.greatest, 0, most)};
  }
  if (rhs.least < 0)
    return {-largest, largest};
  auto divide = [&](Wide dividend, Wide divisor) {
    divisor = std::max<Wide>(divisor, 1);
    Wide rest = dividend % divisor;
    Wide quotient = dividend / divisor + (kind == Division::Ceil && rest > 0) - (kind == Division::Floor && rest < 0);
    return Interval{quotient, quotient};
  };
  Interval quotients = divide(lhs.least, rhs.least) | divide(lhs.least, rhs.greatest) |
                       divide(lhs.greatest, rhs.least) | divide(lhs.greatest, rhs.greatest);
  // Dividing by zero gives 0.
  return rhs.least == 0 ? quotients | Interval{0, 0} : quotients;
}

/// As it would be if nothing wrapped.
Interval ofBinary(BinaryKind kind, Interval lhs, Interval rhs) {
  switch (kind) {
  case BinaryKind::Add:
    return lhs + rhs;
  case BinaryKind::Sub:
    return lhs - rhs;
  case BinaryKind::Mul:
    return lhs * rhs;
  case BinaryKind::Min:
    return {std::min(lhs.least, rhs.least), std::min(lhs.greatest, rhs.greatest)};
  case BinaryKind::Max:
    return {std::max(lhs.least, rhs.least), std::max(lhs.greatest, rhs.greatest)};
  case BinaryKind::Div:
    return ofDivision(Division::Truncate, lhs, rhs);
  case BinaryKind::Rem:
    return ofDivision(Division::Remainder, lhs, rhs);
  default:
    return {};
  }
}

/// Narrows a range by what the launch requires of the index.
Interval asRequired(Value index, Interval range) {
  for (Operation *user : index.getUsers())
    if (auto require = dyn_cast<RequireOp>(user); require && require.getAtMost()) {
      if (std::optional<int64_t> most = getConstantIntValue(require.getRhs()))
        range.greatest = std::clamp<Wide>(*most, range.least, range.greatest);
      else if (std::optional<int64_t> least = getConstantIntValue(require.getLhs()))
        range.least = std::clamp<Wide>(*least, range.least, range.greatest);
    }
  return range;
}

} // namespace

Interval Interval::operator*(const Interval &other) const {
  auto [low, high] =
      std::minmax({least * other.least, least * other.greatest, greatest * other.least, greatest * other.greatest});
  return {low, high};
}

Interval IndexRanges::of(Value index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return {*constant, *constant};
  // Until it is known, an index that a loop carries back to itself can be anything.
  if (auto [entry, isNew] = known.try_emplace(index); !isNew)
    return entry->second;
  Interval range = compute(index);
  if (!range.fitsIndex())
    range = {};
  if (!range.isWithin(kMaxElements))
    range = asRequired(index, range);
  return known[index] = range;
}

Interval IndexRanges::of(const Linear &form) {
  Interval sum{form.constant, form.constant};
  for (auto [term, factor] : form.terms)
    sum = sum + of(term) * Interval{factor, factor};
  return sum;
}

Interval IndexRanges::ofElements(Value tile) {
  if (auto entry = known.find(tile); entry != known.end())
    return entry->second;
  Interval range = computeElements(tile), all = ofType(elementOf(tile));
  return known[tile] = range.least >= all.least && range.greatest <= all.greatest ? range : all;
}

Interval IndexRanges::computeElements(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (!op || storageBits(elementOf(tile)) < 32)
    return {};
  auto operand = [&](int number) { return ofElements(op->getOperand(number)); };
  auto exactly = [](TypedAttr value) {
    int64_t number = cast<IntegerAttr>(value).getInt();
    return Interval{number, number};
  };
  return llvm::TypeSwitch<Operation *, Interval>(op)
      .Case([&](FullOp full) { return exactly(full.getValue()); })
      .Case([&](SplatOp splat) { return of(splat.getValue()); })
      .Case([&](IotaOp iota) { return Interval{0, shapeOf(iota)[iota.getAxis()] - 1}; })
      .Case([&](CastOp cast) { return isa<IntegerType>(elementOf(cast.getSource())) ? operand(0) : Interval(); })
      .Case([&](MaskOp mask) { return operand(0) | exactly(mask.getValue()); })
      .Case([&](UnaryOp unary) {
        Interval range = operand(0);
        return unary.getKind() == UnaryKind::Abs ? Interval{0, std::max(-range.least, range.greatest)} : Interval();
      })
      .Case([&](WhereOp) { return operand(1) | operand(2); })
      .Case<ReshapeOp, TransposeOp, BroadcastOp, ConvertLayoutOp>([&](Operation *) { return operand(0); })
      .Case([&](BinaryOp binary) { return ofBinary(binary.getKind(), operand(0), operand(1)); })
      .Default(Interval());
}

Interval IndexRanges::compute(Value index) {
  if (auto result = dyn_cast<OpResult>(index))
    return ofOp(result);
  Operation *owner = index.getParentBlock()->getParentOp();
  if (auto launch = dyn_cast<LaunchOp>(owner))
    return {0, std::max<Wide>(of(launch.getCores()).greatest - 1, 0)};
  auto loop = cast<scf::ForOp>(owner);
  unsigned number = cast<BlockArgument>(index).getArgNumber();
  return number == 0 ? ofLoopIndex(loop) : ofCarried(loop, number - 1);
}

Interval IndexRanges::ofOp(OpResult result) {
  Operation *op = result.getOwner();
  auto operand = [&](int number) { return of(op->getOperand(number)); };
  auto assumed = [](auto declaration, Interval range) {
    if (std::optional<uint64_t> bound = declaration.getBound())
      range = {std::max(range.least, -Wide(*bound)), std::min(range.greatest, Wide(*bound))};
    return declaration.getPositive() ? Interval{1, range.greatest} : range;
  };
  return llvm::TypeSwitch<Operation *, Interval>(op)
      .Case(
          [&](DealOp deal) { return Interval{0, static_cast<Wide>(deal->getParentOfType<RoleOp>().getGroups()) - 1}; })
      .Case([&](SizeOp size) { return assumed(size, {0, kMaxElements}); })
      .Case([&](ScalarOp scalar) { return assumed(scalar, ofType(scalar.getDeclaredType())); })
      .Case([&](ReadOp read) { return ofType(elementOf(read.getSource())); })
      .Case([&](GuardOp) { return Interval{0, kUnlimited}; })
      .Case([&](arith::ExtUIOp) { return Interval{0, 1}; })
      .Case([&](arith::AddIOp) { return operand(0) + operand(1); })
      .Case([&](arith::SubIOp difference) {
        // This is how the span of a loop is found, whose start may be far less bounded than its end.
        auto end = difference.getLhs().getDefiningOp<arith::MaxSIOp>();
        return end && end.getRhs() == difference.getRhs()
                   ? ofBinary(BinaryKind::Max, of(end.getLhs()) - operand(1), {0, 0})
                   : operand(0) - operand(1);
      })
      .Case([&](arith::MulIOp) { return operand(0) * operand(1); })
      .Case([&](arith::SelectOp) { return operand(1) | operand(2); })
      .Case([&](arith::MinSIOp) { return ofBinary(BinaryKind::Min, operand(0), operand(1)); })
      .Case([&](arith::MaxSIOp) { return ofBinary(BinaryKind::Max, operand(0), operand(1)); })
      .Case([&](DivideOp divide) { return ofDivision(divide.getKind(), operand(0), operand(1)); })
      .Case([&](scf::ForOp loop) { return of(loop.getRegionIterArg(result.getResultNumber())); })
      .Case([&](scf::IfOp branch) {
        unsigned number = result.getResultNumber();
        return of(branch.thenYield().getOperand(number)) | of(branch.elseYield().getOperand(number));
      })
      .Default(Interval());
}

Interval IndexRanges::ofLoopIndex(scf::ForOp loop) {
  Interval first = of(loop.getLowerBound());
  Wide last = std::max(of(loop.getUpperBound()).greatest - 1, first.least);
  if (int64_t step = getConstantIntValue(loop.getStep()).value_or(0); step > 0 && first.width() == 0)
    last -= (last - first.least) % step;
  return {first.least, last};
}

/// It covers the value after the last iteration too.
Interval IndexRanges::ofCarried(scf::ForOp loop, unsigned number) {
  // A loop that is being built has no yield yet.
  if (!loop.getBody()->mightHaveTerminator())
    return {};
  Value carried = loop.getRegionIterArg(number), next = loop.getYieldedValues()[number];
  Interval first = of(loop.getInitArgs()[number]);
  Linear change = modularFormOf(next);
  if (change.terms.lookup(carried) != 1)
    return first | of(next);
  change = change.substitute(carried, 0);
  if (llvm::any_of(change.terms, [](auto term) { return !Interval{term.second, term.second}.isWithin(INT32_MAX); }))
    return {};
  Wide span = std::max<Wide>((of(loop.getUpperBound()) - of(loop.getLowerBound())).greatest, 0);
  Wide step = std::max<Wide>(of(loop.getStep()).least, 1);
  Interval each = of(change), iterations{0, (span + step - 1) / step};
  return each.fitsIndex() && iterations.fitsIndex() ? first + each * iterations : Interval();
}

} // namespace tilec
