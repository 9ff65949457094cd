// A program as a user of release 0.1 wrote it. It checks its kernels against the copies that it saved with that
// release, on the CPU and in the interpreter, and both against numbers worked out on the host.
#include <tile/c.h>
#include <tile/cache.h>
#include <tile/estimate.h>
#include <tile/kernels.h>
#include <tile/precompiled.h>
#include <tile/safetensors.h>
#include <tile/tensor_file.h>
#include <tile/tile.h>

#include <cstdio>
#include <cstdlib>

using namespace tile;

extern const Kernel grouped("grouped", [] {
  const int N = static_dim("N");
  Tensor x = input("x", f8e4m3, {"M", "K"}), w = input("w", f4e2m1, {"G", N, "K"});
  Tensor scales = input("scales", f8e8m0, {"G", N, ceil_div(dim("K"), 32)});
  Tensor sizes = input("sizes", i32, {"G"}), out = output("out", any, {"M", N});
  set_cube_tile_shapes({64, 64}, {32, 64}, {16, 16});
  for (auto [g, start, size] : segments(sizes))
    for (Index m : loop(start, start + size, 64, "rows")) {
      Tile y = scaled_mm(view(x, {64, all}, {m, 0}, {start + size - m, all}), w[{g, all, all}], f32, {},
                         scales[{g, all, all}], {false, true, false});
      when(g % 2 == 1, [&] { y = -y; });
      assemble(cast(y * scalar("alpha", f32), out.dtype(), Rounding::toward_zero), {m, 0}, out);
    }
});

extern const Kernel paged("paged", [] {
  Tensor pool = input("pool", bf16, {"R", 16}), picks = input("picks", i32, {"P"}), table = input("table", i32, {2});
  Tensor totals = inout("totals", f32, {4}), between = temporary(f32, {"P", 1});
  require_at_most(dim("P"), 100, "there are at most 100 picks");
  Tile sums = matmul(gather_in_l1(pool, picks, table, 2, 16), full({16, 1}, 1, bf16), f32);
  assemble(where(iota({"P", 1}, 0) < scalar_index("count"), sums, 0), between);
  Tile total = full({1}, 0, f32);
  for (Index i : loop(0, dim("P")))
    total += fill_padding(reshape(view(between, {1, 1}, {i, 0}), {1}), 0);
  atomic_add(total, {0}, totals);
  assemble(reduce_max(squeeze(sums, 1), 0), {1}, totals);
  scatter_add(sqrt(abs(full({2}, -4, f32))), iota({2}, 0) + 2, 0, {0}, totals);
  check(total >= 0, "the total is not negative");
});

extern const Kernel gram("gram", [] {
  Tensor a = input("a", bf16, {"M", "K"}), out = output("out", f32, {"M", "M"});
  assemble(matmul(a, a, f32, {.b_trans = true}), out);
});

static void expect(const char *what, const Array &found, const std::vector<float> &expected) {
  if (found.to_vector<float>() != expected) {
    std::printf("%s is wrong on %s\n", what, found.device().name().c_str());
    std::exit(1);
  }
}

/// The record in tuning/ cuts K in two, which nothing else would do at this size, and which takes a workspace.
static void expectTheRecordAndTheProfileToApply(const std::string &folder) {
  // With no room in the cache, nothing is written to the folder.
  setenv("TILE_CACHE_LIMIT", "0", 1);
  setenv("TILE_CACHE_DIR", folder.c_str(), 1);
  const Device device("sim:sm_90a");
  const Array a(device, bf16, {8, 256}), out(device, f32, {8, 8});
  const Arguments arguments{{"a", a}, {"out", out}};
  for (const Kernel &kernel : {gram, Kernel::load(folder + "/gram.mlir")})
    if (kernel.prepare(arguments).workspace_bytes() != 2 * sizeof(float) * out.size()) {
      std::puts("the tuning record is not followed");
      std::exit(1);
    }
  const Profile profile = Profile::load(folder + "/profile.json");
  if (profile.figures.size() != 4 || profile.figures.at("launch_us").value != 1000 || profile.links.at(0).ranks != 4 ||
      estimate(gram, arguments, profile).time_us < 1000) {
    std::puts("the profile is not read whole");
    std::exit(1);
  }
}

int main(int argc, char **argv) {
  const std::string folder = argc > 1 ? argv[1] : ".";
  for (Device device : {Device("cpu"), Device("ref")}) {
    auto array = [&](DType type, const std::vector<std::int64_t> &shape, const std::vector<float> &pattern) {
      Array result(device, type, shape);
      std::vector<float> values(result.size());
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = pattern[i * pattern.size() / values.size()];
      result.copy_from(values);
      return result;
    };
    for (const Kernel &kernel : {grouped, Kernel::load(folder + "/grouped.mlir")}) {
      Array out(device, f16, {3, 2});
      PreparedLaunch launch = kernel.prepare({{"x", array(f8e4m3, {3, 64}, {1, 2, 3})},
                                              {"w", array(f4e2m1, {2, 2, 64}, {0.5, 1, 1.5, 2})},
                                              {"scales", array(f8e8m0, {2, 2, 2}, {2})},
                                              {"sizes", array(i32, {2}, {2, 1})},
                                              {"alpha", 0.25},
                                              {"out", out}});
      launch(Stream(device));
      expect("grouped", out, {16, 32, 32, 64, -144, -192});
    }
    for (const Kernel &kernel : {paged, Kernel::load(folder + "/paged.mlir")}) {
      Array totals = array(f32, {4}, {1});
      kernel({{"pool", array(bf16, {4, 16}, {1, 2, 3, 4})},
              {"picks", array(i32, {3}, {0, 3, 1})},
              {"table", array(i32, {2}, {1, 0})},
              {"count", 2},
              {"totals", totals},
              {"schedule", "rows=64,stages=2"}});
      expect("paged", totals, {81, 64, 3, 3});
    }
    Arguments arguments{{"a", array(bf16, {1, 2}, {1, 2})}, {"b", array(bf16, {1, 2}, {3, 4})}, {"b_trans", true}};
    arguments.push_back(kernels::matmul.outputs_for(arguments).at(0));
    kernels::matmul(arguments);
    expect("matmul", std::get<Array>(arguments.back().value), {11});
  }
  expectTheRecordAndTheProfileToApply(folder);
  std::puts("ok");
}
