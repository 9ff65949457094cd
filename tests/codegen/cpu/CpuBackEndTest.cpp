// Programs that stress how the CPU back end fuses, transposes, carries and addresses tiles. Each must give the
// reference's answer exactly, at each vector width, and touch nothing outside its tensors.
#include "core/Convert.h"
#include "tile/kernels.h"
#include "tile/tile.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <sys/mman.h>
#include <unistd.h>

namespace {
using namespace tile;

struct TensorCase {
  std::string name;
  DType type;
  std::vector<int64_t> shape, strides = {};
};

/// Memory that ends where a page that cannot be touched begins.
class FencedMemory {
public:
  explicit FencedMemory(size_t bytes) {
    size_t page = sysconf(_SC_PAGESIZE), length = (bytes / page + 2) * page;
    mapping = {static_cast<char *>(mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
               [length](char *address) { munmap(address, length); }};
    mprotect(mapping.get() + length - page, page, PROT_NONE);
    data = mapping.get() + length - page - bytes;
  }
  void *data;

private:
  std::shared_ptr<char> mapping;
};

/// The parameter is a feature to do without.
class CpuBackEnd : public testing::TestWithParam<const char *> {
protected:
  void SetUp() override { setenv("TILE_CPU_WITHOUT", GetParam(), /*overwrite=*/1); }
  void TearDown() override { unsetenv("TILE_CPU_WITHOUT"); }

  /// Every tensor, gaps included, starts as small random integers, so that sums are exact in any order.
  static void expectReferenceAnswer(const std::vector<TensorCase> &tensors, const std::function<void()> &body) {
    Kernel kernel("case", body);
    auto runOn = [&](Device device) {
      std::mt19937 random(1);
      std::vector<FencedMemory> memories;
      std::vector<Array> spans;
      Arguments arguments;
      for (const auto &[name, type, shape, strides] : tensors) {
        int64_t span = 1;
        for (size_t axis = 0; axis < shape.size(); ++axis)
          span = strides.empty() ? span * shape[axis] : span + (shape[axis] - 1) * strides[axis];
        void *data = memories.emplace_back(core::bytesOf(span, type)).data;
        for (int64_t i = 0; i < span; ++i)
          core::storeElement(data, i, type, core::fromInteger(static_cast<int>(random() % 9) - 4, type));
        spans.push_back(Array::wrap(device, type, data, {span}));
        arguments.emplace_back(name, Array::wrap(device, type, data, shape, strides));
      }
      kernel(arguments);
      std::vector<std::vector<double>> contents(spans.size());
      std::ranges::transform(spans, contents.begin(), &Array::to_vector<double>);
      return contents;
    };
    auto wanted = runOn(Device("ref")), found = runOn(Device("cpu"));
    for (size_t i = 0; i < tensors.size(); ++i) {
      auto [ours, theirs] = std::ranges::mismatch(found[i], wanted[i]);
      EXPECT_TRUE(ours == found[i].end()) << tensors[i].name << " of " << name_of(tensors[i].type) << " has " << *ours
                                          << " at " << ours - found[i].begin() << ", not " << *theirs;
    }
  }

