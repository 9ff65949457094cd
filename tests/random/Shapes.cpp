// Random operations that move elements.
#include "tests/random/Generator.h"

#include <algorithm>
#include <numeric>

namespace tile::random {

Value Generator::cutFrom(Choices c, const Value &x, const Sizes &shape) {
  Memory source{{}, x.shape};
  Window window = windowIn(c, source, shape);
  // A view of a carried tile may shrink from iteration to iteration, wherever its offsets come from.
  return make(shape, x.type, x.most, std::vector(shape.size(), scope.level), [=] {
    Shape sizes;
    for (Size size : shape)
      sizes.push_back(size.named ? Dim(all) : Dim(size.value));
    return view(*x, sizes, offsetsOf(window.offsets));
  });
}

Value Generator::part(Choices c, Choices first, const Want &want) {
  Sizes larger = want.shape;
  if (Size &size = larger[c.below(std::ssize(larger))]; !size.named)
    size.value += c.chance(50) ? size.value : c.between(1, 5);
  if (larger.size() < kMaxRank && c.chance(15))
    larger.insert(larger.begin(), {2});
  return cutFrom(c.fork(), tile(first, {larger, want.type, want.depth}), want.shape);
}

Value Generator::transposition(Choices c, Choices first, const Want &want) {
  int rank = static_cast<int>(want.shape.size());
  std::vector<int> order(rank), levels(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 1], order[rank - 2]);
  std::swap(order[0], order[rank > 2 ? c.below(rank) : 0]);
  Sizes shape(rank);
  for (int axis = 0; axis < rank; ++axis)
    shape[order[axis]] = want.shape[axis];
  Value x = tile(first, {shape, want.type, want.depth});
  for (int axis = 0; axis < rank; ++axis)
    levels[axis] = x.levels[order[axis]];
  return make(want.shape, x.type, x.most, levels, [=] { return transpose(*x, order); });
}

Value Generator::reshaping(Choices c, Choices first, const Want &want) {
  Sizes shape = want.shape;
  int rank = static_cast<int>(shape.size()), axis = static_cast<int>(c.below(rank));
  std::vector levels(rank, scope.level);
  if (!isStatic(shape) || c.chance(25)) {
    bool adds = shape[axis] == kUnit && rank > 1;
    if (!adds && rank == kMaxRank)
      return tile(first, want);
    adds ? shape.erase(shape.begin() + axis) : shape.insert(shape.begin() + axis, kUnit);
    Value x = tile(first, {shape, want.type, want.depth});
    return make(want.shape, x.type, x.most, levels, [=] { return adds ? unsqueeze(*x, axis) : squeeze(*x, axis); });
  }
  if (int64_t factor = c.pick({2, 4, 3}); shape[axis].value % factor == 0 && rank < kMaxRank && c.chance(50)) {
    shape[axis].value /= factor;
    shape.insert(shape.begin() + axis + c.below(2), {factor});
  } else if (axis > 0 && c.chance(60)) {
    shape[axis - 1].value *= shape[axis].value;
    shape.erase(shape.begin() + axis);
  } else {
    std::ranges::rotate(shape, shape.begin() + 1);
  }
  Value x = tile(first, {shape, want.type, want.depth});
  return make(want.shape, x.type, x.most, levels, [=] { return reshape(*x, shapeOf(want.shape)); });
}

Value Generator::joining(Choices c, Choices first, const Want &want) {
  int rank = static_cast<int>(want.shape.size()), axis = static_cast<int>(c.below(rank));
  Size whole = want.shape[axis];
  if (whole.value < 2)
    return tile(first, want);
  Want left = want, right = want;
  left.shape[axis] = sized(c.between(1, whole.value - 1), whole.named);
  right.shape[axis] = {whole.value - left.shape[axis].value};
  std::vector levels(rank, scope.level);
  if (rank == 2 && isStatic(want.shape) && c.chance(40)) {
    Value a = tile(first, want), b = tile(c.fork(), right);
    Position at = offsetUpTo(c.fork(), left.shape[axis].value);
    return make(want.shape, a.type, std::max(a.most, b.most), levels, [=] {
      Tile result = *a;
      Range range(*at, b.shape[axis].value);
      result[{axis == 0 ? range : Range(all), axis == 1 ? range : Range(all)}] = *b;
      return result;
    });
  }
  Value a = tile(first, left), b = tile(c.fork(), right);
  return make(want.shape, a.type, std::max(a.most, b.most), levels, [=] { return concat(*a, *b, axis); });
}

