#pragma once

#include "dialect/Dialect.h"

namespace tilec::cpu {

/// The tiles of a launch that are **fused**: never kept, but computed a vector at a time inside the loops of the ops
/// that need them. The rest go to buffers where they are defined. Fusing never repeats work or moves a load past a
/// store to its tensor.
DenseSet<Value> chooseFusedTiles(LaunchOp launch);

} // namespace tilec::cpu
