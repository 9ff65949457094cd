// The device `ascend`, through ACL.
#include "runtime/Registry.h"
#include "runtime/ascend/Bisheng.h"
#include "runtime/ascend/Cann.h"
#include "runtime/ascend/Grid.h"

#include <dlfcn.h>

#include <fmt/core.h>

namespace tile::runtime::ascend {
namespace {

/// More than any part's L2 cache.
constexpr size_t kFlushBytes = size_t{256} << 20;

std::string targetFor(const std::string &chip) {
  // The first generation's names go on with a letter, or end, after "Ascend910B".
  if (chip.starts_with("Ascend910_93") ||
      (chip.starts_with("Ascend910B") && chip.size() > 10 && std::isdigit(chip[10])))
    return "ascend-a2";
  if (chip.starts_with("Ascend950") || chip.starts_with("Ascend910_95"))
    return "ascend-a5";
  throw Error(fmt::format("it is an {}, and Tile compiles only for A2, A3 and A5", chip));
}

/// ACL keeps a context for each thread, and with it the device. This gives the caller's back at the end of a scope. A
/// thread that had none keeps Tile's, since ACL cannot take one away.
class ContextScope {
public:
  ContextScope() {
    if (cann().getContext.unchecked(&callers) != 0)
      callers = nullptr;
  }
  /// Also makes this one current. If that fails, so does `acl`.
  explicit ContextScope(void *context) : ContextScope() {
    if (context == callers)
      callers = nullptr;
    else
      status = cann().setContext.unchecked(context);
  }
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope() {
    if (callers)
      cann().setContext.unchecked(callers);
  }

  bool isEntered() const { return status == 0; }
  const Cann &acl() const {
    check(cann().setContext.symbol, status, cann().setContext.recentMessage);
    return cann();
  }

private:
  void *callers = nullptr;
  int status = 0;
};

struct Npu {
  int number, cubeCores = 0;
  uint64_t flagAddress = 0;
  /// The device's default one, which frameworks use too.
  void *context = nullptr;

  ContextScope enter() const { return ContextScope(context); }
};

class AscendKernel final : public Executable {
public:
  AscendKernel(const Npu &npu, const core::Artifact &artifact)
      : npu(npu), launches(artifact.launches), library(compileAndOpen(artifact, npu.enter().acl().home)) {
    for (const core::Launch &launch : launches)
      if (!entries.emplace_back(reinterpret_cast<Entry>(dlsym(library.get(), ("launch_" + launch.entry).c_str()))))
        throw Error("the compiled code lacks launch_" + launch.entry);
  }

  // Closing the library takes its kernels off the device.
  ~AscendKernel() override {
    ContextScope scope = npu.enter();
    if (scope.isEntered())
      cann().synchronizeDevice.unchecked();
    library.reset();
  }

  void run(std::span<const int64_t> slots, StreamHandle stream) override {
    ContextScope scope = npu.enter();
    const Cann &acl = scope.acl();
    std::vector<int64_t> frame(slots.begin(), slots.end());
    frame.push_back(static_cast<int64_t>(npu.flagAddress));
    // A launch gives no status of its own.
    acl.lastError.unchecked(kThisThread);
    for (size_t i = 0; i < launches.size(); ++i)
      if (int blocks = blocksOf(launches[i], slots, npu.cubeCores); blocks > 0) {
        entries[i](blocks, stream, frame.data());
        check(("launching " + launches[i].entry).c_str(), acl.lastError.unchecked(kThisThread),
              acl.lastError.recentMessage);
      }
  }

private:
  using Entry = void (*)(uint32_t blocks, void *stream, const int64_t *frame);

  Npu npu;
  std::vector<core::Launch> launches;
  std::shared_ptr<void> library;
  std::vector<Entry> entries;
};

class AscendBackend final : public Backend {
public:
  explicit AscendBackend(int number) : npu{number} {
    uint32_t count = 0;
    cann().deviceCount(&count);
    if (static_cast<uint32_t>(number) >= count)
      throw Error(fmt::format("ACL finds {} in this machine", count));
    // Each call of setDevice adds a reference to the device, so there is only this one.
    ContextScope scope;
    cann().setDevice(number);
    cann().getContext(&npu.context);
    const char *found = cann().chipName();
    chip = found ? found : "unknown chip";
    targetName = targetFor(chip);
    int64_t cubeCores = 0;
    cann().deviceInfo(number, kCubeCoresAttribute, &cubeCores);
    npu.cubeCores = static_cast<int>(std::max<int64_t>(cubeCores, 1));
    if (uint32_t length = 0; targetName == "ascend-a2")
      cann().flagAddress(&npu.flagAddress, &length);
  }

