// One collective goes in three steps. Each rank **plans** it: checks its own arguments, compiles the copies and finds
// memory for them. The ranks then **agree**. Only after that does any data move, so no rank can fail alone.
#pragma once

#include "collectives/Engine.h"
#include "tile/kernel.h"

#include <array>
#include <map>
#include <optional>

namespace tile::collectives {

struct Session {
  explicit Session(std::unique_ptr<Engine> opened) : engine(std::move(opened)) {}

  std::unique_ptr<Engine> engine;
  /// Memory for what is sent, for what is received, and for the temporaries of a captured launch. It only grows. Each
  /// graph has its own, since nothing orders a replay among the other calls.
  std::map<Capture, std::array<std::optional<Array>, 3>> staging;
  /// What a graph's staging has outgrown, but its earlier calls still use.
  std::vector<Array> keptForGraphs;
};

class Plan {
public:
  Plan(Session &session, const Stream &stream);

  Engine &engine;
  const Stream &stream;

  /// What must be the same on every rank, in words.
  std::string terms;
  /// Equally many on every rank. `judge` is given all of them, and throws if they do not fit together.
  std::vector<int64_t> numbers;
  std::function<void(const std::vector<std::vector<int64_t>> &)> judge;

  void requireOnDevice(const Array &array, const char *name) const;
  void requireResult(const Array &out, DType type, const std::vector<int64_t> &shape) const;

  /// A dense array in one of the session's stretches of memory.
  Array staged(size_t which, DType type, const std::vector<int64_t> &shape);
  /// Whether the engine can take an array as it is.
  bool isReady(const Array &array, DType type) const;

  void then(std::function<void()> step) { steps.push_back(std::move(step)); }
  void thenLaunch(const PreparedLaunch &launch);
  /// Casts, if the types differ.
  void thenCopy(const Array &from, const Array &to);
  /// Between an array and its equal parts along an axis, which are stacked along a new first one.
  void thenCopyParts(const Array &whole, int axis, const Array &parts, bool toParts);

  /// Calls `make` to fill in a plan, has the ranks agree if `checks`, and takes the steps.
  static void run(Session &session, const std::string &op, const Stream &stream, bool checks,
                  const std::function<void(Plan &)> &make);

private:
  void agree(const std::string &op, const std::string &problem);

  Session &session;
  Capture capture;
  std::vector<std::function<void()>> steps;
};

} // namespace tile::collectives
