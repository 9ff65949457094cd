#include "runtime/metal/MetalExecutable.h"

#include "tile/error.h"

#include <fmt/core.h>

#include <algorithm>

namespace tile::runtime::metal {
namespace {

constexpr uint64_t kLanguage31 = 3 << 16 | 1, kSimdWidth = 32;
constexpr int64_t kSafeMath = 0, kPreciseFunctions = 1;

/// MTLSize.
struct Size {
  uint64_t width, height = 1, depth = 1;
};

class MetalExecutable final : public Executable {
public:
  MetalExecutable(std::shared_ptr<Gpu> shared, const core::Artifact &artifact)
      : gpu(std::move(shared)), objc(gpu->objc), artifact(artifact) {
    // A device compiles on any thread, so this holds up no launch.
    ObjectiveC::Pool pool(objc);
    Id error = nullptr;
    Owned library =
        objc.own(objc.send<Id>(gpu->device.get(), "newLibraryWithSource:options:error:", objc.string(artifact.code),
                               preciseOptions().get(), &error));
    // Warnings set the error too.
    if (!library)
      fail("Metal cannot compile the source, which needs macOS 14 or later:\n" + objc.describe(error));
    for (const core::Launch &launch : artifact.launches)
      pipelines.push_back(makePipeline(library.get(), launch));
  }

  void run(std::span<const int64_t> frame, StreamHandle) override {
    Gpu::Session session(*gpu);
    // Metal aborts if an encoder is dropped before it has ended, so all that can be refused comes first.
    Binding binding(artifact, frame, gpu->allocations);
    std::vector<uint32_t> grids(pipelines.size());
    std::ranges::transform(artifact.launches, grids.begin(), [&](auto &each) { return threadgroupsOf(each, frame); });
    if (std::ranges::count(grids, 0) == std::ssize(grids))
      return;

    Id commands = gpu->newCommands();
    // This encoder is serial: each dispatch sees all that the earlier ones wrote.
    Id encoder = objc.send<Id>(commands, "computeCommandEncoder");
    if (!encoder)
      fail("Metal gave no command encoder");
    objc.send(encoder, "setBytes:length:atIndex:", static_cast<const void *>(binding.frame().data()),
              uint64_t{binding.frame().size_bytes()}, uint64_t{0});
    for (size_t i = 0; i < grids.size(); ++i)
      if (grids[i] > 0)
        dispatch(encoder, pipelines[i].get(), artifact.launches[i], grids[i], binding);
    objc.send(encoder, "endEncoding");
    gpu->commit(commands, artifact.signature.kernel);
  }

private:
  [[noreturn]] void fail(const std::string &problem) const {
    throw Error(fmt::format("{}: {}", artifact.signature.kernel, problem));
  }

  /// Fast maths is Metal's default, and it assumes that there is no NaN or infinity.
  Owned preciseOptions() const {
    Owned options = objc.own(objc.send<Id>(objc.send<Id>(objc.classNamed("MTLCompileOptions"), "alloc"), "init"));
    if (!options)
      fail("Metal gave no compile options");
    objc.send(options.get(), "setLanguageVersion:", kLanguage31);
    if (objc.send<bool>(options.get(), "respondsToSelector:", objc.selector("setMathMode:"))) {
      objc.send(options.get(), "setMathMode:", kSafeMath);
      objc.send(options.get(), "setMathFloatingPointFunctions:", kPreciseFunctions);
    } else {
      objc.send(options.get(), "setFastMathEnabled:", false);
    }
    return options;
  }

  Owned makePipeline(Id library, const core::Launch &launch) const {
    Owned function = objc.own(objc.send<Id>(library, "newFunctionWithName:", objc.string(launch.entry)));
    if (!function)
      fail(fmt::format("the source has no kernel '{}'", launch.entry));
    Id error = nullptr;
    Owned pipeline = objc.own(
        objc.send<Id>(gpu->device.get(), "newComputePipelineStateWithFunction:error:", function.get(), &error));
    if (!pipeline)
      fail(fmt::format("Metal cannot make a pipeline of '{}': {}", launch.entry, objc.describe(error)));
    if (auto width = objc.send<uint64_t>(pipeline.get(), "threadExecutionWidth"); width != kSimdWidth)
      fail(fmt::format("the code is for SIMD groups of 32 threads, but this GPU's have {}", width));
    if (auto most = objc.send<uint64_t>(pipeline.get(), "maxTotalThreadsPerThreadgroup"); most < launch.threads)
      fail(fmt::format("'{}' needs {} threads in a threadgroup, but this GPU allows it {}", launch.entry,
                       launch.threads, most));
    return pipeline;
  }

  void dispatch(Id encoder, Id pipeline, const core::Launch &launch, uint32_t threadgroups,
                const Binding &binding) const {
    objc.send(encoder, "setComputePipelineState:", pipeline);
    uint64_t index = 1;
    for (int slot : launch.buffers) {
      const Buffer *buffer = binding.bufferOf(slot);
      objc.send(encoder, "setBuffer:offset:atIndex:", buffer ? buffer->object : gpu->placeholder.get(), uint64_t{0},
                index++);
    }
    objc.send(encoder, "dispatchThreadgroups:threadsPerThreadgroup:", Size{threadgroups},
              Size{static_cast<uint64_t>(launch.threads)});
  }

  std::shared_ptr<Gpu> gpu;
  const ObjectiveC &objc;
  core::Artifact artifact;
  std::vector<Owned> pipelines;
};

} // namespace

std::unique_ptr<Executable> loadSource(std::shared_ptr<Gpu> gpu, const core::Artifact &artifact) {
  return std::make_unique<MetalExecutable>(std::move(gpu), artifact);
}

} // namespace tile::runtime::metal
