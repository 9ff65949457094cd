// The part of the CUDA driver's interface that Tile uses. The library is opened at run time, so building needs no
// toolkit; tests/runtime/CudaDriverTest.cpp checks these declarations against cuda.h where that is installed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace tile::runtime::cuda {

using Status = int;
using Handle = void *; ///< A context, module, function, stream or event.
using Address = uint64_t;

constexpr int kMultiprocessorCount = 16, kL2CacheSize = 38, kCapabilityMajor = 75, kCapabilityMinor = 76;
constexpr int kMostSharedBytesOfBlock = 97;
constexpr int kMaxDynamicSharedBytes = 8;
constexpr int kErrorLogBuffer = 5, kErrorLogBufferBytes = 6, kSplitCompile = 34;
constexpr unsigned kNonBlockingStream = 1, kEventWithoutTiming = 2;
constexpr int kRelaxedCapture = 2;
constexpr Status kNotInitialized = 3;
constexpr int kClusterDimension = 4, kProgrammaticSerialization = 6;
constexpr int kMapUint8 = 0, kMapUint16 = 1, kMapUint32 = 2, kMapUint64 = 4, kMapFloat32 = 7, kMapPaddedNibbles = 14;
constexpr int kNoSwizzle = 0, kSwizzle32 = 1, kSwizzle64 = 2, kSwizzle128 = 3;
constexpr int kNoInterleave = 0, kPromoteL2By128 = 2, kFillWithZeros = 0;

struct alignas(128) EncodedTensorMap {
  std::array<uint64_t, 16> opaque;
};

struct LaunchAttribute {
  int id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// One of the driver's functions. Calling it throws tile::Error if it fails.
template <typename... Parameters> struct Function {
  const char *symbol;
  Status (*unchecked)(Parameters...) = nullptr;

  void operator()(Parameters... arguments) const;
};

struct Driver {
  Function<unsigned> init{"cuInit"};
  Function<Status, const char **> getErrorName{"cuGetErrorName"}, getErrorString{"cuGetErrorString"};
  Function<int *> getVersion{"cuDriverGetVersion"}, deviceGetCount{"cuDeviceGetCount"};
  Function<int *, int> deviceGet{"cuDeviceGet"};
  Function<char *, int, int> deviceGetName{"cuDeviceGetName"};
  Function<int *, int, int> deviceGetAttribute{"cuDeviceGetAttribute"};
  Function<Handle *, int> primaryContextRetain{"cuDevicePrimaryCtxRetain"};
  Function<Handle> contextPush{"cuCtxPushCurrent_v2"};
  Function<Handle *> contextPop{"cuCtxPopCurrent_v2"};
  Function<> contextSynchronize{"cuCtxSynchronize"};

  Function<Address *, size_t> memoryAllocate{"cuMemAlloc_v2"};
  Function<Address> memoryFree{"cuMemFree_v2"};
  Function<Address, const void *, size_t> copyToDevice{"cuMemcpyHtoD_v2"};
  Function<void *, Address, size_t> copyToHost{"cuMemcpyDtoH_v2"};
  Function<Address, const void *, size_t, Handle> copyToDeviceOn{"cuMemcpyHtoDAsync_v2"};
  Function<void *, Address, size_t, Handle> copyToHostOn{"cuMemcpyDtoHAsync_v2"};
  Function<Address, Address, size_t, Handle> copyOnDevice{"cuMemcpyDtoDAsync_v2"};
  Function<Address, unsigned char, size_t, Handle> fill{"cuMemsetD8Async"};

  Function<Handle *, unsigned> streamCreate{"cuStreamCreate"}, eventCreate{"cuEventCreate"};
  Function<Handle> streamDestroy{"cuStreamDestroy_v2"}, streamSynchronize{"cuStreamSynchronize"};
  Function<Handle, unsigned long long *> streamGetId{"cuStreamGetId"};
  /// Gives the capture's status and ID, and then three results that Tile leaves out.
  Function<Handle, int *, uint64_t *, void *, void *, void *> streamGetCaptureInfo{"cuStreamGetCaptureInfo_v2"};
  Function<int *> exchangeCaptureMode{"cuThreadExchangeStreamCaptureMode"};
  Function<Handle, Handle, unsigned> streamWaitEvent{"cuStreamWaitEvent"};
  Function<Handle> eventDestroy{"cuEventDestroy_v2"};
  Function<Handle, Handle> eventRecord{"cuEventRecord"};
  Function<float *, Handle, Handle> eventElapsedTime{"cuEventElapsedTime"};

  Function<Handle *, const void *, unsigned, int *, void **> moduleLoad{"cuModuleLoadDataEx"};
  Function<Handle> moduleUnload{"cuModuleUnload"};
  Function<Handle *, Handle, const char *> moduleGetFunction{"cuModuleGetFunction"};
  Function<Handle, int, int> functionSetAttribute{"cuFuncSetAttribute"};
  Function<const LaunchConfig *, Handle, void **, void **> launch{"cuLaunchKernelEx"};
  /// Type, rank, address, sizes, byte strides, box, element steps, interleave, swizzle, L2 promotion, fill.
  Function<EncodedTensorMap *, int, uint32_t, Address, const uint64_t *, const uint64_t *, const uint32_t *,
           const uint32_t *, int, int, int, int>
      encodeTensorMap{"cuTensorMapEncodeTiled"};
};

/// Opens and starts the driver at first use. Throws tile::Error, with the reason, if it cannot.
const Driver &driver();

/// Such as "cuInit failed with CUDA_ERROR_NO_DEVICE (no CUDA-capable device is detected)".
std::string describeFailure(const char *symbol, Status status);
[[noreturn]] void throwFailure(const char *symbol, Status status);

template <typename... Parameters> void Function<Parameters...>::operator()(Parameters... arguments) const {
  if (Status status = unchecked(arguments...))
    throwFailure(symbol, status);
}

/// Makes a context current for a scope, and then leaves the caller's as it was. If that fails, so do the calls within.
class ContextScope {
public:
  explicit ContextScope(Handle context) : pushed(driver().contextPush.unchecked(context) == 0) {}
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope() {
    if (Handle context = nullptr; pushed)
      driver().contextPop.unchecked(&context);
  }

private:
  bool pushed;
};

/// While any thread captures a stream, the driver refuses to allocate, free or wait, and spoils the capture, since the
/// graph would not repeat such calls. Within this scope it allows them, for work that is no part of any graph. Waiting
/// for the whole context is never allowed.
class BesideCaptures {
public:
  BesideCaptures() { driver().exchangeCaptureMode.unchecked(&mode); }
  BesideCaptures(const BesideCaptures &) = delete;
  BesideCaptures &operator=(const BesideCaptures &) = delete;
  ~BesideCaptures() { driver().exchangeCaptureMode.unchecked(&mode); }

private:
  int mode = kRelaxedCapture;
};

/// See Backend::captureOf. The stream's context must be current.
std::optional<uint64_t> captureOf(Handle stream);

} // namespace tile::runtime::cuda
