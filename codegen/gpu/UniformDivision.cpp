#include "codegen/gpu/UniformDivision.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/gpu/Roles.h"
#include "passes/analysis/IndexRange.h"
#include "passes/analysis/Instructions.h"

#include "llvm/ADT/MapVector.h"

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

Fragment divideIntegers(ImplicitLocOpBuilder &b, BinaryOp op, ArrayRef<Value> dividends, Value divisor) {
  unsigned ownWidth = storageBits(elementOf(op));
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

/// Exact for any operands, with no branch for each, over which the assembler is slow. The reciprocal is in two parts,
/// so that a quotient which is a tie between subnormals comes out exactly. The parts have the same sign, which keeps
/// infinities and zeros right.
Fragment divideInF64(ImplicitLocOpBuilder &b, ArrayRef<Value> dividends, Number divisor) {
  Number by = divisor.toF64(), reciprocal = by.like(1.0) / by;
  Number high = reciprocal * (1 - 0x1p-30), rest = (-high).fma(by, by.like(1.0));
  // The rest is NaN if the divisor is an infinity or a zero.
  Number low = reciprocal.unless(rest > 0.0, rest * reciprocal);
  return llvm::map_to_vector<6>(dividends, [&](Value dividend) -> Value {
    Number x = Number(b, dividend).toF64();
    return x.fma(high, x * low).toF32();
  });
}

/// The product with a rounded reciprocal, corrected once by its exact remainder, is the correctly rounded quotient.
/// That holds while nothing overflows or underflows, and keeps the sign of a zero if the divisor is positive.
Fragment divideFloats(ImplicitLocOpBuilder &b, ArrayRef<Value> dividends, Number divisor, bool usesF64) {
  auto codeOfPower = [](int64_t exponent) { return (127 + exponent) << 24; };
  // Without its sign, a code is ordered as the magnitude is. Taking 1 from it sends that of a zero to the top.
  Number least = divisor.bits().like(-1), greatest = least.like(0);
  for (Value dividend : dividends) {
    Number code = Number(b, dividend).bits() << 1;
    least = least.apply<arith::MinUIOp>(code - 1);
    greatest = greatest.apply<arith::MaxUIOp>(code);
  }
  Number isTame = (divisor >= 0x1p-40) & (divisor <= 0x1p40) &
                  least.compare(Relation::Ge, codeOfPower(-80), /*isSigned=*/false) &
                  greatest.compare(Relation::Le, codeOfPower(80), /*isSigned=*/false);
  auto branch = scf::IfOp::create(b, ValueRange(dividends).getTypes(), isTame, true, true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(branch.thenBlock());
  Number reciprocal = divisor.like(1.0) / divisor;
  scf::YieldOp::create(b, llvm::map_to_vector(dividends, [&](Value dividend) -> Value {
                         Number estimate = reciprocal * dividend;
                         return (-estimate.fma(divisor, -Number(b, dividend))).fma(reciprocal, estimate);
                       }));
  b.setInsertionPointToEnd(branch.elseBlock());
  auto divide = [&](Value dividend) -> Value { return Number(b, dividend) / divisor; };
  scf::YieldOp::create(b, usesF64 ? divideInF64(b, dividends, divisor) : llvm::map_to_vector<6>(dividends, divide));
  return Fragment(branch.getResults());
}

} // namespace

Fragment emitUniformDivision(ImplicitLocOpBuilder &b, BinaryOp op, ArrayRef<Value> dividends, ArrayRef<Value> divisors,
                             bool hasF64) {
  if (isIntegerDivision(op) && storageBits(elementOf(op)) >= 32 && op.getRhs().getType().getNumElements() == 1)
    return divideIntegers(b, op, dividends, divisors[0]);
  if (op.getKind() != BinaryKind::Div || !elementOf(op).isF32())
    return {};
  // The dividends and the quotients of one branch all take registers together.
  constexpr size_t leastShared = 8;
  const size_t mostAtOnce = comesFromProduct(op.getLhs()) ? dividends.size() : 16;
  llvm::MapVector<Value, SmallVector<size_t>> byDivisor;
  for (auto [number, divisor] : llvm::enumerate(divisors))
    byDivisor[divisor].push_back(number);
  if (divisors.size() < leastShared * byDivisor.size())
    return {};
  Fragment results(dividends.size());
  for (const auto &[divisor, all] : byDivisor)
    for (size_t first = 0; first < all.size(); first += mostAtOnce) {
      ArrayRef<size_t> numbers = ArrayRef(all).drop_front(first).take_front(mostAtOnce);
      Fragment own = llvm::map_to_vector<6>(numbers, [&](size_t number) { return dividends[number]; });
      for (auto [number, quotient] :
           llvm::zip(numbers, divideFloats(b, own, {b, divisor}, hasF64 && comesFromProduct(op.getLhs()))))
        results[number] = quotient;
    }
  return results;
}

} // namespace tilec
