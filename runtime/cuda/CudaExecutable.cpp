#include "runtime/cuda/CudaExecutable.h"

#include "runtime/Placement.h"

#include "tile/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

namespace tile::runtime::cuda {
namespace {

constexpr size_t kMaxMapRank = 5;
/// From CUDA 13, the driver can assemble several entries at once.
constexpr int kFirstToSplitCompile = 13000;
constexpr uintptr_t kCompilingThreads = 8;

class Module {
public:
  Module(Handle context, const core::Artifact &artifact) : context(context) {
    std::string log(16384, '\0');
    std::array options{kErrorLogBuffer, kErrorLogBufferBytes, kSplitCompile};
    std::array<void *, 3> values{log.data(), reinterpret_cast<void *>(log.size() - 1),
                                 reinterpret_cast<void *>(kCompilingThreads)};
    int version = 0;
    driver().getVersion(&version);
    size_t count = options.size() - (version < kFirstToSplitCompile || artifact.launches.size() < 2);
    ContextScope scope(context);
    BesideCaptures beside;
    const auto &load = driver().moduleLoad;
    if (Status status = load.unchecked(&handle, artifact.code.c_str(), count, options.data(), values.data()))
      throw Error(
          fmt::format("{}: {}\n{}", artifact.signature.kernel, describeFailure(load.symbol, status), log.c_str()));
  }
  Module(const Module &) = delete;
  Module &operator=(const Module &) = delete;

  ~Module() {
    if (isInGraph)
      return;
    ContextScope scope(context);
    BesideCaptures beside;
    // The driver itself waits for the launches that are under way.
    driver().moduleUnload.unchecked(handle);
    if (spare)
      driver().memoryFree.unchecked(spare);
  }

  Address spareAddress() {
    if (!spare) {
      BesideCaptures beside;
      driver().memoryAllocate(&spare, 256);
    }
    return spare;
  }

  Handle context, handle = nullptr;
  /// A captured graph may be replayed after the kernel has gone, so its code then stays loaded.
  bool isInGraph = false;

private:
  Address spare = 0;
};

/// A tensor map as last encoded. Most launches repeat the arguments of the one before.
class CachedTensorMap {
public:
  EncodedTensorMap *update(const core::TensorMap &plan, std::span<const int64_t> frame, Module &module) {
    auto address = static_cast<Address>(plan.address.evaluate(frame));
    Fields now{.address = address ? address : module.spareAddress()};
    for (size_t axis = 0; axis < plan.sizes.size(); ++axis) {
      int64_t size = plan.sizes[axis].evaluate(frame);
      if (size > core::TensorMap::kMaxSize)
        throw Error(fmt::format("an axis of {} elements is more than a matmul's tensor may have", size));
      now.sizes.at(axis) = size;
      if (axis > 0)
        now.byteStrides[axis - 1] = plan.byteStrides[axis - 1].evaluate(frame);
    }
    if (now != fields) {
      fields = {};
      encode(plan, now);
      fields = now;
    }
    return &encoded;
  }

private:
  struct Fields {
    Address address = 0;
    std::array<uint64_t, kMaxMapRank> sizes{}, byteStrides{};
    bool operator==(const Fields &) const = default;
  };

  void encode(const core::TensorMap &plan, const Fields &now) {
    std::array<uint32_t, kMaxMapRank> box{}, steps{1, 1, 1, 1, 1};
    std::ranges::copy(plan.box, box.begin());
    int bytes = plan.elementBytes, span = plan.swizzleBytes;
    int type = bytes == 1 ? kMapUint8 : bytes == 2 ? kMapUint16 : bytes == 4 ? kMapUint32 : kMapUint64;
    if (plan.spreadsNibbles)
      type = kMapPaddedNibbles;
    else if (plan.isF32)
      type = kMapFloat32;
    int swizzle = span == 128 ? kSwizzle128 : span == 64 ? kSwizzle64 : span == 32 ? kSwizzle32 : kNoSwizzle;
    driver().encodeTensorMap(&encoded, type, plan.sizes.size(), now.address, now.sizes.data(), now.byteStrides.data(),
                             box.data(), steps.data(), kNoInterleave, swizzle, kPromoteL2By128, kFillWithZeros);
  }

