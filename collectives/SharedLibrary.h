#pragma once

#include "tile/error.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <span>

namespace tile::collectives {

/// A vendor's library, which stays open until the process ends.
class SharedLibrary {
public:
  /// The one that a variable of the environment names; or else the first of `files` that is loaded, or can be.
  SharedLibrary(std::string name, const char *variable, std::span<const char *const> files) : name(std::move(name)) {
    const char *chosen = std::getenv(variable);
    if (chosen && *chosen)
      files = std::span(&chosen, 1);
    // Open MPI's plug-ins look for its symbols in the whole process.
    for (int already : {RTLD_NOLOAD, 0})
      for (const char *file : files)
        handle = handle ? handle : dlopen(file, RTLD_NOW | RTLD_GLOBAL | already);
    if (!handle)
      throw Error(fmt::format("{} is not installed ({}); {} may name its library", this->name, dlerror(), variable));
  }

  void *find(const char *symbol) const { return dlsym(handle, symbol); }

  /// Of a C function that gives a status.
  template <typename... Parameters> int call(const char *symbol, Parameters... arguments) const {
    auto *function = reinterpret_cast<int (*)(Parameters...)>(find(symbol));
    if (!function)
      throw Error(fmt::format("{} lacks {}; install a later version", name, symbol));
    return function(arguments...);
  }

private:
  std::string name;
  void *handle = nullptr;
};

} // namespace tile::collectives
