// Keeping two warpgroups out of step.
//
// Two warpgroups that share the tensor cores finish a multiply together. If much vector work comes before the next one,
// as a softmax does, the tensor cores then idle. So only one warpgroup at a time may be in such a **stretch**, and the
// other multiplies meanwhile.
#pragma once

#include "codegen/nvidia/PtxMachine.h"

namespace tilec::ptx {

/// Adds the turns to a computing stage that has just been emitted into the builder's block.
void takeTurns(PtxMachine &gpu, StageOp stage);

} // namespace tilec::ptx
