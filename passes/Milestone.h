#pragma once

#include "mlir/IR/Action.h"

namespace tilec {

/// Shows a kernel to its context's action handler part of the way through `lower`, whichever back end has called that.
struct Milestone : mlir::tracing::ActionImpl<Milestone> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Milestone)
  static constexpr llvm::StringLiteral tag = "tile-milestone";

  /// `Resolved` is still the user's program, with its extents explicit.
  enum Kind : uint8_t { Resolved, Scheduled };
  Milestone(llvm::ArrayRef<mlir::IRUnit> kernel, Kind kind) : ActionImpl(kernel), kind(kind) {}

  Kind kind;
};

} // namespace tilec
