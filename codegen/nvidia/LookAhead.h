// Look-ups that are made a trip early.
//
// A gather's rows come from a chain of dependent loads, such as indices and then a page table. While the loading stage
// waits for those it starts no copy, and the ring runs dry. So each load of the chain is made one trip before its
// result is wanted, and the loads that it depends on a trip before that.
#pragma once

#include "dialect/Dialect.h"

namespace tilec::ptx {

/// Copies of a load, which nothing uses: one for its loop's first trip, before the loop; and one for the next trip,
/// just before the load itself. The second may depend on loads that have such copies too.
struct EarlyLoads {
  Value first, next;
};

/// Adds the copies, for the look-ups of a loading stage's outermost loops.
DenseMap<Operation *, EarlyLoads> copyLookUps(StageOp stage);

} // namespace tilec::ptx
