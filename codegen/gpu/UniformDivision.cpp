#include "codegen/gpu/UniformDivision.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/gpu/Roles.h"
#include "passes/analysis/IndexRange.h"

namespace tilec {
namespace {

/// What is computed once for a divisor. Both numbers are unsigned.
struct Reciprocal {
  Number magnitude;
  /// (2^width - 1) / magnitude. With it, a quotient comes out right or one too small.
  Number factor;
};

/// It is computed where the divisor is, and so outside every loop that does not change it.
Reciprocal reciprocalOf(Number divisor, unsigned width) {
  OpBuilder::InsertionGuard guard(divisor.getBuilder());
  divisor.getBuilder().setInsertionPointAfterValue(divisor);
  Number magnitude = divisor.abs().resize(width).apply<arith::MaxUIOp>(1);
  return {magnitude, magnitude.like(-1).apply<arith::DivUIOp>(magnitude)};
}

} // namespace

Fragment emitUniformDivision(ImplicitLocOpBuilder &b, BinaryOp op, ArrayRef<Value> dividends, Value divisor) {
  unsigned ownWidth = storageBits(elementOf(op));
  if (!isIntegerDivision(op) || ownWidth < 32 || op.getRhs().getType().getNumElements() > 1)
    return {};
  IndexRanges ranges;
  Interval ofDividend = ranges.ofElements(op.getLhs()), ofDivisor = ranges.ofElements(op.getRhs());
  unsigned width = ofDividend.isWithin(UINT32_MAX) && ofDivisor.isWithin(UINT32_MAX) ? 32 : ownWidth;
  bool isRemainder = op.getKind() == BinaryKind::Rem, isNatural = ofDividend.least >= 0;
  Number by(b, divisor);
  auto [magnitude, factor] = reciprocalOf(by, width);

  Fragment results;
  for (Value dividend : dividends) {
    Number x(b, dividend), size = (isNatural ? x : x.abs()).resize(width);
    Number estimate(b, emitBinary(b, BinaryKind::MulHighUnsigned, size.type(), size, factor));
    Number rest = size - estimate * magnitude, isShort = rest.compare(Relation::Ge, magnitude, /*isSigned=*/false);
    Number result = isRemainder ? rest.unless(isShort, rest - magnitude) : estimate.unless(isShort, estimate + 1);
    result = result.resize(ownWidth, /*isSigned=*/false);
    if (!isNatural)
      result = result.unless(x < 0, -result);
    if (!isRemainder && ofDivisor.least < 1)
      result = result.unless(by < 0, -result).unless(by.equals(0), 0);
    results.push_back(result);
  }
  return results;
}

} // namespace tilec
