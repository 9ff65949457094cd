#include "dialect/Target.h"

namespace tilec {
using tile::DType;

const MatrixInstruction *Target::instructionFor(DType operand) const {
  for (const MatrixInstruction &instruction : matrixInstructions)
    if (instruction.operand == operand)
      return &instruction;
  return nullptr;
}

} // namespace tilec
