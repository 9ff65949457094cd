// A tile that is wanted in another order need not go through the workspace, if it is a short function of loads and
// positions, element by element: those can be taken in the new order instead.
#pragma once

#include "passes/analysis/IndexBuilder.h"

namespace tilec {

/// The result of a reshape that merges axes, computed just before it; or null. Each load must vary along only the first
/// of the axes that are merged, and then repeats its elements, as packed words do for the codes in them.
Value recomputeReshaped(ReshapeOp op);

/// The result of a gather likewise, but with any value where an index is out of range; or null.
Value recomputeGathered(IndexBuilder &indices, GatherOp op);

} // namespace tilec
