// From a device or a destination to its target, and from a kernel to code for that.
#pragma once

#include "codegen/BackEnds.h"
#include "jit/Context.h"
#include "jit/Program.h"

namespace tilec {

Target targetOf(tile::Device device);
Target targetOf(const Program::Destination &destination);
/// Whether the device runs the program itself, and so has no target to compile for.
bool isInterpreted(tile::Device device);

void loadCodegenDialects(Context &context);
/// Runs the target's back end, which lowers the kernel in place. Throws tile::Error.
tile::core::Artifact generateCode(Context &context, KernelOp kernel, const Target &target, Output output);

} // namespace tilec
