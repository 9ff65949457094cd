#pragma once

#include "core/Schedule.h"
#include "runtime/LoadedKernel.h"
#include "tile/kernel.h"

namespace tilec {

/// What the tuner needs of a program.
class Tunable {
public:
  using Schedule = tile::core::Schedule;
  virtual ~Tunable() = default;

  virtual const tile::core::Signature &signature() const = 0;
  /// How many statements can each have a schedule of their own; at least 1.
  virtual size_t statementsOn(tile::Device device) = 0;
  /// The cost model's schedules for a call, the best first; just the default if it has nothing to say.
  virtual std::vector<Schedule> rankedFor(const tile::runtime::Call &call) = 0;
  /// The code for a call. Without a schedule it takes the one that tuning recorded, or else the cost model's. It
  /// compiles on first use, and the code lives as long as the program.
  virtual const tile::runtime::LoadedKernel &loadedFor(const tile::runtime::Call &call,
                                                       const std::optional<Schedule> &schedule) = 0;
  /// Records a schedule for calls like this one, in this process and on disk.
  virtual void remember(const tile::runtime::Call &call, const Schedule &schedule, double microseconds) = 0;
};

/// See Kernel::tune.
tile::Trial tune(Tunable &program, std::vector<tile::runtime::NamedArgument> arguments,
                 const std::function<void(const tile::Trial &)> &progress);

} // namespace tilec
