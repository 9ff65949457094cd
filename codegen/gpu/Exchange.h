// The operations in which threads need each other's elements.
#pragma once

#include "codegen/gpu/Machine.h"

namespace tilec {

/// Writes values to an array of `size` elements on chip, and reads others back. An array that is larger than the
/// scratch memory passes through it a window at a time. Each read is of `run` neighbours.
Fragment exchange(Machine &machine, Type element, int64_t size, ArrayRef<Value> values, ArrayRef<Number> writes,
                  Number writer, ArrayRef<Number> reads, int64_t run = 1);
/// The value of the thread whose lane differs from this one's in the bits of `mask`.
Value shuffle(Machine &machine, Value value, int64_t mask);

/// A tile's fragment in another layout. It is free where each thread already holds what it needs.
Fragment convertLayout(Machine &machine, RankedTensorType type, ArrayRef<Value> fragment, const Layout &from,
                       const Layout &to);

/// The same for a tile of `i64`, where a thread may hold a whole line of banks.
Fragment convertSwizzled(Machine &machine, RankedTensorType type, ArrayRef<Value> fragment, const Layout &from,
                         const Layout &to);

/// Has neighbouring lanes trade elements, until each has runs of `wanted` along an axis, or the layout allows no more.
void lengthenRuns(Machine &machine, Type element, int64_t axis, int64_t wanted, Layout &layout, Fragment &fragment);

/// The result has the source's layout, collapsed.
Fragment emitReduction(Machine &machine, ReduceOp op, ArrayRef<Value> source, const Layout &layout);

} // namespace tilec
