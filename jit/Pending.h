// Weak, so that the library links without the passes or a back end.
#pragma once

#include "codegen/Codegen.h"
#include "passes/Pipeline.h"
#include "passes/Signature.h"

namespace tilec {
[[gnu::weak]] FailureOr<tile::core::Signature> checkProgram(KernelOp kernel);
[[gnu::weak]] void specialize(KernelOp kernel, const tile::core::Variant &variant);
[[gnu::weak]] LogicalResult lower(KernelOp kernel, const Target &target, Level level);
[[gnu::weak]] FailureOr<tile::core::Artifact> compileForCpu(KernelOp kernel, const Target &target, Output output);
[[gnu::weak]] FailureOr<tile::core::Artifact> compileForPtx(KernelOp kernel, const Target &target, Output output);
[[gnu::weak]] void registerCodegenDialects(DialectRegistry &registry);
} // namespace tilec
