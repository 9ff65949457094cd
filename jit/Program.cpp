#include "jit/Program.h"

#include "codegen/BackEnds.h"
#include "codegen/cpu/Processor.h"
#include "core/Diagnostics.h"
#include "core/Fork.h"
#include "core/Serialize.h"
#include "core/Text.h"
#include "cost/PlanCount.h"
#include "cost/Profiles.h"
#include "io/CacheFolder.h"
#include "jit/CodeCache.h"
#include "jit/Context.h"
#include "jit/Dot.h"
#include "jit/Limits.h"
#include "jit/Remarks.h"
#include "passes/Pipeline.h"
#include "schedule/Candidates.h"
#include "schedule/TuningRecords.h"
#include "sim/reference/Reference.h"

#include <deque>

namespace tilec {
namespace {

using tile::core::Artifact;
using tile::core::Variant;
using tile::runtime::Call;

struct ProgramCache {
  static constexpr size_t kRecent = 64;
  tile::core::Mutex mutex;
  std::map<std::string, std::weak_ptr<Program>> byText;
  /// Keeps the code of a Kernel that is made anew for each call.
  std::deque<std::shared_ptr<Program>> recent;
};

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

/// All that a device's code depends on, but for the build of Tile. Text for a GPU is assembled each time that it is
/// loaded, so the assembler's version is not among them.
std::string inputsOf(const std::string &program, const Target &target, tile::Device device, const Variant &variant) {
  tile::core::ByteWriter inputs;
  for (const std::string &part : {program, target.name, target.schedule.str(), device.description()})
    inputs.text(part);
  inputs.number(target.cores);
  inputs.variant(variant);
  if (target.name == "cpu") {
    // If this fails, so will the compilation, and it says why.
    cpu::Processor host = cpu::hostProcessor([] { return InFlightDiagnostic(); }).value_or(cpu::Processor());
    inputs.text(host.name + host.features);
  }
  return inputs.bytes;
}

/// The text of a stage up to `buffers`, or a picture of the last that the target has.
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
  if (stage != "passes")
    stage == "dot" ? stream << drawKernel(kernel) : stream << *kernel.getOperation() << "\n";
  return result;
}

} // namespace

std::shared_ptr<Program> Program::parse(std::string text, const std::string &sourceName) {
  // Never destroyed: a device's driver may be gone by the time that static objects are.
  static auto *cache = new ProgramCache;
  std::unique_lock lock(cache->mutex);
  if (auto found = cache->byText.find(text); found != cache->byText.end())
    if (std::shared_ptr<Program> program = found->second.lock())
      return program;
  lock.unlock();
  std::shared_ptr<Program> program(new Program(std::move(text), sourceName));
  lock.lock();
  std::erase_if(cache->byText, [](const auto &entry) { return entry.second.expired(); });
  // Another thread may have got there first, and its code must not be compiled a second time.
  std::weak_ptr<Program> &listed = cache->byText[program->text];
  if (std::shared_ptr<Program> earlier = listed.lock())
    return earlier;
  listed = program;
  cache->recent.push_back(program);
  // Unloading code waits for the device, which other threads should not have to.
  std::shared_ptr<Program> oldest;
  if (cache->recent.size() > ProgramCache::kRecent) {
    oldest = std::move(cache->recent.front());
    cache->recent.pop_front();
  }
  lock.unlock();
  return program;
}

Program::Program(std::string source, std::string name) : text(std::move(source)), sourceName(std::move(name)) {
  advise(withKernel([&](Context &context, KernelOp kernel) {
    context.check(checkLimits(kernel), kernel.getKernelName());
    FailureOr<tile::core::Signature> checked = checkProgram(kernel);
    context.check(checked, kernel.getKernelName());
    parameters = std::move(*checked);
    std::string bare;
    llvm::raw_string_ostream stream(bare);
    kernel->print(stream, OpPrintingFlags().enableDebugInfo(false).assumeVerified());
    digest = digestOf(bare);
  }));
}

Program::Advice Program::withKernel(const std::function<void(Context &, KernelOp)> &work) const {
  Advice advice;
  runOnLargeStack([&] {
    Context context;
    work(context, context.parse(text, sourceName));
    advice = std::move(context.advice);
  });
  return advice;
}

Program::Advice Program::withLowering(const Variant &variant,
                                      const std::function<void(Context &, KernelOp)> &lowering) const {
  return withKernel([&](Context &context, KernelOp kernel) {
    Remarks remarks(kernel);
    specialize(kernel, variant);
    lowering(context, kernel);
    remarks.emitFor(kernel);
  });
}

void Program::advise(const Advice &advice) {
  for (const tile::Diagnostic &diagnostic : advice) {
    std::unique_lock lock(listing);
    bool isNew = advised.insert(diagnostic.text).second;
    lock.unlock();
    if (isNew)
      tile::core::report(diagnostic);
  }
}

