#pragma once

#include "core/Signature.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// The shared passes lower as far as buffers. The GPU level belongs to the back ends that have one.
enum class Level : uint8_t { Program, Scheduled, Buffers, Gpu };

struct Step {
  llvm::StringLiteral name;
  LogicalResult (*run)(KernelOp, const Target &);
  /// The first level that needs it.
  Level level = Level::Gpu;
};

/// Every function here reports failure through the context's diagnostics.

/// Checks what the verifiers cannot see in a program-level kernel, and gives what it takes, with every relation between
/// sizes that it relies on. The kernel is left as it was.
FailureOr<tile::core::Signature> checkProgram(KernelOp kernel);

/// Makes a program-level kernel's extents explicit, in place, after which `sizeOf` knows every tile.
LogicalResult resolveProgram(KernelOp kernel, const Target &target = {});

/// Records on a program-level kernel what a variant lets it assume.
void specialize(KernelOp kernel, const tile::core::Variant &variant);

/// Lowers a program-level kernel, in place, as far as `level`. `afterPass` is given each pass's name.
LogicalResult lower(KernelOp kernel, const Target &target, Level level,
                    function_ref<void(StringRef)> afterPass = nullptr);

/// Runs passes in order, and verifies the kernel after each.
LogicalResult runSteps(KernelOp kernel, const Target &target, ArrayRef<Step> chosen,
                       function_ref<void(StringRef)> afterPass = nullptr);

/// These make passes available to `tilec opt`.
using KernelAction = std::function<LogicalResult(KernelOp, const Target &)>;
using TargetLookUp = Target (*)(std::string_view);
void registerKernelPass(StringRef name, const KernelAction &action, TargetLookUp targetNamed);
void registerSharedPasses(TargetLookUp targetNamed);

} // namespace tilec
