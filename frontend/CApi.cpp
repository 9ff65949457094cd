// The part of <tile/c.h> that compiles.
#include "runtime/CApi.h"
#include "tile/kernels.h"

using namespace tile::runtime;

struct tile_kernel {
  tile::Kernel kernel;
};

struct tile_launch {
  tile::PreparedLaunch launch;
  tile::Device device;
};

static_assert(TILE_SCALAR == static_cast<int>(tile::ArgumentInfo::Role::scalar));

int tile_kernels_load(const char *path, const char *const *flags, size_t flagCount, void (*take)(void *, tile_kernel *),
                      void *context) {
  return statusOf([&] {
    notNull(take, "the callback");
    std::vector<std::string> words;
    for (size_t i = 0; i < flagCount; ++i)
      words.emplace_back(notNull(notNull(flags, "the list of flags")[i], "a flag"));
    for (const tile::Kernel &kernel : path ? tile::Kernel::load_all(path, words) : tile::kernels::list())
      take(context, new tile_kernel{kernel});
  });
}

const char *tile_kernel_name(const tile_kernel *kernel) { return kernel ? kernel->kernel.name().c_str() : ""; }

void tile_kernel_free(tile_kernel *kernel) { delete kernel; }

int tile_kernel_describe(const tile_kernel *kernel, const tile_argument *arguments, size_t count,
                         void (*take)(void *, const char *, int32_t, const tile_tensor *), void *context) {
  return statusOf([&] {
    notNull(take, "the callback");
    for (const auto &info : notNull(kernel, "the kernel")->kernel.describe(argumentsFromC(arguments, count))) {
      tile_tensor tensor{.dtype = static_cast<int32_t>(info.type),
                         .rank = static_cast<int32_t>(info.shape.size()),
                         .shape = info.shape.data()};
      take(context, info.name.c_str(), static_cast<int32_t>(info.role), &tensor);
    }
  });
}

int tile_kernel_prepare(const tile_kernel *kernel, const tile_argument *arguments, size_t count, tile_launch **launch) {
  return statusOf([&] {
    tile_launch *&result = *notNull(launch, "the place for the launch");
    tile::Arguments given = argumentsFromC(arguments, count);
    tile::PreparedLaunch prepared = notNull(kernel, "the kernel")->kernel.prepare(given);
    result = new tile_launch{std::move(prepared), deviceAmong(given).value()};
  });
}

int tile_launch_workspace_bytes(const tile_launch *launch, size_t *bytes) {
  return statusOf(
      [&] { *notNull(bytes, "the place for the size") = notNull(launch, "the launch")->launch.workspace_bytes(); });
}

int tile_launch_run(const tile_launch *launch, void *stream, void *workspace) {
  return statusOf([&] {
    const auto &[run, device] = *notNull(launch, "the launch");
    if (!workspace)
      return run(tile::Stream::wrap(device, stream));
    auto bytes = static_cast<int64_t>(run.workspace_bytes());
    run(tile::Stream::wrap(device, stream), tile::Array::wrap(device, tile::u8, workspace, {bytes}));
  });
}

void tile_launch_free(tile_launch *launch) { delete launch; }

int tile_kernel_tune(const tile_kernel *kernel, const tile_argument *arguments, size_t count,
                     int (*take)(void *, const char *, double, const char *), void *context) {
  return statusOf([&] {
    auto show = [&](const tile::Trial &trial) {
      if (take && take(context, trial.schedule.c_str(), trial.time_us, trial.problem.c_str()) != 0)
        throw tile::Error("the caller stopped the tuning");
    };
    show(notNull(kernel, "the kernel")->kernel.tune(argumentsFromC(arguments, count), show));
  });
}
