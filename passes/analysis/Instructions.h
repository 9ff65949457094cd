// Which of a target's matrix instructions serves a matmul.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// Of rows, depth or columns: `first` is 0, 2 or 4.
inline int64_t hintOf(MatmulOp op, int first) {
  return op.getHint() ? std::max((*op.getHint())[first], (*op.getHint())[first + 1]) : 0;
}

/// Whether its hint has more rows than one core can take, on a target whose cores can pair.
inline bool asksForPair(MatmulOp op, const Target &target) {
  return target.pairsCores && hintOf(op, 0) > target.maxRows;
}

/// Null if there is none, or a scale is missing.
const ScaledInstruction *scaledInstructionFor(const Target &target, Value a, Value b, Value scaleA, Value scaleB);

/// Null for a matmul that is left to plain multiplications.
const MatrixInstruction *instructionOf(MatmulOp op, const Target &target);
const MatrixInstruction *instructionOf(MultiplyOp op, const Target &target);

/// Whether a tile is computed from the result of a matmul, or comes from a loop or a branch, which may well carry one.
bool comesFromProduct(Value tile);

/// How many groups of threads share the multiplies of a launch or a role; see Target::groupRegisterBytes.
int64_t matrixGroupsOf(Block &body, const Target &target);

constexpr int64_t kFewColumns = 16;
/// Whether a matmul or a multiply dequantises 4-bit weights for so few columns that little else takes time.
bool hasFewColumns(Operation *multiply);

/// How many blocks should share a core. One group of threads that loads for itself is too few to hide its own waits,
/// and one that has a softmax between its multiplies leaves the matrix unit idle meanwhile. So does one that
/// has few columns, while it finds its next work item from data.
int64_t blocksPerCoreOf(Block &body, const Target &target);

/// The scale of the left (0) or right (1) operand, be it a tile or by now a buffer; or null.
inline Value scaleOf(MatmulOp op, int side) {
  MutableOperandRange scale = side ? op.getScaleBMutable() : op.getScaleAMutable();
  return scale.empty() ? Value() : scale[0].get();
}

} // namespace tilec
