#pragma once

#include "codegen/common/BackEnd.h"

namespace tilec::cpu {

/// A processor of the host's family, in LLVM's names.
struct Processor {
  std::string name, features;
};

/// The host's own, less what TILE_CPU_WITHOUT names.
FailureOr<Processor> hostProcessor(function_ref<InFlightDiagnostic()> emitError);

/// As compileForCpu, but the code is LLVM bitcode, which can be linked with that of other kernels and processors.
FailureOr<tile::core::Artifact> compileToBitcode(KernelOp kernel, const Target &target, const Processor &processor);

} // namespace tilec::cpu
