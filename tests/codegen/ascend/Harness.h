#pragma once

#include "tests/support/OnDevice.h"

#include <map>

namespace tile::test {

using Edit = std::function<std::string(std::string)>;

/// Takes out every line that has all the words. There must be one.
Edit without(const std::vector<std::string> &words);
/// Replaces every match of a regular expression. There must be one.
Edit replacing(const std::string &pattern, const std::string &replacement);

/// Its parameter is a device that is a simulator, but lets a test see and change the text first.
class OnAscend : public OnDevice {
protected:
  void SetUp() override;

  bool isA5() const { return device().target() == "ascend-a5"; }
  /// Runs a kernel, and gives what the simulator counted.
  std::map<std::string, uint64_t> launch(const Kernel &kernel, const Arguments &arguments, const Edit &edit = nullptr);
  /// That of the last launch, as it was emitted.
  static const std::string &text();
  static bool emitted(const std::string &words) { return text().find(words) != std::string::npos; }
};

} // namespace tile::test

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a class's name.
#define TILE_ASCEND_SUITE(Suite, ...)                                                                                  \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), tile::test::deviceTestName)
// NOLINTEND(bugprone-macro-parentheses)
