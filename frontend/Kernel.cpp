// A kernel's traces, and the way from a call's arguments to a launch.
#include "tile/kernel.h"

#include "core/Files.h"
#include "core/Fork.h"
#include "core/Limits.h"
#include "core/Text.h"
#include "frontend/Journal.h"
#include "frontend/KernelInternals.h"
#include "frontend/Specialization.h"
#include "io/Text.h"
#include "jit/BatchInvariance.h"
#include "runtime/AsDeclared.h"
#include "runtime/Registry.h"
#include "schedule/Tuner.h"
#include "sim/reference/Reference.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

#include <fmt/core.h>

#include <list>

using namespace tilec;

namespace tile {
namespace {

runtime::ArgumentValue valueFor(const core::Parameter &parameter, const Argument::Value &value,
                                const std::string &kernel) {
  if (const auto *array = std::get_if<Array>(&value))
    return runtime::asDeclared(parameter, *array, kernel);
  if (const auto *real = std::get_if<double>(&value))
    return *real;
  std::string text = spell(value);
  if (std::optional<int64_t> integer = parseInteger(text))
    return *integer;
  if (std::optional<bool> truth = parseBoolean(text))
    return int64_t{*truth};
  if (std::optional<double> real = parseReal(text))
    return *real;
  throw Error(join(kernel, ": argument '", parameter.name, "' is '", text, "', but must be ",
                   parameter.role == core::Role::Scalar ? "a number" : "an array"));
}

std::vector<std::string> namesKnownTo(const Specialization &traced) {
  std::vector<std::string> known;
  for (const core::Parameter &parameter : traced.program->signature().parameters)
    if (!isJournal(parameter.name))
      known.push_back(parameter.name);
  for (const auto &[question, answer] : traced.answers)
    if (!llvm::is_contained(known, question.name) && question.name != kBatchInvariant)
      known.push_back(question.name);
  return known;
}

[[noreturn]] void refuseUnknown(const Specialization &traced, const std::string &name) {
  std::vector<std::string> known = namesKnownTo(traced);
  std::erase(known, name);
  throw Error(join(traced.program->signature().kernel, ": there is no argument or option '", name, "'",
                   core::suggestion(name, known), "; this call takes ",
                   known.empty() ? "none" : llvm::join(known, ", ")));
}

/// Every kernel takes this argument, unless it has one of its own by that name.
constexpr std::string_view kSchedule = "schedule";

std::optional<core::Schedule> scheduleOf(const Specialization &traced, const Arguments &arguments) {
  const Argument *argument = findArgument(arguments, kSchedule);
  if (!argument || llvm::any_of(traced.answers, [](const auto &entry) { return entry.first.name == kSchedule; }) ||
      llvm::any_of(traced.program->signature().parameters, [](const auto &each) { return each.name == kSchedule; }))
    return std::nullopt;
  return core::Schedule::parse(spell(argument->value));
}

bool isBatchInvariant(const Specialization &traced, const Arguments &arguments) {
  const core::Signature &signature = traced.program->signature();
  const Argument *argument = findArgument(arguments, kBatchInvariant);
  if (!argument || std::ranges::count(signature.parameters, kBatchInvariant, &core::Parameter::name))
    return false;
  std::optional<bool> truth = parseBoolean(spell(argument->value));
  if (!truth)
    throw Error(join(signature.kernel, ": option '", kBatchInvariant, "' is '", spell(argument->value),
                     "', but must be true or false"));
  std::optional<core::Schedule> schedule = scheduleOf(traced, arguments);
  if (*truth && schedule && splitsReductions(*schedule))
    throw Error(signature.kernel +
                ": a schedule with `parts` or `split` depends on the batch, so it cannot be batch_invariant");
  return *truth;
}

/// The tensors and scalars of a call, without its options.
std::vector<runtime::NamedArgument> parametersOf(const Specialization &traced, const Arguments &arguments) {
  const core::Signature &signature = traced.program->signature();
  std::vector<runtime::NamedArgument> named;
  for (const Argument &argument : arguments) {
    if (findArgument(arguments, argument.name) != &argument)
      throw Error(fmt::format("{}: argument '{}' is given twice", signature.kernel, argument.name));
    auto parameter = std::ranges::find(signature.parameters, argument.name, &core::Parameter::name);
    if (parameter != signature.parameters.end())
      named.push_back({argument.name, valueFor(*parameter, argument.value, signature.kernel)});
    else if (!asksForOption(traced.answers, argument.name) && !writtenInPlaceOf(traced.answers, argument.name) &&
             argument.name != kSchedule && argument.name != kBatchInvariant)
      refuseUnknown(traced, argument.name);
  }
  return named;
}

bool isArray(const runtime::NamedArgument &argument) { return std::holds_alternative<Array>(argument.value); }

runtime::Call describeCall(const core::Signature &signature, std::vector<runtime::NamedArgument> named) {
  if (llvm::none_of(named, isArray))
    return {};
  std::vector<std::vector<int64_t>> shapes = runtime::inferShapes(signature, named);
  for (auto [parameter, shape] : llvm::zip(signature.parameters, shapes)) {
    if (std::ranges::find(named, parameter.name, &runtime::NamedArgument::name) != named.end())
      continue;
    if (parameter.role == core::Role::Scalar)
      named.push_back({parameter.name, int64_t{0}});
    else
      named.push_back({parameter.name, runtime::describeArray(parameter.type, shape)});
  }
  return runtime::bindByName(signature, named);
}

} // namespace

struct PreparedLaunch::State {
  std::shared_ptr<Program> program;
  std::vector<runtime::NamedArgument> arguments;
  runtime::Call call;
  const runtime::LoadedKernel *code;
  std::unique_ptr<Journal> journal;
};

void PreparedLaunch::operator()(const Stream &stream) const {
  auto launch = [&] { state_->code->run(state_->call, stream); };
  state_->journal ? state_->journal->run(launch) : launch();
}

void PreparedLaunch::operator()(const Stream &stream, const Array &workspace) const {
  auto launch = [&] { state_->code->run(state_->call, stream, &workspace); };
  state_->journal ? state_->journal->run(launch) : launch();
}

size_t PreparedLaunch::workspace_bytes() const { return state_->code->workspaceBytes(state_->call); }

struct Kernel::State {
  std::string name;
  std::function<void()> body;
  /// Held while the body runs, so that it need not be thread-safe.
  core::Mutex tracing;
  core::SharedMutex listing;
  std::list<Specialization> specializations;

