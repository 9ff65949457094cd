// The simulator as the device sim:metal. It binds buffers just as the launcher does.
#include "sim/metal/Device.h"

#include "core/Fork.h"
#include "runtime/metal/Binding.h"
#include "sim/metal/run/Dispatch.h"
#include "tile/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tile::sim::metal {
namespace {

/// Few, so that a threadgroup takes several items of a ragged nest even on a small problem.
constexpr int kCores = 2;

struct Machine {
  core::Mutex mutex;
  runtime::metal::Allocations allocations;
  Counters counters;
};

class SimulatedKernel final : public runtime::Executable {
public:
  SimulatedKernel(std::shared_ptr<Machine> machine, const core::Artifact &artifact)
      : machine(std::move(machine)), artifact(artifact), program(artifact.code) {}

  void run(std::span<const int64_t> addresses, runtime::StreamHandle) override {
    std::scoped_lock lock(machine->mutex);
    runtime::metal::Binding binding(artifact, addresses, machine->allocations);
    std::vector<int64_t> frame(binding.frame().begin(), binding.frame().end());
    for (const core::Launch &launch : artifact.launches) {
      Dispatch grid{runtime::metal::threadgroupsOf(launch, addresses), static_cast<uint32_t>(launch.threads)};
      size_t index = 0;
      grid.buffers[index++] = std::as_writable_bytes(std::span(frame));
      for (int slot : launch.buffers) {
        const runtime::metal::Buffer *buffer = binding.bufferOf(slot);
        grid.buffers.at(index++) = buffer ? std::span(buffer->contents, buffer->bytes) : std::span<std::byte>();
      }
      if (grid.threadgroups > 0)
        dispatch(program, launch.entry, grid, machine->counters);
    }
  }

private:
  std::shared_ptr<Machine> machine;
  core::Artifact artifact;
  Program program;
};

class SimulatedDevice final : public runtime::HostBackend {
public:
  std::string name() const override { return "sim:metal"; }
  std::string description() const override { return "Metal Shading Language simulator"; }
  std::string target() const override { return "metal"; }
  int cores() const override { return kCores; }

  void *allocate(size_t wanted) override {
    // Half a byte is written by an atomic on the word around it.
    size_t bytes = std::max(wanted, (std::max<size_t>(wanted, 1) + 3) / 4 * 4);
    auto *contents = static_cast<std::byte *>(HostBackend::allocate(bytes));
    std::memset(contents, 0xFF, bytes);
    std::scoped_lock lock(machine->mutex);
    machine->allocations[reinterpret_cast<uintptr_t>(contents)] = {contents, bytes};
    return contents;
  }

  void release(void *address) noexcept override {
    std::scoped_lock lock(machine->mutex);
    machine->allocations.erase(reinterpret_cast<uintptr_t>(address));
    HostBackend::release(address);
  }

  std::unique_ptr<runtime::Executable> load(const core::Artifact &artifact) override {
    try {
      return std::make_unique<SimulatedKernel>(machine, artifact);
    } catch (const Error &error) {
      throw Error(fmt::format("{}: {}", artifact.signature.kernel, error.what()));
    }
  }

  std::vector<std::pair<std::string, uint64_t>> statistics() const override {
    std::scoped_lock lock(machine->mutex);
    return machine->counters.named();
  }

private:
  std::shared_ptr<Machine> machine = std::make_shared<Machine>();
};

} // namespace
} // namespace tile::sim::metal

std::unique_ptr<tile::runtime::Backend> tile::sim::makeMetalSimulator() {
  return std::make_unique<metal::SimulatedDevice>();
}
