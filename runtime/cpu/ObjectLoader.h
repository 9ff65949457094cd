#pragma once

#include <memory>
#include <string>

namespace tile::runtime {

/// An object file that has been linked into this process, for as long as this lives.
class LoadedObject {
public:
  virtual ~LoadedObject() = default;
  virtual void *addressOf(const std::string &symbol) = 0;
};

/// Linking takes LLVM, which the runtime does without, so the CPU back end sets this. Failures are tile::Error.
extern std::unique_ptr<LoadedObject> (*loadObject)(const std::string &object);

} // namespace tile::runtime