  const Specialization *find(const Caller &caller) {
    std::shared_lock lock(listing);
    auto found = llvm::find_if(specializations, [&](const Specialization &entry) { return entry.serves(caller); });
    return found == specializations.end() ? nullptr : &*found;
  }

  const Specialization &specializationFor(const Arguments &arguments) {
    if (isTracing())
      throw Error(
          fmt::format("the kernel {} is launched inside a kernel's body; use call_kernel(kernel, arguments)", name));
    return specializationFor(Caller([&](const Question &question) { return answer(arguments, question); }));
  }

  const Specialization &specializationFor(const Caller &caller) {
    thread_local std::vector<State *> beingTraced;
    if (llvm::is_contained(beingTraced, this))
      throw Error(fmt::format("the kernel {} calls itself", name));
    if (const Specialization *found = find(caller))
      return *found;
    std::scoped_lock onlyTracer(tracing);
    if (const Specialization *found = find(caller))
      return *found;
    beingTraced.push_back(this);
    llvm::scope_exit leave([] { beingTraced.pop_back(); });
    Specialization traced = traceFor(name, body, caller);
    std::unique_lock lock(listing);
    return specializations.emplace_back(std::move(traced));
  }
};

Kernel::Kernel(std::string name, std::function<void()> body) : state_(std::make_shared<State>()) {
  state_->name = std::move(name);
  state_->body = body ? std::move(body) : [] {};
  if (std::vector<Kernel> *made = detail::KernelInternals::collector())
    made->push_back(*this);
}

Kernel Kernel::load(const std::string &path) {
  std::shared_ptr<Program> program = Program::parse(core::readText(path, core::kMaxProgramBytes), path);
  Kernel kernel(program->signature().kernel, nullptr);
  kernel.state_->specializations.push_back({{}, program});
  return kernel;
}

const std::string &Kernel::name() const { return state_->name; }

void Kernel::operator()(const Arguments &arguments, const Stream &stream) const { prepare(arguments)(stream); }

PreparedLaunch Kernel::prepare(const Arguments &arguments) const {
  core::ForkDelay delay; // A first call initialises static objects, each under a lock of the C++ runtime's.
  const Specialization &traced = state_->specializationFor(arguments);
  PreparedLaunch::State launch{traced.program, parametersOf(traced, arguments)};
  launch.journal = Journal::open(*traced.program, launch.arguments);
  launch.call = runtime::bindByName(traced.program->signature(), launch.arguments);
  if (!launch.call.device)
    throw Error(name() + ": no array says which device to run on; a kernel needs a tensor to write its result to");
  if (isBatchInvariant(traced, arguments))
    makeBatchInvariant(traced.program->signature(), launch.call);
  launch.code = &traced.program->loadedFor(launch.call, scheduleOf(traced, arguments));
  return PreparedLaunch(std::make_shared<const PreparedLaunch::State>(std::move(launch)));
}

Trial Kernel::tune(const Arguments &arguments, const std::function<void(const Trial &)> &progress) const {
  const Specialization &traced = state_->specializationFor(arguments);
  if (scheduleOf(traced, arguments))
    throw Error(name() + ": tuning chooses the schedule, so leave out the argument 'schedule'");
  if (isBatchInvariant(traced, arguments))
    throw Error(name() + ": a tuned schedule depends on the batch, so leave out the option 'batch_invariant'");
  std::vector<runtime::NamedArgument> named = parametersOf(traced, arguments);
  Journal::open(*traced.program, named);
  return tilec::tune(*traced.program, named, progress);
}

Arguments Kernel::outputs_for(const Arguments &arguments) const {
  const Specialization &traced = state_->specializationFor(arguments);
  const core::Signature &signature = traced.program->signature();
  std::vector<runtime::NamedArgument> named = parametersOf(traced, arguments);
  for (const core::Parameter &parameter : signature.parameters)
    if (parameter.role != core::Role::Output && !isJournal(parameter.name) && !findArgument(arguments, parameter.name))
      throw Error(fmt::format("{}: argument '{}' is missing", name(), parameter.name));
  std::vector<std::vector<int64_t>> shapes = runtime::inferShapes(signature, named);
  auto first = llvm::find_if(named, isArray);
  if (first == named.end())
    throw Error(name() + ": no array says which device the outputs are on; pass one of them");

  Arguments outputs;
  for (auto [parameter, shape] : llvm::zip(signature.parameters, shapes)) {
    if ((parameter.role != core::Role::Output && parameter.role != core::Role::InOut) || isJournal(parameter.name))
      continue;
    const Argument *given = findArgument(arguments, parameter.name);
    outputs.push_back(
        given ? *given
              : Argument(parameter.name, Array(std::get<Array>(first->value).device(), parameter.type, shape)));
  }
  return outputs;
}

std::vector<ArgumentInfo> Kernel::describe(const Arguments &arguments) const {
  const Specialization &traced = state_->specializationFor(arguments);
  const core::Signature &signature = traced.program->signature();
  std::vector<std::vector<int64_t>> shapes = runtime::inferShapes(signature, parametersOf(traced, arguments));
  std::vector<ArgumentInfo> infos;
  for (auto [parameter, shape] : llvm::zip(signature.parameters, shapes))
    if (!isJournal(parameter.name))
      infos.push_back({parameter.name, static_cast<ArgumentInfo::Role>(parameter.role), parameter.type, shape});
  return infos;
}

double Kernel::count_matmul_flops(const Arguments &arguments) const {
  const Specialization &traced = state_->specializationFor(arguments);
  std::vector<runtime::NamedArgument> named = parametersOf(traced, arguments);
  Journal::open(*traced.program, named);
  runtime::Call call = runtime::bindByName(traced.program->signature(), named);
  if (!call.device || !runtime::backendOf(*call.device).sharesHostMemory())
    throw Error(name() + ": counting flops needs arrays on the device cpu or ref");
  return sim::countMatmulFlops(traced.program->source(), call.frame);
}

std::string Kernel::emit(std::string_view stage, std::string_view target, const Arguments &arguments) const {
  auto [program, call, schedule] = detail::KernelInternals::describe(*this, arguments);
  return program->emit(stage, target, call, schedule);
}

Report Kernel::report(std::string_view target, const Arguments &arguments) const {
  auto [program, call, schedule] = detail::KernelInternals::describe(*this, arguments);
  return program->describe(target, call, schedule);
}

namespace detail {

KernelInternals::Described KernelInternals::describe(const Kernel &kernel, const Arguments &arguments) {
  const Specialization &traced = kernel.state_->specializationFor(arguments);
  runtime::Call call = describeCall(traced.program->signature(), parametersOf(traced, arguments));
  if (isBatchInvariant(traced, arguments) && !call.frame.empty())
    makeBatchInvariant(traced.program->signature(), call);
  return {traced.program, std::move(call), scheduleOf(traced, arguments)};
}

KernelInternals::Interest KernelInternals::interestOf(const Kernel &kernel, const Arguments &arguments) {
  const Specialization &traced = kernel.state_->specializationFor(arguments);
  return {traced.program->signature(), namesKnownTo(traced)};
}

const Specialization &KernelInternals::traceOf(const Kernel &kernel, const Arguments &arguments) {
  return kernel.state_->specializationFor(arguments);
}

const Specialization &KernelInternals::traceOf(const Kernel &kernel, const Caller &caller) {
  return kernel.state_->specializationFor(caller);
}

std::vector<Kernel> *&KernelInternals::collector() {
  thread_local std::vector<Kernel> *made = nullptr;
  return made;
}

} // namespace detail
} // namespace tile