  EncodedTensorMap encoded{};
  Fields fields;
};

class CudaExecutable final : public Executable {
public:
  CudaExecutable(Handle context, const core::Artifact &artifact)
      : module(context, artifact), kernel(artifact.signature.kernel), temporaries(artifact.temporaries) {
    ContextScope scope(context);
    for (const core::Launch &plan : artifact.launches) {
      Entry &entry = entries.emplace_back(Entry{plan, nullptr, std::vector<CachedTensorMap>(plan.tensorMaps.size())});
      driver().moduleGetFunction(&entry.function, module.handle, plan.entry.c_str());
      driver().functionSetAttribute(entry.function, kMaxDynamicSharedBytes, plan.sharedBytes);
    }
  }

  void run(std::span<const int64_t> frame, StreamHandle stream) override {
    std::scoped_lock lock(mutex);
    ContextScope scope(module.context);
    try {
      module.isInGraph = module.isInGraph || captureOf(stream).has_value();
      bool follows = false;
      for (int number = 0; number < std::ssize(entries); ++number) {
        follows = follows && !reusesMemory(temporaries, frame, number);
        follows |= launch(entries[number], frame, stream, follows);
      }
    } catch (const Error &error) {
      throw Error(fmt::format("{}: {}", kernel, error.what()));
    }
  }

private:
  struct Entry {
    core::Launch plan;
    Handle function;
    std::vector<CachedTensorMap> maps;
  };

  /// Returns whether there was anything to launch. Only one that `follows` another of this run may start early.
  bool launch(Entry &entry, std::span<const int64_t> frame, StreamHandle stream, bool follows) {
    const core::Launch &plan = entry.plan;
    int64_t blocks = plan.cores.evaluate(frame);
    if (blocks <= 0)
      return false;
    if (blocks > INT32_MAX - plan.clusterSize)
      throw Error(fmt::format("a grid of {} blocks is more than the device can launch", blocks));
    blocks = core::apply(core::IntegerOp::CeilDiv, blocks, plan.clusterSize) * plan.clusterSize;

    // The driver has copied each parameter by the time it returns.
    slots.resize(plan.values.size());
    std::ranges::transform(plan.values, slots.begin(),
                           [&](const core::HostValue &value) { return value.evaluate(frame); });
    parameters.assign(1, slots.data());
    for (size_t i = 0; i < entry.maps.size(); ++i)
      parameters.push_back(entry.maps[i].update(plan.tensorMaps[i], frame, module));
    std::array attributes{LaunchAttribute{kClusterDimension, {static_cast<unsigned>(plan.clusterSize), 1, 1}},
                          LaunchAttribute{kProgrammaticSerialization, {1}}};
    bool clustered = plan.clusterSize > 1;
    LaunchConfig config{.grid = {static_cast<unsigned>(blocks), 1, 1},
                        .block = {static_cast<unsigned>(plan.threads), 1, 1},
                        .sharedBytes = static_cast<unsigned>(plan.sharedBytes),
                        .stream = stream,
                        .attributes = attributes.data() + !clustered,
                        .attributeCount = static_cast<unsigned>(clustered + (follows && plan.startsEarly))};
    driver().launch(&config, entry.function, parameters.data(), nullptr);
    return true;
  }

  Module module;
  std::string kernel;
  std::vector<core::Temporary> temporaries;
  std::mutex mutex;
  std::vector<Entry> entries;
  std::vector<int64_t> slots;
  std::vector<void *> parameters;
};

} // namespace

std::unique_ptr<Executable> loadPtx(Handle context, const core::Artifact &artifact) {
  return std::make_unique<CudaExecutable>(context, artifact);
}

} // namespace tile::runtime::cuda
