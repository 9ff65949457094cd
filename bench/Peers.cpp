#include "bench/Peers.h"

#include "runtime/Registry.h"
#include "runtime/cuda/Driver.h"

#include <fmt/core.h>

#include <bit>
#include <cstdlib>
#include <dlfcn.h>

namespace tile::bench {
namespace {

class Library {
public:
  explicit Library(std::initializer_list<const char *> names) {
    for (const char *name : names)
      handle = handle ? handle : dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
      throw MissingPeer(std::string(*names.begin()) + " is not installed");
  }

  /// The arguments' types must be exactly the function's.
  template <typename Result, typename... Arguments> Result call(const char *name, Arguments... arguments) const {
    void *function = dlsym(handle, name);
    if (!function)
      throw MissingPeer(std::string("the peer's library lacks ") + name);
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

private:
  void *handle = nullptr;
};

struct Sizes {
  Sizes(const Array &a, const Array &out) : m(a.shape()[0]), n(out.shape()[1]), k(a.shape()[1]) {}
  int m, n, k;
};

const Library &openBlas(Device device) {
#ifdef __x86_64__
  // OpenBLAS picks its kernels by model number, and gives a processor newer than itself slow ones.
  if (__builtin_cpu_supports("avx512bw"))
    setenv("OPENBLAS_CORETYPE", "SkylakeX", /*overwrite=*/0);
#endif
  // By default its idle threads spin for long enough to slow whatever is timed next.
  setenv("OPENBLAS_THREAD_TIMEOUT", "20", /*overwrite=*/0);
  static const Library library({"libopenblas.so.0"});
  library.call<void>("openblas_set_num_threads", device.cores());
  return library;
}

Peer openBlasMatmul(const Array &a, const Array &b, const Array &out, bool bTransposed) {
  const Library &library = openBlas(a.device());
  auto run = [=] {
    constexpr int rowMajor = 101, plain = 111, transposed = 112;
    auto [m, n, k] = Sizes(a, out);
    library.call<void>("cblas_sgemm", rowMajor, plain, bTransposed ? transposed : plain, m, n, k, 1.0F, a.data(), k,
                       b.data(), bTransposed ? k : n, 0.0F, out.data(), n);
  };
  return {std::string("OpenBLAS ") + library.call<const char *>("openblas_get_corename"), run};
}

void checkCublas(int status) {
  if (status != 0)
    throw Error(fmt::format("cuBLAS failed with status {}", status));
}

Peer cublasMatmul(const Array &a, const Array &b, const Array &out, bool bTransposed) {
  static const Library library({"libcublas.so.13", "libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so"});
  static void *handle = nullptr;
  if (!handle)
    checkCublas(library.call<int>("cublasCreate_v2", &handle));
  auto run = [=] {
    constexpr int plain = 0, transposed = 1, typeBf16 = 14, computeF32 = 68, defaultAlgorithm = -1;
    const float one = 1, zero = 0;
    auto [m, n, k] = Sizes(a, out);
    // cuBLAS is column-major, so it is asked for the transposed product.
    checkCublas(library.call<int>("cublasGemmEx", handle, bTransposed ? transposed : plain, plain, n, m, k, &one,
                                  b.data(), typeBf16, bTransposed ? k : n, a.data(), typeBf16, k, &zero, out.data(),
                                  typeBf16, n, computeF32, defaultAlgorithm));
  };
  return {"cuBLAS", run};
}

constexpr const char *kGatherBody = R"(
  .reg .b32 %thread, %block, %width, %row, %chunk, %index, %page, %a, %b, %c, %d;
  .reg .b64 %source, %indices, %table, %out, %address;
  .reg .pred %past;
  mov.u32 %thread, %tid.x;
  mov.u32 %block, %ctaid.x;
  mov.u32 %width, %ntid.x;
  mad.lo.u32 %thread, %block, %width, %thread;
  setp.ge.u32 %past, %thread, THREADS;
  @%past ret;
  ld.param.u64 %source, [frame];
  ld.param.u64 %indices, [frame+8];
  ld.param.u64 %table, [frame+16];
  ld.param.u64 %out, [frame+24];
  div.u32 %row, %thread, CHUNKS;
  rem.u32 %chunk, %thread, CHUNKS;
  mad.wide.u32 %address, %row, 4, %indices;
  ld.global.nc.u32 %index, [%address];
  shr.u32 %page, %index, SHIFT;
  mad.wide.u32 %address, %page, 4, %table;
  ld.global.nc.u32 %page, [%address];
  rem.u32 %row, %index, PAGE;
  mad.lo.u32 %row, %page, PAGE, %row;
  mad.lo.u32 %chunk, %row, CHUNKS, %chunk;
  mad.wide.u32 %address, %chunk, 16, %source;
  ld.global.nc.v4.b32 {%a, %b, %c, %d}, [%address];
  mad.wide.u32 %address, %thread, 16, %out;
  st.global.v4.b32 [%address], {%a, %b, %c, %d};
  ret;
)";

int64_t addressOf(const Array &array) { return reinterpret_cast<intptr_t>(array.data()); }

} // namespace

Peer vendorMatmul(const Array &a, const Array &b, const Array &out, bool bTransposed) {
  return a.device().name() == "cpu" ? openBlasMatmul(a, b, out, bTransposed) : cublasMatmul(a, b, out, bTransposed);
}

Peer gatherRows(const Array &source, const Array &indices, const Array &pageTable, int pageSize, const Array &out) {
  constexpr int blockThreads = 256;
  auto threads = static_cast<int64_t>(out.size_bytes() / 16);
  std::string body = kGatherBody;
  for (const auto &[name, value] : std::initializer_list<std::pair<std::string, int64_t>>{
           {"THREADS", threads},
           {"CHUNKS", threads / out.shape()[0]},
           {"PAGE", pageSize},
           {"SHIFT", std::countr_zero(static_cast<unsigned>(pageSize))}})
    for (size_t at = 0; (at = body.find(name)) != std::string::npos;)
      body.replace(at, name.size(), std::to_string(value));

  core::Artifact artifact{
      .target = "sm_90a",
      .signature = {.kernel = "gather", .sizes = {"source", "indices", "table", "out"}},
      .code = fmt::format(".version 8.0\n.target sm_90a\n.address_size 64\n.visible .entry gather(.param .align 8 .b8 "
                          "frame[32]) {{{}}}\n",
                          body),
      .launches = {{.entry = "gather", .cores = (threads + blockThreads - 1) / blockThreads, .threads = blockThreads}}};
  std::shared_ptr<runtime::Executable> kernel = runtime::backendOf(out.device()).load(artifact);
  return {"gather", [=] {
            kernel->run(std::array{addressOf(source), addressOf(indices), addressOf(pageTable), addressOf(out)},
                        nullptr);
          }};
}

Peer vendorMatrixVector(const Array &matrix, const Array &vector, const Array &out) {
  const Library &library = openBlas(matrix.device());
  return {"OpenBLAS sgemv", [=] {
            constexpr int rowMajor = 101, plain = 111;
            auto rows = static_cast<int>(matrix.shape()[0]), columns = static_cast<int>(matrix.shape()[1]);
            library.call<void>("cblas_sgemv", rowMajor, plain, rows, columns, 1.0F, matrix.data(), columns,
                               vector.data(), 1, 0.0F, out.data(), 1);
          }};
}

Peer bareLaunch() {
  using namespace runtime::cuda;
  Handle context = nullptr, module = nullptr, function = nullptr;
  driver().primaryContextRetain(&context, 0);
  driver().contextPush(context);
  driver().moduleLoad(&module, ".version 8.0\n.target sm_90a\n.address_size 64\n.visible .entry nothing() { ret; }\n",
                      0, nullptr, nullptr);
  driver().moduleGetFunction(&function, module, "nothing");
  return {"bare launch", [=] {
            LaunchConfig config{.grid = {1, 1, 1}, .block = {32, 1, 1}};
            driver().launch(&config, function, nullptr, nullptr);
          }};
}

Peer deviceCopy(const Array &source, const Array &destination) {
  return {"device copy", [=] {
            runtime::cuda::driver().copyOnDevice(addressOf(destination), addressOf(source), source.size_bytes(),
                                                 nullptr);
          }};
}

} // namespace tile::bench
