// Random statements on real numbers, where rounding shows.
//
// Every operation here is continuous, so the error that the manual allows each one gives a bound on the result's. That
// bound becomes the tolerance of the output, which no other statement reads.
#include "tests/random/Generator.h"

#include <algorithm>
#include <cmath>

namespace tile::random {
namespace {

/// The relative gap between neighbouring numbers.
double ulpOf(DType type) { return type == f32 ? 0x1p-23 : type == f16 ? 0x1p-10 : 0x1p-7; }

/// The error of a sum of `count` terms in f32, in any order, relative to the sum of their magnitudes. Errors that all
/// fell one way could pass it, but those of random data do not.
double sumError(double count) { return (2 + std::sqrt(count)) * ulpOf(f32); }

double countOf(Size size) { return static_cast<double>(std::max<int64_t>(size.value, 1)); }

} // namespace

void Generator::storeReal(Choices c) {
  Sizes shape = anyShape(c.fork());
  Real x = real(c.fork(), shape, 3);
  x = rounded(x, x.value.most < 0x1p15 ? c.pick({f32, f32, f32, bf16, f16}) : f32);
  Window window = newWindow(c.fork(), shape, true);
  Memory memory = declare(c.fork(), Use::Write, window.tensor, x.value.type, 5, 5);
  program.arrays.back().tolerance = x.error;
  steps.emplace_back([=] { assemble(*x.value, offsetsOf(window.offsets), *memory); });
}

Real Generator::real(Choices c, const Sizes &shape, int depth) {
  Choices own = c.fork(), first = c.fork();
  enum Kind : uint8_t { View, Arithmetic, Function, Reduction, Rounding, Product, ScaledProduct };
  int grows = depth > 0 && fuel > 0, isMatrix = shape.size() == 2 ? grows : 0;
  size_t kind = c.weighted({1, 4 * grows, 3 * grows, 3 * grows, grows, 8 * isMatrix, 5 * isMatrix});
  fuel -= kind != View;
  switch (kind) {
  case Arithmetic:
    return realArithmetic(own, real(first, shape, depth - 1), depth - 1);
  case Function:
    return realFunction(own, real(first, shape, depth - 1));
  case Reduction:
    return realReduction(own, real(first, shape, depth - 1));
  case Rounding: {
    Real x = real(first, shape, depth - 1);
    return rounded(rounded(x, x.value.most < 0x1p15 && own.chance(50) ? f16 : bf16), f32);
  }
  case Product:
    return realProduct(own, shape, depth - 1);
  case ScaledProduct:
    return realScaledProduct(own, shape);
  default:
    return rounded(realView(own, shape, c.pick({f32, f32, bf16, f16, f8e4m3, f4e2m1}), -2, 2), f32);
  }
}

Real Generator::realView(Choices c, const Sizes &shape, DType type, int64_t least, int64_t most) {
  Window window = newWindow(c.fork(), shape, false);
  Memory memory = declare(c.fork(), Use::Read, window.tensor, type, least, most);
  program.arrays.back().isReal = true;
  program.arrays.back().hasNan = false;
  return {viewOf(memory, window, shape)};
}

Real Generator::rounded(const Real &x, DType type) {
  // Equal numbers round alike. Those that differ may fall on both sides of a tie.
  bool isAlike = x.error == 0 || type == f32;
  return {combine({x.value}, type, x.value.most * (1 + ulpOf(type)), [=] { return cast(*x.value, type); }),
          isAlike ? x.error : x.error + x.value.most * ulpOf(type)};
}

Real Generator::realArithmetic(Choices c, const Real &a, int depth) {
  Sizes shape = broadcastable(c.fork(), a.value.shape);
  Real b = real(c.fork(), shape.empty() ? a.value.shape : shape, depth);
  const Value &x = a.value, &y = b.value;
  auto result = [&](double most, double error, const std::function<Tile()> &build) {
    return Real{combine({x, y}, f32, most, build), error + most * ulpOf(f32)};
  };
  switch (c.below(4)) {
  case 0:
    return result(x.most + y.most, a.error + b.error, [=] { return *x + *y; });
  case 1:
    return result(x.most * y.most, a.error * (y.most + b.error) + b.error * x.most, [=] { return *x * *y; });
  case 2:
    return result(x.most, a.error + x.most * (b.error + ulpOf(f32)), [=] { return *x / (abs(*y) + 1); });
  default:
    return result(std::max(x.most, y.most), std::max(a.error, b.error), [=] { return max(*x, *y); });
  }
}

Real Generator::realFunction(Choices c, const Real &x) {
  // None has a slope above 1, or a value above 3.
  using Function = Tile (*)(const Tile &);
  constexpr std::array<Function, 8> functions{[](const Tile &t) { return exp(-abs(t)); },
                                              [](const Tile &t) { return tanh(t); },
                                              [](const Tile &t) { return sigmoid(t); },
                                              [](const Tile &t) { return rsqrt(abs(t) + 1); },
                                              [](const Tile &t) { return erf(t * 0.5); },
                                              [](const Tile &t) { return log(min(abs(t), 8) + 1); },
                                              [](const Tile &t) { return sin(clamp(t, -64, 64)); },
                                              [](const Tile &t) { return sqrt(min(abs(t), 8) + 1); }};
  Function function = functions[c.below(functions.size())];
  return {combine({x.value}, f32, 3, [=] { return function(*x.value); }), x.error + 0x1p-16};
}

Real Generator::realReduction(Choices c, const Real &x) {
  const Value &terms = x.value;
  int axis = static_cast<int>(c.below(terms.rank()));
  double count = countOf(terms.shape[axis]), most = terms.most;
  switch (c.below(3)) {
  case 0:
    return {combine({terms}, f32, 2 * most, [=] { return *terms - reduce_sum(*terms, axis) / count; }),
            2 * x.error + most * (sumError(count) + 3 * ulpOf(f32))};
  case 1:
    return {combine({terms}, f32, 2 * most, [=] { return *terms - reduce_max(*terms, axis); }),
            2 * x.error + 2 * most * ulpOf(f32)};
  default:
    return {combine({terms}, f32, 1,
                    [=] {
                      Tile weights = exp(*terms - reduce_max(*terms, axis));
                      return weights / reduce_sum(weights, axis);
                    }),
            std::expm1(std::min(4 * x.error, 1.0)) + (16 + 8 * most) * ulpOf(f32) + sumError(count)};
  }
}

Real Generator::realProduct(Choices c, const Sizes &shape, int depth) {
  DType type = c.pick({bf16, bf16, f16, f32, f32, f8e4m3});
  MatmulOptions options{c.chance(20), c.chance(50), type == f32 && c.chance(40)};
  Size shared = anyDepth(c.fork(), shape);
  Sizes left{shape[0], shared}, right{shared, shape[1]};
  if (options.a_trans)
    std::ranges::reverse(left);
  if (options.b_trans)
    std::ranges::reverse(right);
  Choices first = c.fork();
  Real a = type != f8e4m3 && c.chance(30) ? rounded(realFunction(c.fork(), real(first, left, depth)), type)
                                          : realView(first, left, type, -2, 2);
  Real b = realView(c.fork(), right, type, -2, 2);
  double count = countOf(shared), most = a.value.most * b.value.most * count;
  double lost = type == f8e4m3 ? 0x1p-11 : options.tf32 ? 0x1p-9 : 0;
  return {make(shape, f32, most, std::vector(2, scope.level), [=] { return matmul(*a.value, *b.value, f32, options); }),
          a.error * b.value.most * count + most * (sumError(count) + lost)};
}

Real Generator::realScaledProduct(Choices c, const Sizes &shape) {
  DType scaleType = c.pick({f8e8m0, f8e8m0, f8e4m3, f32});
  Size shared = anyDepth(c.fork(), shape), blocks = sized(ceil_div(shared.value, scale_block(scaleType)), shared.named);
  std::vector<Value> factors, scales;
  double count = countOf(shared), most = count;
  for (Size lines : shape) {
    factors.push_back(realView(c.fork(), {lines, shared}, c.pick({f4e2m1, f4e2m1, f8e4m3, bf16}), -6, 6).value);
    scales.push_back(realView(c.fork(), {lines, blocks}, scaleType, 1, 16).value);
    most *= 6 * 16;
  }
  // An E4M3 scale multiplies the elements, and the product of one with a bf16 has more bits than a bf16.
  bool rounds = scaleType == f8e4m3 && (factors[0].type == bf16 || factors[1].type == bf16);
  bool isFp8 = factors[0].type == f8e4m3 && factors[1].type == f8e4m3;
  return {make(shape, f32, most, std::vector(2, scope.level),
               [=] { return scaled_mm(*factors[0], *factors[1], f32, *scales[0], *scales[1], {.b_trans = true}); }),
          most * (sumError(count) + (rounds  ? 0x1p-8
                                     : isFp8 ? 0x1p-11
                                             : 0))};
}

} // namespace tile::random
