#pragma once

#include "tests/random/Choices.h"
#include "tile/tile.h"

#include <map>

namespace tile::random {

/// An array to pass: where its elements lie in an allocation of its own, and the numbers that they hold.
struct ArrayPlan {
  std::string name;
  DType type = f32;
  std::vector<int64_t> shape, strides;
  int64_t offset = 0, allocated = 0;
  int64_t least = 0, most = 0;
  bool hasNan = false;
  /// Whether it holds any numbers in its range, rather than whole ones.
  bool isReal = false;
  /// How far its elements may be from the reference's after the launch.
  double tolerance = 0;
  uint64_t seed = 0;
};

/// A valid kernel with its arguments. Every device must give the same values for it, within each tolerance.
struct Program {
  std::function<void()> body;
  std::vector<ArrayPlan> arrays;
  std::map<std::string, int64_t> scalars;
  /// The argument of that name, or empty.
  std::string schedule;
  /// The decisions that shaped it, the broadest first.
  std::vector<Key> keys;
};

/// Only plans: nothing of Tile runs until the body does.
Program generate(const Case &which);

} // namespace tile::random
