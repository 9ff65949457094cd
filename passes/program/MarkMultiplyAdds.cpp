// Later passes compute a tile again wherever it is wanted, and a back end sees each copy alone. If it chose which
// products to fuse, one copy could be rounded otherwise than the next, and no element of a row would equal the row's
// largest.
#include "passes/Passes.h"

namespace tilec {

LogicalResult markMultiplyAdds(KernelOp kernel, const Target &) {
  kernel.walk([](BinaryOp op) {
    if (!elementOf(op).isF32() || (op.getKind() != BinaryKind::Add && op.getKind() != BinaryKind::Sub))
      return;
    // An operand that broadcasts may be an extreme of the same products from an earlier loop, as a softmax has.
    if (op.getKind() == BinaryKind::Sub && op.getLhs().getType() != op.getRhs().getType())
      return;
    for (OpOperand &use : op->getOpOperands())
      if (auto product = use.get().getDefiningOp<BinaryOp>();
          product && product.getKind() == BinaryKind::Mul && product->hasOneUse() &&
          product->getBlock() == op->getBlock() && product.getType() == op.getType())
        op->setAttr(kFusesAttr, Builder(op).getI64IntegerAttr(use.getOperandNumber()));
  });
  return success();
}

} // namespace tilec
