// Both answers are exact for the layouts that slicing and transposing give, so that two column ranges of one matrix
// count as apart. For strides too tangled to settle quickly, the answer is yes.
#pragma once

#include "runtime/Internals.h"

namespace tile::runtime {

bool mayOverlap(const ArrayState &lhs, const ArrayState &rhs);
bool mayOverlapItself(const ArrayState &array);

} // namespace tile::runtime
