#include "runtime/cuda/Driver.h"

#include "tile/error.h"

#include <dlfcn.h>

#include <fmt/core.h>

namespace tile::runtime::cuda {
namespace {

Driver &functions() {
  static Driver table;
  return table;
}

/// Gives the reason that the driver cannot be used, or nothing.
std::string openDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return fmt::format("the NVIDIA driver is not installed ({})", dlerror());
  const char *missing = nullptr;
  auto find = [&](auto &...function) {
    ((function.unchecked = reinterpret_cast<decltype(function.unchecked)>(dlsym(library, function.symbol)),
      missing = function.unchecked ? missing : function.symbol),
     ...);
  };
  Driver &d = functions();
  find(d.init, d.getErrorName, d.getErrorString, d.getVersion, d.deviceGetCount, d.deviceGet, d.deviceGetName,
       d.deviceGetAttribute, d.primaryContextRetain, d.contextPush, d.contextPop, d.contextSynchronize);
  find(d.memoryAllocate, d.memoryFree, d.copyToDevice, d.copyToHost, d.copyOnDevice, d.fill);
  find(d.streamCreate, d.eventCreate, d.streamDestroy, d.streamSynchronize, d.streamGetId, d.streamGetCaptureInfo,
       d.exchangeCaptureMode, d.eventDestroy, d.eventRecord, d.eventElapsedTime);
  find(d.copyToDeviceOn, d.copyToHostOn, d.streamWaitEvent);
  find(d.moduleLoad, d.moduleUnload, d.moduleGetFunction, d.functionSetAttribute, d.launch, d.encodeTensorMap);
  if (missing)
    return fmt::format("the NVIDIA driver lacks {}; install one for CUDA 12 or later", missing);
  Status status = d.init.unchecked(0);
  if (status == kNotInitialized)
    return describeFailure(d.init.symbol, status) + ", as it does in a process that was forked after CUDA had started";
  return status ? describeFailure(d.init.symbol, status) : "";
}

} // namespace

const Driver &driver() {
  // Never destroyed: arrays with static lifetimes are released through here.
  static const auto *problem = new std::string(openDriver());
  if (!problem->empty())
    throw Error("device cuda is absent: " + *problem);
  return functions();
}

std::string describeFailure(const char *symbol, Status status) {
  const char *name = nullptr, *meaning = nullptr;
  functions().getErrorName.unchecked(status, &name);
  functions().getErrorString.unchecked(status, &meaning);
  return fmt::format("{} failed with {}", symbol,
                     name && meaning ? fmt::format("{} ({})", name, meaning) : fmt::format("status {}", status));
}

std::optional<uint64_t> captureOf(Handle stream) {
  int status = 0;
  uint64_t identity = 0;
  driver().streamGetCaptureInfo(stream, &status, &identity, nullptr, nullptr, nullptr);
  return status != 0 ? std::optional(identity) : std::nullopt;
}

void throwFailure(const char *symbol, Status status) { throw Error(describeFailure(symbol, status)); }

} // namespace tile::runtime::cuda
