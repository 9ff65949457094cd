// The matrix-vector schedule.
//
// With very few rows, a matmul is bound by reading its right operand, and a matrix unit would mostly multiply padding.
// Such a matmul becomes a sum of element-wise products, so that each thread keeps the weights that it loads and
// decodes, and no buffer is needed.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// An attribute of tile.reduce: each piece is reduced as it comes, rather than combined whole and reduced at the end.
constexpr llvm::StringLiteral kReducedEachTripAttr = "tile.reduced_each_trip";

/// An attribute of the products: the hardware size that each of their axes would best have.
constexpr llvm::StringLiteral kPreferredShapeAttr = "tile.preferred_shape";

/// Rewrites a matmul if it has at most `target.vectorRows` rows, or the schedule takes no more than that at a time.
/// Returns whether it did.
/// Each product is then multiplied by the factors that are given, which have their operands' shapes.
bool expandIfThin(MatmulOp op, const Target &target, Value leftFactors = {}, Value rightFactors = {});
/// Whether that would rewrite the matmul of its decoded operands.
bool isThin(ScaledMatmulOp op, const Target &target);

/// The schedule for so many rows, on a target that has no cost model.
tile::core::Schedule scheduleForRows(int64_t rows, const Target &target);

} // namespace tilec
