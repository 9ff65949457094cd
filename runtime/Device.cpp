// The registry of devices, and the public Device and Stream.
#include "core/Fork.h"
#include "core/Text.h"
#include "runtime/Internals.h"
#include "runtime/Registry.h"

#include <fmt/core.h>

#include <charconv>

namespace tile {
using runtime::Backend;
using runtime::Internals;
using runtime::OpenDevice;

namespace {

[[noreturn]] void refuseAfterFork(const std::string &device) {
  throw Error(fmt::format("device {} cannot be used in this process, which was forked after its driver had started; "
                          "fork before using the device, or start a new program, as Python's 'spawn' method does",
                          device));
}

struct Kind {
  std::function<int()> count; ///< Null for a single device.
  std::function<std::unique_ptr<Backend>(int)> open;
  std::map<int, OpenDevice> opened;

  /// One open device is enough to tie the driver to its process.
  bool isInherited() const { return !opened.empty() && opened.begin()->second.isInherited(); }
};

struct Registry {
  core::RecursiveMutex mutex;
  std::map<std::string, Kind, std::less<>> kinds;

  OpenDevice *open(Kind &kind, int number) {
    std::scoped_lock lock(mutex);
    if (kind.isInherited())
      refuseAfterFork(kind.opened.begin()->second.facts().name());
    auto found = kind.opened.find(number);
    if (found == kind.opened.end())
      found = kind.opened.try_emplace(number, kind.open(number), /*isAccelerator=*/kind.count != nullptr).first;
    return &found->second;
  }

  /// The first `limit` accelerators that open.
  std::vector<Device> accelerators(size_t limit) {
    std::scoped_lock lock(mutex);
    std::vector<Device> devices;
    for (auto &[name, kind] : kinds)
      for (int number = 0; kind.count && !kind.isInherited() && number < kind.count() && devices.size() < limit;
           ++number) {
        try {
          devices.push_back(Internals::handleOf(open(kind, number)));
        } catch (const Error &) {
          continue; // Asking for it by name gives the reason.
        }
      }
    return devices;
  }

  void refuseInherited() {
    std::scoped_lock lock(mutex);
    for (const auto &[name, kind] : kinds)
      if (kind.isInherited())
        refuseAfterFork(name);
  }
};

/// Never destroyed, so that arrays and kernels with static lifetimes can be released at any time.
Registry &registry() {
  static auto *instance = new Registry;
  return *instance;
}

OpenDevice *openByName(std::string_view name) {
  std::string known;
  std::vector<std::string> names;
  for (auto &[kindName, kind] : registry().kinds) {
    if (name == kindName)
      return registry().open(kind, 0);
    if (kind.count && name.starts_with(kindName + ":")) {
      std::string_view digits = name.substr(kindName.size() + 1);
      int number = 0;
      auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
      if (error == std::errc() && end == digits.data() + digits.size() && number >= 0)
        return registry().open(kind, number);
    }
    known += (known.empty() ? "" : ", ") + names.emplace_back(kindName) + (kind.count ? "[:N]" : "");
  }
  throw Error(fmt::format("there is no device '{}'{}; the devices are {}", name, core::suggestion(name, names), known));
}

} // namespace

runtime::DeviceKind::DeviceKind(std::string name, std::function<std::unique_ptr<Backend>()> open)
    : DeviceKind(std::move(name), nullptr, [open = std::move(open)](int) { return open(); }) {}

runtime::DeviceKind::DeviceKind(std::string name, std::function<int()> count,
                                std::function<std::unique_ptr<Backend>(int)> open) {
  registry().kinds.try_emplace(std::move(name), Kind{std::move(count), std::move(open), {}});
}

Backend &OpenDevice::backend() const {
  if (isInherited())
    refuseAfterFork(opened->name());
  return *opened;
}

std::shared_ptr<void> OpenDevice::allocate(size_t bytes) {
  return {backend().allocate(bytes), [this](void *address) {
            if (!isInherited())
              opened->release(address);
          }};
}

Backend &runtime::backendOf(Device device) { return Internals::stateOf(device)->backend(); }

Device::Device(std::string_view name) : state_(openByName(name)) {}

Device Device::best() {
  registry().refuseInherited(); // The CPU would otherwise take the parent's GPU's place in silence.
  std::vector<Device> found = registry().accelerators(1);
  return found.empty() ? Device("cpu") : found.front();
}

std::vector<Device> Device::all() {
  std::vector<Device> devices = registry().accelerators(SIZE_MAX);
  devices.emplace_back("cpu");
  for (auto &[name, kind] : registry().kinds)
    if (!kind.count && name != "cpu")
      devices.emplace_back(name);
  return devices;
}

std::string Device::name() const { return state_->facts().name(); }
std::string Device::description() const { return state_->facts().description(); }
std::string Device::target() const { return state_->facts().target(); }
int Device::cores() const { return state_->facts().cores(); }
void Device::synchronize() const { state_->backend().synchronize(); }

size_t Device::release_workspace(const Stream &stream) const {
  if (OpenDevice *owner = Internals::deviceOf(stream); owner && owner != state_)
    throw Error(fmt::format("the stream is on device {}, not on {}", owner->facts().name(), name()));
  return state_->workspaces().release(stream.native_handle());
}

std::vector<std::pair<std::string, uint64_t>> Device::statistics() const { return state_->facts().statistics(); }

Stream::Stream(Device device) : device_(Internals::stateOf(device)) {
  if (void *handle = device_->backend().createStream())
    handle_ = {handle, [device = device_](void *stream) {
                 if (device->isInherited())
                   return;
                 try {
                   device->workspaces().release(stream);
                 } catch (const Error &) { // NOLINT(bugprone-empty-catch): a failed device fails its next call too.
                 }
                 device->backend().destroyStream(stream);
               }};
}

Stream Stream::wrap(Device device, void *native_handle) {
  Stream stream;
  stream.device_ = Internals::stateOf(device);
  stream.handle_ = {native_handle, [](void *) {}};
  return stream;
}

void Stream::synchronize() const {
  if (!device_)
    throw Error("the default stream belongs to no one device; call synchronize() on the device");
  device_->backend().synchronizeStream(handle_.get());
}

} // namespace tile
