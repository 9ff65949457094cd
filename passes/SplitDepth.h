#pragma once

#include "core/Schedule.h"
#include "dialect/Dialect.h"

namespace tilec {

/// Whether an op is a product of two matrices that come straight from memory, and is in no loop or branch. It needs
/// explicit extents.
bool canSplitDepth(Operation &op);

/// Each part of K is a multiple of this, which every block of scales and the schedule's step along K divide.
int64_t granuleOfDepth(const tile::core::Schedule &schedule);

} // namespace tilec
