// The Objective-C runtime, opened at run time, so that the launcher builds with no SDK and on any system.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tile::runtime::metal {

using Id = void *;
/// An object that we hold one reference to.
using Owned = std::shared_ptr<void>;

/// Where the system keeps Metal. The tests name a stand-in.
struct Libraries {
  std::string objectiveC = "/usr/lib/libobjc.A.dylib";
  std::string metal = "/System/Library/Frameworks/Metal.framework/Metal";
  /// A program with no window gets no default device unless CoreGraphics is loaded.
  std::vector<std::string> others{"/System/Library/Frameworks/Foundation.framework/Foundation",
                                  "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics"};
};

class ObjectiveC {
public:
  /// Throws tile::Error with the loader's reason. The libraries are never closed.
  explicit ObjectiveC(const Libraries &libraries);

  /// On arm64 a variadic call passes its arguments elsewhere, so each message goes through its exact prototype. Give
  /// each argument the type that the method declares.
  template <typename Result = void, typename... Arguments>
  Result send(Id receiver, const char *message, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Id, Id, Arguments...)>(messageSend)(receiver, selector(message), arguments...);
  }

  /// Takes over the reference that `new`, `alloc`, `copy` or `retain` gave.
  Owned own(Id object) const;
  /// Autoreleased.
  Id string(const std::string &text) const;
  std::string textOf(Id string) const;
  /// The text of an NSError, which may be null.
  std::string describe(Id error) const;

  /// Frees, when it goes, each autoreleased object that this thread was given meanwhile.
  class Pool {
  public:
    explicit Pool(const ObjectiveC &runtime) : runtime(runtime), token(runtime.pushPool()) {}
    Pool(const Pool &) = delete;
    Pool &operator=(const Pool &) = delete;
    ~Pool() { runtime.popPool(token); }

  private:
    const ObjectiveC &runtime;
    void *token;
  };

  Id (*classNamed)(const char *) = nullptr;
  Id (*selector)(const char *) = nullptr;
  Id (*copyAllDevices)() = nullptr;
  Id (*createDefaultDevice)() = nullptr;

private:
  void (*messageSend)() = nullptr;
  void *(*pushPool)() = nullptr;
  void (*popPool)(void *) = nullptr;
};

} // namespace tile::runtime::metal
