#pragma once

#include "core/Artifact.h"
#include "passes/Pipeline.h"

namespace tilec {

/// How far a back end goes. An artifact's `code` holds the text of that stage, or for `Binary`, what a device loads.
enum class Output : uint8_t { Threads, Assembly, Binary };

/// Takes a program-level kernel that has been specialised, and lowers it in place. The artifact's variant is left for
/// the caller to fill. Failures are reported through the context's diagnostics.
using Compile = FailureOr<tile::core::Artifact>(KernelOp kernel, const Target &target, Output output);

struct BackEnd {
  std::vector<Target> targets;
  Compile *compile;
  /// That of a file which holds its assembly, such as ".ptx".
  std::string_view extension;
  /// Whatever else shapes its code, such as the host's processor, as a part of the cache's key; or null.
  std::string (*environment)() = nullptr;
  /// The passes that take a kernel from buffers to the GPU level, if it has one.
  ArrayRef<Step> gpuSteps = {};
};

/// Adds the dialects and the translations that the back ends use.
void registerCodegenDialects(DialectRegistry &registry);

} // namespace tilec
