// A temporary that a loop declares belongs to one work item, so a small one can stay on chip.
#pragma once

#include "dialect/Dialect.h"

#include "llvm/ADT/SetVector.h"

namespace tilec {

/// Gives addresses to those that a statement declares, in order, while there is room.
void placeOnChip(Operation *statement, int64_t room);

/// Those that a launch uses, and the address past the last.
llvm::SetVector<Value> temporariesOnChip(LaunchOp launch);
int64_t bytesOnChip(LaunchOp launch);

} // namespace tilec
