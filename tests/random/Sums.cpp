// Random reductions, scans and products.
#include "tests/random/Generator.h"

#include <algorithm>
#include <cmath>

namespace tile::random {
namespace {

constexpr double kExactSum = 0x1p23;
/// Hopper's FP8 units keep 14 bits of a sum over 128 of K.
constexpr double kFp8Operand = 8;

double countOf(Size size) { return static_cast<double>(std::max<int64_t>(size.value, 1)); }

DType reducedType(DType type) { return is_float(type) ? f32 : type == i64 ? i64 : i32; }

Sizes matrix(Sizes batch, Size rows, Size columns, bool transposed) {
  batch.insert(batch.end(), {transposed ? columns : rows, transposed ? rows : columns});
  return batch;
}

} // namespace

Value Generator::reduceAlong(Choices c, const Value &x, int axis) {
  Sizes shape = x.shape;
  std::vector<int> levels = x.levels;
  shape[axis] = kUnit;
  levels[axis] = 0;
  double count = countOf(x.shape[axis]);
  bool isLargest = c.chance(50);
  switch (c.weighted({6, 4, 1})) {
  case 0: {
    Value terms = limit(c.fork(), x, kExactSum / count);
    return make(shape, reducedType(x.type), terms.most * count, levels, [=] { return reduce_sum(*terms, axis); });
  }
  case 1: {
    // The identity of an empty reduction is out of bounds.
    Value terms = limit(c.fork(), x, kExactSum);
    auto bound = static_cast<int64_t>(terms.most);
    return make(shape, reducedType(x.type), terms.most, levels, [=] {
      return isLargest ? max(reduce_max(*terms, axis), -bound) : min(reduce_min(*terms, axis), bound);
    });
  }
  default:
    return make(shape, i64, count, levels, [=] { return isLargest ? argmax(*x, axis) : argmin(*x, axis); });
  }
}

Value Generator::reduction(Choices c, Choices first, const Want &want) {
  Sizes shape = want.shape;
  int rank = static_cast<int>(shape.size()), axis = rank - 1 - static_cast<int>(c.below(rank));
  if (auto unit = std::ranges::find(shape, kUnit); unit != shape.end()) {
    *unit = anySize(c.fork(), room() / elementsOf(shape));
    return reduceAlong(c.fork(), tile(first, {shape, want.type, want.depth}), static_cast<int>(unit - shape.begin()));
  }
  if (rank < kMaxRank && 4 * elementsOf(shape) <= room() && c.chance(50)) {
    axis += c.chance(50);
    Size size = anySize(c.fork(), room() / elementsOf(shape));
    shape.insert(shape.begin() + axis, size);
    Value x = reduceAlong(c.fork(), tile(first, {shape, want.type, want.depth}), axis);
    return make(want.shape, x.type, x.most, std::vector(rank, std::ranges::max(x.levels)),
                [=] { return squeeze(*x, axis); });
  }
  // The tile is needed again once it is reduced, as in a softmax.
  Value x = limit(c.fork(), tile(first, {shape, reducedType(want.type), want.depth}), 0x1p20);
  Value total = convert(reduceAlong(c.fork(), x, axis), x.type);
  return combine({x, total}, x.type, x.most + total.most, [=] { return *x - *total; });
}

Value Generator::scan(Choices c, Choices first, const Want &want) {
  int axis = static_cast<int>(c.below(std::ssize(want.shape)));
  Size size = want.shape[axis];
  if (!size.named && size.value <= 12 && c.chance(60)) {
    Want source = want;
    source.shape[axis] = kUnit;
    source.shape[axis] = anySize(c.fork(), room() / elementsOf(want.shape));
    Value x = tile(first, source);
    bool givesIndices = c.chance(50);
    return make(want.shape, givesIndices ? i64 : x.type, givesIndices ? countOf(x.shape[axis]) : x.most,
                std::vector(x.rank(), scope.level), [=] {
                  TopK best = top_k(*x, static_cast<int>(size.value), axis);
                  return givesIndices ? best.indices : best.values;
                });
  }
  // A named size may be long, and so has many passes to compile.
  if (!size.named && c.chance(30)) {
    Value x = tile(first, want);
    Order order = c.pick({Order::ascending, Order::descending});
    bool givesIndices = c.chance(50);
    return make(x.shape, givesIndices ? i64 : x.type, givesIndices ? countOf(size) : x.most,
                std::vector(x.rank(), scope.level),
                [=] { return givesIndices ? argsort(*x, axis, order) : sort(*x, axis, order); });
  }
  Value x = limit(c.fork(), tile(first, want), kExactSum / countOf(size));
  std::vector levels(x.rank(), scope.level);
  DType type = reducedType(x.type);
  switch (c.weighted({4, 2, 1, 2})) {
  case 0:
    return make(x.shape, type, x.most * countOf(size), levels, [=] { return cumsum(*x, axis); });
  case 1: {
    bool isLargest = c.chance(50);
    return make(x.shape, type, x.most, levels, [=] { return isLargest ? cummax(*x, axis) : cummin(*x, axis); });
  }
  case 2:
    return make(x.shape, i32, 1, levels, [=] { return cumprod(cast(where(*x > 0, 1, -1), i32), axis); });
  default:
    // Factors of 1 and -1 keep it exact.
    return make(x.shape, type, x.most * countOf(size), levels,
                [=] { return linear_recurrence(cast(where(*x > 0, 1, -1), type), cast(*x, type), axis); });
  }
}

Size Generator::anyDepth(Choices c, const Sizes &shape) {
  int64_t most =
      room() * std::max<int64_t>(std::min(shape.back().value, shape.rbegin()[1].value), 1) / elementsOf(shape);
  if (c.chance(25))
    return sized(std::clamp<int64_t>(c.pick({32, 48, 64, 100, 128, 160, 272}), 1, 2 * most + 1), c.chance(50));
  return anySize(c.fork(), most);
}

Value Generator::product(Choices c, Choices first, const Want &want) {
  constexpr std::pair<DType, DType> pairs[] = {
      {f32, f32},    {bf16, bf16},     {f16, f16},       {i8, i8}, {f8e4m3, f8e4m3}, {f8e5m2, f8e5m2}, {bf16, i4},
      {f16, f4e2m1}, {f8e4m3, f4e2m1}, {f8e4m3, f8e5m2}, {i8, i4}, {u8, f16},        {f4e2m1, f4e2m1}, {f32, i8}};
  auto [left, right] = pairs[c.weighted({4, 12, 4, 3, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1})];
  MatmulOptions options{c.chance(20), c.chance(50), c.chance(20)};
  Size depth = anyDepth(c.fork(), want.shape), rows = want.shape.rbegin()[1], columns = want.shape.back();
  Sizes batch(want.shape.begin(), want.shape.end() - 2),
      otherBatch = batch.empty() ? batch : broadcastable(c.fork(), batch);
  Value a = tile(first, {matrix(batch, rows, depth, options.a_trans), left, c.chance(50) ? want.depth : 0});
  Choices second = c.fork();
  Value b = tile(second, {matrix(otherBatch, depth, columns, options.b_trans), right, c.chance(25) ? want.depth : 0});

  bool isFp8 = is_float(left) && bit_width(left) == 8;
  double each = isFp8 ? kFp8Operand : options.tf32 ? 1024 : kExactSum, both = kExactSum / countOf(depth);
  b = limit(c.fork(), b, std::min(each, std::max(std::sqrt(both), both / a.most)));
  a = limit(c.fork(), a, std::min(each, both / b.most));

  std::vector<int> levels(a.levels.begin(), a.levels.end() - 2);
  for (int &level : levels)
    level = std::max(level, std::ranges::max(b.levels));
  levels.insert(levels.end(), {a.levels.rbegin()[!options.a_trans], b.levels.rbegin()[options.b_trans]});
  DType type = is_float(left) || is_float(right) ? f32 : i32;
  return make(want.shape, type, a.most * b.most * countOf(depth), levels,
              [=] { return matmul(*a, *b, type, options); });
}

Value Generator::gatedProduct(Choices c, Choices first, const Want &want) {
  DType type = c.pick({bf16, f16, f8e4m3, f32});
  Size depth = anyDepth(c.fork(), want.shape);
  MatmulOptions options{.b_trans = c.chance(50)};
  auto operand = [&](Choices own, const Sizes &shape) { return limit(own, tile(own.fork(), {shape, type, 0}), 4); };
  Value rows = operand(first, {want.shape[0], depth});
  Value gate = operand(c.fork(), matrix({}, depth, want.shape[1], options.b_trans));
  Value up = operand(c.fork(), matrix({}, depth, want.shape[1], options.b_trans));
  int columns = std::max(gate.levels[!options.b_trans], up.levels[!options.b_trans]);
  return make(want.shape, f32, 32 * countOf(depth), {rows.levels[0], columns}, [=] {
    Tile gated = max(matmul(*rows, *gate, f32, options), 0);
    return gated - matmul(*rows, *up, f32, options);
  });
}

Value Generator::scaledProduct(Choices c, Choices first, const Want &want) {
  MatmulOptions options{c.chance(15), !c.chance(30)};
  Size depth = anyDepth(c.fork(), want.shape);
  DType sharedScale = c.pick({f8e8m0, f8e8m0, f8e4m3, f32});
  std::vector<Value> factors;
  std::vector<std::optional<Value>> scales;
  std::vector<int> levels;
  for (int side : {0, 1}) {
    Choices own = c.fork(), elements = side == 0 ? first : own.fork();
    bool depthFirst = side == 0 ? options.a_trans : !options.b_trans;
    DType type = own.pick({f8e4m3, f8e4m3, f4e2m1, f4e2m1, f8e5m2, i8, i4, bf16, f16});
    Value x = tile(elements, {matrix({}, want.shape[side], depth, depthFirst), type, own.chance(20) ? want.depth : 0});
    factors.push_back(limit(own.fork(), x, kFp8Operand));
    levels.push_back(x.levels[depthFirst]);
    scales.emplace_back();
    if (own.chance(15))
      continue;
    DType scaleType = own.chance(10) ? own.pick({f8e8m0, f8e4m3, f32}) : sharedScale;
    Sizes shape{want.shape[side], sized(ceil_div(depth.value, scale_block(scaleType)), depth.named)};
    if (own.chance(15)) {
      Value computed = tile(own.fork(), {shape, i32, 1});
      scales.back() = combine({computed}, scaleType, 4, [=] { return cast(clamp(*computed, 1, 4), scaleType); });
    } else {
      scales.back() = viewOfNew(own.fork(), shape, scaleType, 1, 4);
    }
    levels.back() = std::max(levels.back(), scales.back()->levels[0]);
  }
  return make(want.shape, f32, 16 * factors[0].most * factors[1].most * countOf(depth), levels, [=] {
    auto scale = [&](int side) { return scales[side] ? Operand(**scales[side]) : Operand(); };
    return scaled_mm(*factors[0], *factors[1], f32, scale(0), scale(1), options);
  });
}

} // namespace tile::random
