// A division takes a GPU some 200 cycles, and finding a work item's place takes several, one after another. Nearly all
// are by sizes, so the host passes their reciprocals.
#include "codegen/common/Arithmetic.h"
#include "codegen/nvidia/PtxMachine.h"
#include "passes/analysis/IndexRange.h"
#include "passes/analysis/Signature.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec::ptx {

Value PtxMachine::nativeDivision(DivideOp op, Number lhs, Number rhs) {
  using tile::core::HostValue;
  if (getConstantIntValue(op.getRhs()) || !isHostIndex(op.getRhs()))
    return nullptr;
  if (isHostIndex(op.getLhs()))
    return fromHost({hostExprOf(op)});
  Interval dividend = rangeOf(op.getLhs()), divisor = rangeOf(op.getRhs());
  if (dividend.least < 0 || divisor.least < 0)
    return nullptr;
  unsigned width = dividend.isWithin(INT32_MAX) && divisor.isWithin(INT32_MAX) ? 32 : 64;
  tile::core::Expr by = hostExprOf(op.getRhs());
  Number factor = fromHost({by, width == 32 ? HostValue::Reciprocal32 : HostValue::Reciprocal}).resize(width);
  lhs = lhs.resize(width);
  rhs = rhs.resize(width);
  Number quotient = Number(b, emitBinary(b, BinaryKind::MulHighUnsigned, lhs.type(), lhs + lhs, factor)) >>
                    fromHost({by, HostValue::Shift}).resize(width);
  Number rest = lhs - quotient * rhs;
  if (divisor.least == 0)
    rest = rest.unless(rhs.equals(0), 0);
  if (op.getKind() == Division::Ceil)
    quotient = quotient + rest.differs(0).resize(width, /*isSigned=*/false);
  return (op.getKind() == Division::Remainder ? rest : quotient).resize(64, /*isSigned=*/false);
}

} // namespace tilec::ptx