const Workload *Program::workloadOn(const Target &target) {
  if (target.profile.empty() && !target.vectorRows)
    return nullptr;
  std::scoped_lock onlyCompiler(compiling);
  auto [known, isNew] = workloads.try_emplace(target.name);
  if (isNew)
    withKernel([&, &measured = known->second](Context &, KernelOp kernel) {
      specialize(kernel, Variant::ordinary(parameters));
      if (std::optional<Workload> workload = failed(resolveProgram(kernel)) ? std::nullopt : workloadOf(kernel, target))
        measured = std::make_shared<Workload>(*workload);
    });
  return known->second.get();
}

std::vector<Program::Schedule> Program::rank(const Target &target, const Call &call) {
  std::vector<Schedule> schedules;
  if (const Workload *workload = call.frame.empty() ? nullptr : workloadOn(target))
    schedules = rankSchedules(*workload, sizesOf(call), target, builtInRates(target.profile));
  return schedules.empty() ? std::vector<Schedule>(1) : schedules;
}

std::vector<Program::Schedule> Program::rankedFor(const Call &call) {
  return isInterpreted(*call.device) ? std::vector<Schedule>(1) : rank(targetOf(*call.device), call);
}

Program::Schedule Program::scheduleFor(const Call &call) {
  constexpr size_t kChoicesKept = 64;
  {
    std::shared_lock lock(listing);
    for (const Choice &choice : choices)
      if (choice.device == call.device && std::ranges::equal(choice.sizes, sizesOf(call)))
        return choice.schedule;
  }
  std::optional<Schedule> tuned = findTuned({digest, parameters, *call.device, sizesOf(call)});
  Schedule schedule = tuned ? *tuned : rankedFor(call).front();
  std::unique_lock lock(listing);
  choices.push_front({*call.device, {sizesOf(call).begin(), sizesOf(call).end()}, schedule});
  if (choices.size() > kChoicesKept)
    choices.pop_back();
  return schedule;
}

void Program::remember(const Call &call, const Schedule &schedule, double microseconds) {
  recordTuned({digest, parameters, *call.device, sizesOf(call)}, schedule, microseconds);
  std::unique_lock lock(listing);
  choices.clear();
}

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

Program::Schedule Program::scheduleAhead(const Destination &destination, const Call &call) {
  std::optional<Schedule> tuned =
      call.device ? findTuned({digest, parameters, *call.device, sizesOf(call)}) : std::nullopt;
  return tuned ? *tuned : rank(targetOf(destination), call).front();
}

bool Program::hasGroups(const Destination &destination) {
  const Workload *workload = workloadOn(targetOf(destination));
  return workload && workload->groups;
}

Artifact Program::compileAhead(const Destination &destination, const Variant &variant, const Schedule &schedule) {
  Target target = targetOf(destination);
  target.schedule = schedule;
  Artifact artifact;
  Advice advice = withLowering(variant, [&](Context &context, KernelOp kernel) {
    if (destination.processor.empty()) {
      artifact = generateCode(context, kernel, target, Output::Binary);
      return;
    }
    loadCodegenDialects(context);
    FailureOr<Artifact> compiled = cpu::compileToBitcode(kernel, target, {destination.processor});
    context.check(compiled, parameters.kernel);
    artifact = std::move(*compiled);
  });
  // Code that assumes nothing serves only empty and huge tensors, so what slows it down is of no interest.
  if (variant != Variant() || Variant::ordinary(parameters) == variant)
    advise(advice);
  label(artifact, variant);
  return artifact;
}

Program::Plan Program::planCount(const Destination &destination, const Call &call,
                                 const std::optional<Schedule> &schedule) {
  constexpr size_t kPlansKept = 64;
  Target target = targetOf(destination);
  target.schedule = schedule ? *schedule : rank(target, call).front();
  tile::core::ByteWriter key;
  key.text(target.name + " " + target.schedule.str());
  key.number(target.cores);
  key.variant(call.variant);
  std::scoped_lock onlyCompiler(compiling);
  if (auto known = std::ranges::find(plans, key.bytes, [](const auto &entry) { return entry.first; });
      known != plans.end())
    return known->second;
  Plan plan{target.schedule};
  withKernel([&](Context &context, KernelOp kernel) {
    specialize(kernel, call.variant);
    context.check(lower(kernel, target, Level::Scheduled), parameters.kernel);
    plan.steps = std::make_shared<tile::cost::CountPlan>(tilec::planCount(kernel, target));
  });
  plans.emplace_front(key.bytes, plan);
  plans.resize(std::min(plans.size(), kPlansKept));
  return plan;
}

std::string Program::emit(std::string_view stage, std::string_view targetName, const Call &call,
                          const std::optional<Schedule> &schedule) {
  const std::vector<std::string> stages{"program", "scheduled", "buffers", "threads", "asm", "passes", "dot"};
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
