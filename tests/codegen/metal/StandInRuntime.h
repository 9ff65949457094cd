// A stand-in for the Objective-C runtime and Metal. It knows each class's methods, counts references, and notes each
// mistake that the real ones would crash on or leak. Its GPU is the simulator, which runs as late as it may.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace tile::test {

struct StandIn {
  bool listsDevice = true, hasDefaultDevice = true, isAppleSilicon = true, hasMathMode = true;
  /// Whether a command buffer is over as soon as it is committed.
  bool isQuick = false;
  uint64_t maxThreads = 1024, simdWidth = 32;
  /// Methods that give nil, and an error where they take one.
  std::set<std::string> failing;
  bool warns = false;

  /// Each is "Class selector".
  std::vector<std::string> messages;
  std::vector<std::string> mistakes;
  /// What the last source was compiled with, by selector.
  std::map<std::string, uint64_t> options;
};

/// Time that the GPU reports for each command buffer.
constexpr double kStandInSeconds = 0.25;

StandIn &standIn();
/// The classes of the objects that have not been freed.
std::multiset<std::string> liveObjects();

} // namespace tile::test
