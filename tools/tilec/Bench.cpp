#include "tools/tilec/Commands.h"

#include "core/Convert.h"
#include "core/Text.h"
#include "runtime/Timing.h"
#include "tile/estimate.h"

#include <algorithm>
#include <cstdio>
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

using core::jsonString;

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
        throw Error("cannot make the data of '" + tensor.name + "' on the host: " + error.what());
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
    std::fprintf(stderr, "tilec: warning: the time is not recorded: %s\n", error.what());
  }
}

} // namespace

void tune(const Options &options) {
  Workbench work(options);
  Trial best = work.kernel.tune(work.arguments, [](const Trial &trial) {
    if (trial.problem.empty())
      std::fprintf(stderr, "%10.2f us  %s\n", trial.time_us, trial.schedule.c_str());
    else
      std::fprintf(stderr, "  passed over  %s: %s\n", trial.schedule.c_str(), trial.problem.c_str());
  });
  record(options, work.kernel, work.device, work.arguments, best.time_us);
  if (options.json)
    std::printf("{\"kernel\": %s, \"device\": %s, \"time_us\": %.6g, \"schedule\": %s}\n",
                jsonString(work.kernel.name()).c_str(), jsonString(work.device.name()).c_str(), best.time_us,
                jsonString(best.schedule).c_str());
  else
    std::printf("%s on %s: %.2f us with the schedule %s\n", work.kernel.name().c_str(), work.device.name().c_str(),
                best.time_us, best.schedule.c_str());
}

void bench(const Options &options) {
  auto [kernel, device, arguments, flops, bytes] = Workbench(options);
  PreparedLaunch launch = kernel.prepare(arguments);
  double microseconds = runtime::medianMicroseconds(device, [&] { launch(); });
  record(options, kernel, device, arguments, microseconds);
  double perMicrosecond = microseconds > 0 ? 1 / microseconds : 0;
  double teraflops = flops * perMicrosecond / 1e6, gigabytes = bytes * perMicrosecond / 1e3;

  if (options.json) {
    std::printf("{\"kernel\": %s, \"device\": %s, \"time_us\": %.6g, \"flops\": %.0f, \"bytes\": %.0f, "
                "\"tflops\": %.6g, \"gb_per_s\": %.6g, \"workspace_bytes\": %zu}\n",
                jsonString(kernel.name()).c_str(), jsonString(device.name()).c_str(), microseconds, flops, bytes,
                teraflops, gigabytes, launch.workspace_bytes());
    return;
  }
  std::printf("%s on %s: %.2f us", kernel.name().c_str(), device.name().c_str(), microseconds);
  if (flops > 0)
    std::printf(", %.4g TFLOP/s", teraflops);
  std::printf(", %.4g GB/s, %zu bytes of workspace\n", gigabytes, launch.workspace_bytes());
}

} // namespace tile::cli
