#pragma once

#include "core/Expr.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

#include <map>

namespace tilec {

/// A nest of loops whose every item runs one online softmax, which the schedule's `split` could cut into parts.
struct KeyLoop {
  tile::core::Expr items;
  /// The most iterations that the softmax can have, if the host can tell.
  std::optional<tile::core::Expr> iterations;
  /// Of its peaks.
  int64_t rows;
};

/// By statement. It needs explicit extents, and no launches yet.
std::map<size_t, KeyLoop> keyLoopsOf(KernelOp kernel);

/// How many parts a target should have in all.
inline int64_t partsWantedBy(const Target &target) {
  return target.cores * std::min<int64_t>(target.matrixSharesPerCore, 4);
}

} // namespace tilec
