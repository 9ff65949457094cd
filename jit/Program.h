#pragma once

#include "runtime/LoadedKernel.h"

#include <list>
#include <mutex>
#include <set>
#include <shared_mutex>

namespace tilec {

class Context;

/// A checked program-level kernel, and the code compiled from it so far. It is kept as text, so that each compilation
/// has a context of its own, which is freed afterwards. Any thread may use it; failures are thrown as tile::Error.
class Program {
public:
  /// Equal texts give the same program, as long as it is in use or among the most recent.
  static std::shared_ptr<Program> parse(std::string text, const std::string &sourceName);

  const tile::core::Signature &signature() const { return parameters; }

  const std::string &source() const { return text; }

  /// Compiles on first use. The code lives as long as the program.
  const tile::runtime::LoadedKernel &loadedOn(tile::Device device, const tile::core::Variant &variant);
  /// See Kernel::emit.
  std::string emit(std::string_view stage, std::string_view target, const tile::core::Variant &variant);

private:
  struct Loaded {
    Loaded(tile::Device device, tile::core::Artifact artifact) : device(device), kernel(device, std::move(artifact)) {}
    tile::Device device;
    tile::runtime::LoadedKernel kernel;
  };

  Program(std::string text, std::string sourceName);
  const tile::runtime::LoadedKernel *find(tile::Device device, const tile::core::Variant &variant);
  tile::core::Artifact compile(tile::Device device, const tile::core::Variant &variant);
  /// Reports what no earlier compilation of this program has.
  void advise(const Context &context);

  std::string text, sourceName;
  tile::core::Signature parameters;
  std::mutex compiling;
  std::shared_mutex listing;
  std::list<Loaded> loaded;
  std::set<std::string> advised;
};

} // namespace tilec
