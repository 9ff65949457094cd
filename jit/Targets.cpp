#include "jit/Targets.h"

#include "sim/reference/Reference.h"

namespace tilec {

using tile::core::Artifact;

Target targetOf(tile::Device device) {
  Target target = targetNamed(device.target());
  target.cores = device.cores();
  return target;
}

Target targetOf(const Program::Destination &destination) {
  Target target = targetNamed(destination.target);
  target.cores = destination.cores ? destination.cores : target.cores;
  return target;
}

bool isInterpreted(tile::Device device) { return device.target() == tile::sim::kReferenceTarget; }

void loadCodegenDialects(Context &context) {
  DialectRegistry registry;
  registerCodegenDialects(registry);
  context.mlir.appendDialectRegistry(registry);
  context.mlir.loadAllAvailableDialects();
}

Artifact generateCode(Context &context, KernelOp kernel, const Target &target, Output output) {
  loadCodegenDialects(context);
  std::string name = kernel.getKernelName().str();
  FailureOr<Artifact> artifact = runBackEnd(kernel, target, output);
  context.check(artifact, name);
  return std::move(*artifact);
}

} // namespace tilec
