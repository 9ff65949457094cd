#include "runtime/metal/MetalDevice.h"

#include "runtime/Registry.h"
#include "runtime/metal/MetalExecutable.h"

#include <fmt/core.h>

#include <cstring>

namespace tile::runtime::metal {
namespace {

/// Metal does not say how many cores a GPU has. This only sets how finely a ragged nest is shared out.
constexpr int kCores = 40;

/// The host and the GPU share each buffer. All streams are the one queue.
class MetalBackend final : public Backend {
public:
  explicit MetalBackend(const Libraries &libraries) : gpu(std::make_shared<Gpu>(libraries)) {}

  std::string name() const override { return "metal"; }
  std::string description() const override { return gpu->chip; }
  std::string target() const override { return "metal"; }
  int cores() const override { return kCores; }

  void *allocate(size_t bytes) override {
    Gpu::Session session(*gpu);
    return gpu->allocate(bytes).contents;
  }

  void release(void *address) noexcept override {
    Gpu::Session session(*gpu);
    gpu->release(address);
  }

  void copyToDevice(void *destination, const void *source, size_t bytes) override { copy(destination, source, bytes); }
  void copyToHost(void *destination, const void *source, size_t bytes) override { copy(destination, source, bytes); }
  // Only new memory is filled, so there is no launch to wait for.
  void fillWithZeros(void *destination, size_t bytes) override { std::memset(destination, 0, bytes); }

  void synchronize() override { finish(); }
  void synchronizeStream(StreamHandle) override { finish(); }

  std::unique_ptr<Executable> load(const core::Artifact &artifact) override { return loadSource(gpu, artifact); }

  std::vector<double> time(const std::function<void()> &work, int runs) override {
    std::vector<double> microseconds;
    for (int run = 0; run < runs; ++run) {
      double before = finish();
      work();
      microseconds.push_back((finish() - before) * 1e6);
    }
    return microseconds;
  }

private:
  /// Gives the GPU's busy seconds so far.
  double finish() {
    Gpu::Session session(*gpu);
    gpu->finish();
    return gpu->busySeconds;
  }

  void copy(void *destination, const void *source, size_t bytes) {
    finish();
    std::memcpy(destination, source, bytes);
  }

  std::shared_ptr<Gpu> gpu;
};

std::unique_ptr<Backend> openNumbered(int number) {
  if (number != 0)
    throw Error(fmt::format("device metal:{} is absent: Tile uses one Apple GPU, named metal", number));
  return openDevice();
}

const DeviceKind metal("metal", [] { return 1; }, openNumbered);

} // namespace

std::unique_ptr<Backend> openDevice(const Libraries &libraries) {
  try {
    return std::make_unique<MetalBackend>(libraries);
  } catch (const Error &error) {
    throw Error(fmt::format("device metal is absent: it needs macOS on Apple silicon ({}); the device sim:metal runs "
                            "the same code on any machine",
                            error.what()));
  }
}

} // namespace tile::runtime::metal
