#include "sim/ptx/Simulator.h"

#include "sim/ptx/Decoder.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

constexpr uint32_t kMostThreads = 1024, kMostBlocksInCluster = 16, kRegistersPerCore = 65536;

std::string spell(Dim3 extent) { return fmt::format("{}x{}x{}", extent.x, extent.y, extent.z); }

void checkLaunch(const Kernel &kernel, const LaunchConfig &config, size_t argumentBytes) {
  auto require = [&](bool condition, const std::string &problem) {
    if (!condition)
      throw Report(Fault::InvalidLaunch, fmt::format("'{}': {}", kernel.name, problem));
  };
  auto within = [](Dim3 extent, uint32_t most) {
    return std::max({extent.x, extent.y, extent.z}) <= most && extent.count() >= 1 && extent.count() <= most;
  };
  Architecture architecture(kernel.module->target);
  const LaunchBounds &bounds = kernel.bounds;
  const Dim3 &grid = config.grid, &block = config.block, &cluster = config.cluster;
  require(argumentBytes == kernel.parameterBytes,
          fmt::format("the parameters take {} bytes, but {} were given", kernel.parameterBytes, argumentBytes));
  require(grid.count() >= 1 && grid.x < 1u << 31 && grid.y < 1 << 16 && grid.z < 1 << 16,
          "a grid cannot be " + spell(grid));
  require(within(block, kMostThreads), "a block cannot be " + spell(block));
  require(within(cluster, architecture.number < 90 ? 1 : kMostBlocksInCluster),
          "a cluster cannot be " + spell(cluster));
  require(grid.x % cluster.x == 0 && grid.y % cluster.y == 0 && grid.z % cluster.z == 0,
          fmt::format("a grid of {} is not made of clusters of {}", spell(grid), spell(cluster)));
  require(block == bounds.requiredBlock.value_or(block),
          fmt::format("a block of {} does not match .reqntid", spell(block)));
  require(block.count() <= bounds.largestBlock.value_or(block).count(),
          fmt::format("a block of {} exceeds .maxntid", spell(block)));
  require(cluster == bounds.requiredCluster.value_or(cluster),
          fmt::format("a cluster of {} does not match .reqnctapercluster", spell(cluster)));
  uint64_t sharedBytes = uint64_t(kernel.dynamicSharedBase) - Kernel::kSharedBase + config.dynamicSharedBytes;
  require(
      sharedBytes <= architecture.sharedBytes(),
      fmt::format("a block needs {} bytes of shared memory; a core has {}", sharedBytes, architecture.sharedBytes()));
}

/// The most that ptxas can give each thread, which is what it gives a kernel that uses setmaxnreg.
uint32_t registersPerThread(const LaunchBounds &bounds, Dim3 block) {
  uint64_t threads = bounds.largestBlock.value_or(block).count() * bounds.blocksPerCore;
  return std::min<uint64_t>(kRegistersPerCore / std::max<uint64_t>(threads, 1), bounds.registersPerThread + 1) / 8 * 8;
}

} // namespace

std::vector<std::pair<std::string, uint64_t>> Counters::named() const {
  std::vector<std::pair<std::string, uint64_t>> counts{{"warp instructions", warpInstructions},
                                                       {"matrix instructions", matrixInstructions},
                                                       {"matrix flops", matrixFlops},
                                                       {"global bytes read", globalBytesRead},
                                                       {"global bytes written", globalBytesWritten},
                                                       {"bytes moved by TMA", bulkBytes},
                                                       {"shared bytes read", sharedBytesRead},
                                                       {"shared bytes written", sharedBytesWritten},
                                                       {"bank conflicts", bankConflicts}};
  if (cycles)
    counts.emplace_back("cycles", cycles);
  return counts;
}

struct Program::Contents {
  const Kernel &kernel(std::string_view name) const {
    auto found = std::ranges::find(kernels, name, &Kernel::name);
    if (found == kernels.end())
      throw Report(Fault::InvalidLaunch, fmt::format("the PTX has no entry '{}'", name));
    return *found;
  }

  void allocateGlobals() {
    for (const Variable &variable : module.variables) {
      if (variable.space != Space::Global)
        continue;
      std::vector<std::byte> &bytes = globalStorage.emplace_back(variable.bytes + variable.alignment);
      std::byte *start = bytes.data() + (-std::bit_cast<uint64_t>(bytes.data()) & (variable.alignment - 1));
      std::ranges::copy(variable.initial, start);
      globals.emplace_back(start, variable.bytes);
      symbols[variable.name] = {Space::Global, std::bit_cast<uint64_t>(start)};
    }
  }

  std::string text;
  Module module;
  std::deque<std::vector<std::byte>> globalStorage;
  std::vector<std::span<std::byte>> globals;
  SymbolTable symbols;
  std::vector<Kernel> kernels;
};

Program::Program(std::string text) : contents(std::make_unique<Contents>()) {
  contents->text = std::move(text);
  contents->module = parseModule(contents->text);
  contents->allocateGlobals();
  for (Entry &entry : contents->module.entries) {
    contents->kernels.push_back(decodeKernel(contents->module, entry, contents->symbols));
    entry.statements.clear();
  }
}

Program::~Program() = default;

std::vector<std::string> Program::entries() const {
  std::vector<std::string> names;
  for (const Kernel &kernel : contents->kernels)
    names.emplace_back(kernel.name);
  return names;
}

const std::vector<Parameter> &Program::parameters(std::string_view entry) const {
  return contents->kernel(entry).parameters;
}

void Program::launch(std::string_view entry, const LaunchConfig &config, std::span<const std::byte> arguments,
                     const GlobalMemory &memory, Counters &counters) const {
  const Kernel &kernel = contents->kernel(entry);
  Launch launch{kernel, config, arguments, memory, counters};
  if (config.cluster == Dim3{})
    launch.config.cluster = kernel.bounds.requiredCluster.value_or(Dim3{});
  checkLaunch(kernel, launch.config, arguments.size());
  launch.registersPerThread = registersPerThread(kernel.bounds, config.block);
  for (std::span<std::byte> variable : contents->globals)
    launch.memory.add(variable.data(), variable.size());
  if (config.timeline)
    launch.timeline.emplace(kernel, launch.config);
  runGrid(launch);
  if (config.startsEarly && !launch.hasAwaitedLaunches)
    throw Report(Fault::GlobalRace, "the launch may end before the one ahead of it, since no warp waits for that");
  if (config.timeline)
    counters.cycles += std::move(*launch.timeline).appendTo(*config.timeline);
}

} // namespace tile::sim
