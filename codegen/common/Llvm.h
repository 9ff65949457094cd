// From MLIR to machine code, for the back ends that LLVM serves. Failures are reported through MLIR's diagnostics.
#pragma once

#include "codegen/common/BackEnd.h"

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace tilec {

/// For the host or NVPTX, such as ("nvptx64-nvidia-cuda", "sm_90a", "+ptx83"). A multiplication and an addition fuse
/// only where both have the `contract` flag. Null on failure.
std::unique_ptr<llvm::TargetMachine> createTargetMachine(Location loc, StringRef triple, StringRef processor,
                                                         StringRef features);

/// Consumes a module of `llvm.func`s that hold scf, arith, math, 1-D vector, ub, llvm and nvvm ops. Null on failure.
std::unique_ptr<llvm::Module> translateToLlvm(ModuleOp module, llvm::LLVMContext &context,
                                              llvm::TargetMachine &machine);

/// Emitters vectorise and unroll for themselves, so this only tidies. It is several times quicker than -O2.
constexpr llvm::StringLiteral kTidyingPasses =
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,loop-mssa(loop-rotate,licm),"
    "early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,adce)";

/// `passes` is a pipeline as `opt` takes it.
LogicalResult optimizeLlvm(Location loc, llvm::Module &module, llvm::TargetMachine &machine,
                           StringRef passes = kTidyingPasses);

FailureOr<std::string> emitMachineCode(Location loc, llvm::Module &module, llvm::TargetMachine &machine,
                                       llvm::CodeGenFileType kind);

/// The three steps above in turn.
FailureOr<std::string> compileWithLlvm(ModuleOp module, llvm::TargetMachine &machine, llvm::CodeGenFileType kind,
                                       StringRef passes = kTidyingPasses);

} // namespace tilec
