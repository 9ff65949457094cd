// How time and memory grow: with a program's length, and with the number of launches and kernels. Linux only.
#include "tile/cache.h"
#include "tile/kernels.h"
#include "tile/tile.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {
using namespace tile;

/// The processor's time, so that a busy machine gives the same figures.
double milliseconds() { return 1000.0 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double residentMib() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

double peakMib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

/// So that each measurement starts with the same memory, and no program in it.
void inNewProcess(const std::function<void()> &work) {
  std::fflush(stdout);
  if (fork() == 0) {
    work();
    std::fflush(stdout);
    std::_Exit(0);
  }
  if (int status = 0; wait(&status) < 0 || status != 0)
    throw Error("a measurement failed");
}

struct Form {
  const char *name;
  /// One step has about this many operations on tiles.
  int operations;
  std::function<void(Tile &, int, const Tensor &, const Tensor &)> step;
};

const std::vector<Form> kForms{
    {"a chain of arithmetic", 4, [](Tile &y, int i, auto &, auto &) { y = max(y * (1 + 0.001 * i), -y + i); }},
    {"a sum of views", 3, [](Tile &y, int i, auto &x, auto &) { y += fill_padding(view(x, {16, 64}, {i, 0}), 0); }},
    {"separate statements", 4,
     [](Tile &, int i, auto &x, auto &out) { assemble(view(x, {16, 64}, {16 * i, 0}) * i + 1, {16 * i, 0}, out); }},
};

void measureCompilation(const Form &form, int operations, const char *target) {
  auto kernelOf = [&](int steps) {
    return Kernel("growth", [&form, steps] {
      Tensor x = input("x", f32, {"M", 64}), out = output("out", f32, {"M", 64});
      Tile y = full({16, 64}, 1, f32);
      for (int i = 0; i < steps; ++i)
        form.step(y, i, x, out);
      assemble(y, {0, 0}, out);
    });
  };
  Arguments arguments{{"x", Array(Device("ref"), f32, {4096, 64})}};
  kernelOf(1).emit("asm", target, arguments);
  double start = milliseconds(), before = peakMib();
  kernelOf(operations / form.operations).emit("asm", target, arguments);
  fmt::print(" {:7.0f} ms, {:4.0f} MiB |", milliseconds() - start, peakMib() - before);
}

void compilation() {
  std::puts("| Program | Target | 200 operations | 2,000 operations |\n|---|---|---|---|");
  for (const Form &form : kForms)
    for (const char *target : {"cpu", "sm_90a"}) {
      fmt::print("| {} | `{}` |", form.name, target);
      for (int operations : {200, 2000})
        inNewProcess([&] { measureCompilation(form, operations, target); });
      std::puts("");
    }
}

/// Prints the memory after the first tenth of the work, when every pool and list is as full as it gets, and at the end.
void soak(const char *what, int count, const std::function<void(int)> &work) {
  double early = 0;
  for (int i = 0; i < count; ++i) {
    work(i);
    early = i == count / 10 ? residentMib() : early;
  }
  fmt::print("{} {}: {:.1f} MiB after a tenth, {:.1f} MiB after all\n", count, what, early, residentMib());
}

Kernel adding(int amount) {
  return {"add", [amount] {
            Tensor x = inout("x", f32, {"N"}), between = temporary(f32, {"N"});
            assemble(x + amount, between);
            assemble(between, x);
          }};
}

void memory(const std::string &name) {
  Device device(name);
  Array x(device, f32, {256});
  Kernel increment = adding(1);
  // The size keeps changing, so that what is kept for each size shows.
  soak("launches", 1'000'000, [&](int i) { increment({{"x", x.as_strided({1 + i / 1000 % 256}, {1})}}); });
  if (x.to_vector<float>()[0] != 1'000'000)
    throw Error("a launch was lost");
  soak("kernels compiled and dropped", 1000, [&](int i) { adding(2 + i)({{"x", x}}); });
}

void cacheHit(const std::string &name) {
  for (const char *kind : {"miss", "hit"})
    inNewProcess([&] {
      Device device(name);
      Array a(device, bf16, {1024, 1024}), out(device, bf16, {1024, 1024});
      Arguments arguments{{"a", a}, {"b", a}, {"out", out}};
      auto start = std::chrono::steady_clock::now();
      auto lap = [&] {
        auto now = std::chrono::steady_clock::now();
        return std::chrono::duration<double, std::milli>(now - std::exchange(start, now)).count();
      };
      kernels::matmul.describe(arguments);
      double tracing = lap();
      kernels::matmul.prepare(arguments);
      fmt::print("matmul in a new process, on a {}: {:.1f} ms to trace, and {:.1f} ms to have its code loaded\n", kind,
                 tracing, lap());
    });
}

} // namespace

int main(int argc, char **argv) try {
  std::string part = argc > 1 ? argv[1] : "", device = argc > 2 ? argv[2] : "cpu";
  if (part != "compile" && part != "memory" && part != "cache") {
    std::fputs("usage: tile_growth compile | memory [DEVICE] | cache [DEVICE]\n", stderr);
    return 2;
  }
  std::filesystem::path folder = std::filesystem::temp_directory_path() / (fmt::format("tile-growth-{}", getpid()));
  setenv("TILE_CACHE_DIR", folder.c_str(), /*overwrite=*/1);
  unsetenv("TILE_CACHE_LIMIT");
  part == "compile" ? compilation() : part == "memory" ? memory(device) : cacheHit(device);
  std::filesystem::remove_all(folder);
} catch (const Error &error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
