// Splitting K within a block.
//
// A multiply of 64 rows has work for one warpgroup, which is one warp for each scheduler. If that warp also decodes
// the operand, nothing hides its waits. So several warpgroups, the **teams**, each run the whole computing stage, but
// take turns at the trips of its sum. Then they add up their parts, and the first team stores the result.
//
// A slot always goes to the same team. Its barriers therefore count one team, and no team can miss a phase.
#pragma once

#include "dialect/Dialect.h"

namespace tilec::ptx {

/// How many teams should run a computing stage. If that is more than 1, the channel's depth is cut to a multiple of it.
int64_t formTeams(StageOp stage);

} // namespace tilec::ptx
