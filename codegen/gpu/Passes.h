// The passes of the GPU level that no one chip's instructions shape. Each back end lists those that it runs, among its
// own; docs/architecture.md shows the IR between them.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// Makes a `triangle` of each comparison of positions, just before its first use.
LogicalResult narrowComparisons(KernelOp kernel, const Target &target);

/// Has the work on a sum from the matrix engine skip its masks, by a branch, in the iterations where they cut nothing.
LogicalResult unswitchMasks(KernelOp kernel, const Target &target);

/// Adds up the columns of a loop's running totals after the loop, where they lie across warps. This changes the order
/// of summation.
LogicalResult deferSums(KernelOp kernel, const Target &target);

/// Takes the maximum of a sum from the matrix engine before that is scaled, rather than after.
LogicalResult scaleExtremes(KernelOp kernel, const Target &target);

/// Has several groups of warps take the iterations of a loop of multiplies in turn, where the multiplies have rows for
/// only one group and their operands are computed in registers. This changes the order of summation.
LogicalResult splitDepthInBlock(KernelOp kernel, const Target &target);

/// Has a role that fills its own rings start each copy some iterations before it waits for that.
LogicalResult pipelineCopies(KernelOp kernel, const Target &target);

/// Cuts a multiply into pieces along K, where its left operand is dequantised, so that each piece's operand can be
/// computed while the last piece runs. Gives an instruction that keeps few bits a fresh accumulator.
LogicalResult splitMultiplies(KernelOp kernel, const Target &target);

/// In a loop whose sums take many registers, narrows a tile just when nothing else needs it whole.
LogicalResult narrowEarly(KernelOp kernel, const Target &target);

/// Makes small loads an iteration early, as far as a role's registers allow.
LogicalResult prefetchLoads(KernelOp kernel, const Target &target);

/// In a launch with no matmul that follows another, starts the loads of a work item together, as far as registers
/// allow.
LogicalResult hoistLoads(KernelOp kernel, const Target &target);

/// Makes multiplies asynchronous. Each starts as early as its operands and the registers allow, and is awaited as late
/// as can be, which may be in the loop's next iteration. A slot is released once its last reader has been awaited.
LogicalResult scheduleLoops(KernelOp kernel, const Target &target);

/// Has two groups of warps take turns at a long stretch of vector work, so that one multiplies meanwhile.
LogicalResult pingPong(KernelOp kernel, const Target &target);

/// Has warps multiply only the first half of a narrow tile, where no more is stored.
LogicalResult skipUnusedColumns(KernelOp kernel, const Target &target);

/// Dequantises MXFP4 with one multiplication in place of two, at each step whose scales allow that.
LogicalResult foldFp4Bias(KernelOp kernel, const Target &target);

} // namespace tilec
