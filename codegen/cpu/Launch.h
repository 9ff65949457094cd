#pragma once

#include "codegen/cpu/Core.h"

namespace tilec::cpu {

/// Adds to the module the function that each core runs for a launch, and gives the bytes of scratch that it needs.
FailureOr<int64_t> emitLaunch(ModuleOp module, LaunchOp launch, StringRef name, const VectorUnit &unit);

} // namespace tilec::cpu
