#include "dialect/Verify.h"

namespace tilec {

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError, int64_t rows, int64_t columns,
                                 Type element, int64_t contiguousAxis) {
  if (rows < 1 || columns < 1 || !dtypeOf(element) || (contiguousAxis != 0 && contiguousAxis != 1))
    return emitError() << "a buffer needs positive sizes, an element type, and a contiguous axis of 0 or 1";
  return success();
}

LogicalResult ChannelOp::verify() {
  if (getDepthAttr().getInt() < 1 || getSlotBytesAttr().getInt() < 1 || getAddressAttr().getInt() < 0)
    return emitOpError("needs a slot or more, of a byte or more, at an address that is not negative");
  return success();
}

LogicalResult MultiplyOp::verify() {
  auto asTile = [](Value operand) {
    auto buffer = dyn_cast<BufferType>(operand.getType());
    return buffer ? RankedTensorType::get({buffer.getRows(), buffer.getColumns()}, buffer.getElementType())
                  : tileType(operand);
  };
  RankedTensorType a = asTile(getA()), b = asTile(getB());
  if (a.getRank() != 2 || a.getElementType() != b.getElementType() ||
      a.getDimSize(!getATrans()) != b.getDimSize(getBTrans()))
    return emitOpError() << "needs matrices with one element type and one K, not " << a << " and " << b;
  if (getAccumulator() && getAccumulator().getType() != getType())
    return emitOpError("needs an accumulator of the result's type");
  return verifyShape(*this, {a.getDimSize(getATrans()), b.getDimSize(!getBTrans())});
}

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
