#include "passes/matmul/OperandTypes.h"

namespace tilec {
namespace {

int significantBits(Type type) {
  if (auto real = dyn_cast<FloatType>(type))
    return isa<Float8E8M0FNUType>(type) ? 0 : static_cast<int>(real.getFPMantissaWidth());
  return static_cast<int>(type.getIntOrFloatBitWidth());
}

/// Whether every value of `narrow` is one of `wide`.
bool holds(Type wide, Type narrow) {
  if (wide == narrow || isa<IntegerType>(wide))
    return wide == narrow || narrow.isInteger(4);
  if (wide.getIntOrFloatBitWidth() < 16)
    return false;
  return wide.isF32() || narrow.getIntOrFloatBitWidth() <= 8;
}

} // namespace

Type decodedType(Value operand, Value scale) {
  Builder builder(operand.getContext());
  if (!scale)
    return elementOf(operand);
  return significantBits(elementOf(operand)) + significantBits(elementOf(scale)) <= 8 ? builder.getBF16Type()
                                                                                      : builder.getF32Type();
}

Type commonType(Type lhs, Type rhs, const Target &target) {
  Builder b(lhs.getContext());
  // Only integers sum integers exactly, so a target that has no instruction for them still multiplies them as such.
  if (holds(b.getI8Type(), lhs) && holds(b.getI8Type(), rhs))
    return b.getI8Type();
  if (lhs == rhs && target.instructionFor(*dtypeOf(lhs)))
    return lhs;
  for (const MatrixInstruction &instruction : target.matrixInstructions)
    if (Type type = typeOf(b.getContext(), instruction.operand); holds(type, lhs) && holds(type, rhs))
      return type;
  return b.getF32Type();
}

} // namespace tilec
