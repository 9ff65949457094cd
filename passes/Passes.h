// The shared passes, in the order that Pipeline.cpp runs them. docs/architecture.md shows the IR between them.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// Gives tiles and tensors of `u4` and `u32` the signed types of their widths, so that no later pass meets them.
LogicalResult retypeUnsigned(KernelOp kernel, const Target &target);

/// Moves each index computation as far out as it goes, shares equal ones, and folds what can be proved.
LogicalResult simplifyIndices(KernelOp kernel, const Target &target);

/// Marks each `f32` sum that is the only user of a product, so that a target may fuse the two.
LogicalResult markMultiplyAdds(KernelOp kernel, const Target &target);

/// Writes `gather_in_l1` as a gather from the page table and a gather of rows.
LogicalResult expandPagedGathers(KernelOp kernel, const Target &target);

/// Makes valid boxes explicit. Views become loads, and assembles stores; reductions and matmuls get their extent.
/// A tile that is viewed, gathered from or reshaped goes through a temporary, unless it is still where it was loaded
/// from. Sizes that must agree become requirements.
LogicalResult resolveExtents(KernelOp kernel, const Target &target);

/// Finds the position of an extreme in the same sweep as the extreme, or in 32 bits, where the positions fit in those.
LogicalResult narrowPositions(KernelOp kernel, const Target &target);

/// Marks the matmuls, reductions, scans and loops of each statement with its number; see passes/analysis/Schedules.h.
LogicalResult numberStatements(KernelOp kernel, const Target &target);

/// Cuts K as the hint `split_k` or the schedule says, for the products that allow it; see passes/matmul/SplitDepth.h.
LogicalResult splitDepth(KernelOp kernel, const Target &target);

/// Has the one reader of a temporary take the tile that was stored there, where the two statements are better fused.
LogicalResult forwardStores(KernelOp kernel, const Target &target);

/// Cuts the loop of an online softmax as the schedule says; see passes/launch/SplitKeys.h.
LogicalResult splitKeys(KernelOp kernel, const Target &target);

/// Has an earlier launch compute the operands that the schedule names, once, where a matmul's tiles would each compute
/// them again.
LogicalResult hoistOperands(KernelOp kernel, const Target &target);

/// Leaves only matmuls that the target has: decodes the block scales that it lacks, and converts operands exactly.
/// Where the target wants it, an argument is decoded once, ahead of the loops that use it.
LogicalResult legalizeMatmuls(KernelOp kernel, const Target &target);

/// Copies what a load saw wherever a store could change it before its last use. From here on, a tile may be computed
/// at any time up to that use, and any number of times.
LogicalResult isolateSnapshots(KernelOp kernel, const Target &target);

/// Marks as parallel the loops whose iterations provably touch disjoint parts of each tensor that they write.
LogicalResult findParallelLoops(KernelOp kernel, const Target &target);

/// Makes one store of a fill and a copy into the middle of it.
LogicalResult foldFills(KernelOp kernel, const Target &target);

/// Stores the rows of a product straight to their places, where the program splits them only to store them.
LogicalResult scatterRows(KernelOp kernel, const Target &target);

/// Makes one axis of the last two of dense tensors, where their rows are short or not aligned and nothing needs them
/// apart.
LogicalResult mergeAxes(KernelOp kernel, const Target &target);

/// Cuts every tile into hardware tiles, and fuses each store with all that computes it. This changes the order of
/// summation.
LogicalResult tileAndFuse(KernelOp kernel, const Target &target);

/// Makes one loop of neighbouring sums over the same K, so that an operand that they share is loaded once.
LogicalResult fuseSiblingLoops(KernelOp kernel, const Target &target);

/// Folds transposes, reshapes and masks into the loads that feed them, and removes what is unused or repeated. Where
/// operands are decoded in registers, a gather that only spreads scales over their blocks becomes a plain load.
LogicalResult foldLoads(KernelOp kernel, const Target &target);

/// Has a load that feeds matmuls take its elements from an earlier one of the same place.
LogicalResult shareLoads(KernelOp kernel, const Target &target);

/// Rewrites each loop whose index could pass the greatest index and wrap.
LogicalResult keepLoopsFromWrapping(KernelOp kernel, const Target &target);

/// Splits a loop of matmuls into the iterations in which masks and comparisons of positions change nothing, which go
/// without them, and those before and after.
LogicalResult splitMaskedLoops(KernelOp kernel, const Target &target);

/// Cuts the lines of a scan into as many parts as the schedule allows and idle cores can take. This changes how the
/// elements are grouped.
LogicalResult splitScans(KernelOp kernel, const Target &target);

/// Makes a launch of each top-level statement, and spreads nests of parallel loops over the cores.
LogicalResult formLaunches(KernelOp kernel, const Target &target);

/// Cuts the reductions of a launch's last work items into as many parts as the schedule allows and idle cores can take,
/// and joins them in the same launch. This changes the order of summation.
LogicalResult splitReductions(KernelOp kernel, const Target &target);

/// Has the cores of a cluster each sweep a part of a work item's long rows, as the schedule says. This changes the
/// order of summation.
LogicalResult shareSweeps(KernelOp kernel, const Target &target);

/// Puts the operands of matmuls in buffers. Those that are plain loads come through rings from a role of their own,
/// which runs ahead as far as on-chip memory allows. Where the matrix unit keeps its sums, it is a role too.
LogicalResult formRoles(KernelOp kernel, const Target &target);

/// Orders the accesses that different threads of a role may make to the same buffer or tensor.
LogicalResult placeBarriers(KernelOp kernel, const Target &target);

/// Removes each op and carried value of a region that no wanted op depends on.
void keepOnly(Region &region, function_ref<bool(Operation *)> isWanted);
/// That, where effects and declarations are what is wanted.
void removeUnused(Region &region);
/// That, after folding ops that do nothing and merging equal ones.
void removeRedundancy(KernelOp kernel);

} // namespace tilec
