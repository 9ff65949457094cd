#include "passes/Passes.h"
#include "passes/analysis/Instructions.h"
#include "passes/matmul/OperandTypes.h"
#include "passes/matmul/ScaledMatmuls.h"
#include "passes/matmul/SwapOperands.h"
#include "passes/matmul/ThinMatmuls.h"
#include "passes/matmul/WidenUnitAxes.h"

namespace tilec {
namespace {

template <typename OpType> SmallVector<OpType> collect(KernelOp kernel) {
  SmallVector<OpType> ops;
  kernel.walk([&](OpType op) { ops.push_back(op); });
  return ops;
}

} // namespace

LogicalResult legalizeMatmuls(KernelOp kernel, const Target &target) {
  IndexBuilder indices(kernel);
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel.getContext());
  Dequantizer dequantizer(kernel, target, indices, b);
  AheadTransposer transposer(kernel, indices);
  for (ScaledMatmulOp op : collect<ScaledMatmulOp>(kernel))
    lowerScaledMatmul(op, target, indices, b, dequantizer, transposer);
  DenseSet<Operation *> ofFewRows = chainsOfFewRows(kernel, target);
  for (MatmulOp op : collect<MatmulOp>(kernel)) {
    if (op.getScaleA()) {
      widenUnitAxes(op, target, indices);
      continue;
    }
    b.setInsertionPoint(op);
    b.setLoc(op.getLoc());
    Type type = commonType(elementOf(op.getA()), elementOf(op.getB()), target);
    bool swaps = swapsOperands(op, target) || ofFewRows.contains(op);
    op.getAMutable().assign(dequantizer.dequantize(op, op.getA(), nullptr, false, type));
    op.getBMutable().assign(dequantizer.dequantize(op, op.getB(), nullptr, false, type, swaps));
    if (!expandIfThin(op, target))
      widenUnitAxes(swaps ? swapOperands(op) : op, target, indices);
  }
  for (MatmulOp op : collect<MatmulOp>(kernel))
    if (const MatrixInstruction *instruction = instructionOf(op, target); instruction && target.decodesAhead)
      transposer.run(op, *instruction);
  return success();
}

} // namespace tilec
