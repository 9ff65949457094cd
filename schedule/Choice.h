// A schedule for each statement of a kernel.
//
// The plain matmuls have hundreds of candidates each, which a formula ranks; see Candidates.h. For any other statement
// the kernel is lowered as it is. If that leaves cores idle, the few schedules that would give them work are lowered
// too, and the work that is counted in each is priced.
#pragma once

#include "cost/Count.h"
#include "cost/Workload.h"
#include "passes/launch/ShareSweeps.h"

#include <map>

namespace tilec {

/// What the choice needs to know of a lowered kernel.
struct Lowered {
  Lowered(KernelOp kernel, const Target &target, std::shared_ptr<const tile::cost::CountPlan> plan);

  struct Launch {
    size_t statement;
    /// How many work items there are, and how many run at once.
    tile::core::Expr items;
    int64_t wave;
    bool canBeSplit, hasMostRows;
  };
  /// Those that belong to a statement, and whose items the host can count.
  std::vector<Launch> launches;
  /// By statement.
  std::multimap<size_t, SweepingLaunch> sweeping;
  /// By statement, the operands that might be computed ahead; it may be short.
  std::vector<int64_t> hoistable;
  /// The bytes of all temporaries, and of all arguments.
  tile::core::Expr temporaryBytes = 0, argumentBytes = 0;
  /// For every launch.
  std::vector<std::optional<size_t>> statements;
  std::shared_ptr<const tile::cost::CountPlan> plan;
  bool multiplies = false;
};

using Lowering = function_ref<std::shared_ptr<const Lowered>(const tile::core::Schedule &)>;

/// The best first, and then those that differ from it in one statement; just the default if there is no choice.
/// `frame` is the call's, and `rates` are those of the target's profile, or null.
std::vector<tile::core::Schedule> chooseSchedules(const Workloads &workloads, std::span<const int64_t> frame,
                                                  const Target &target, const tile::cost::Rates *rates, Lowering lower);

/// The schedules of both rankings in turn, from the one whose best is quicker.
std::vector<tile::core::Schedule> mergeRankings(ArrayRef<tile::core::Schedule> first,
                                                ArrayRef<tile::core::Schedule> second, std::span<const int64_t> frame,
                                                const Target &target, tile::cost::Rates rates, Lowering lower);

} // namespace tilec
