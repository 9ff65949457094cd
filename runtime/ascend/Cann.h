// Huawei's toolkit, found and opened at run time. The names and numbers are those of its acl_rt.h.
#pragma once

#include <cstdint>
#include <string>

namespace tile::runtime::ascend {

constexpr int kHostToDevice = 1, kDeviceToHost = 2, kHugePagesFirst = 0, kCubeCoresAttribute = 101, kThisThread = 0;

/// Throws tile::Error, with ACL's own words, unless the status is 0.
void check(const char *symbol, int status, const char *(*recentMessage)());

struct Cann {
  /// Throws tile::Error with the reason that it cannot be used.
  Cann();

  template <typename... Parameters> struct Function {
    const char *symbol;
    int (*unchecked)(Parameters...) = nullptr;
    const char *(*recentMessage)() = nullptr;

    void operator()(Parameters... arguments) const { check(symbol, unchecked(arguments...), recentMessage); }
  };

  std::string home;
  const char *(*chipName)() = nullptr;
  Function<const char *> init{"aclInit"};
  Function<uint32_t *> deviceCount{"aclrtGetDeviceCount"};
  Function<int32_t> setDevice{"aclrtSetDevice"};
  /// The first fails on a thread that has no context.
  Function<void **> getContext{"aclrtGetCurrentContext"};
  Function<void *> setContext{"aclrtSetCurrentContext"};
  Function<uint32_t, int, int64_t *> deviceInfo{"aclrtGetDeviceInfo"};
  Function<> synchronizeDevice{"aclrtSynchronizeDevice"};
  /// Gives the status of the last call that failed, and forgets it.
  Function<int> lastError{"aclrtGetLastError"};
  Function<void **, size_t, int> allocate{"aclrtMalloc"};
  Function<void *> release{"aclrtFree"};
  Function<void *, size_t, const void *, size_t, int> copy{"aclrtMemcpy"};
  Function<void *, size_t, int32_t, size_t> fill{"aclrtMemset"};
  Function<void **> createStream{"aclrtCreateStream"}, createEvent{"aclrtCreateEvent"};
  Function<void *> destroyStream{"aclrtDestroyStream"}, synchronizeStream{"aclrtSynchronizeStream"};
  Function<void *> destroyEvent{"aclrtDestroyEvent"};
  Function<void *, void *> recordEvent{"aclrtRecordEvent"};
  Function<float *, void *, void *> elapsedMilliseconds{"aclrtEventElapsedTime"};
  Function<uint64_t *, uint32_t *> flagAddress{"rtGetC2cCtrlAddr"};
};

/// The one that this process uses. Throws as the constructor does.
const Cann &cann();

} // namespace tile::runtime::ascend
