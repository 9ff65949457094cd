#pragma once

#include "dialect/Dialect.h"

namespace tilec {

/// Attributes of scf.for. A top-level loop with the first is parallel only if data says so. Each of its iterations
/// writes between the bounds of the inner loop that has the second, as a sequence does between two of `cu_seqlens`.
constexpr llvm::StringLiteral kParallelIfApartAttr = "tile.parallel_if_apart", kWindowAttr = "tile.window";

} // namespace tilec
