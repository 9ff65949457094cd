#pragma once

#include "cost/Count.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// Of a kernel at the scheduled level.
tile::cost::CountPlan planCount(KernelOp kernel, const Target &target);

/// What a pointwise op or a reduction costs for each element, in simple operations.
double workOf(Operation *op);

/// The place of a matmul's operands in the model's tables.
size_t matrixTypeOf(MatmulOp op, const Target &target);

} // namespace tilec
