#include "runtime/metal/ObjectiveC.h"

#include "tile/error.h"

#include <dlfcn.h>

namespace tile::runtime::metal {
namespace {

constexpr uint64_t kUtf8Encoding = 4;

void *openLibrary(const std::string &path) {
  // macOS keeps its libraries in a cache rather than in files, so only the loader can say whether one is there.
  void *library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library)
    throw Error(dlerror());
  return library;
}

template <typename Function> void find(Function &function, void *library, const char *symbol) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (!function)
    throw Error(std::string("the system lacks ") + symbol);
}

} // namespace

ObjectiveC::ObjectiveC(const Libraries &libraries) {
  void *runtime = openLibrary(libraries.objectiveC);
  for (const std::string &path : libraries.others)
    openLibrary(path);
  void *metal = openLibrary(libraries.metal);
  find(classNamed, runtime, "objc_getClass");
  find(selector, runtime, "sel_registerName");
  find(messageSend, runtime, "objc_msgSend");
  find(pushPool, runtime, "objc_autoreleasePoolPush");
  find(popPool, runtime, "objc_autoreleasePoolPop");
  find(copyAllDevices, metal, "MTLCopyAllDevices");
  find(createDefaultDevice, metal, "MTLCreateSystemDefaultDevice");
}

Owned ObjectiveC::own(Id object) const {
  if (!object)
    return nullptr;
  // Freeing an object may autorelease others.
  return {object, [runtime = *this](Id held) {
            Pool pool(runtime);
            runtime.send(held, "release");
          }};
}

Id ObjectiveC::string(const std::string &text) const {
  return send<Id>(classNamed("NSString"), "stringWithCString:encoding:", text.c_str(), kUtf8Encoding);
}

std::string ObjectiveC::textOf(Id string) const {
  const char *text = send<const char *>(string, "UTF8String");
  return text ? text : "";
}

std::string ObjectiveC::describe(Id error) const {
  return error ? textOf(send<Id>(error, "localizedDescription")) : "Metal gave no reason";
}

} // namespace tile::runtime::metal
