// Each figure has a **probe**: a call whose time depends on it more than on any other. The figure is set so that the
// model gives the probe's measured time. They do depend on each other a little, so that is done in several rounds.
#include "core/Convert.h"
#include "core/Text.h"
#include "frontend/estimates/Model.h"
#include "runtime/Internals.h"
#include "runtime/Timing.h"
#include "tile/tile.h"

#include <fmt/core.h>

#include <random>

using namespace tilec;

namespace tile {
namespace {

const Kernel sum("sum", [] {
  Tensor x = input("x", f32, {"N"});
  assemble(x + input("y", f32, {"N"}), output("out", f32, {"N"}));
});

const Kernel twoLaunches("two_launches", [] {
  Tensor x = input("x", f32, {"N"}), between = temporary(f32, {"N"});
  assemble(x + 1, between);
  assemble(gather(between, dim("N") - 1 - iota({"N"}, 0), 0), output("out", f32, {"N"}));
});

const Kernel polynomial("polynomial", [] {
  Tile x = input("x", f32, {"N"}), value = x;
  for (int power = 0; power < 64; ++power)
    value = value * x + 0.25;
  assemble(value, output("out", f32, {"N"}));
});

/// Each row is fetched only when the one before has come.
const Kernel walk("walk", [] {
  Tensor x = input("x", f32, {"N", 256});
  Tile total = full({1, 256}, 0, f32);
  for (Index row : loop(0, dim("N")))
    total = total * 0.5 + gather(x, cast(total * 0, i64) + row, 0);
  assemble(total, output("out", f32, {1, 256}));
});

/// Standard normal values, since a chip's clock follows the power that they draw.
Array normalArray(Device device, DType type, std::vector<int64_t> shape) {
  Array array(device, type, std::move(shape));
  std::vector<std::byte> bytes(array.size_bytes());
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): every run should time the same data.
  std::normal_distribution normal(0.0, is_float(type) ? 1.0 : 32.0);
  size_t period = std::min<size_t>(array.size(), 2 * 50021);
  for (size_t i = 0; i < period; ++i)
    core::storeElement(bytes.data(), static_cast<int64_t>(i), type, core::fromDouble(normal(random), type));
  for (size_t filled = core::bytesOf(static_cast<int64_t>(period), type); filled < bytes.size(); filled *= 2)
    std::memcpy(&bytes[filled], bytes.data(), std::min(filled, bytes.size() - filled));
  array.copy_from_bytes(bytes);
  return array;
}

class Calibrator {
public:
  Calibrator(Device device, const std::function<void(const std::string &)> &progress)
      : device(device), progress(progress), profile(blankProfileOf(device)) {
    for (Profile &known : Profile::all())
      if (known.chip == profile.chip && known.target == profile.target) {
        known.figures["cores"] = profile.figures["cores"];
        profile = std::move(known);
        break;
      }
  }

  Profile run() {
    bool isCpu = device.target() == "cpu";
    const int64_t elements = isCpu ? 1 << 25 : 1 << 26, side = isCpu ? 1536 : 6144;
    auto list = [&](int64_t count) { return normalArray(device, f32, {count}); };
    probe("launch_us", sum, {{"x", list(1024)}, {"y", list(1024)}});
    probe("next_launch_us", twoLaunches, {{"x", list(1024)}});
    probe("latency_us", walk, {{"x", normalArray(device, f32, {512, 256})}});
    probe("memory_bytes_per_s", sum, {{"x", list(elements)}, {"y", list(elements)}});
    probe("vector_ops_per_s", polynomial, {{"x", list(elements / 4)}});
    for (DType type : {bf16, f16, f8e4m3, f8e5m2, i8, f32})
      product("", type, side, type == f32 ? side / 4 : side, {});
    product("", f32, side, side / 4, {{"tf32", true}});
    product("cache_bytes_per_s", bf16, side / 2, side, {{"schedule", "rows=64,columns=128,cluster=1"}});
    product("item_us", bf16, side, 128, {{"schedule", "rows=64,columns=64,cluster=1"}});
    for (int round = 0; round < 8; ++round)
      for (const Probe &each : probes)
        fit(each);
    return profile;
  }

private:
  struct Probe {
    std::string figure;
    CountedCall call;
    double microseconds;
  };

