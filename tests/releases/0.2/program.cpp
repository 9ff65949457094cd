// A program as a user of release 0.2 wrote it, with what is new in that release. It checks its kernels against the
// copies that it saved then, on the CPU and in the interpreter, and both against numbers worked out on the host.
#include <tile/checkpoint.h>
#include <tile/estimate.h>
#include <tile/kernels.h>
#include <tile/tile.h>

#include <cstdio>
#include <cstdlib>

using namespace tile;

extern const Kernel layer("layer", [] {
  Tensor x = input("x", bf16, {"M", "K"}), out = output("out", f32, {"M", "N"});
  Tensor h = call_kernel(kernels::rms_norm, {{"x", x}, {"weight", input("norm", bf16, {"K"})}, {"eps", 0.0}});
  Tile steps = cast(input("codes", u4, {"N", "K"}), f32) - 8;
  Tile weights = cast(steps * input("scales", f32, {"N", 1}), bf16, Rounding::approximate);
  assemble(matmul(h, weights, f32, {.b_trans = true}), out);
});

extern const Kernel lines("lines", [] {
  Tensor x = input("x", f32, {4}), out = output("out", f32, {5, 4});
  Tensor doubled = output("doubled", f32, {4});
  allow_in_place(doubled, x);
  Tile values = x;
  assemble(sort(values, 0, Order::descending), {0, 0}, out);
  assemble(cummax(values, 0), {1, 0}, out);
  assemble(linear_recurrence(full({4}, 2, f32), values, 0), {2, 0}, out);
  assemble(fill_padding(view(x, {4}, {-1}), 0), {3, 0}, out);
  assemble(cast(mul_high_unsigned(cast(values, i32) << 20, full({4}, 1 << 12, i32)), f32), {4, 0}, out);
  assemble(values * 2, doubled);
});

extern const Kernel ragged("ragged", [] {
  Tensor x = input("x", f32, {"T"}), peaks = inout("peaks", f32, {2}), counts = inout("counts", u32, {1});
  Tensor slots = output("slots", u32, {2});
  for (auto [g, start, size] : segments_between(input("offsets", i32, {3}))) {
    atomic_max(reduce_max(view(x, {8}, {start}, {size}), 0), {g}, peaks);
    assemble(atomic_fetch_add(full({1}, 3, u32), {0}, counts), {g}, slots);
  }
});

extern const Kernel two_grams("two_grams", [] {
  Tensor a = input("a", bf16, {"M", "K"}), b = input("b", bf16, {"M", "K"});
  Tensor first = output("first", f32, {"M", "M"}), second = output("second", f32, {"M", "M"});
  assemble(matmul(a, a, f32, {.b_trans = true}), first);
  assemble(matmul(b, b, f32, {.b_trans = true}), second);
});

static void expect(const char *what, const Array &found, const std::vector<double> &expected) {
  if (found.to_vector<double>() != expected) {
    std::printf("%s is wrong on %s\n", what, found.device().name().c_str());
    std::exit(1);
  }
}

/// The record in tuning/ has a schedule for each statement. Only the second cuts K in two, which takes a workspace.
static void expectTheRecordAndTheMeasurementToApply(const std::string &folder) {
  // With no room in the cache, nothing is written to the folder.
  setenv("TILE_CACHE_LIMIT", "0", 1);
  setenv("TILE_CACHE_DIR", folder.c_str(), 1);
  const Device device("sim:sm_90a");
  const Array a(device, bf16, {8, 256}), first(device, f32, {8, 8}), second(device, f32, {8, 8});
  const Arguments arguments{{"a", a}, {"b", a}, {"first", first}, {"second", second}};
  const Profile profile = Profile::load(folder + "/profile.json");
  for (const Kernel &kernel : {two_grams, Kernel::load(folder + "/two_grams.mlir")}) {
    if (kernel.prepare(arguments).workspace_bytes() != 2 * sizeof(float) * second.size()) {
      std::puts("the tuning record is not followed");
      std::exit(1);
    }
    if (estimate(kernel, arguments, profile).time_us != 12345) {
      std::puts("the measurement is not found");
      std::exit(1);
    }
  }
}

int main(int argc, char **argv) {
  const std::string folder = argc > 1 ? argv[1] : ".";
  for (Device device : {Device("cpu"), Device("ref")}) {
    auto array = [&](DType type, const std::vector<std::int64_t> &shape, const std::vector<double> &pattern) {
      Array result(device, type, shape);
      std::vector<double> values(result.size());
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = pattern[i * pattern.size() / values.size()];
      result.copy_from(values);
      return result;
    };
    for (const Kernel &kernel : {layer, Kernel::load(folder + "/layer.mlir")}) {
      Array out(device, f32, {2, 2});
      Arguments arguments{{"x", array(bf16, {2, 32}, {4, -2})},
                          {"norm", array(bf16, {32}, {1, 3})},
                          {"codes", array(u4, {2, 32}, {9, 4})},
                          {"scales", array(f32, {2, 1}, {0.5, 2})},
                          {"out", out}};
      kernel.warm_up(arguments, {{"M", 1, 2}});
      kernel(arguments);
      expect("layer", out, {32, -512, -32, 512});
    }
    for (const Kernel &kernel : {lines, Kernel::load(folder + "/lines.mlir")}) {
      Array x = array(f32, {4}, {2, 1, 4, 3}), out(device, f32, {5, 4});
      kernel({{"x", x}, {"out", out}, {"doubled", Array(device, f32, {4})}, {"batch_invariant", true}});
      expect("lines", out, {4, 3, 2, 1, 2, 2, 4, 4, 2, 5, 14, 31, 0, 2, 1, 4, 2, 1, 4, 3});
      lines({{"x", x}, {"out", out}, {"doubled", x}});
      expect("lines in place", x, {4, 2, 8, 6});
    }
    for (const Kernel &kernel : {ragged, Kernel::load(folder + "/ragged.mlir")}) {
      Array peaks = array(f32, {2}, {3}), counts = array(u32, {1}, {4000000000}), slots(device, u32, {2});
      kernel({{"x", array(f32, {5}, {1, 2, 7, 5, 9})},
              {"offsets", array(i32, {3}, {0, 2, 4})},
              {"peaks", peaks},
              {"counts", counts},
              {"slots", slots}});
      expect("ragged's peaks", peaks, {3, 7});
      expect("ragged's slots", slots, {4000000000, 4000000003});
    }
  }
  expectTheRecordAndTheMeasurementToApply(folder);
  std::puts("ok");
}
