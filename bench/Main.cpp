// Times each row beside its peer, checks both results, and prints the ratio of their rates.
#include "bench/Peers.h"
#include "bench/Row.h"
#include "runtime/Timing.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {
using namespace tile;
using namespace tile::bench;

void printRate(const Contender &side, Comparison::Unit unit, double microseconds) {
  double perSecond = side.work / microseconds * 1e6;
  bool tera = perSecond >= 1e12;
  std::printf("  %s %.1f us, %.4g %c%s/s", side.name.c_str(), microseconds, perSecond / (tera ? 1e12 : 1e9),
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
    std::printf("%+.2f us (%s %+.2f)  %s %.2f us  %s %.2f us\n", own - bare,
                own - bare <= row.goal ? "meets" : "MISSES", row.goal, ours.name.c_str(), own, peer.name.c_str(), bare);
    return;
  }
  std::vector<double> times = runtime::medianMicroseconds(device, {ours.run, peer.run}, /*seconds=*/1);
  for (const Contender *side : {&ours, &peer}) {
    try {
      side->check();
    } catch (const Error &error) {
      throw Error(side->name + " is wrong: " + error.what());
    }
  }
  double ratio = ours.work / times[0] / (peer.work / times[1]);
  std::printf("ratio %.2f (%s %.2f)", ratio, ratio >= row.goal ? "meets" : "MISSES", row.goal);
  printRate(ours, unit, times[0]);
  printRate(peer, unit, times[1]);
  std::printf("\n");
}

/// Returns false if the row failed. One whose device or peer is absent is skipped.
bool report(const Row &row, std::string &lastDevice) {
  bool opened = false;
  try {
    Device device(row.device);
    opened = true;
    if (std::exchange(lastDevice, row.device) != row.device)
      std::printf("%s: %s, %d cores\n", device.name().c_str(), device.description().c_str(), device.cores());
    std::printf("  %-30s", row.name.c_str());
    std::fflush(stdout);
    measure(row, device);
  } catch (const MissingPeer &error) {
    std::printf("skipped: %s\n", error.what());
  } catch (const Error &error) {
    if (opened)
      std::printf("FAILED: %s\n", error.what());
    else if (std::exchange(lastDevice, row.device) != row.device)
      std::printf("%s: skipped: %s\n", row.device.c_str(), error.what());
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
      return (row.device + " " + row.name).find(filter) != std::string::npos;
    };
    return !filters.empty() && std::ranges::none_of(filters, matches);
  });
  if (rows.empty()) {
    std::fprintf(stderr, "usage: tile_bench [TEXT]...\nRuns the rows that contain any TEXT, or all of them:\n");
    for (const Row &row : allRows())
      std::fprintf(stderr, "  %s %s\n", row.device.c_str(), row.name.c_str());
    return 2;
  }
  bool passed = true;
  std::string lastDevice;
  for (const Row &row : rows)
    passed &= report(row, lastDevice);
  return passed ? 0 : 1;
}
