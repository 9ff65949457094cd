// A CUDA graph, captured as a framework does it.
#pragma once

#include "runtime/cuda/Driver.h"
#include "tile/device.h"

#include <functional>

#include <dlfcn.h>

namespace tile::test {

class CudaGraph {
public:
  /// Records what `work` queues on the stream, in the strictest mode. Throws tile::Error if the capture was spoilt.
  CudaGraph(Device device, const Stream &stream, const std::function<void()> &work) : stream(stream) {
    int ordinal = 0;
    runtime::cuda::driver().deviceGet(&ordinal, std::stoi(device.name().substr(std::string_view("cuda:").size())));
    runtime::cuda::driver().primaryContextRetain(&context, ordinal);
    constexpr int globalMode = 0;
    call("cuStreamBeginCapture_v2", stream.native_handle(), globalMode);
    work();
    void *graph = nullptr;
    call("cuStreamEndCapture", stream.native_handle(), &graph);
    call("cuGraphInstantiateWithFlags", &executable, graph, uint64_t{0});
    call("cuGraphDestroy", graph);
  }
  CudaGraph(const CudaGraph &) = delete;
  CudaGraph &operator=(const CudaGraph &) = delete;
  ~CudaGraph() { find<void *>("cuGraphExecDestroy")(executable); }

  void replay() const { call("cuGraphLaunch", executable, stream.native_handle()); }

private:
  template <typename... Parameters> static int (*find(const char *symbol))(Parameters...) {
    return reinterpret_cast<int (*)(Parameters...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol));
  }

  template <typename... Parameters> void call(const char *symbol, Parameters... arguments) const {
    runtime::cuda::ContextScope scope(context);
    runtime::cuda::Function<Parameters...>{symbol, find<Parameters...>(symbol)}(arguments...);
  }

  Stream stream;
  void *context = nullptr, *executable = nullptr;
};

} // namespace tile::test
