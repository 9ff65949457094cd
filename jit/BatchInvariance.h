// Calls in which each row's bits do not depend on the batch.
//
// The order of a sum follows from the variant and the schedule, and is then the same for every row. So such a call gets
// the same two whatever its batch: the variant knows nothing of the **batch sizes**, and the schedule is the one for a
// nominal batch. Those sizes are the named ones of the written tensors, but for a matrix's last and for any that is
// reduced.
#pragma once

#include "core/Schedule.h"
#include "runtime/Bind.h"

namespace tilec {

/// Takes out of a call's variant all that it could have learnt from the batch sizes.
void makeBatchInvariant(const tile::core::Signature &signature, tile::runtime::Call &call);

/// The call's frame, with the nominal value for each batch size.
std::vector<int64_t> nominalFrameOf(const tile::core::Signature &signature, const tile::runtime::Call &call);

/// Whether some statement is cut into parts. How many there are, or which work items have them, follows from the batch.
bool splitsReductions(const tile::core::Schedule &schedule);

} // namespace tilec
