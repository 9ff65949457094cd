#include "codegen/BackEnds.h"

#include "codegen/TargetNames.h"
#include "codegen/ascend/BackEnd.h"
#include "codegen/cpu/BackEnd.h"
#include "codegen/metal/BackEnd.h"
#include "codegen/nvidia/BackEnd.h"
#include "core/Text.h"
#include "tile/error.h"

#include <fmt/core.h>

namespace tilec {
namespace {

std::span<const BackEnd> backEnds() {
  // Never destroyed, since another thread may still be compiling when the process ends.
  static const auto *table = new std::array{cpuBackEnd(), nvidiaBackEnd(), metalBackEnd(), ascendBackEnd()};
  return *table;
}

std::pair<const BackEnd &, const Target &> lookUp(std::string_view name) {
  for (const BackEnd &backEnd : backEnds())
    for (const Target &target : backEnd.targets)
      if (target.name == name)
        return {backEnd, target};
  std::vector<std::string> names = targetNames();
  throw tile::Error(fmt::format("there is no target '{}'{}; the targets are {} and {}", name,
                                tile::core::suggestion(name, names), llvm::join(llvm::drop_end(names), ", "),
                                names.back()));
}

} // namespace

std::vector<std::string> targetNames() {
  std::vector<std::string> names;
  for (const BackEnd &backEnd : backEnds())
    for (const Target &target : backEnd.targets)
      names.push_back(target.name);
  return names;
}

Target targetNamed(std::string_view name) { return lookUp(name).second; }

ArrayRef<Step> gpuStepsOf(const Target &target) { return lookUp(target.name).first.gpuSteps; }

void registerPasses() {
  registerSharedPasses(targetNamed);
  // Back ends may each have a pass of one name.
  llvm::SetVector<StringRef> names;
  for (const BackEnd &backEnd : backEnds())
    for (const Step &step : backEnd.gpuSteps)
      names.insert(step.name);
  for (StringRef name : names) {
    auto run = [name](KernelOp kernel, const Target &target) -> LogicalResult {
      for (const Step &step : gpuStepsOf(target))
        if (step.name == name)
          return step.run(kernel, target);
      return emitError(kernel.getLoc()) << target.name << " has no pass " << name;
    };
    registerKernelPass(name, run, targetNamed);
  }
  auto lowerToGpu = [](KernelOp kernel, const Target &target) {
    return failure(failed(lower(kernel, target, Level::Buffers)) ||
                   failed(runSteps(kernel, target, gpuStepsOf(target))));
  };
  registerKernelPass("tile-lower-to-gpu", lowerToGpu, targetNamed);
}

FailureOr<tile::core::Artifact> runBackEnd(KernelOp kernel, const Target &target, Output output) {
  return lookUp(target.name).first.compile(kernel, target, output);
}

std::string environmentOf(const Target &target) {
  const BackEnd &backEnd = lookUp(target.name).first;
  return backEnd.environment ? backEnd.environment() : "";
}

std::string_view assemblyExtensionOf(std::string_view target) { return lookUp(target).first.extension; }

} // namespace tilec
