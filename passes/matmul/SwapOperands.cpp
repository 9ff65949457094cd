#include "passes/matmul/SwapOperands.h"

#include "passes/analysis/Schedules.h"

namespace tilec {

bool swapsOperands(Operation *matmul, const Target &target) {
  return scheduleOf(matmul, target).swap && shapeOf(matmul->getResult(0)).size() == 2;
}

MatmulOp swapOperands(MatmulOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  RankedTensorType type = op.getType();
  auto swapped = MatmulOp::create(b, type.clone({type.getDimSize(1), type.getDimSize(0)}), op.getB(), op.getA(),
                                  nullptr, op.getDepth(), !op.getBTrans(), !op.getATrans(), op.getTf32(), nullptr);
  inheritStatement(op, swapped);
  op.replaceAllUsesWith(TransposeOp::create(b, type, swapped, ArrayRef<int64_t>{1, 0}).getResult());
  op.erase();
  return swapped;
}

} // namespace tilec
