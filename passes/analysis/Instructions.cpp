#include "passes/analysis/Instructions.h"

namespace tilec {

const ScaledInstruction *scaledInstructionFor(const Target &target, Value a, Value b, Value scaleA, Value scaleB) {
  if (!scaleA || !scaleB || elementOf(scaleA) != elementOf(scaleB))
    return nullptr;
  for (const ScaledInstruction &instruction : target.scaledInstructions)
    if (instruction.operand == dtypeOf(elementOf(a)) && instruction.right == dtypeOf(elementOf(b)) &&
        instruction.scale == dtypeOf(elementOf(scaleA)))
      return &instruction;
  return nullptr;
}

const MatrixInstruction *instructionOf(MatmulOp op, const Target &target) {
  if (op.getScaleA())
    return scaledInstructionFor(target, op.getA(), op.getB(), op.getScaleA(), op.getScaleB());
  if (op.getTf32() && elementOf(op.getA()).isF32() && target.tf32Instruction)
    return &*target.tf32Instruction;
  return target.instructionFor(*dtypeOf(elementOf(op.getA())));
}

} // namespace tilec
