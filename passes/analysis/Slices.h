// Parts of a tile that is computed, element by element, from memory. Such a part can be loaded and computed where it is
// wanted, so the whole tile need never be stored.
#pragma once

#include "dialect/Dialect.h"

#include "llvm/ADT/SetVector.h"

namespace tilec {

/// The op that gives a tile and those behind it, as far as the first that are not pointwise, with each after its
/// operands. Those that give scalars are left out.
llvm::SetVector<Operation *> pointwiseSourcesOf(Value tile);

/// All the ops that give the tiles which an op takes, or which those take in turn. It does not look inside loops.
llvm::SetVector<Operation *> tileSourcesOf(Operation *op);

/// Whether a tile comes by pointwise ops from scalars and from plain loads of its shape, which `user` could repeat.
bool isSliceable(Value tile, Operation *user);

/// The pointwise ops of such a tile again, on the part that `partOf` gives for each load.
Value computeSlice(OpBuilder &builder, Value tile, function_ref<Value(LoadOp)> partOf);

} // namespace tilec
