// Compiling a program for a device, or finding its code in the cache, and loading it.
#include "core/Serialize.h"
#include "jit/CodeCache.h"
#include "jit/Targets.h"

namespace tilec {
namespace {

using tile::core::Artifact;
using tile::core::Variant;
using tile::runtime::Call;

/// All that a device's code depends on, but for the build of Tile. Text for a GPU is assembled each time that it is
/// loaded, so the assembler's version is not among them.
std::string inputsOf(const std::string &program, const Target &target, tile::Device device, const Variant &variant) {
  tile::core::ByteWriter inputs;
  for (const std::string &part : {program, target.name, target.schedule.str(), device.description()})
    inputs.text(part);
  inputs.number(target.cores);
  inputs.variant(variant);
  inputs.text(environmentOf(target));
  return inputs.bytes;
}

} // namespace

const tile::runtime::LoadedKernel *Program::find(tile::Device device, const Variant &variant,
                                                 const Schedule &schedule) {
  std::shared_lock lock(listing);
  for (const Loaded &entry : loaded) {
    const Variant &assumed = entry.kernel.artifact().variant;
    if (entry.device == device && entry.schedule == schedule && (assumed == variant || assumed == Variant()))
      return &entry.kernel;
  }
  return nullptr;
}

const tile::runtime::LoadedKernel &Program::loadedFor(const Call &call, const std::optional<Schedule> &wanted) {
  Schedule schedule = wanted ? *wanted : scheduleFor(call);
  if (const auto *kernel = find(*call.device, call.variant, schedule))
    return *kernel;
  std::scoped_lock onlyCompiler(compiling);
  if (const auto *kernel = find(*call.device, call.variant, schedule))
    return *kernel;
  std::list<Loaded> fresh;
  fresh.emplace_back(*call.device, schedule, compile(*call.device, call.variant, schedule));
  std::unique_lock lock(listing);
  loaded.splice(loaded.end(), fresh);
  return loaded.back().kernel;
}

Artifact Program::compile(tile::Device device, const Variant &variant, const Schedule &schedule) {
  if (isInterpreted(device))
    return {.target = device.target(), .signature = parameters, .code = text};
  Target target = targetOf(device);
  target.schedule = schedule;
  CompiledCode code = cachedOrCompiled(inputsOf(sourceName + '\0' + text, target, device, variant), [&] {
    CompiledCode fresh;
    fresh.advice = withLowering(variant, [&](Context &context, KernelOp kernel) {
      fresh.artifact = generateCode(context, kernel, target, Output::Binary);
    });
    label(fresh.artifact, variant);
    return fresh;
  });
  advise(code.advice);
  return std::move(code.artifact);
}

} // namespace tilec
