#include "tools/tilec/Commands.h"

#include "core/Convert.h"
#include "frontend/estimates/Json.h"
#include "runtime/Timing.h"
#include "tile/estimate.h"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <numeric>
#include <random>

namespace tile::cli {
namespace {

/// Finite values whose bits vary as real data's do, since a chip's clock follows the power that they draw.
core::Bits randomElement(DType type, std::mt19937_64 &random) {
  if (type == f8e8m0)
    return 124 + random() % 7;
  if (is_float(type))
    return core::fromDouble(std::normal_distribution(0.0, type == f4e2m1 ? 2.0 : 1.0)(random), type);
  return random() % (type == boolean ? 2 : 1U << bit_width(type));
}

/// Wide integers are taken to be indices, and get each position once.
Array randomArray(Device host, const TensorDescription &tensor, std::mt19937_64 &random) {
  Array array(host, tensor.type, tensor.shape);
  if (tensor.type == i32 || tensor.type == i64) {
    std::vector<int64_t> positions(array.size());
    std::iota(positions.begin(), positions.end(), 0);
    std::ranges::shuffle(positions, random);
    array.copy_from(positions);
    return array;
  }
  // Drawing each of a billion elements would take longer than the benchmark, so an odd number of them repeats.
  constexpr size_t kPeriod = 1'000'003 * 2;
  size_t drawn = std::min(array.size(), kPeriod), bytes = core::bytesOf(drawn, tensor.type);
  for (size_t i = 0; i < drawn; ++i)
    core::storeElement(array.data(), i, tensor.type, randomElement(tensor.type, random));
  auto *data = static_cast<std::byte *>(array.data());
  for (size_t at = bytes; at < array.size_bytes(); at += bytes)
    std::copy_n(data, std::min(bytes, array.size_bytes() - at), data + at);
  return array;
}

/// A call on the chosen device, with random data where the options only describe a tensor.
struct Workbench {
  explicit Workbench(const Options &options) : kernel(kernelOf(options)), device(deviceOf(options)) {
    Device host("ref");
    arguments = argumentsOf(kernel, options, host);
    std::mt19937_64 random(0); // NOLINT(bugprone-random-generator-seed): every run should time the same data.
    for (const TensorDescription &tensor : options.tensors)
      try {
        arguments.emplace_back(tensor.name, randomArray(host, tensor, random));
      } catch (const Error &error) {
        throw Error(fmt::format("cannot make the data of '{}' on the host: {}", tensor.name, error.what()));
      }
    addOutputs(kernel, arguments);
    flops = kernel.count_matmul_flops(arguments);
    for (Argument &argument : arguments) {
      if (const auto *array = std::get_if<Array>(&argument.value)) {
        // Every array here is gapless, though one from a .npy file may be column-major.
        Array flat(device, array->dtype(), {static_cast<int64_t>(array->size())});
        flat.copy_from_bytes({static_cast<const std::byte *>(array->data()), array->size_bytes()});
        Array copy = flat.as_strided(array->shape(), array->strides());
        bytes += static_cast<double>(copy.size_bytes());
        argument.value = copy;
      }
    }
  }

  Kernel kernel;
  Device device;
  Arguments arguments;
  double flops = 0, bytes = 0;
};

/// For later estimates. A tensor that was only described is recorded so, since that is how they will be given it.
void record(const Options &options, const Kernel &kernel, Device device, Arguments arguments, double microseconds) {
  if (device.name() == "ref" || device.name().starts_with("sim:"))
    return;
  for (const TensorDescription &tensor : options.tensors)
    std::ranges::find(arguments, tensor.name, &Argument::name)->value = describe_array(tensor.type, tensor.shape);
  try {
    record_measurement(kernel, arguments, device, microseconds);
  } catch (const Error &error) {
    fmt::print(stderr, "tilec: warning: the time is not recorded: {}\n", error.what());
  }
}

} // namespace

void tune(const Options &options) {
  Workbench work(options);
  Trial best = work.kernel.tune(work.arguments, [](const Trial &trial) {
    if (trial.problem.empty())
      fmt::print(stderr, "{:10.2f} us  {}\n", trial.time_us, trial.schedule);
    else
      fmt::print(stderr, "  passed over  {}: {}\n", trial.schedule, trial.problem);
  });
  record(options, work.kernel, work.device, work.arguments, best.time_us);
  if (options.json)
    std::cout << tilec::jsonOfFields({{"kernel", work.kernel.name()},
                                      {"device", work.device.name()},
                                      {"time_us", best.time_us},
                                      {"schedule", best.schedule}})
              << "\n";
  else
    fmt::print("{} on {}: {:.2f} us with the schedule {}\n", work.kernel.name(), work.device.name(), best.time_us,
               best.schedule);
}

void bench(const Options &options) {
  auto [kernel, device, arguments, flops, bytes] = Workbench(options);
  PreparedLaunch launch = kernel.prepare(arguments);
  double microseconds = runtime::medianMicroseconds(device, [&] { launch(); });
  record(options, kernel, device, arguments, microseconds);
  double perMicrosecond = microseconds > 0 ? 1 / microseconds : 0;
  double teraflops = flops * perMicrosecond / 1e6, gigabytes = bytes * perMicrosecond / 1e3;

  if (options.json) {
    std::cout << tilec::jsonOfFields({{"kernel", kernel.name()},
                                      {"device", device.name()},
                                      {"time_us", microseconds},
                                      {"flops", flops},
                                      {"bytes", bytes},
                                      {"tflops", teraflops},
                                      {"gb_per_s", gigabytes},
                                      {"workspace_bytes", static_cast<int64_t>(launch.workspace_bytes())}})
              << "\n";
    return;
  }
  fmt::print("{} on {}: {:.2f} us", kernel.name(), device.name(), microseconds);
  if (flops > 0)
    fmt::print(", {:.4g} TFLOP/s", teraflops);
  fmt::print(", {:.4g} GB/s, {} bytes of workspace\n", gigabytes, launch.workspace_bytes());
}

} // namespace tile::cli
