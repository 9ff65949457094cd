// An operand that is computed, such as a norm's result or a look-up in a codebook, is computed again for each tile of
// the other operand, and by the warps that should be multiplying. An earlier launch can compute it once instead.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

#include "llvm/ADT/SetVector.h"

namespace tilec {

/// An attribute of tile.kernel: for each statement, the operands that the schedule's `ahead` might do well to name.
constexpr llvm::StringLiteral kHoistableAttr = "tile.hoistable";

/// The part of `ahead` that has a product stored, and reduced by a later launch.
constexpr int64_t kProductAhead = 4;

/// By default, tiles that are computed ahead take less workspace than this, or than the kernel's own tensors. An
/// author who fuses a chain of matmuls may be counting on its scores never being stored.
constexpr int64_t kMostBytesAhead = int64_t{1} << 29;

struct Hoistable {
  /// What computes the operand within its top-level statement.
  llvm::SetVector<Operation *> ops;
  /// The loops whose indices it depends on, from the outermost.
  SmallVector<scf::ForOp> loops;
  /// For one element: the bits that are loaded, the look-ups in tables, and the other ops.
  int64_t bits = 0, gathers = 0;
  SmallVector<Operation *> pointwise;
  /// Whether it takes a reduction, a matmul or a temporary, all of which keep the tiles that need it on one core.
  bool isSerial = false;
};

/// For the left (0) or the right (1) operand. Nothing if it is a view, is used only once, or cannot be moved.
std::optional<Hoistable> asHoistable(MatmulOp op, int side, const Target &target);

} // namespace tilec
