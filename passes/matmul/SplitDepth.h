#pragma once

#include "core/Schedule.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// An attribute of tile.reduce: it adds up the parts of K.
constexpr llvm::StringLiteral kSumsPartsAttr = "tile.sums_parts";

/// Whether an op is a product of two matrices that can be sliced (see Slices.h), and is in no loop or branch. It needs
/// explicit extents.
bool canSplitDepth(Operation &op);

/// Each part of K is a multiple of this, which every block of scales and the schedule's step along K divide.
int64_t granuleOfDepth(const tile::core::Schedule &schedule);

/// How many groups of warps can share K within a block, with so many slots. Each should have a second one, which fills
/// while it works on the first. Failing that, of three groups two work while one waits. That pays only for weights of
/// fewer than 8 bits, which take longer to dequantise than to fetch.
inline int64_t groupsForSlots(int64_t slots, int64_t weightBits) {
  return slots == 3 && weightBits < 8 ? 3 : std::max<int64_t>(slots / 2, 1);
}

/// Whether scales go through the ring even if a step has less than 16 bytes of them for each row. That reads each
/// several times from the cache, and has been found to pay only beside wgmma.
inline bool copiesNarrowScales(const Target &target) { return target.hasLoadRole && target.maxClusterSize > 1; }

} // namespace tilec
