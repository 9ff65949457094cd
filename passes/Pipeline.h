#pragma once

#include "core/Signature.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// The levels that the shared passes lower through.
enum class Level : uint8_t { Program, Scheduled, Buffers };

/// Every function here reports failure through the context's diagnostics.

/// Checks what the verifiers cannot see in a program-level kernel, and gives what it takes, with every relation between
/// sizes that it relies on. The kernel is left as it was.
FailureOr<tile::core::Signature> checkProgram(KernelOp kernel);

/// Makes a program-level kernel's extents explicit, in place, after which `sizeOf` knows every tile.
LogicalResult resolveProgram(KernelOp kernel);

/// Records on a program-level kernel what a variant lets it assume.
void specialize(KernelOp kernel, const tile::core::Variant &variant);

/// Lowers a program-level kernel, in place, as far as `level`. `afterPass` is given each pass's name.
LogicalResult lower(KernelOp kernel, const Target &target, Level level,
                    function_ref<void(StringRef)> afterPass = nullptr);

/// Makes each pass, and the pipeline, available to `tilec opt`.
void registerPasses(Target (*targetNamed)(std::string_view));

} // namespace tilec
