#pragma once

#include "core/Artifact.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// How far a back end goes. An artifact's `code` holds the text of that stage, or for `Binary`, what a device loads.
enum class Output : uint8_t { Threads, Assembly, Binary };

/// Takes a program-level kernel that has been specialised, and lowers it in place. The artifact's variant is left for
/// the caller to fill. Failures are reported through the context's diagnostics.
using Compile = FailureOr<tile::core::Artifact>(KernelOp kernel, const Target &target, Output output);

struct BackEnd {
  std::vector<Target> targets;
  Compile *compile;
};

/// Adds the dialects and the translations that the back ends use.
void registerCodegenDialects(DialectRegistry &registry);

} // namespace tilec
