#include "runtime/ascend/Cann.h"

#include "tile/error.h"

#include <fmt/core.h>

#include <cstdlib>
#include <dlfcn.h>
#include <filesystem>

namespace tile::runtime::ascend {
namespace {

constexpr int kAlreadyInitialized = 100002;

std::string findHome() {
  if (const char *chosen = std::getenv("ASCEND_HOME_PATH"); chosen && *chosen)
    return chosen;
  for (const char *usual : {"/usr/local/Ascend/cann", "/usr/local/Ascend/ascend-toolkit/latest"})
    if (std::error_code ignored; std::filesystem::is_directory(usual, ignored))
      return usual;
  throw Error("CANN is not in /usr/local/Ascend, and ASCEND_HOME_PATH is not set");
}

/// A compiled kernel finds it by name among what the process has loaded.
void *openLibrary(const std::string &path) {
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(std::string("CANN cannot be opened: ") + dlerror());
  return library;
}

} // namespace

void check(const char *symbol, int status, const char *(*recentMessage)()) {
  if (status == 0)
    return;
  const char *message = recentMessage();
  throw Error(fmt::format("{} failed with status {}{}", symbol, status,
                          message && *message ? std::string(": ") + message : ""));
}

Cann::Cann() : home(findHome()) {
  void *runtime = openLibrary(home + "/lib64/libruntime.so"), *acl = openLibrary(home + "/lib64/libascendcl.so");
  auto find = [&](const char *symbol) {
    void *address = dlsym(*symbol == 'a' ? acl : runtime, symbol);
    if (!address)
      throw Error(fmt::format("the CANN in {} lacks {}; install version 9 or later", home, symbol));
    return address;
  };
  chipName = reinterpret_cast<decltype(chipName)>(find("aclrtGetSocName"));
  auto *recentMessage = reinterpret_cast<decltype(chipName)>(find("aclGetRecentErrMsg"));
  auto bind = [&](auto &...function) {
    ((function.unchecked = reinterpret_cast<decltype(function.unchecked)>(find(function.symbol)),
      function.recentMessage = recentMessage),
     ...);
  };
  bind(init, deviceCount, setDevice, deviceInfo, synchronizeDevice, lastError, allocate, release, copy, fill);
  bind(createStream, destroyStream, synchronizeStream, createEvent, destroyEvent, recordEvent, elapsedMilliseconds);
  bind(getContext, setContext, flagAddress);
  // A framework in this process may have come first.
  if (int status = init.unchecked(nullptr); status != kAlreadyInitialized)
    check(init.symbol, status, recentMessage);
}

const Cann &cann() {
  // Never destroyed: arrays with static lifetimes are released through here.
  static const auto *instance = new Cann;
  return *instance;
}

} // namespace tile::runtime::ascend
