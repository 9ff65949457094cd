#include "runtime/Timing.h"

#include "runtime/Registry.h"

#include <algorithm>

namespace tile::runtime {

std::vector<double> medianMicroseconds(Device device, const std::vector<std::function<void()>> &works, double seconds) {
  constexpr int rounds = 5;
  constexpr double mostRunsInRound = 40;
  Backend &backend = backendOf(device);
  std::vector<int> runs;
  for (const auto &work : works) {
    backend.time(work, 1); // The first call may compile.
    double estimate = std::max(backend.time(work, 1).front(), 1.0);
    runs.push_back(static_cast<int>(std::clamp(seconds * 1e6 / rounds / estimate, 1.0, mostRunsInRound)));
  }

  std::vector<std::vector<double>> samples(works.size());
  for (int round = 0; round < rounds; ++round)
    for (size_t i = 0; i < works.size(); ++i)
      std::ranges::copy(backend.time(works[i], runs[i]), std::back_inserter(samples[i]));

  std::vector<double> medians;
  for (std::vector<double> &times : samples) {
    std::ranges::sort(times);
    medians.push_back(times[times.size() / 2]);
  }
  return medians;
}

} // namespace tile::runtime
