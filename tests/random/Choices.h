// Randomness that can be shrunk.
//
// Each decision of the generator has a key, which comes from its place in the tree of decisions and so does not change
// when a sibling does. The generator is written so that 0 is always the simplest answer, and any answers give a valid
// program. Shrinking a program is then just answering 0 to more of the keys.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace tile::random {

using Key = uint32_t;

/// Names one program: `17`, or when shrunk, `17:` and six hex digits for each key that keeps its random answer.
struct Case {
  uint64_t seed = 0;
  std::optional<std::set<Key>> kept;

  std::string str() const;
  static std::optional<Case> parse(const std::string &text);
};

uint64_t mix(uint64_t first, uint64_t second);

/// One node of the tree of decisions.
class Choices {
public:
  /// Appends to `used` the key of each answer that is not 0.
  Choices(const Case &which, std::vector<Key> &used) : which(&which), used(&used), path(mix(which.seed, 0)) {}

  Choices fork();
  /// Tells this node from all others.
  uint64_t id() const { return path; }

  int64_t below(int64_t count);
  int64_t between(int64_t least, int64_t most) { return least + below(most - least + 1); }
  bool chance(int percent) { return decide(draw() % 100 < static_cast<uint64_t>(percent)); }
  /// True until it is shrunk.
  bool always() { return chance(100); }
  /// A position in the list, which is picked in proportion to the number there.
  size_t weighted(const std::vector<int> &weights);
  /// A position in a list of ids. The same id is picked whichever of the others are there.
  size_t among(const std::vector<uint64_t> &ids);

  template <typename T> T pick(std::initializer_list<T> values) { return values.begin()[below(values.size())]; }

private:
  uint64_t draw() { return last = mix(path, 2 * ++draws); }
  int64_t decide(int64_t answer);

  const Case *which;
  std::vector<Key> *used;
  uint64_t path, last = 0, draws = 0, forks = 0;
};

} // namespace tile::random
