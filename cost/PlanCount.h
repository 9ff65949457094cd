#pragma once

#include "cost/Count.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// What the user wrote, which a count compares the lowered kernel with.
struct WrittenProgram {
  /// A copy from when its extents had just been made explicit. Planning adds indices to it.
  OwningOpRef<KernelOp> resolved;
  /// Where it declares temporaries of its own.
  DenseSet<Location> temporaries;
};

/// Of a kernel at the scheduled level. Without `written`, no work is known to be the program's own, no transfer to be a
/// spill, and no data to be spread evenly.
tile::cost::CountPlan planCount(KernelOp kernel, const Target &target, const WrittenProgram &written = {});

/// What a pointwise op or a reduction costs for each element, in simple operations.
double workOf(Operation *op);

/// The place of a matmul's operands in the model's tables.
size_t matrixTypeOf(MatmulOp op, const Target &target);

} // namespace tilec
