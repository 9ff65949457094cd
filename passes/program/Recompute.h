// A tile that is wanted in another order need not go through the workspace, if it is a short function of loads and
// positions, element by element: those can be taken in the new order instead.
#pragma once

#include "passes/program/CarriedBoxes.h"

namespace tilec {

/// The result of a reshape that merges axes, computed just before it; or null. A load that varies along only the first
/// of the axes that are merged repeats its elements, as packed words do for the codes in them. One whose rows are
/// merged becomes a gather.
Value recomputeReshaped(IndexBuilder &indices, ReshapeOp op);

/// The result of a gather likewise; or null. Unless its source is itself a gather, it has any value where an index is
/// outside the source's `span`.
Value recomputeGathered(IndexBuilder &indices, GatherOp op, Span span);

} // namespace tilec
