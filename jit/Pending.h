// Weak, so that the library links without a back end.
#pragma once

#include "codegen/Codegen.h"

namespace tilec {
[[gnu::weak]] FailureOr<tile::core::Artifact> compileForPtx(KernelOp kernel, const Target &target, Output output);
} // namespace tilec
