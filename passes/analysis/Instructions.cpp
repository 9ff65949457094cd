#include "passes/analysis/Instructions.h"

#include "passes/analysis/Liveness.h"
#include "passes/analysis/Slices.h"

#include "llvm/ADT/SetVector.h"

namespace tilec {
namespace {

const MatrixInstruction *unscaledInstructionFor(const Target &target, Type element, bool allowsTf32) {
  if (allowsTf32 && element.isF32() && target.tf32Instruction)
    return &*target.tf32Instruction;
  return target.instructionFor(*dtypeOf(element));
}

std::optional<tile::DType> typeOfOperand(Value operand) {
  auto buffer = dyn_cast<BufferType>(operand.getType());
  return dtypeOf(buffer ? buffer.getElementType() : elementOf(operand));
}

} // namespace

const ScaledInstruction *scaledInstructionFor(const Target &target, Value a, Value b, Value scaleA, Value scaleB) {
  if (!scaleA || !scaleB || typeOfOperand(scaleA) != typeOfOperand(scaleB))
    return nullptr;
  for (const ScaledInstruction &instruction : target.scaledInstructions)
    if (instruction.operand == typeOfOperand(a) && instruction.right == typeOfOperand(b) &&
        instruction.scale == typeOfOperand(scaleA))
      return &instruction;
  return nullptr;
}

const MatrixInstruction *instructionOf(MatmulOp op, const Target &target) {
  if (op.getScaleA())
    return scaledInstructionFor(target, op.getA(), op.getB(), op.getScaleA(), op.getScaleB());
  return unscaledInstructionFor(target, elementOf(op.getA()), op.getTf32());
}

const MatrixInstruction *instructionOf(MultiplyOp op, const Target &target) {
  if (op.getScaleA())
    return scaledInstructionFor(target, op.getA(), op.getB(), op.getScaleA(), op.getScaleB());
  return unscaledInstructionFor(target, op.getB().getType().getElementType(), op.getTf32());
}

bool comesFromProduct(Value tile) {
  llvm::SetVector<Value> sources;
  sources.insert(tile);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op || op->getNumRegions() || isa<MatmulOp, MultiplyOp, StartMultiplyOp, CollectOp>(op))
      return true;
    sources.insert_range(llvm::make_filter_range(op->getOperands(), isTile));
  }
  return false;
}

int64_t matrixGroupsOf(Block &body, const Target &target) {
  int64_t groups = 0, most = target.maxRows / target.rowMultiple;
  body.walk([&](Operation *op) {
    if (isa<MatmulOp, MultiplyOp, StartMultiplyOp, CollectOp>(op)) {
      ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
      groups = std::max(groups, shape[1] > target.maxColumns ? most : shape[0] / target.rowMultiple);
    }
  });
  if (groups == 0 || groups == most || !target.groupRegisterBytes)
    return groups;
  Pressure bytes{[](Value value) -> int64_t {
    return isTile(value) && comesFromProduct(value)
               ? tileType(value).getNumElements() * storageBits(elementOf(value)) / 8
               : 0;
  }};
  return bytes.peakIn(body) > groups * target.groupRegisterBytes ? most : groups;
}

bool hasFewColumns(Operation *multiply) {
  Value left = multiply->getOperand(0);
  auto isOfNibbles = [](Operation *source) { return storageBits(elementOf(source->getResult(0))) == 4; };
  return isTile(left) && storageBits(elementOf(left)) == 16 && !comesFromProduct(left) &&
         shapeOf(multiply->getResult(0)).back() <= kFewColumns && llvm::any_of(tileSourcesOf(multiply), isOfNibbles);
}

int64_t blocksPerCoreOf(Block &body, const Target &target) {
  bool isChained = false, isFew = false, readsBounds = false;
  body.walk([&](Operation *op) {
    readsBounds |= isa<ReadOp>(op);
    if (isa<MatmulOp, MultiplyOp, StartMultiplyOp>(op)) {
      isChained |= isTile(op->getOperand(0)) && comesFromProduct(op->getOperand(0));
      isFew |= hasFewColumns(op);
    }
  });
  if (isFew && readsBounds && !isChained && target.hasLoadRole && target.fetchesTiles)
    return 2;
  return (!target.hasLoadRole || (isChained && !target.sumBytes && target.groupRegisterBytes)) &&
                 matrixGroupsOf(body, target) == 1
             ? 2
             : 1;
}

} // namespace tilec
