// Tries the cost model's best few schedules, and then changes one choice at a time in the best so far.
#include "schedule/Tuner.h"

#include "core/Convert.h"
#include "runtime/Internals.h"
#include "runtime/Timing.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace tilec {
namespace {

using tile::Array;
using tile::core::loadElement;
using tile::core::Schedule;
using tile::core::toDouble;

constexpr size_t kFromModel = 12, kMostStatements = 4;
constexpr double kSecondsEach = 0.1;
/// A schedule must win by more than timings vary.
constexpr double kLeastGain = 0.01;

/// New memory with an array's shape, strides and alignment.
Array twinOf(const Array &array) {
  const tile::runtime::ArrayState &state = tile::runtime::Internals::stateOf(array);
  int64_t bits = tile::bit_width(array.dtype()), unit = 128 / bits;
  int64_t origin = (unit - 1 - state.lowest) / unit * unit + reinterpret_cast<intptr_t>(array.data()) % 16 * 8 / bits;
  return Array(array.device(), array.dtype(), {origin + state.highest + 1})
      .as_strided(array.shape(), array.strides(), origin);
}

/// Schedules differ in the order of summation, so a float may be off by a little of the largest, and anything narrow by
/// a rounding that went the other way.
bool agree(tile::DType type, int64_t count, const std::vector<std::byte> &found,
           const std::vector<std::byte> &expected) {
  if (found == expected)
    return true;
  const std::byte *ours = found.data(), *theirs = expected.data();
  double largest = 0;
  for (int64_t i = 0; i < count; ++i)
    if (double size = std::abs(toDouble(loadElement(theirs, i, type), type)); size > largest && std::isfinite(size))
      largest = size;
  int bits = tile::bit_width(type);
  double share = bits == 32 ? 0x1p-10 : bits == 16 ? 0x1p-6 : bits == 8 ? 0x1p-2 : 0.5;
  double allowed = tile::is_float(type) ? share * largest : bits <= 8 && type != tile::boolean ? 1 : 0;
  for (int64_t i = 0; i < count; ++i) {
    tile::core::Bits left = loadElement(ours, i, type), right = loadElement(theirs, i, type);
    if (left == right)
      continue;
    double lhs = toDouble(left, type), rhs = toDouble(right, type);
    if (lhs != rhs && !(std::abs(lhs - rhs) <= allowed) && !(std::isnan(lhs) && std::isnan(rhs)))
      return false;
  }
  return true;
}

class Tuner {
public:
  Tuner(Tunable &program, std::vector<tile::runtime::NamedArgument> given,
        const std::function<void(const tile::Trial &)> &progress)
      : program(program), arguments(std::move(given)), progress(progress) {
    tile::runtime::bindByName(program.signature(), arguments);
    for (auto &[name, value] : arguments) {
      auto parameter = std::ranges::find(program.signature().parameters, name, &tile::core::Parameter::name);
      if (parameter->role == tile::core::Role::Output || parameter->role == tile::core::Role::InOut) {
        written.push_back({twinOf(std::get<Array>(value)), std::get<Array>(value).to_bytes()});
        value = written.back().array;
      }
    }
    call = tile::runtime::bindByName(program.signature(), arguments);
    if (!call.device)
      throw tile::Error(program.signature().kernel + ": no array says which device to tune for");
  }

  tile::Trial run() {
    std::vector<Schedule> ranked = program.rankedFor(call);
    ranked.resize(std::min(ranked.size(), kFromModel));
    for (const Schedule &schedule : ranked)
      attempt(schedule);
    // Each choice costs a compilation of the whole kernel, so beyond a few statements they are tuned together.
    statements = std::min(program.statementsOn(*call.device), kMostStatements);
    for (size_t statement = 0; statement < statements; ++statement)
      varyChoicesOf(statement, /*variesTile=*/ranked.size() < kFromModel);
    program.remember(call, best, bestTime);
    return {best.str(), bestTime};
  }

private:
  struct Written {
    Array array;
    std::vector<std::byte> initial, expected;
  };

  void varyChoicesOf(size_t statement, bool variesTile) {
    auto vary = [&](int64_t Schedule::*choice, std::initializer_list<int64_t> values) {
      std::vector<Schedule> each;
      while (each.size() < std::max(statements, best.later.size() + 1))
        each.push_back(best.ofStatement(each.size()));
      for (int64_t value : values) {
        each[statement].*choice = value;
        attempt(Schedule::ofStatements(each));
      }
    };
    if (variesTile) {
      vary(&Schedule::rows, {64, 128, 256});
      vary(&Schedule::columns, {64, 128, 256});
    }
    // A large product is never tried in parts, since the stream would keep the workspace for them.
    for (int64_t Schedule::*count : {&Schedule::split, &Schedule::parts})
      if (int64_t now = best.ofStatement(statement).*count)
        vary(count, {now / 2, std::min<int64_t>(2 * now, 128)});
    vary(&Schedule::depth, {64, 128, 256});
    vary(&Schedule::cluster, {1, 2});
    vary(&Schedule::band, {4, 8, 32});
    vary(&Schedule::stages, {3, 4});
    if (statement == 0)
      vary(&Schedule::vector, {2048, 8192, 16384});
  }

  /// The first schedule gives the results that the others must match.
  void check(const tile::runtime::LoadedKernel &code) {
    for (const Written &each : written)
      each.array.copy_from_bytes(each.initial);
    code.run(call, {});
    for (Written &each : written)
      if (tried.size() == 1)
        each.expected = each.array.to_bytes();
      else if (!agree(each.array.dtype(), static_cast<int64_t>(each.array.size()), each.array.to_bytes(),
                      each.expected))
        throw tile::Error("its result differs from that of the first schedule");
  }

  void attempt(const Schedule &schedule) {
    tile::Trial trial{schedule.str()};
    try {
      const tile::runtime::LoadedKernel &code = program.loadedFor(call, schedule);
      // Many choices make no difference to a given kernel.
      if (!tried.insert(code.artifact().code).second)
        return;
      check(code);
      trial.time_us = tile::runtime::medianMicroseconds(*call.device, [&] { code.run(call, {}); }, kSecondsEach);
    } catch (const tile::Error &error) {
      if (std::isinf(bestTime))
        throw;
      trial.problem = error.what();
    }
    if (trial.problem.empty() && trial.time_us < bestTime * (1 - kLeastGain)) {
      best = schedule;
      bestTime = trial.time_us;
    }
    if (progress)
      progress(trial);
  }

  Tunable &program;
  std::vector<tile::runtime::NamedArgument> arguments;
  const std::function<void(const tile::Trial &)> &progress;
  std::vector<Written> written;
  tile::runtime::Call call;
  std::set<std::string_view> tried;
  size_t statements = 1;
  Schedule best;
  double bestTime = INFINITY;
};

} // namespace

tile::Trial tune(Tunable &program, std::vector<tile::runtime::NamedArgument> arguments,
                 const std::function<void(const tile::Trial &)> &progress) {
  return Tuner(program, std::move(arguments), progress).run();
}

} // namespace tilec
