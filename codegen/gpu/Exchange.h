// The operations in which threads need each other's elements.
#pragma once

#include "codegen/gpu/Machine.h"

namespace tilec {

/// A tile's fragment in another layout. It is free where each thread already holds what it needs.
Fragment convertLayout(Machine &machine, RankedTensorType type, ArrayRef<Value> fragment, const Layout &from,
                       const Layout &to);

/// The result has the source's layout, collapsed.
Fragment emitReduction(Machine &machine, ReduceOp op, ArrayRef<Value> source, const Layout &layout);

} // namespace tilec