Value Generator::packing(Choices c, Choices first, const Want &want) {
  Sizes shape = want.shape;
  Size last = shape.back();
  std::vector levels(shape.size(), scope.level);
  if (last.value == 0)
    return tile(first, want);
  if (c.chance(30)) {
    bool splits = last.value % 4 == 0 && c.chance(50);
    shape.back() = sized(splits ? last.value / 4 : last.value * 4, last.named);
    Value x = tile(first, {shape, splits ? i32 : u8, want.depth});
    return make(want.shape, splits ? u8 : i32, splits ? 255 : INFINITY, levels,
                [=] { return bitcast(*x, splits ? u8 : i32); });
  }
  if (last.value % 2 == 0 && c.chance(60)) {
    shape.back() = sized(last.value / 2, last.named);
    Value bytes = viewOfNew(first, shape, u8, 0, 255);
    DType type = c.pick({i4, u8});
    return make(want.shape, type, 15, levels, [=] { return unpack_4bit(*bytes, type); });
  }
  shape.back() = sized(2 * last.value - c.below(2), last.named);
  Value x = tile(first, {shape, i4, want.depth});
  return make(want.shape, u8, 255, levels, [=] { return pack_4bit(*x); });
}

Value Generator::gathering(Choices c, Choices first, const Want &want) {
  int rank = static_cast<int>(want.shape.size()), axis = static_cast<int>(c.below(rank));
  Want source = want;
  source.shape[axis] = kUnit;
  source.shape[axis] = anySize(c.fork(), 2 * room() / elementsOf(source.shape));
  Value x = tile(first, source);
  Sizes shape{want.shape[axis]};
  if (c.chance(40)) {
    shape = broadcastable(c.fork(), want.shape);
    shape.insert(shape.begin(), rank - shape.size(), kUnit);
    shape[axis] = want.shape[axis];
  }
  Value indices = indicesBelow(c.fork(), shape, source.shape[axis].value);
  int level = std::max(std::ranges::max(x.levels), std::ranges::max(indices.levels));
  return make(want.shape, x.type, x.most, std::vector(rank, level), [=] { return gather(*x, *indices, axis); });
}

Value Generator::pagedGathering(Choices c, Choices first, const Want &want) {
  int64_t block = c.pick({4, 1, 3, 16}), pages = c.between(2, 4);
  Size width = want.shape[1];
  Sizes shape{sized(block * pages, c.chance(50)), {width.value + (!width.named && c.chance(30) ? 8 : 0), width.named}};
  Value source = tile(first, {shape, want.type, elementsOf(shape) <= room() && c.chance(15) ? 1 : 0});
  Value table = indicesBelow(c.fork(), {kUnit, sized(pages, c.chance(50))}, pages);
  Value indices = indicesBelow(c.fork(), {kUnit, want.shape[0]}, block * pages);
  bool atRunTime = c.chance(30);
  std::string name = "block" + std::to_string(program.scalars.size());
  if (atRunTime)
    program.scalars[name] = block;
  GatherOptions options{c.chance(50), c.chance(50)};
  return make(want.shape, source.type, source.most, {std::ranges::max(indices.levels), source.levels[1]}, [=] {
    return gather_in_l1(*source, *indices, *table, atRunTime ? scalar_index(name) : Index(block),
                        width.named ? Dim(all) : Dim(width.value), options);
  });
}

} // namespace tile::random
