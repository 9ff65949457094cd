// Holds estimates against measured times, for the calls in a file. docs/estimates.md has the results.
#include "bench/Data.h"
#include "runtime/Timing.h"
#include "tile/estimate.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <numeric>
#include <random>
#include <sstream>

namespace {
using namespace tile;

std::vector<int64_t> numbersIn(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream stream(text);
  return {std::istream_iterator<int64_t>(stream), {}};
}

/// From TYPE[SHAPE]. Indices are a shuffle of 0 to n - 1; or with "<N", drawn from below N; or with ":A,B", those in
/// turn.
Array arrayOf(const std::string &text, Device device) {
  size_t open = text.find('['), close = text.find(']');
  std::optional<DType> type = parse_dtype(text.substr(0, open));
  if (!type || close == std::string::npos)
    throw Error(fmt::format("'{}' is not TYPE[SHAPE]", text));
  std::vector<int64_t> shape = numbersIn(text.substr(open + 1, close - open - 1));
  if (type != i32)
    return bench::RandomArray(device, *type, shape).array;
  Array array(device, i32, shape);
  std::string rule = text.substr(close + 1);
  std::vector<int64_t> given = numbersIn(rule.empty() ? "" : rule.substr(1)), values(array.size());
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): every run should time the same data.
  std::iota(values.begin(), values.end(), 0);
  std::ranges::shuffle(values, random);
  for (size_t i = 0; i < values.size() && !given.empty(); ++i)
    values[i] = rule[0] == '<' ? static_cast<int64_t>(random() % given[0]) : given[i % given.size()];
  array.copy_from(values);
  return array;
}

double percentile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(std::ceil(share * static_cast<double>(values.size()))) - 1];
}

void compare(std::istream &calls, Device device, const Profile &profile) {
  std::vector<double> errors, delays;
  fmt::print("{:>9} {:>9} {:>7} {:>8}  {:<7}  call\n", "true, us", "model, us", "error", "took, ms", "bound");
  for (std::string line; std::getline(calls, line);) {
    std::istringstream words(line);
    std::string name;
    if (!(words >> name) || name[0] == '#')
      continue;
    std::vector<Kernel> library = kernels::list();
    auto kernel = std::ranges::find(library, name, &Kernel::name);
    if (kernel == library.end())
      throw Error("the library has no kernel " + name);
    Arguments arguments;
    for (std::string word; words >> word;) {
      std::string key = word.substr(0, word.find('=')), value = word.substr(word.find('=') + 1);
      arguments.emplace_back(key,
                             value.find('[') == std::string::npos ? Argument::Value(value) : arrayOf(value, device));
    }
    // First, so that its time includes tracing the kernel.
    auto start = std::chrono::steady_clock::now();
    Estimate model = estimate(*kernel, arguments, profile, {.use_measurements = false});
    delays.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    for (const Argument &output : kernel->outputs_for(arguments))
      arguments.push_back(output);
    PreparedLaunch launch = kernel->prepare(arguments);
    double measured = runtime::medianMicroseconds(device, [&] { launch(); }, /*seconds=*/0.1);
    errors.push_back(std::abs(model.time_us / measured - 1));
    fmt::print("{:9.1f} {:9.1f} {:+6.0f}% {:8.1f}  {:<7}  {}\n", measured, model.time_us,
               100 * (model.time_us / measured - 1), delays.back(), model.bound, line);
    std::fflush(stdout);
  }
  if (errors.empty())
    throw Error("the file has no calls");
  fmt::print("{} calls on {}. Error: median {:.1f}%, 90th percentile {:.1f}%, worst {:.1f}%. An estimate took {:.1f} "
             "ms at the median, and {:.1f} ms at worst.\n",
             errors.size(), profile.name, 100 * percentile(errors, 0.5), 100 * percentile(errors, 0.9),
             100 * percentile(errors, 1), percentile(delays, 0.5), percentile(delays, 1));
}

} // namespace

int main(int argc, char **argv) try {
  std::ifstream calls(argc > 1 ? argv[1] : "");
  if (!calls || argc > 3)
    throw Error("usage: tile_estimates bench/estimates/calls.txt [PROFILE]");
  Device device = Device::best();
  compare(calls, device, argc > 2 ? Profile::load(argv[2]) : Profile::of(device));
  return 0;
} catch (const std::exception &error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
