// The simulator as the devices sim:ascend-a2 and sim:ascend-a5.
#include "sim/ascend/Device.h"

#include "core/Fork.h"
#include "runtime/Tracing.h"
#include "runtime/ascend/Grid.h"
#include "sim/ascend/run/Block.h"
#include "tile/error.h"

#include <fmt/core.h>

#include <cstring>

namespace tile::sim::ascend {
namespace {

/// Few, so that a block takes several items of work even on a small problem.
constexpr int kBlocks = 2;

/// One for both chips, since the kernels' hooks know of one running block.
core::Mutex mutex;

class SimulatedKernel final : public runtime::Executable {
public:
  SimulatedKernel(std::shared_ptr<Machine> machine, const core::Artifact &artifact)
      : machine(std::move(machine)), artifact(artifact), program(artifact) {}

  void run(std::span<const int64_t> slots, runtime::StreamHandle) override {
    std::scoped_lock lock(mutex);
    std::vector<int64_t> frame(slots.begin(), slots.end());
    frame.push_back(reinterpret_cast<intptr_t>(machine.get()));
    std::vector<uintptr_t> written(slots.begin() + artifact.firstTemporarySlot(), slots.end());
    for (size_t i = 0; i < artifact.signature.parameters.size(); ++i)
      if (core::Role role = artifact.signature.parameters[i].role;
          role == core::Role::Output || role == core::Role::InOut)
        written.push_back(frame[artifact.signature.slotOf(i)]);

    for (size_t number = 0; number < artifact.launches.size(); ++number) {
      int blocks = runtime::ascend::blocksOf(artifact.launches[number], slots, kBlocks);
      machine->global.startLaunch(written);
      machine->count("launches", blocks > 0);
      machine->count("blocks", blocks);
      int64_t end = machine->now;
      try {
        for (int block = 0; block < blocks; ++block)
          end = std::max(end, Block(*machine, program, block, blocks).run(program.kernels[number], frame.data()));
      } catch (const Error &error) {
        throw Error(
            fmt::format("{}\n  in '{}' on sim:{}", error.what(), artifact.launches[number].entry, artifact.target));
      }
      machine->count("cycles", end - machine->now);
      machine->now = end;
    }
  }

private:
  std::shared_ptr<Machine> machine;
  core::Artifact artifact;
  Program program;
};

class SimulatedDevice final : public runtime::HostBackend, public runtime::Tracing {
public:
  explicit SimulatedDevice(const std::string &target)
      : targetName(target), machine(std::make_shared<Machine>(Machine{{.isA5 = target == "ascend-a5"}})) {}

  std::string name() const override { return "sim:" + targetName; }
  std::string description() const override {
    return machine->chip.isA5 ? "Ascend A5 simulator" : "Ascend A2 and A3 simulator";
  }
  std::string target() const override { return targetName; }
  int cores() const override { return kBlocks; }

  void *allocate(size_t bytes) override {
    void *address = HostBackend::allocate(bytes);
    std::memset(address, 0xFF, bytes);
    std::scoped_lock lock(mutex);
    machine->global.add(address, bytes);
    return address;
  }

  void release(void *address) noexcept override {
    std::scoped_lock lock(mutex);
    machine->global.remove(address);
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
    std::scoped_lock lock(mutex);
    return {machine->counts.begin(), machine->counts.end()};
  }

  void startTrace() override {
    std::scoped_lock lock(mutex);
    machine->timeline.emplace();
    machine->now = 0;
  }

  void writeTrace(std::ostream &stream) override {
    std::scoped_lock lock(mutex);
    std::exchange(machine->timeline, std::nullopt).value_or(Timeline()).write(stream);
  }

private:
  std::string targetName;
  std::shared_ptr<Machine> machine;
};

} // namespace
} // namespace tile::sim::ascend

std::unique_ptr<tile::runtime::Backend> tile::sim::makeAscendSimulator(const std::string &target) {
  return std::make_unique<ascend::SimulatedDevice>(target);
}
