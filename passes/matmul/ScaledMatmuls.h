#pragma once

#include "passes/matmul/Dequantize.h"
#include "passes/matmul/TransposeAhead.h"

namespace tilec {

/// Replaces a `scaled_mm` by a matmul with scales, where the target has an instruction for that, and otherwise by plain
/// matmuls, with the scales applied to their operands or their results. `b` is the builder that `dequantizer` uses.
void lowerScaledMatmul(ScaledMatmulOp op, const Target &target, IndexBuilder &indices, ImplicitLocOpBuilder &b,
                       Dequantizer &dequantizer, AheadTransposer &transposer);

} // namespace tilec
