#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"
#include "passes/analysis/IndexBuilder.h"

namespace tilec {

/// Tiling pads an axis to what the instruction needs, but leaves alone one of size 1, which may broadcast. So such an
/// axis is given a second element here, which a reduction then drops.
void widenUnitAxes(MatmulOp op, const Target &target, IndexBuilder &indices);

} // namespace tilec