  std::string name() const override { return fmt::format("ascend:{}", npu.number); }
  std::string description() const override { return chip; }
  std::string target() const override { return targetName; }
  int cores() const override { return npu.cubeCores; }

  void *allocate(size_t bytes) override {
    void *address = nullptr;
    npu.enter().acl().allocate(&address, std::max<size_t>(bytes, 1), kHugePagesFirst);
    return address;
  }

  // ACL frees memory at once, though a launch may still be using it.
  void release(void *address) noexcept override {
    ContextScope scope = npu.enter();
    if (scope.isEntered())
      cann().synchronizeDevice.unchecked();
    cann().release.unchecked(address);
  }

  void copyToDevice(void *destination, const void *source, size_t bytes) override {
    copy(destination, source, bytes, kHostToDevice);
  }
  void copyToHost(void *destination, const void *source, size_t bytes) override {
    copy(destination, source, bytes, kDeviceToHost);
  }

  void fillWithZeros(void *destination, size_t bytes) override {
    if (bytes > 0)
      npu.enter().acl().fill(destination, bytes, 0, bytes);
  }

  void synchronize() override { npu.enter().acl().synchronizeDevice(); }
  void synchronizeStream(StreamHandle stream) override { npu.enter().acl().synchronizeStream(stream); }
  uint64_t identityOf(StreamHandle stream) override { return reinterpret_cast<uintptr_t>(stream); }

  StreamHandle createStream() override {
    void *stream = nullptr;
    npu.enter().acl().createStream(&stream);
    return stream;
  }

  void destroyStream(StreamHandle stream) noexcept override {
    ContextScope scope = npu.enter();
    if (scope.isEntered())
      cann().synchronizeStream.unchecked(stream);
    cann().destroyStream.unchecked(stream);
  }

  std::vector<double> time(const std::function<void()> &work, int runs) override {
    ContextScope scope = npu.enter();
    const Cann &acl = scope.acl();
    auto newEvent = [&] {
      void *event = nullptr;
      acl.createEvent(&event);
      return std::shared_ptr<void>(event, acl.destroyEvent.unchecked);
    };
    std::shared_ptr<void> flushed(allocate(kFlushBytes), [this](void *address) { release(address); });
    std::shared_ptr<void> start = newEvent(), end = newEvent();
    std::vector<double> microseconds;
    for (int run = 0; run < runs; ++run) {
      fillWithZeros(flushed.get(), kFlushBytes);
      acl.recordEvent(start.get(), nullptr);
      work();
      acl.recordEvent(end.get(), nullptr);
      acl.synchronizeStream(nullptr);
      float milliseconds = 0;
      acl.elapsedMilliseconds(&milliseconds, start.get(), end.get());
      microseconds.push_back(1000.0 * milliseconds);
    }
    return microseconds;
  }

  std::unique_ptr<Executable> load(const core::Artifact &artifact) override {
    try {
      return std::make_unique<AscendKernel>(npu, artifact);
    } catch (const Error &error) {
      throw Error(fmt::format("{}: {}", artifact.signature.kernel, error.what()));
    }
  }

private:
  void copy(void *destination, const void *source, size_t bytes, int kind) {
    ContextScope scope = npu.enter();
    scope.acl().synchronizeDevice();
    if (bytes > 0)
      cann().copy(destination, bytes, source, bytes, kind);
  }

  Npu npu;
  std::string chip, targetName;
};

int countDevices() {
  uint32_t count = 0;
  try {
    cann().deviceCount(&count);
  } catch (const Error &) {
    return 0;
  }
  return static_cast<int>(count);
}

std::unique_ptr<Backend> openDevice(int number) {
  try {
    return std::make_unique<AscendBackend>(number);
  } catch (const Error &error) {
    throw Error(fmt::format(
        "device ascend{} is absent: {}; the devices sim:ascend-a2 and sim:ascend-a5 run the same code on any machine",
        number ? fmt::format(":{}", number) : "", error.what()));
  }
}

const DeviceKind ascend("ascend", countDevices, openDevice);

} // namespace
} // namespace tile::runtime::ascend
