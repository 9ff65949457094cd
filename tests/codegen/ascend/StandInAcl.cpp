// Stands in for ACL. It keeps the order that ACL asks of its calls, and queues launches until something waits for them,
// when a simulator runs them. STAND_IN_CHIP names the chip, STAND_IN_FAIL a call that is to fail, and STAND_IN_LOG a
// file for what is launched. With STAND_IN_CONTEXT the process starts in a context of its own, as under a framework.
#include "sim/ascend/Device.h"
#include "tile/error.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>

namespace {

using namespace tile;

constexpr int kFailure = 507015, kCubeCores = 2;
constexpr uint64_t kFlagAddress = 0xF1A6;

char defaultContext, callersContext;

struct State {
  bool isInitialized = false, hasDevice = false;
  void *context = std::getenv("STAND_IN_CONTEXT") ? &callersContext : nullptr;
  int lastError = 0;
  std::string message;
  std::unique_ptr<runtime::Backend> simulator;
  std::map<const char *, size_t> allocations;
  std::vector<std::function<void()>> queued;
};

State &state() {
  static auto *instance = new State;
  return *instance;
}

std::string setting(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

std::string targetOfChip() { return setting("STAND_IN_CHIP").starts_with("Ascend950") ? "ascend-a5" : "ascend-a2"; }

void require(bool holds, const std::string &problem) {
  if (!holds)
    throw Error(problem);
}

int attempt(const std::string &call, const std::function<void()> &action, bool needsDevice = true) {
  try {
    require(setting("STAND_IN_FAIL") != call, "the stand-in was told to fail");
    require(state().isInitialized && (state().hasDevice || !needsDevice), call + " came too early");
    require(state().context == &defaultContext || !needsDevice, call + " came in another context");
    action();
    return 0;
  } catch (const Error &error) {
    state().message = error.what();
    return state().lastError = kFailure;
  }
}

void finish() {
  for (const auto &launch : std::exchange(state().queued, {}))
    launch();
}

bool isOnDevice(const void *address, size_t bytes) {
  const auto *first = static_cast<const char *>(address);
  auto after = state().allocations.upper_bound(first);
  return after != state().allocations.begin() && first + bytes <= std::prev(after)->first + std::prev(after)->second;
}

[[gnu::destructor]] void reportContext() {
  if (std::getenv("STAND_IN_CONTEXT"))
    std::ofstream(setting("STAND_IN_LOG"), std::ios::app)
        << (state().context == &callersContext ? "context kept\n" : "context lost\n");
}

} // namespace

extern "C" {

const char *aclGetRecentErrMsg() { return state().message.c_str(); }
const char *aclrtGetSocName() { return std::getenv("STAND_IN_CHIP"); }
int aclrtGetLastError(int) { return std::exchange(state().lastError, 0); }

int aclInit(const char *) {
  state().isInitialized = true;
  return attempt("aclInit", [] { state().simulator = sim::makeAscendSimulator(targetOfChip()); }, false);
}

int aclrtGetDeviceCount(uint32_t *count) {
  return attempt("aclrtGetDeviceCount", [&] { *count = 1; }, false);
}

int aclrtSetDevice(int32_t number) {
  return attempt(
      "aclrtSetDevice",
      [&] {
        require(!state().hasDevice, "each call adds a reference to the device");
        state().hasDevice = number == 0;
        state().context = &defaultContext;
      },
      false);
}

int aclrtGetCurrentContext(void **context) {
  return attempt(
      "aclrtGetCurrentContext", [&] { require((*context = state().context) != nullptr, "there is none"); }, false);
}

int aclrtSetCurrentContext(void *context) {
  return attempt(
      "aclrtSetCurrentContext", [&] { require((state().context = context) != nullptr, "it is null"); }, false);
}

int aclrtGetDeviceInfo(uint32_t, int attribute, int64_t *value) {
  return attempt("aclrtGetDeviceInfo", [&] { *value = attribute == 101 ? kCubeCores : 0; });
}

int rtGetC2cCtrlAddr(uint64_t *address, uint32_t *) {
  return attempt("rtGetC2cCtrlAddr", [&] { *address = kFlagAddress; });
}

int aclrtMalloc(void **address, size_t bytes, int) {
  return attempt("aclrtMalloc", [&] {
    require(bytes > 0, "the size is 0");
    *address = state().simulator->allocate(bytes);
    state().allocations[static_cast<char *>(*address)] = bytes;
  });
}

int aclrtFree(void *address) {
  state().allocations.erase(static_cast<char *>(address));
  return attempt("aclrtFree", [&] { state().simulator->release(address); });
}

int aclrtMemcpy(void *to, size_t room, const void *from, size_t bytes, int kind) {
  return attempt("aclrtMemcpy", [&] {
    require(bytes <= room && isOnDevice(to, bytes) == (kind == 1) && isOnDevice(from, bytes) == (kind == 2),
            "the addresses do not suit the kind of copy");
    std::memcpy(to, from, bytes);
  });
}

int aclrtMemset(void *to, size_t room, int32_t value, size_t bytes) {
  return attempt("aclrtMemset", [&] {
    require(bytes <= room && isOnDevice(to, bytes), "the address is not the device's");
    std::memset(to, value, bytes);
  });
}

int aclrtSynchronizeDevice() { return attempt("aclrtSynchronizeDevice", finish); }
int aclrtSynchronizeStream(void *) { return attempt("aclrtSynchronizeStream", finish); }

int aclrtCreateStream(void **stream) {
  return attempt("aclrtCreateStream", [&] { *stream = new char; });
}

int aclrtDestroyStream(void *stream) {
  return attempt("aclrtDestroyStream", [&] { delete static_cast<char *>(stream); });
}

int aclrtCreateEvent(void **event) {
  return attempt("aclrtCreateEvent", [&] { *event = new uint64_t(0); });
}

int aclrtDestroyEvent(void *event) {
  return attempt("aclrtDestroyEvent", [&] { delete static_cast<uint64_t *>(event); });
}

/// Its clock is the simulator's, at a cycle to the nanosecond.
int aclrtRecordEvent(void *event, void *) {
  return attempt("aclrtRecordEvent", [&] {
    state().queued.emplace_back([=] {
      for (const auto &[name, count] : state().simulator->statistics())
        if (name == "cycles")
          *static_cast<uint64_t *>(event) = count;
    });
  });
}

int aclrtEventElapsedTime(float *milliseconds, void *start, void *end) {
  return attempt("aclrtEventElapsedTime", [&] {
    *milliseconds = static_cast<float>(*static_cast<uint64_t *>(end) - *static_cast<uint64_t *>(start)) / 1e6F;
  });
}

void stand_in_launch(const char *target, const char *text, const char *kernel, unsigned blocks, void *,
                     const int64_t *frame) {
  attempt("launch", [&] {
    require(target == targetOfChip() && blocks >= 1 && blocks <= kCubeCores, "the launch does not suit the chip");
    std::ofstream(setting("STAND_IN_LOG"), std::ios::app) << "launch " << kernel << " on " << blocks << "\n";
    core::Artifact artifact{.target = target, .code = text, .launches = {{.entry = kernel, .cores = blocks}}};
    size_t slots = 0;
    for (size_t at = 0; (at = artifact.code.find("frame[", at + 1)) != std::string::npos;)
      slots = std::max<size_t>(slots, std::stoul(artifact.code.substr(at + 6, 8)) + 1);
    require(artifact.code.find("flag_address") == std::string::npos || frame[slots - 1] == kFlagAddress,
            "the kernel lacks the flags' address");
    static std::map<std::string, std::shared_ptr<runtime::Executable>> loaded;
    std::shared_ptr<runtime::Executable> &executable = loaded[kernel + artifact.code + std::to_string(blocks)];
    if (!executable)
      executable = state().simulator->load(artifact);
    state().queued.emplace_back(
        [executable, values = std::vector(frame, frame + slots)] { executable->run(values, nullptr); });
  });
}

} // extern "C"
