// The arithmetic that the back ends share, compiled for the CPU and held to the host's conversions and to libm.
#include "core/Convert.h"
#include "tile/tile.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

namespace {
using namespace tile;
using core::Bits;

const std::vector<DType> allTypes{f32, f16, bf16, f8e4m3, f8e5m2, f8e8m0, f4e2m1, i4, i8, u8, i32, i64, boolean};

Array arrayOfCodes(DType type, const std::vector<Bits> &codes) {
  Array array(Device("cpu"), type, {std::ssize(codes)});
  for (int64_t i = 0; i < std::ssize(codes); ++i)
    core::storeElement(array.data(), i, type, codes[i]);
  return array;
}

/// Every code of a narrow type. For a wide one, values at and beside each tie of every narrower type.
std::vector<Bits> tellingCodes(DType type) {
  std::vector<Bits> codes;
  int width = type == boolean ? 1 : bit_width(type);
  if (width <= 16) {
    for (Bits code = 0; code < Bits{1} << width; ++code)
      codes.push_back(code);
    return codes;
  }
  std::mt19937_64 random(1);
  for (Bits i = 0; i < 1 << 16; ++i) {
    Bits tie = type == f32 ? i << 16 | (random() % 2 ? 0 : random() % 16 << 12)
                           : (random() >> (38 + random() % 26) << random() % width) * (i % 2 ? -1 : 1);
    for (Bits code : {tie - 1, tie, tie + 1})
      codes.push_back(code & ~Bits{0} >> (64 - width));
  }
  return codes;
}

class CastFrom : public testing::TestWithParam<DType> {};
INSTANTIATE_TEST_SUITE_P(Types, CastFrom, testing::ValuesIn(allTypes),
                         [](const auto &info) { return std::string(name_of(info.param)); });

TEST_P(CastFrom, MatchesTheHostForEveryTypeAndRounding) {
  DType from = GetParam();
  std::vector<Bits> codes = tellingCodes(from);
  Kernel kernel("casts", [&] {
    Tensor x = input("x", from, {"N"});
    for (DType to : allTypes) {
      Tensor out = output(name_of(to), to, {4, "N"});
      for (int mode = 0; mode < 4; ++mode)
        assemble(cast(x, to, static_cast<Rounding>(mode)), {mode, 0}, out);
    }
  });
  Arguments arguments{{"x", arrayOfCodes(from, codes)}};
  for (DType to : allTypes)
    arguments.emplace_back(std::string(name_of(to)), Array(Device("cpu"), to, {4, std::ssize(codes)}));
  kernel(arguments);

  for (const Argument &argument : std::span(arguments).subspan(1)) {
    const auto &out = std::get<Array>(argument.value);
    for (size_t i = 0; i < out.size(); ++i) {
      Bits code = codes[i % codes.size()], found = core::loadElement(out.data(), i, out.dtype());
      Bits wanted = core::convert(code, from, out.dtype(), static_cast<core::Rounding>(i / codes.size()));
      if (found != wanted &&
          !(std::isnan(core::toDouble(found, out.dtype())) && std::isnan(core::toDouble(wanted, out.dtype()))))
        FAIL() << "to " << argument.name << " in mode " << i / codes.size() << ", code " << std::hex << code
               << " gives " << found << ", not " << wanted;
    }
  }
}

const std::vector<float> edges{
    0.0F, -0.0F,    1,       -1,       0.5,           -0.5,          2,        -2,        3,  -3,
    2.5,  0x1p-149, 0x1p127, -0x1p127, 0x1.fffffep-2, 0x1.47d0fep34, INFINITY, -INFINITY, NAN};

/// Floats of every magnitude, and more of those where the functions bend.
std::vector<float> sampleFloats(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values;
  for (int i = 0; i < 200'000; ++i) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(random())));
    values.push_back(std::normal_distribution(0.0F, i % 2 ? 1.0F : 40.0F)(random));
  }
  return values;
}

/// Infinite where a NaN, an infinity or a zero's sign is wrong.
double ulpsBetween(float found, double wanted) {
  auto rounded = static_cast<float>(wanted);
  if (std::isnan(wanted) || std::isnan(found))
    return std::isnan(wanted) && std::isnan(found) ? 0 : INFINITY;
  if (std::isinf(rounded) || wanted == 0)
    return std::bit_cast<uint32_t>(found) == std::bit_cast<uint32_t>(rounded) ? 0 : INFINITY;
  return std::abs(found - wanted) / std::ldexp(1, std::max(std::ilogb(wanted), -126) - 23);
}

std::vector<float> applyOnCpu(const std::function<Tile(const Tile &, const Tile &)> &function,
                              const std::vector<float> &xs, const std::vector<float> &ys) {
  Device cpu("cpu");
  Array x(cpu, f32, {std::ssize(xs)}), y(cpu, f32, x.shape()), out(cpu, f32, x.shape());
  x.copy_from(xs);
  y.copy_from(ys);
  Kernel("function", [&] {
    Tensor lhs = input("x", f32, {"N"}), rhs = input("y", f32, {"N"});
    assemble(function(view(lhs, {all}, {0}), view(rhs, {all}, {0})), output("out", f32, {"N"}));
  })({{"x", x}, {"y", y}, {"out", out}});
  return out.to_vector<float>();
}

struct Function {
  const char *name;
  Tile (*onTiles)(const Operand &);
  double (*exact)(double);
  double ulps;
};

TEST(Arithmetic, FunctionsKeepTheirBounds) {
  auto sigmoidOrZero = [](double x) { return x < -88.72283 ? 0 : 1 / (1 + std::exp(-x)); };
  const std::vector<Function> functions{{"exp", tile::exp, std::exp, 1.5},
                                        {"exp2", tile::exp2, std::exp2, 1.5},
                                        {"log", tile::log, std::log, 1.5},
                                        {"log2", tile::log2, std::log2, 2},
                                        {"tanh", tile::tanh, std::tanh, 2},
                                        {"erf", tile::erf, std::erf, 2},
                                        {"sigmoid", tile::sigmoid, sigmoidOrZero, 3},
                                        {"sin", tile::sin, std::sin, 2},
                                        {"cos", tile::cos, std::cos, 2},
                                        {"sqrt", tile::sqrt, std::sqrt, 0.5},
                                        {"rsqrt", tile::rsqrt, [](double x) { return 1 / std::sqrt(x); }, 1.5},
                                        {"rint", tile::rint, std::rint, 0},
                                        {"round", tile::round, std::round, 0}};
  std::vector<float> xs = sampleFloats(1);
  xs.insert(xs.end(), edges.begin(), edges.end());
  for (const Function &function : functions) {
    std::vector<float> found = applyOnCpu([&](const Tile &x, const Tile &) { return function.onTiles(x); }, xs, xs);
    std::pair<double, float> worst;
    for (size_t i = 0; i < xs.size(); ++i)
      worst = std::max(worst, {ulpsBetween(found[i], function.exact(xs[i])), xs[i]});
    EXPECT_LE(worst.first, function.ulps) << function.name << " of " << worst.second;
  }
}

TEST(Arithmetic, PowKeepsItsBoundAndCsSpecialCases) {
  std::vector<float> xs = sampleFloats(1), ys = sampleFloats(2);
  for (size_t i = 0; i < ys.size(); i += 5)
    ys[i] = std::rint(ys[i]);
  for (float x : edges) {
    xs.insert(xs.end(), edges.size(), x);
    ys.insert(ys.end(), edges.begin(), edges.end());
  }
  std::vector<float> found = applyOnCpu([](const Tile &x, const Tile &y) { return tile::pow(x, y); }, xs, ys);
  for (size_t i = 0; i < xs.size(); ++i)
    ASSERT_LE(ulpsBetween(found[i], std::pow(double{xs[i]}, double{ys[i]})), 1.5) << xs[i] << " ^ " << ys[i];
}

TEST(Arithmetic, IntegerCornersMatchTheReference) {
  const std::vector<int64_t> corners{0, 1, -1, 2, -2, 7, -7, 8, 31, 32, 63, 64, 200, INT64_MIN, INT64_MAX};
  Kernel kernel("integers", [] {
    Tile x = view(input("x", any, {"N", 1}), {all, 1}, {0, 0}), y = transpose(x);
    std::vector<Tile> results{
        x + y, x * y, x / y, x % y, x << y, x >> y, min(x, y), max(x, y), -x ^ y, ~x & y, where(x < y, abs(x), y)};
    Tensor out = output("out", x.dtype(), {11, "N", "N"});
    for (int i = 0; i < std::ssize(results); ++i)
      assemble(results[i], {i, 0, 0}, out);
  });
  for (DType type : {i8, u8, i32, i64}) {
    auto runOn = [&](Device device) {
      Array x(device, type, {std::ssize(corners), 1}),
          out(device, type, {11, std::ssize(corners), std::ssize(corners)});
      x.copy_from(corners);
      kernel({{"x", x}, {"out", out}});
      return out.to_vector<int64_t>();
    };
    EXPECT_EQ(runOn(Device("cpu")), runOn(Device("ref"))) << name_of(type);
  }
}

} // namespace
