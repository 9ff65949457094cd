// Times each row beside its peer, checks both results, and prints the ratio of their rates.
#include "bench/Peers.h"
#include "bench/Row.h"
#include "runtime/Timing.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {
using namespace tile;
using namespace tile::bench;

void printRate(const Contender &side, Comparison::Unit unit, double microseconds) {
  double perSecond = side.work / microseconds * 1e6;
  bool tera = perSecond >= 1e12;
  fmt::print("  {} {:.1f} us, {:.4g} {}{}/s", side.name, microseconds, perSecond / (tera ? 1e12 : 1e9),
             tera ? 'T' : 'G', unit == Comparison::Unit::Flops ? "FLOP" : "B");
}

/// In batches too short to fill the device's queue.
double hostMicroseconds(Device device, const Contender &side) {
  constexpr int batch = 100;
  std::vector<double> times(51);
  for (double &time : times) {
    device.synchronize();
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < batch; ++i)
      side.run();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / batch;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void measure(const Row &row, Device device) {
  auto [unit, ours, peer] = row.prepare(device);
  if (unit == Comparison::Unit::Launches) {
    double own = hostMicroseconds(device, ours), bare = hostMicroseconds(device, peer);
    ours.check();
    fmt::print("{:+.2f} us ({} {:+.2f})  {} {:.2f} us  {} {:.2f} us\n", own - bare,
               own - bare <= row.goal ? "meets" : "MISSES", row.goal, ours.name, own, peer.name, bare);
    return;
  }
  std::vector<double> times = runtime::medianMicroseconds(device, {ours.run, peer.run}, /*seconds=*/1);
  for (const Contender *side : {&ours, &peer}) {
    try {
      side->check();
    } catch (const Error &error) {
      throw Error(fmt::format("{} is wrong: {}", side->name, error.what()));
    }
  }
  double ratio = ours.work / times[0] / (peer.work / times[1]);
  fmt::print("ratio {:.2f} ({} {:.2f})", ratio, ratio >= row.goal ? "meets" : "MISSES", row.goal);
  printRate(ours, unit, times[0]);
  printRate(peer, unit, times[1]);
  fmt::print("\n");
}

/// Returns false if the row failed. One whose device or peer is absent is skipped.
bool report(const Row &row, std::string &lastDevice) {
  bool opened = false;
  try {
    Device device(row.device);
    opened = true;
    if (std::exchange(lastDevice, row.device) != row.device)
      fmt::print("{}: {}, {} cores\n", device.name(), device.description(), device.cores());
    fmt::print("  {:<30}", row.name);
    std::fflush(stdout);
    measure(row, device);
  } catch (const MissingPeer &error) {
    fmt::print("skipped: {}\n", error.what());
  } catch (const Error &error) {
    if (opened)
      fmt::print("FAILED: {}\n", error.what());
    else if (std::exchange(lastDevice, row.device) != row.device)
      fmt::print("{}: skipped: {}\n", row.device, error.what());
    return !opened;
  }
  return true;
}

} // namespace

int main(int argc, char **argv) {
  std::vector<std::string> filters(argv + 1, argv + argc);
  std::vector<Row> rows = allRows();
  std::erase_if(rows, [&](const Row &row) {
    auto matches = [&](const std::string &filter) {
      return (fmt::format("{} {}", row.device, row.name)).find(filter) != std::string::npos;
    };
    return !filters.empty() && std::ranges::none_of(filters, matches);
  });
  if (rows.empty()) {
    fmt::print(stderr, "usage: tile_bench [TEXT]...\nRuns the rows that contain any TEXT, or all of them:\n");
    for (const Row &row : allRows())
      fmt::print(stderr, "  {} {}\n", row.device, row.name);
    return 2;
  }
  bool passed = true;
  std::string lastDevice;
  for (const Row &row : rows)
    passed &= report(row, lastDevice);
  return passed ? 0 : 1;
}
