// Parts of a tile that is computed, element by element, from memory. Such a part can be loaded and computed where it is
// wanted, so the whole tile need never be stored.
#pragma once

#include "dialect/Dialect.h"

namespace tilec {

/// Whether a tile comes by pointwise ops from scalars and from plain loads of its shape, which `user` could repeat.
bool isSliceable(Value tile, Operation *user);

/// The pointwise ops of such a tile again, on the part that `partOf` gives for each load.
Value computeSlice(OpBuilder &builder, Value tile, function_ref<Value(LoadOp)> partOf);

} // namespace tilec
