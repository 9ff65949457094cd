#pragma once

#include "dialect/Dialect.h"

namespace tilec {

/// An attribute of tile.store: it must share its loops with the store before it, since one of them needs elements that
/// the other overwrites. Each needs only those in its own position.
constexpr llvm::StringLiteral kInStepAttr = "tile.in_step";

/// Whether the next statement is such a store.
bool isFollowedInStep(StoreOp store);

} // namespace tilec
