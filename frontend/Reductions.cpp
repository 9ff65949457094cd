// Reductions, and the scans and selections that are built from them.
#include "frontend/Values.h"
#include "tile/elementwise.h"
#include "tile/operations.h"

using namespace tilec;

namespace tile {
namespace {

constexpr int64_t kLeastIndex = std::numeric_limits<int64_t>::min();

/// The operand in the type that it is reduced in.
Tile widened(const Statement &s, const Operand &tile) {
  DType type = dtypeOfOperand(s, tile);
  return s.tile(tileOf(s, tile, is_float(type) ? f32 : type == i64 ? i64 : i32));
}

Tile reduce(ReduceKind kind, const Operand &tile, int axis) {
  Statement s(tile);
  Value source = s.read(widened(s, tile));
  int64_t along = axisOf(s, axis, rankOf(source));
  SmallVector<int64_t> shape(shapeOf(source));
  shape[along] = 1;
  return s.tile(s.create<ReduceOp>(tileType(source).clone(shape), kind, source, along, Value()));
}

/// Positions along an axis, in a tile of the given rank that is 1 along the others.
Tile positions(int rank, int axis, const Dim &size) {
  Shape shape(rank, 1);
  shape[axis] = size;
  return iota(shape, axis);
}

Tile positionOfExtreme(ReduceKind kind, const Operand &tile, int axis) {
  Statement s(tile);
  Tile x = widened(s, tile);
  axis = static_cast<int>(axisOf(s, axis, x.rank()));
  Tile hit = x == reduce(kind, x, axis);
  if (is_float(x.dtype()))
    hit = hit || x != x; // NOLINT(misc-redundant-expression): the test for NaN
  Tile first = reduce_min(where(hit, positions(x.rank(), axis, x.dim(axis)), kUnlimited), axis);
  return where(first == kUnlimited, -1, first);
}

// The scans have no loop, so the compiler spreads them over the device. They rely on a gather from -1 giving 0.

constexpr int kScanBlock = 128;

/// Lays the axis out twice, and sums a triangle.
Tile scanByPairs(const Tile &x, int axis) {
  Tile own = positions(x.rank() + 1, axis, x.dim(axis)), other = positions(x.rank() + 1, axis + 1, x.dim(axis));
  return x + squeeze(reduce_sum(where(other < own, unsqueeze(x, axis), 0), axis + 1), axis + 1);
}

/// Scans within each block, and then the blocks' totals.
Tile scanByBlocks(const Tile &x, int axis) {
  Tile own = positions(x.rank(), axis, x.dim(axis)), paired = unsqueeze(own, axis + 1);
  Tile other = (paired & -kScanBlock) + positions(x.rank() + 1, axis + 1, kScanBlock);
  Tile earlier = gather(unsqueeze(x, axis + 1), where(other < paired, other, -1), axis);
  Tile within = x + squeeze(reduce_sum(earlier, axis + 1), axis + 1);
  Tile ends = positions(x.rank(), axis, ceil_div(x.dim(axis), kScanBlock)) * kScanBlock - 1;
  return within + gather(scanByPairs(gather(within, ends, axis), axis), own / kScanBlock, axis);
}

/// Each round adds the partial sum from twice as far back. It is slower, but needs no axis to spare.
Tile scanByDoubling(Tile x, int axis, int64_t mostElements) {
  for (int64_t reach = 1; reach < mostElements; reach *= 2)
    x += gather(x, positions(x.rank(), axis, x.dim(axis)) - reach, axis);
  return x;
}

/// Turns the bits of an f32 into an i32 that has the same order, and back.
Tile flipNegatives(const Tile &bits) { return bits ^ (bits >> 31 & std::numeric_limits<int32_t>::max()); }

} // namespace

Tile reduce_sum(const Operand &tile, int axis) { return reduce(ReduceKind::Sum, tile, axis); }
Tile reduce_max(const Operand &tile, int axis) { return reduce(ReduceKind::Max, tile, axis); }
Tile reduce_min(const Operand &tile, int axis) { return reduce(ReduceKind::Min, tile, axis); }
Tile argmax(const Operand &tile, int axis) { return positionOfExtreme(ReduceKind::Max, tile, axis); }
Tile argmin(const Operand &tile, int axis) { return positionOfExtreme(ReduceKind::Min, tile, axis); }

Tile cumsum(const Operand &tile, int axis) {
  Statement s(tile);
  Tile x = widened(s, tile);
  axis = static_cast<int>(axisOf(s, axis, x.rank()));
  int64_t size = shapeOf(s.read(x))[axis];
  if (x.rank() == kMaxTileRank)
    return scanByDoubling(x, axis, ShapedType::isStatic(size) ? size : int64_t{1} << 40);
  return ShapedType::isStatic(size) && size <= kScanBlock ? scanByPairs(x, axis) : scanByBlocks(x, axis);
}

// Each element gets a distinct key: its value above, its position reversed below. A round then picks the largest key
// under the last one, so the input is only ever read.
TopK top_k(const Operand &tile, int k, int axis) {
  Statement s(tile);
  DType type = dtypeOfOperand(s, tile);
  Tile x = widened(s, tile);
  axis = static_cast<int>(axisOf(s, axis, x.rank()));
  if (type == i64)
    s->fail("top_k takes floats, and integers of up to 32 bits, not i64; cast it first");
  if (k < 1)
    s->fail("top_k needs a positive k, not ", k);

  constexpr int64_t kLow = 0xFFFFFFFF, kNan = 0x7FC00000;
  // NOLINTNEXTLINE(misc-redundant-expression): the test for NaN
  Tile order = is_float(type) ? where(x != x, kNan, where(x == 0, 0, flipNegatives(bitcast(x, i32)))) : x;
  Tile keys = cast(order, i64) << 32 | (kLow - positions(x.rank(), axis, x.dim(axis)));

  Tile rank = positions(x.rank(), axis, k), last = reduce_max(keys, axis);
  Tile best = where(rank == 0, last, kLeastIndex);
  auto pick = [&](const Index &round) {
    last = reduce_max(where(keys < last, keys, kLeastIndex), axis);
    best = where(rank == round, last, best);
  };
  constexpr int kMostUnrolled = 8;
  if (k > kMostUnrolled)
    for (Index round : loop(1, k))
      pick(round);
  else
    for (int round = 1; round < k; ++round)
      pick(round);

  Shape whole(x.rank(), all), valid = whole;
  valid[axis] = valid_extent(x, axis);
  best = view(best, whole, Offsets(x.rank(), 0), valid);
  Tile values = cast(best >> 32, i32);
  return {cast(is_float(type) ? bitcast(flipNegatives(values), f32) : values, type), kLow - (best & kLow)};
}

} // namespace tile
