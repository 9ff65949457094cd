#pragma once

#include "tile/device.h"

#include <functional>

namespace tile::runtime {

/// The median device time of each piece of work, in microseconds, after a warm-up and from a cold L2 each time. The
/// pieces take turns in short rounds, so that a change of clock speed meets them alike, for about `seconds` each. They
/// must queue on the default stream.
std::vector<double> medianMicroseconds(Device device, const std::vector<std::function<void()>> &works,
                                       double seconds = 0.5);

inline double medianMicroseconds(Device device, const std::function<void()> &work, double seconds = 0.5) {
  return medianMicroseconds(device, std::vector{work}, seconds).front();
}

} // namespace tile::runtime
