// Compiled code on disk. No fault of the disk is an error: the code is then compiled, and one warning says why.
#pragma once

#include "core/Artifact.h"
#include "tile/kernel.h"

namespace tilec {

struct CompiledCode {
  tile::core::Artifact artifact;
  /// Kept with the code, so that a warning does not vanish on the second run.
  std::vector<tile::Diagnostic> advice;
  /// See cost/PlanBytes.h. It is empty for a target whose launches are not judged.
  std::string countPlan;
};

/// The code of an earlier call with the same `inputs` by this build of Tile, or else what `compile` gives.
CompiledCode cachedOrCompiled(std::string_view inputs, const std::function<CompiledCode()> &compile);

} // namespace tilec
