#include "dialect/Verify.h"

namespace tilec {

LogicalResult WriteOp::verify() {
  BufferType buffer = getBuffer().getType();
  if (getSource().getType() != RankedTensorType::get({buffer.getRows(), buffer.getColumns()}, buffer.getElementType()))
    return emitOpError() << "cannot fill " << buffer << " with " << getSource().getType();
  return success();
}

void MultiplyOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands())
    if (isa<BufferType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
}

} // namespace tilec
