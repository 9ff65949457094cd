#pragma once

#include "codegen/gpu/Machine.h"

namespace tilec {

/// The result has the source's layout.
Fragment emitSortRuns(Machine &machine, SortRunsOp op, Fragment keys);

} // namespace tilec
