// Showing what the compiler makes of a program: the text of a stage, or the report.
#include "codegen/BackEnds.h"
#include "core/Text.h"
#include "jit/Dot.h"
#include "jit/Limits.h"
#include "jit/Targets.h"
#include "passes/Pipeline.h"

namespace tilec {
namespace {

using tile::runtime::Call;

/// The text of a stage up to `gpu`, or a picture of the last shared one that the target has.
std::string emitLevel(Context &context, KernelOp kernel, const Target &target, std::string_view stage) {
  std::string result;
  llvm::raw_string_ostream stream(result);
  auto showPass = [&](StringRef name) {
    if (stage == "passes")
      stream << "// ----- after " << name << "\n" << *kernel.getOperation() << "\n";
  };
  bool goesToBuffers = stage == "buffers" || (stage != "scheduled" && target.bufferBytes > 0);
  context.check(lower(kernel, target, goesToBuffers ? Level::Buffers : Level::Scheduled, showPass),
                kernel.getKernelName());
  if (stage == "gpu" && gpuStepsOf(target).empty())
    throw tile::Error(target.name + " has no GPU level");
  if (stage == "gpu" || stage == "passes")
    context.check(runSteps(kernel, target, gpuStepsOf(target), showPass), kernel.getKernelName());
  // Only at the top of a file do layouts get short names.
  if (stage == "gpu")
    stream << *kernel->getParentOp();
  else if (stage != "passes")
    stage == "dot" ? stream << drawKernel(kernel) : stream << *kernel.getOperation() << "\n";
  return result;
}

} // namespace

std::string Program::emit(std::string_view stage, std::string_view targetName, const Call &call,
                          const std::optional<Schedule> &schedule) {
  const std::vector<std::string> stages{"program", "scheduled", "buffers", "gpu", "threads", "asm", "passes", "dot"};
  if (!llvm::is_contained(stages, stage))
    throw tile::Error("there is no stage '" + std::string(stage) + "'" + tile::core::suggestion(stage, stages) +
                      "; the stages are " + llvm::join(stages, ", "));
  Target target = targetNamed(targetName);
  std::string result;
  if (stage == "program") {
    withKernel([&](Context &, KernelOp kernel) {
      llvm::raw_string_ostream(result) << formatLine() << *kernel.getOperation() << "\n";
    });
    return result;
  }
  target.schedule = schedule ? *schedule : rank(target, call).front();
  advise(withLowering(variantOf(call), [&](Context &context, KernelOp kernel) {
    result = stage == "threads" || stage == "asm"
                 ? generateCode(context, kernel, target, stage == "asm" ? Output::Assembly : Output::Threads).code
                 : emitLevel(context, kernel, target, stage);
  }));
  return result;
}

tile::Report Program::describe(std::string_view targetName, const Call &call, const std::optional<Schedule> &schedule) {
  Target target = targetNamed(targetName);
  target.schedule = schedule ? *schedule : rank(target, call).front();
  tile::Report result{.kernel = parameters.kernel, .target = target.name, .schedule = target.schedule.str()};
  advise(withLowering(variantOf(call), [&](Context &context, KernelOp kernel) {
    for (const tile::core::Launch &launch : generateCode(context, kernel, target, Output::Threads).launches)
      result.launches.push_back(launch.report);
  }));
  return result;
}

} // namespace tilec
