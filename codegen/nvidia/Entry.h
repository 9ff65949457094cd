#pragma once

#include "core/Artifact.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec::ptx {

/// The name of the module's dynamic shared memory.
constexpr llvm::StringLiteral kSharedMemory = "shared_memory";

/// Adds to a module the kernel function of a launch at the GPU level, in which warps take their roles.
tile::core::Launch emitEntry(ModuleOp module, LaunchOp launch, StringRef name, int frameSlots, const Target &target);

} // namespace tilec::ptx