  static Tile whole(const Tensor &matrix) { return view(matrix, {all, all}, {0, 0}); }
};

#ifdef __x86_64__
INSTANTIATE_TEST_SUITE_P(Widths, CpuBackEnd, testing::Values("", "avx512f", "avx"),
                         [](const auto &info) { return *info.param ? std::string("without_") + info.param : "host"; });
#else
INSTANTIATE_TEST_SUITE_P(Widths, CpuBackEnd, testing::Values(""));
#endif

TEST_P(CpuBackEnd, CopiesBetweenAnyStrides) {
  const std::vector<std::vector<int64_t>> layouts{{71, 1}, {1, 39}, {150, 2}};
  for (DType type : {f4e2m1, boolean, bf16, i64})
    for (size_t from = 0; from < layouts.size(); ++from)
      expectReferenceAnswer({{"x", type, {37, 70}, layouts[from]}, {"out", type, {37, 70}, layouts[(from + 1) % 3]}},
                            [] { assemble(input("x", any, {"M", "N"}), output("out", any, {"M", "N"})); });
}

TEST_P(CpuBackEnd, SharesBytesOfFourBitTensorsBetweenCores) {
  expectReferenceAnswer({{"x", i4, {301, 35}}, {"out", i4, {301, 37}}}, [] {
    Tensor x = input("x", i4, {"M", "N"}), out = output("out", i4, {"M", "W"});
    for (Index m : loop(0, dim("M")))
      assemble(view(x, {1, 35}, {m, 0}), {m, 1}, out);
  });
}

TEST_P(CpuBackEnd, ClipsWritesAtBothEnds) {
  expectReferenceAnswer({{"x", f16, {20, 50}}, {"out", f16, {15, 21}}}, [] {
    Tensor x = input("x", f16, {20, 50}), out = output("out", f16, {"M", "N"});
    assemble(x, {dim("M") - 18, dim("N") - 40}, out);
  });
}

TEST_P(CpuBackEnd, ReadsOneTileAlongTwoAxes) {
  expectReferenceAnswer({{"x", f32, {23, 23}}, {"out", f32, {23, 23}}}, [] {
    Tile x = whole(input("x", f32, {23, 23})) + iota({23, 23}, 1, f32);
    assemble(where(x > transpose(x), x, transpose(x) * 2), output("out", f32, {23, 23}));
  });
}

TEST_P(CpuBackEnd, ReducesAlongEachAxis) {
  for (const std::vector<int64_t> &strides : {std::vector<int64_t>{}, {1, 3, 57}})
    expectReferenceAnswer({{"x", f32, {3, 19, 45}, strides}, {"out", f32, {3, 19, 45}}}, [] {
      Tensor x = input("x", f32, {3, "M", "N"});
      assemble(reduce_sum(x, 0) + reduce_max(x - 9, 1) + reduce_min(x + 9, 2), output("out", f32, x.shape()));
    });
}

TEST_P(CpuBackEnd, CarriesTilesThatReadEachOther) {
  expectReferenceAnswer({{"x", i32, {18, 18}}, {"steps", i32, {7}}, {"out", i32, {2, 18, 18}}}, [] {
    Tensor steps = input("steps", i32, {"S"}), out = output("out", i32, {2, 18, 18});
    Tile a = whole(input("x", i32, {18, 18})), b = a * 3;
    for (Index step : loop(0, dim("S"))) {
      Tile old = a;
      a = b;
      when(read_index(steps, {step}) > 0, [&] { b = old + b; }, [&] { b = old - 1; });
    }
    assemble(a, {0, 0, 0}, out);
    assemble(b, {1, 0, 0}, out);
  });
}

TEST_P(CpuBackEnd, KeepsAViewWhoseTensorIsThenWritten) {
  expectReferenceAnswer({{"x", f32, {9, 40}}, {"out", f32, {9, 40}}}, [] {
    Tensor x = inout("x", f32, {9, 40}), out = output("out", f32, {9, 40});
    Tile before = whole(x);
    assemble(full({9, 40}, 1, f32), x);
    assemble(before + whole(x), out);
  });
}

TEST_P(CpuBackEnd, GathersAndScatters) {
  expectReferenceAnswer({{"x", f32, {4, 37}},
                         {"rows", i32, {50}},
                         {"each", i32, {50, 37}},
                         {"out", f32, {50, 37}},
                         {"sums", f32, {4, 37}}},
                        [] {
                          Tensor x = input("x", f32, {"R", "N"}), rows = input("rows", i32, {"M"}),
                                 each = input("each", i32, {"M", "N"});
                          Tile picked = gather(x, rows, 0) + gather(x, each, 0);
                          assemble(picked, output("out", f32, {"M", "N"}));
                          scatter_add(picked, each, 0, {0, 0}, inout("sums", f32, {"R", "N"}));
                        });
}

TEST_P(CpuBackEnd, ReshapesStridedTensors) {
  expectReferenceAnswer({{"x", i32, {6, 5, 20}, {130, 25, 1}}, {"rows", i32, {30, 20}}, {"any", i32, {24, 25}}}, [] {
    Tensor x = input("x", i32, {6, 5, 20});
    assemble(reshape(x, {30, 20}), output("rows", i32, {30, 20}));
    assemble(reshape(x, {24, 25}), output("any", i32, {24, 25}));
  });
}

TEST_P(CpuBackEnd, MultipliesInEveryForm) {
  for (const auto &[type, form] : {std::pair(f32, 0), {bf16, 1}, {i8, 2}, {f4e2m1, 3}}) {
    constexpr int64_t m = 271, n = 83, k = 530;
    MatmulOptions options{.a_trans = form % 2 == 1, .b_trans = form >= 2};
    DType sum = type == i8 ? i32 : f32;
    expectReferenceAnswer({{"a", type, options.a_trans ? std::vector{k, m} : std::vector{m, k}},
                           {"b", type, options.b_trans ? std::vector{n, k} : std::vector{k, n}},
                           {"out", sum, {m, n}}},
                          [&] {
                            Tensor a = input("a", any, options.a_trans ? Shape{"K", "M"} : Shape{"M", "K"});
                            Tensor b = input("b", any, options.b_trans ? Shape{"N", "K"} : Shape{"K", "N"});
                            assemble(matmul(a, b, sum, options), output("out", sum, {"M", "N"}));
                          });
  }
}

TEST_P(CpuBackEnd, SumsLongRowsOfFourBitCodes) {
  for (auto [type, scale] : {std::pair(f4e2m1, f8e8m0), {i4, f8e8m0}, {f4e2m1, f8e4m3}})
    for (auto [m, depth] : {std::pair<int64_t, int64_t>(1, 8192), {2, 4394}, {1, 200}}) {
      int64_t blocks = (depth + scale_block(scale) - 1) / scale_block(scale);
      expectReferenceAnswer(
          {{"a", bf16, {m, depth}}, {"b", type, {67, depth}}, {"scales", i8, {67, blocks}}, {"out", f32, {m, 67}}},
          [&] {
            Tensor a = input("a", bf16, {"M", "K"}), b = input("b", any, {"N", "K"});
            Tile powers = cast(input("scales", i8, {"N", ceil_div(a.dim(1), scale_block(scale))}), f32);
            assemble(scaled_mm(a, b, f32, {}, cast(exp2(clamp(powers, -1, 1)), scale), {.b_trans = true}),
                     output("out", f32, {"M", "N"}));
          });
    }
}

TEST_P(CpuBackEnd, ALongProgramIsSplitIntoFunctions) {
  auto body = [] {
    Tensor x = input("x", f4e2m1, {"M", 64}), out = output("out", f32, {"M", 64});
    Tile carried = full({32, 64}, 0, f32);
    for (Index trip : loop(0, 2))
      for (int i = 0; i < 12; ++i) {
        Tile rows = cast(fill_padding(view(x, {32, 64}, {trip + 3 * i, 0}), 0), f32);
        carried = carried + rows - reduce_max(rows, 1);
        assemble(carried + reduce_sum(matmul(rows, rows, f32, {.b_trans = true}), 1), {trip + 5 * i, 0}, out);
      }
  };
  expectReferenceAnswer({{"x", f4e2m1, {61, 64}}, {"out", f32, {61, 64}}}, body);
  std::string code = Kernel("long", body).emit("threads", "cpu", {{"x", Array(Device("cpu"), f4e2m1, {61, 64})}});
  EXPECT_NE(code.find("llvm.call @launch0_nest"), std::string::npos);
}

TEST(CpuThinMatmul, DecodesEveryCodeUnderEveryScale) {
  Device cpu("cpu"), reference("ref");
  constexpr int64_t rows = 256 * 16, depth = 128;
  // Row n has one code that is not zero, under scale n / 16, at a place that moves through the row.
  std::vector<std::byte> codes(rows * depth / 2), scales(rows * depth / 32);
  for (int64_t n = 0; n < rows; ++n) {
    int64_t k = (n + n / 16) % depth;
    codes[(n * depth + k) / 2] = static_cast<std::byte>(n % 16 << k % 2 * 4);
    scales[(n * depth + k) / 32] = static_cast<std::byte>(n / 16);
  }
  auto runOn = [&](Device device) {
    Array a(device, f32, {1, depth}), b(device, f4e2m1, {rows, depth}), out(device, f32, {1, rows});
    Array scaleB(device, f8e8m0, {rows, depth / 32});
    std::vector<float> factors(depth);
    std::ranges::generate(factors, [k = 0]() mutable { return 1 + static_cast<float>(k++) / depth; });
    a.copy_from(factors);
    b.copy_from_bytes(codes);
    scaleB.copy_from_bytes(scales);
    kernels::scaled_mm({{"a", a}, {"b", b}, {"scale_b", scaleB}, {"out", out}, {"b_trans", true}});
    return out.to_vector<float>();
  };
  std::vector<float> found = runOn(cpu), expected = runOn(reference);
  for (int64_t n = 0; n < rows; ++n)
    ASSERT_TRUE(found[n] == expected[n] || (std::isnan(found[n]) && std::isnan(expected[n])))
        << "code " << n % 16 << ", scale " << n / 16 << ": " << found[n] << " for " << expected[n];
}

TEST_P(CpuBackEnd, KeepsAnAccumulatorThatIsStillNeeded) {
  expectReferenceAnswer({{"x", f32, {20, 20}}, {"out", f32, {20, 20}}}, [] {
    Tile x = whole(input("x", f32, {20, 20})), square = matmul(x, x, f32);
    assemble((square + matmul(square, x, f32)) - square * 2, output("out", f32, {20, 20}));
  });
}

TEST(CpuIntegerMatmul, IsExactPastWhatF32Holds) {
  Device cpu("cpu");
  constexpr int depth = 5001;
  Array a(cpu, i8, {2, depth}), out(cpu, i32, {2, 2});
  a.copy_from(std::vector(2 * depth, 127));
  Kernel("deep", [] {
    Tensor x = input("a", i8, {2, "K"});
    set_cube_tile_shapes({0, 0}, {4096, 4096}, {0, 0});
    assemble(matmul(x, x, i32, {.b_trans = true}), output("out", i32, {2, 2}));
  })({{"a", a}, {"out", out}});
  EXPECT_EQ(out.to_vector<int>(), std::vector(4, 127 * 127 * depth));
}

} // namespace
