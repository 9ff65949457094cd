// tile_random: runs random programs on a device, and compares the results with those of `ref`.
#include "tests/random/Worker.h"

#include <algorithm>
#include <chrono>
#include <iostream>

using namespace tile;
using namespace tile::random;

namespace {

constexpr const char *kUsage = R"(usage: tile_random DEVICE SEEDS [--seconds N] [--no-shrink] [--emit STAGE]
  DEVICE        a device, or `all` for each one present but ref
  SEEDS         a seed, a range such as 0-999, or a shrunk case as a failure prints it
  --seconds N   stop after this long, which the devices share
  --no-shrink   only list the seeds that fail
  --emit STAGE  print each program at a stage of compilation, and run nothing
To debug a case in one process: echo CASE check | tile_random DEVICE --serve
)";

struct Options {
  std::string device, stage;
  Case first;
  uint64_t last = 0;
  std::optional<double> seconds;
  bool shrinks = true;
};

std::optional<Options> parse(const std::vector<std::string> &words) {
  if (words.size() < 2)
    return std::nullopt;
  size_t dash = words[1].find('-');
  std::optional<Case> first = Case::parse(words[1].substr(0, dash));
  std::optional<Case> last = dash == std::string::npos ? first : Case::parse(words[1].substr(dash + 1));
  if (!first || !last || last->seed < first->seed)
    return std::nullopt;
  Options options{.device = words[0], .first = *first, .last = last->seed};
  for (size_t i = 2; i < words.size(); ++i) {
    bool hasValue = i + 1 < words.size();
    if (words[i] == "--no-shrink")
      options.shrinks = false;
    else if (words[i] == "--emit" && hasValue)
      options.stage = words[++i];
    else if (words[i] == "--seconds" && hasValue && std::strtod(words[i + 1].c_str(), nullptr) > 0)
      options.seconds = std::strtod(words[++i].c_str(), nullptr);
    else
      return std::nullopt;
  }
  return options;
}

/// Silences runs of decisions, long ones first, for as long as the program fails in the same way.
void shrink(Worker &worker, Case &which, Verdict &verdict) {
  std::vector<Key> keys = generate(which).keys;
  for (size_t run = std::max<size_t>(keys.size() / 4, 1);; run = (run + 2) / 3) {
    size_t before = keys.size();
    for (size_t at = 0; at < keys.size();) {
      Case smaller{which.seed, std::set(keys.begin(), keys.end())};
      for (size_t i = at; i < std::min(at + run, keys.size()); ++i)
        smaller.kept->erase(keys[i]);
      if (Verdict found = worker.check(smaller); found.kind == verdict.kind) {
        verdict = found;
        keys = generate(smaller).keys;
        which.kept = std::set(keys.begin(), keys.end());
      } else {
        at += run;
      }
    }
    if (run == 1 && 8 * keys.size() >= 7 * before)
      return;
  }
}

void report(const std::string &device, const Case &which, const Verdict &verdict) {
  constexpr std::array kinds{"",      "",    "wrong answer", "refused", "fault", "refused before it was compiled",
                             "crash", "hang"};
  std::cout << device << ", seed " << which.seed << ": " << kinds[verdict.kind] << ": " << verdict.detail << std::endl;
}

/// Gives the number of failures.
int runOn(const std::string &self, const std::string &device, const Options &options) {
  Worker worker(self, device);
  auto start = std::chrono::steady_clock::now();
  auto elapsed = [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); };
  int ran = 0, idle = 0, failed = 0;
  for (Case next = options.first; next.seed <= options.last && elapsed() < options.seconds.value_or(1e9); ++next.seed) {
    if (!options.stage.empty()) {
      std::cout << worker.describe(next, options.stage);
      continue;
    }
    Verdict verdict = worker.check(next);
    ++ran;
    idle += verdict.kind == Verdict::WritesNothing;
    if (verdict.passes())
      continue;
    ++failed;
    report(device, next, verdict);
    if (!options.shrinks || verdict.kind == Verdict::TimedOut)
      continue;
    Case smallest = next;
    if (!next.kept) {
      shrink(worker, smallest, verdict);
      std::cout << "Shrunk to: tile_random " << device << " " << smallest.str() << "\n" << verdict.detail << "\n";
    }
    std::cout << worker.describe(smallest, "program") << std::endl;
  }
  if (options.stage.empty())
    std::cout << device << ": " << ran << " programs in " << static_cast<int>(elapsed()) << " s; " << failed
              << " failed, and " << idle << " wrote nothing" << std::endl;
  return failed;
}

} // namespace

int main(int argc, char **argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[1] == "--serve") {
    Worker::serve(Device(words[0]));
    return 0;
  }
  std::optional<Options> options = parse(words);
  if (!options) {
    std::cerr << kUsage;
    return 2;
  }
  std::vector<Device> devices = options->device == "all" ? Device::all() : std::vector{Device(options->device)};
  if (options->device == "all")
    std::erase(devices, Device("ref"));
  if (options->seconds)
    *options->seconds /= static_cast<double>(devices.size());
  int failed = 0;
  for (const Device &device : devices)
    failed += runOn(argv[0], device.name(), *options);
  return failed > 0;
} catch (const std::exception &error) {
  std::cerr << "tile_random: " << error.what() << "\n";
  return 1;
}
