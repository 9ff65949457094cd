#include "codegen/gpu/SpreadOverLanes.h"

#include <map>
#include <numeric>

namespace tilec {

Layout spreadOverLanes(const Layout &layout) {
  std::vector<Layout::Digit> registers = layout.registerDigits(), threads;
  int64_t lanes = Layout::kWarpSize;
  for (Layout::Digit digit : layout.threadDigits()) {
    int64_t inWarp = std::gcd(digit.size, lanes);
    lanes /= inWarp;
    if (digit.axis == Layout::kNoAxis)
      for (Layout::Digit &own : registers) {
        int64_t shares = std::gcd(inWarp, own.size);
        threads.push_back({shares, own.axis, own.stride});
        own = {own.size / shares, own.axis, own.stride * shares};
        inWarp /= shares;
        digit.size /= shares;
      }
    threads.push_back(digit);
  }
  return {layout.rank(), registers, threads};
}

std::optional<LaneSources> laneSourcesOf(const Layout &from, const Layout &to) {
  if (from == to || from != spreadOverLanes(to))
    return std::nullopt;
  LaneSources sources;
  for (int64_t bit = 1; bit < Layout::kWarpSize; bit *= 2)
    sources.laneBits |= from.ofThread(bit) != to.ofThread(bit) ? bit : 0;
  std::map<Layout::Point, LaneSources::Source> holders;
  for (int64_t lane = 0; lane < Layout::kWarpSize; ++lane)
    for (int64_t number = 0; (lane & ~sources.laneBits) == 0 && number < from.registerCount(); ++number) {
      Layout::Point point = from.ofThread(lane), within = from.ofRegister(number);
      for (size_t axis = 0; axis < point.size(); ++axis)
        point[axis] += within[axis];
      holders[point] = {lane, number};
    }
  for (int64_t number = 0; number < to.registerCount(); ++number)
    sources.ofRegisters.push_back(holders.at(to.ofRegister(number)));
  return sources;
}

} // namespace tilec