  /// With no figure named, it is the rate of whichever matrix type the target makes of these operands.
  void product(std::string figure, DType type, int64_t side, int64_t depth, Arguments arguments) {
    for (const char *name : {"a", "b"})
      arguments.emplace_back(name, describe_array(type, {side, depth}));
    arguments.insert(arguments.end(), {{"b_trans", true}, {"out_dtype", bf16}});
    cost::Rates rates(profile);
    if (figure.empty())
      for (const auto &[name, count] :
           CountedCall(kernels::matmul, arguments, profile.target, rates).priceAt(rates).operations)
        if (name == "matrix." + std::string(name_of(type)) || name == "matrix.tf32")
          figure = "matrix_ops_per_s" + name.substr(name.find('.'));
    if (figure.empty() || std::ranges::count(probes, figure, &Probe::figure))
      return;
    for (Argument &argument : arguments)
      if (std::holds_alternative<Array>(argument.value))
        argument.value = normalArray(device, type, {side, depth});
    probe(figure, kernels::matmul, arguments);
  }

  void probe(const std::string &figure, const Kernel &kernel, Arguments arguments) {
    std::string what = kernel.name();
    for (const Argument &argument : arguments)
      if (const auto *array = std::get_if<Array>(&argument.value); array && argument.name == "a")
        what += fmt::format(" of {}{}", name_of(array->dtype()), runtime::describeShape(array->shape()));
    arguments.push_back(kernel.outputs_for(arguments).front());
    PreparedLaunch launch = kernel.prepare(arguments);
    double time = runtime::medianMicroseconds(device, [&] { launch(); }, /*seconds=*/0.2);
    probes.push_back({figure, {kernel, arguments, profile.target, cost::Rates(profile)}, time});
    what += fmt::format(" took {} us", std::round(time * 10) / 10);
    profile.figures[figure] = {figure.ends_with("_us") ? 0 : 1e13, Figure::Kind::measured,
                               "tilec devices --calibrate: " + what};
    if (progress)
      progress(fmt::format("{}: {}", figure, what));
  }

  /// By bisection. A probe that the other figures already explain leaves a rate at ten times what it surely is.
  void fit(const Probe &probe) {
    bool isTime = probe.figure.ends_with("_us");
    double &value = profile.figures[probe.figure].value, low = isTime ? 1e-4 : 1e6, high = isTime ? 1e5 : 1e18;
    auto estimate = [&] { return probe.call.priceAt(cost::Rates(profile)); };
    if (!isTime) {
      value = low;
      double alone = estimate().limits_us[probe.figure.substr(0, probe.figure.find('_'))];
      high = std::max(10 * low * alone / probe.microseconds, low);
    }
    for (int step = 0; step < 24; ++step) {
      value = std::sqrt(low * high);
      ((estimate().time_us > probe.microseconds) == isTime ? high : low) = value;
    }
    double unit = std::pow(10, std::floor(std::log10(value)) - 3);
    value = unit < 1 ? std::round(value / unit) / std::round(1 / unit) : std::round(value / unit) * unit;
  }

  Device device;
  const std::function<void(const std::string &)> &progress;
  Profile profile;
  std::vector<Probe> probes;
};

} // namespace

Profile Profile::calibrate(Device device, const std::function<void(const std::string &)> &progress) {
  if (device.name() == "ref" || device.name().starts_with("sim:"))
    throw Error(fmt::format("the times of {} are not those of a chip, so it cannot be calibrated", device.name()));
  return Calibrator(device, progress).run();
}

} // namespace tile
