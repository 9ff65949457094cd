// A tile's shape is static, so one at a tensor's edge may be mostly padding. These find, from the loads and masks
// behind a tile, how much of an axis is worth computing. Each gives an index from 0 to the axis's size.
#pragma once

#include "codegen/cpu/Core.h"

namespace tilec::cpu {

/// Where the elements that depend on what a load leaves unspecified begin.
Number emitSpecifiedEnd(Core &core, Value tile, int64_t axis);
/// Where the elements that are certainly zero begin.
Number emitNonzeroEnd(Core &core, Value tile, int64_t axis);

} // namespace tilec::cpu
