// The simulator as devices, such as sim:sm_90a. This is the only file here that knows of the rest of Tile.

#include "sim/ptx/Device.h"

#include "core/Fork.h"
#include "runtime/Tracing.h"
#include "sim/common/Timeline.h"
#include "sim/ptx/Simulator.h"
#include "sim/ptx/TensorMap.h"
#include "tile/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace tile::sim {
namespace {

/// Few, so that a persistent kernel takes several iterations even on a small problem.
constexpr int kCores = 4;
constexpr std::align_val_t kAlignment{256};

uint64_t seedFromEnvironment() {
  const char *text = std::getenv("TILE_SIM_SEED");
  uint64_t seed = 0;
  if (!text || !*text)
    return seed;
  const char *end = text + std::strlen(text);
  if (auto [last, error] = std::from_chars(text, end, seed); error != std::errc() || last != end)
    throw Error(fmt::format("TILE_SIM_SEED must be a non-negative integer, not '{}'", text));
  return seed;
}

std::array<std::byte, TensorMap::kBytes> encode(const core::TensorMap &plan, std::span<const int64_t> frame) {
  // An empty tensor's address is 0. This one is in no allocation, so a box that is inside the map is reported.
  TensorMap map{.address = std::max<uint64_t>(plan.address.evaluate(frame), 256),
                .rank = uint32_t(plan.sizes.size()),
                .elementBytes = uint32_t(plan.elementBytes),
                .swizzleBytes = uint32_t(plan.swizzleBytes),
                .spreadsNibbles = plan.spreadsNibbles,
                .isF32 = plan.isF32};
  for (unsigned axis = 0; axis < std::min(map.rank, TensorMap::kMaxRank); ++axis) {
    map.sizes[axis] = plan.sizes[axis].evaluate(frame);
    map.box[axis] = plan.box.at(axis);
    if (axis > 0)
      map.strides[axis - 1] = plan.byteStrides.at(axis - 1).evaluate(frame);
  }
  return map.encode();
}

std::vector<std::byte> packArguments(const Program &program, const core::Launch &launch,
                                     std::span<const int64_t> frame) {
  const std::vector<Parameter> &parameters = program.parameters(launch.entry);
  std::vector<std::byte> arguments;
  if (parameters.size() != 1 + launch.tensorMaps.size())
    throw Report(Fault::InvalidLaunch, fmt::format("'{}' has {} parameters, for a frame and {} tensor maps",
                                                   launch.entry, parameters.size(), launch.tensorMaps.size()));
  auto append = [&](const Parameter &parameter, std::span<const std::byte> bytes) {
    if (bytes.size() != parameter.bytes)
      throw Report(Fault::InvalidLaunch, fmt::format("'{}' takes {} bytes, but {} were given", parameter.name,
                                                     parameter.bytes, bytes.size()));
    arguments.resize(parameter.offset);
    arguments.insert(arguments.end(), bytes.begin(), bytes.end());
  };
  std::vector<int64_t> slots(launch.values.size());
  std::ranges::transform(launch.values, slots.begin(),
                         [&](const core::HostValue &value) { return value.evaluate(frame); });
  append(parameters[0], std::as_bytes(std::span(slots)));
  for (size_t i = 0; i < launch.tensorMaps.size(); ++i)
    append(parameters[1 + i], encode(launch.tensorMaps[i], frame));
  return arguments;
}

struct Machine {
  core::Mutex mutex;
  GlobalMemory memory;
  Counters counters;
  std::optional<Timeline> timeline;
};

class SimulatedKernel : public runtime::Executable {
public:
  SimulatedKernel(std::shared_ptr<Machine> machine, const core::Artifact &artifact)
      : machine(std::move(machine)), target(artifact.target), program(artifact.code), launches(artifact.launches) {}

  void run(std::span<const int64_t> frame, runtime::StreamHandle) override {
    uint64_t seed = seedFromEnvironment();
    std::lock_guard lock(machine->mutex);
    WrittenBytes written;
    for (const core::Launch &launch : launches) {
      int64_t blocks = launch.cores.evaluate(frame);
      if (blocks <= 0)
        continue;
      LaunchConfig config{.grid = {uint32_t(std::min<int64_t>(blocks, UINT32_MAX))},
                          .block = {uint32_t(launch.threads)},
                          .cluster = {uint32_t(launch.clusterSize)},
                          .dynamicSharedBytes = uint32_t(launch.sharedBytes),
                          .cores = kCores,
                          .seed = seed,
                          .timeline = machine->timeline ? &*machine->timeline : nullptr,
                          .written = launches.back().startsEarly ? &written : nullptr,
                          .startsEarly = launch.startsEarly};
      try {
        program.launch(launch.entry, config, packArguments(program, launch, frame), machine->memory, machine->counters);
      } catch (const Report &report) {
        throw Error(
            fmt::format("{}\n  in '{}' on sim:{}, with TILE_SIM_SEED={}", report.what(), launch.entry, target, seed));
      }
    }
  }

private:
  std::shared_ptr<Machine> machine;
  std::string target;
  Program program;
  std::vector<core::Launch> launches;
};

class SimulatedDevice : public runtime::Backend, public runtime::Tracing {
public:
  SimulatedDevice(std::string architecture, std::string chip)
      : architecture(std::move(architecture)), chip(std::move(chip)) {}

  std::string name() const override { return "sim:" + architecture; }
  std::string description() const override { return chip + " PTX simulator"; }
  std::string target() const override { return architecture; }
  int cores() const override { return kCores; }

  void *allocate(size_t bytes) override {
    void *data = operator new(bytes, kAlignment, std::nothrow);
    if (!data)
      throw Error(fmt::format("{} cannot allocate {} bytes", name(), bytes));
    std::memset(data, 0xFF, bytes);
    std::lock_guard lock(machine->mutex);
    machine->memory.add(data, bytes);
    return data;
  }

  void release(void *address) noexcept override {
    std::lock_guard lock(machine->mutex);
    machine->memory.remove(address);
    operator delete(address, kAlignment);
  }

  void copyToDevice(void *destination, const void *source, size_t bytes) override { copy(destination, source, bytes); }
  void copyToHost(void *destination, const void *source, size_t bytes) override { copy(destination, source, bytes); }

  std::unique_ptr<runtime::Executable> load(const core::Artifact &artifact) override {
    try {
      return std::make_unique<SimulatedKernel>(machine, artifact);
    } catch (const Report &report) {
      throw Error(report.what());
    }
  }

  std::vector<std::pair<std::string, uint64_t>> statistics() const override {
    std::lock_guard lock(machine->mutex);
    return machine->counters.named();
  }

  void startTrace() override {
    std::lock_guard lock(machine->mutex);
    machine->timeline.emplace();
  }

  void writeTrace(std::ostream &stream) override {
    std::lock_guard lock(machine->mutex);
    std::exchange(machine->timeline, std::nullopt).value_or(Timeline()).write(stream);
  }

private:
  void copy(void *destination, const void *source, size_t bytes) {
    std::lock_guard lock(machine->mutex);
    std::copy_n(static_cast<const std::byte *>(source), bytes, static_cast<std::byte *>(destination));
  }

  std::string architecture, chip;
  std::shared_ptr<Machine> machine = std::make_shared<Machine>();
};

} // namespace

std::unique_ptr<runtime::Backend> makePtxSimulator(std::string target, std::string chip) {
  return std::make_unique<SimulatedDevice>(std::move(target), std::move(chip));
}

} // namespace tile::sim
