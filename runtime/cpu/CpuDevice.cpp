// The device `cpu`.
#include "core/Fork.h"
#include "runtime/Registry.h"
#include "runtime/cpu/Interruption.h"
#include "runtime/cpu/ObjectLoader.h"
#include "runtime/cpu/ThreadPool.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sched.h>

namespace tile::runtime {

std::unique_ptr<LoadedObject> (*loadObject)(const std::string &) = nullptr;

namespace {

int chooseThreadCount() {
  if (const char *setting = std::getenv("TILE_NUM_THREADS")) {
    constexpr int most = 1024;
    int count = 0;
    auto [end, error] = std::from_chars(setting, setting + std::strlen(setting), count);
    if (error != std::errc() || *end != '\0' || count < 1 || count > most)
      throw Error(fmt::format("TILE_NUM_THREADS is '{}', but must be a number from 1 to {}", setting, most));
    return count;
  }
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    return CPU_COUNT(&allowed);
#endif
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

/// The calling thread's memory for tiles, or null if there is too little. Tiles are too large for a user's stack.
void *scratchOfThisThread(size_t bytes) {
  constexpr size_t page = 4096;
  thread_local std::unique_ptr<void, decltype(&std::free)> memory(nullptr, std::free);
  thread_local size_t capacity = 0;
  if (!memory || capacity < bytes) {
    capacity = (bytes / page + 1) * page;
    memory.reset(std::aligned_alloc(page, capacity));
  }
  return memory.get();
}

/// A forked child has none of its parent's threads, and so starts a pool of its own.
class Threads {
public:
  ThreadPool &pool() { return pools.get(count); }

private:
  int count = chooseThreadCount();
  core::PerProcess<ThreadPool> pools;
};

class CpuExecutable final : public Executable {
public:
  CpuExecutable(const core::Artifact &artifact, std::unique_ptr<LoadedObject> linked, Threads &threads)
      : threads(threads), object(std::move(linked)), launches(artifact.launches) {
    for (const core::Launch &launch : launches)
      entries.push_back(reinterpret_cast<Entry>(object->addressOf(launch.entry)));
  }

  void run(std::span<const int64_t> frame, StreamHandle) override {
    ThreadPool &pool = threads.pool();
    Interruption *interruption = Interruption::current();
    for (size_t i = 0; i < launches.size(); ++i) {
      std::atomic<bool> outOfMemory = false;
      pool.run(launches[i].cores.evaluate(frame), [&](int64_t core) {
        void *scratch = scratchOfThisThread(launches[i].sharedBytes);
        auto code = [&] { entries[i](frame.data(), core, scratch); };
        if (!scratch)
          outOfMemory = true;
        else
          interruption ? interruption->enter(std::ref(code)) : code();
      });
      if (interruption && interruption->isRequested())
        throw Error("the launch was interrupted");
      if (outOfMemory)
        throw Error(fmt::format("device cpu cannot allocate {} bytes for a thread", launches[i].sharedBytes));
    }
  }

private:
  using Entry = void (*)(const int64_t *frame, int64_t core, void *scratch);

  Threads &threads;
  std::unique_ptr<LoadedObject> object;
  std::vector<core::Launch> launches;
  std::vector<Entry> entries;
};

class CpuBackend final : public HostBackend {
public:
  std::string name() const override { return "cpu"; }
  std::string target() const override { return "cpu"; }
  int cores() const override { return threads.pool().threads(); }

  std::string description() const override {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);)
      if (size_t colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos)
        return line.substr(colon + 2);
    return "the host's processor";
  }

  std::unique_ptr<Executable> load(const core::Artifact &artifact) override {
    if (!loadObject)
      throw Error("this build of Tile cannot load code for the CPU");
    return adopt(artifact, loadObject(artifact.code));
  }

  std::unique_ptr<Executable> adopt(const core::Artifact &artifact, std::unique_ptr<LoadedObject> object) {
    return std::make_unique<CpuExecutable>(artifact, std::move(object), threads);
  }

  std::vector<double> time(const std::function<void()> &work, int runs) override {
    constexpr size_t moreThanL2 = size_t{4} << 20;
    ThreadPool &pool = threads.pool();
    std::vector<double> microseconds;
    for (int run = 0; run < runs; ++run) {
      pool.run(pool.threads(), [&](int64_t) {
        if (void *scratch = scratchOfThisThread(moreThanL2))
          std::memset(scratch, 0, moreThanL2);
      });
      microseconds.push_back(Backend::time(work, 1).front());
    }
    return microseconds;
  }

private:
  mutable Threads threads;
};

const DeviceKind cpu("cpu", [] { return std::make_unique<CpuBackend>(); });

} // namespace

std::unique_ptr<Executable> adoptObject(const core::Artifact &artifact, std::unique_ptr<LoadedObject> object) {
  return static_cast<CpuBackend &>(backendOf(Device("cpu"))).adopt(artifact, std::move(object));
}

} // namespace tile::runtime
