#pragma once

#include "core/Fork.h"
#include "schedule/Tuner.h"

#include <list>
#include <map>
#include <set>

namespace tile::cost {
struct CountPlan;
}

namespace tilec {

struct CompiledCode;
class Context;
class KernelOp;
struct Target;
struct Lowered;
struct Workloads;

/// A checked program-level kernel, and the code compiled from it so far. It is kept as text, so that each compilation
/// has a context of its own, which is freed afterwards. Any thread may use it; failures are thrown as tile::Error.
class Program : public Tunable {
public:
  /// Equal texts give the same program, as long as it is in use or among the most recent.
  static std::shared_ptr<Program> parse(std::string text, const std::string &sourceName);

  const tile::core::Signature &signature() const override { return parameters; }

  const std::string &source() const { return text; }
  /// The same for two programs that differ only in their source locations.
  const std::string &identity() const { return digest; }

  size_t statementsOn(tile::Device device) override;
  std::vector<Schedule> rankedFor(const tile::runtime::Call &call) override;
  const tile::runtime::LoadedKernel &loadedFor(const tile::runtime::Call &call,
                                               const std::optional<Schedule> &schedule) override;
  void remember(const tile::runtime::Call &call, const Schedule &schedule, double microseconds) override;

  /// Chooses each call's schedule for good, unless one is given, and loads their code on all the host's cores. Gives
  /// how many variants were not loaded before.
  int warmUp(std::span<const tile::runtime::Call> calls, const std::optional<Schedule> &schedule);

  /// See Kernel::emit. `call` may be empty.
  std::string emit(std::string_view stage, std::string_view target, const tile::runtime::Call &call,
                   const std::optional<Schedule> &schedule);
  /// See Kernel::report.
  tile::Report describe(std::string_view target, const tile::runtime::Call &call,
                        const std::optional<Schedule> &schedule);

  /// What to compile for ahead of time, when there may be no device to ask.
  struct Destination {
    std::string target;
    int cores = 0;         ///< 0 for those of the target's usual chip.
    std::string processor; ///< For `cpu`, whose code is then LLVM bitcode.
  };
  /// The one that tuning recorded for the call's device, if it has one, or else the cost model's.
  Schedule scheduleAhead(const Destination &destination, const tile::runtime::Call &call);
  /// Whether the cost model has to guess the sizes of groups of rows, which come from data.
  bool hasGroups(const Destination &destination);
  tile::core::Artifact compileAhead(const Destination &destination, const tile::core::Variant &variant,
                                    const Schedule &schedule);

  struct Plan {
    Schedule schedule;
    std::shared_ptr<const tile::cost::CountPlan> steps;
  };
  /// How to count a call's work, with the given schedule or else the cost model's. No code is generated.
  Plan planCount(const Destination &destination, const tile::runtime::Call &call,
                 const std::optional<Schedule> &schedule);

  using Advice = std::vector<tile::Diagnostic>;
  /// Gives `work` a copy of the kernel in a context of its own.
  Advice withKernel(const std::function<void(Context &, KernelOp)> &work) const;

private:
  struct Loaded {
    Loaded(tile::Device device, const Schedule &schedule, tile::core::Artifact artifact)
        : device(device), schedule(schedule), kernel(device, std::move(artifact)) {}
    tile::Device device;
    Schedule schedule;
    tile::runtime::LoadedKernel kernel;
    /// Null if its launches are not judged.
    std::shared_ptr<const tile::cost::CountPlan> plan;
    /// Hashes of the magnitudes of the sizes that it has been judged for.
    std::set<size_t> scales;
  };

  Program(std::string text, std::string sourceName);
  std::span<const int64_t> sizesOf(const tile::runtime::Call &call) const {
    return std::span(call.frame).first(parameters.sizes.size());
  }
  tile::core::Variant variantOf(const tile::runtime::Call &call) const {
    return call.frame.empty() ? tile::core::Variant::ordinary(parameters) : call.variant;
  }
  /// The signature of specialised code lacks the requirements that its variant proves, but others share its checks.
  void label(tile::core::Artifact &artifact, const tile::core::Variant &variant) const {
    artifact.signature = parameters;
    artifact.variant = variant;
  }
  /// For each statement; none if the cost model has no say. They live as long as the program.
  const Workloads &workloadsOn(const Target &target);
  std::shared_ptr<const Lowered> loweredFor(Target target, const tile::core::Variant &variant,
                                            const Schedule &schedule);
  std::vector<Schedule> rank(const Target &target, const tile::runtime::Call &call);
  Schedule batchInvariantSchedule(const Target &target, const tile::runtime::Call &call);
  Schedule scheduleFor(const tile::runtime::Call &call);
  Loaded *find(tile::Device device, const tile::core::Variant &variant, const Schedule &schedule);
  Loaded &load(const tile::runtime::Call &call, const Schedule &schedule);
  /// The same, whether or not another thread is compiling.
  Loaded &loadAnew(const tile::runtime::Call &call, const Schedule &schedule);
  CompiledCode compile(tile::Device device, const tile::core::Variant &variant, const Schedule &schedule);

  /// `withKernel`, for work that lowers a variant, with remarks on what came of that.
  Advice withLowering(const tile::core::Variant &variant,
                      const std::function<void(Context &, KernelOp)> &lowering) const;
  /// The same for a call, which may be empty. It reports the advice, and any losses at the call's sizes.
  void lowerToShow(const Target &target, const tile::runtime::Call &call,
                   const std::function<void(Context &, KernelOp)> &lowering);
  /// Reports what no earlier compilation of this program has.
  void advise(const Advice &advice);
  void warnOfLosses(const tile::cost::CountPlan &plan, const Target &target, const tile::runtime::Call &call);
  /// Does that, unless it has been done for a call of much the same sizes.
  void warnOnce(Loaded &code, const tile::runtime::Call &call);

  std::string text, sourceName;
  tile::core::Signature parameters;
  tile::core::Mutex compiling;
  tile::core::SharedMutex listing;
  std::list<Loaded> loaded;
  std::set<std::string> advised;
  /// Of the program without its source locations, so that a tuning record outlives an edit elsewhere in the file.
  std::string digest;
  /// By target.
  std::map<std::string, std::shared_ptr<const Workloads>> workloads;
  /// By all that they depend on; only the latest few.
  std::list<std::pair<std::string, std::shared_ptr<const Lowered>>> lowerings;
  /// A call's sizes, then its device and whether it is batch-invariant.
  using ChoiceKey = std::vector<int64_t>;
  ChoiceKey choiceKeyOf(const tile::runtime::Call &call) const;
  /// The latest, since a call is mostly like one just before it.
  std::list<std::pair<ChoiceKey, Schedule>> choices;
  /// Those of every warm-up. To choose again might take a lowering.
  std::map<ChoiceKey, Schedule> warmChoices;
};

} // namespace tilec
