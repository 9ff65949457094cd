#pragma once

#include "tile/device.h"

#include <functional>

namespace tile::bench {

struct Contender {
  std::string name;
  std::function<void()> run;
  /// Throws tile::Error unless the last run's result is right.
  std::function<void()> check;
  /// What one run does, in the comparison's unit.
  double work;
};

struct Comparison {
  /// Launches are timed on the host, and the goal is the most microseconds that ours may take beyond the peer's.
  enum class Unit : uint8_t { Flops, Bytes, Launches } unit;
  Contender ours, peer;
};

struct Row {
  std::string device, name;
  /// The least ratio of our rate to the peer's that the project aims for.
  double goal;
  std::function<Comparison(Device)> prepare;
};

std::vector<Row> allRows();

} // namespace tile::bench
