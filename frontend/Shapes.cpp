// Making tiles, and changing their shapes.
#include "dialect/Verify.h"
#include "frontend/Values.h"
#include "tile/elementwise.h"
#include "tile/operations.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace tilec;

namespace tile {
namespace {

bool isInferred(const Dim &dim) { return Access::kind(dim) == Access::DimKind::number && Access::number(dim) == -1; }

/// Replaces a size of -1 with what the others leave of the source's elements.
Shape inferSize(const Statement &s, Shape shape, Value source) {
  auto inferred = llvm::find_if(shape, isInferred);
  if (inferred == shape.end())
    return shape;
  Index elements = 1, others = 1;
  for (int64_t axis = 0; axis < rankOf(source); ++axis)
    elements *= s.index(sizeOf(s, source, axis));
  for (const Dim &dim : shape)
    if (&dim != &*inferred)
      others *= s.index(indexOf(s, dim));
  *inferred = elements / others;
  return shape;
}

SmallVector<int64_t> withoutUnitAxes(ArrayRef<int64_t> shape) {
  return llvm::filter_to_vector(shape, [](int64_t size) { return size != 1; });
}

/// A shape that is 1 everywhere but along `axis`.
Shape lineShape(int rank, int axis, const Dim &size) {
  Shape shape(rank, 1);
  shape[axis] = size;
  return shape;
}

/// The tile, valid only from `start` up to `end` along an axis.
Tile cut(const Tile &tile, int axis, const Index &start, const Index &end) {
  Shape whole(tile.rank(), all), valid = whole;
  Offsets offsets(tile.rank(), 0);
  offsets[axis] = -start;
  valid[axis] = end;
  Tile window = view(full(lineShape(tile.rank(), axis, tile.dim(axis)), true, boolean), whole, offsets, valid);
  return where(window, tile, tile);
}

Index validEnd(const Tile &tile, int axis) { return valid_start(tile, axis) + valid_extent(tile, axis); }

} // namespace

Tile full(const Shape &shape, const Operand &value, DType type) {
  Statement s(value);
  if (!isLiteral(value))
    return broadcast(cast(value, type), shape);
  Sizes sizes = tileSizesOf(s, shape);
  return s.tile(s.create<FullOp>(tileTypeOf(s, sizes.shape, type), literalAttr(s, value, type), sizes.dynamic));
}

Tile iota(const Shape &shape, int axis, DType type, Site site) {
  Statement s(site);
  Sizes sizes = tileSizesOf(s, shape);
  Value positions =
      s.create<IotaOp>(tileTypeOf(s, sizes.shape, i64), axisOf(s, axis, std::ssize(shape)), sizes.dynamic);
  return s.tile(castTo(s, positions, type));
}

Tile fill_padding(const Operand &tile, const Operand &value) {
  Statement s(tile);
  if (!isLiteral(value))
    s->fail("fill_padding needs a plain number; for another value, fill with 0 and then use where");
  Value source = tileOf(s, tile);
  return s.tile(s.create<FillPaddingOp>(source.getType(), source, literalAttr(s, value, dtypeOfValue(source))));
}

Index valid_extent(const Operand &tile, int axis) {
  Statement s(tile);
  Value source = tileOf(s, tile);
  return s.index(s.create<ExtentOp>(s.type(i64), source, axisOf(s, axis, rankOf(source)), /*valid=*/true));
}

Index valid_start(const Operand &tile, int axis) {
  Statement s(tile);
  Value source = tileOf(s, tile);
  return s.index(
      s.create<ExtentOp>(s.type(i64), source, axisOf(s, axis, rankOf(source)), /*valid=*/false, /*start=*/true));
}

Tile reshape(const Tile &tile, const Shape &shape, Site site) {
  Statement s(site);
  Value source = s.read(tile);
  RankedTensorType from = tileType(source);
  if (shape.empty() && from.getRank() > 0)
    s->fail("cannot reshape ", describe(source), " to rank 0; a tile of shape [1] broadcasts as well");
  Sizes sizes = tileSizesOf(s, inferSize(s, shape, source));
  RankedTensorType to = tileTypeOf(s, sizes.shape, dtypeOfValue(source));
  Value result = s.create<ReshapeOp>(to, source);
  if (from.hasStaticShape() && to.hasStaticShape() && from.getNumElements() != to.getNumElements())
    s->fail("cannot reshape ", describe(source), " to ", describe(result), ": they have ", from.getNumElements(),
            " and ", to.getNumElements(), " elements");
  if (from.hasStaticShape() && to.hasStaticShape())
    return s.tile(result);
  if (withoutUnitAxes(from.getShape()) != withoutUnitAxes(to.getShape()) || from.getNumDynamicDims() > 1)
    s->fail("cannot reshape ", describe(source), " to ", describe(result),
            ", since a size is bound at launch; use unsqueeze and squeeze, or reshape the tensor and then view it");
  // The result takes its `?` from the source, so a size that was named for it must be required to agree.
  return llvm::any_of(shape, isInferred) ? s.tile(result) : broadcast(s.tile(result), shape);
}

Tensor reshape(const Tensor &tensor, const Shape &shape, Site site) {
  Statement s(site);
  Value source = s.read(tensor);
  Sizes sizes = tensorSizesOf(s, inferSize(s, shape, source));
  auto type = GlobalType::get(s->builder.getContext(), sizes.shape, elementOf(source));
  return s.tensor(s.create<ReshapeTensorOp>(type, source, sizes.all));
}

Tile unsqueeze(const Operand &tile, int axis) {
  Statement s(tile);
  Value source = tileOf(s, tile);
  SmallVector<int64_t> shape(shapeOf(source));
  shape.insert(shape.begin() + axisOf(s, axis, rankOf(source) + 1), 1);
  return s.tile(s.create<ReshapeOp>(tileTypeOf(s, shape, dtypeOfValue(source)), source));
}

Tile squeeze(const Operand &tile, int axis) {
  Statement s(tile);
  Value source = tileOf(s, tile);
  SmallVector<int64_t> shape(shapeOf(source));
  auto *gone = shape.begin() + axisOf(s, axis, rankOf(source));
  if (*gone != 1 || shape.size() == 1)
    s->fail("cannot squeeze axis ", axis, " of ", describe(source), ": it must have size 1, and leave another");
  shape.erase(gone);
  return s.tile(s.create<ReshapeOp>(tileType(source).clone(shape), source));
}

Tile transpose(const Operand &tile, const std::vector<int> &order) {
  Statement s(tile);
  Value source = tileOf(s, tile);
  int64_t rank = rankOf(source);
  auto axes = llvm::map_to_vector(order, [&](int axis) { return axisOf(s, axis, rank); });
  if (order.empty()) {
    axes = llvm::to_vector(llvm::seq(rank));
    std::swap(axes[axisOf(s, -2, rank)], axes.back());
  }
  if (std::ssize(axes) != rank || !isPermutationVector(axes))
    s->fail("transpose needs an order that names each of the ", rank, " axes of ", describe(source), " once");
  return s.tile(s.create<TransposeOp>(tileType(source).clone(applyPermutation(shapeOf(source), axes)), source, axes));
}

Tile broadcast(const Operand &tile, const Shape &shape) {
  Statement s(tile);
  Value source = tileOf(s, tile);
  Sizes sizes = tileSizesOf(s, shape);
  if (rankOf(source) > std::ssize(shape) ||
      !broadcastsTo(shapeOf(source), ArrayRef(sizes.shape).take_back(rankOf(source))))
    s->fail("cannot broadcast ", describe(source), " to ", describe(sizes.shape),
            ": from the last axis back, each size must be the same or 1");
  // tile.broadcast is for static sizes. Any other pointwise op repeats along a `?`, and requires the sizes to agree.
  if (!sizes.dynamic.empty() || !tileType(source).hasStaticShape())
    return where(full(shape, true, boolean), s.tile(source), s.tile(source));
  if (rankOf(source) > 0)
    source = raiseRank(s, source, std::ssize(shape));
  return s.tile(s.fold<BroadcastOp>(tileTypeOf(s, sizes.shape, dtypeOfValue(source)), source));
}

Tile concat(const Operand &first, const Operand &second, int axis) {
  Statement s(first);
  Tile a = s.tile(tileOf(s, first)), b = s.tile(tileOf(s, second));
  axis = static_cast<int>(axisOf(s, axis, a.rank()));
  bool fits = a.rank() == b.rank() && a.dtype() == b.dtype();
  for (int other = 0; fits && other < a.rank(); ++other)
    fits = other == axis || mayAgree(shapeOf(s.read(a))[other], shapeOf(s.read(b))[other]);
  if (!fits)
    s->fail("cannot concat ", describe(s.read(a)), " and ", describe(s.read(b)),
            ": they need one type, and the same sizes along every axis but ", axis);
  Index middle = a.dim(axis), firstEnd = validEnd(a, axis);
  Tile position = iota(lineShape(a.rank(), axis, middle + b.dim(axis)), axis);
  Tile joined = where(position < middle, gather(a, position, axis), gather(b, position - middle, axis));
  return cut(joined, axis, valid_start(a, axis),
             firstEnd + select(firstEnd == middle && valid_start(b, axis) == 0, valid_extent(b, axis), 0));
}

Tile pack_4bit(const Operand &tile) {
  Statement s(tile);
  Tile values = s.tile(tileOf(s, tile));
  if (bit_width(values.dtype()) != 4 || values.rank() == 0)
    s->fail("pack_4bit needs a tile of i4 or f4e2m1, not ", describe(s.read(values)), "; cast it first");
  int last = values.rank() - 1;
  Tile codes = cast(bitcast(values, i4), i32) & 15;
  Tile even = iota(lineShape(values.rank(), last, ceil_div(values.dim(last), 2)), last) * 2;
  Tile bytes = gather(codes, even, last) | gather(codes, even + 1, last) << 4;
  return cut(cast(bytes, u8), last, valid_start(values, last) / 2, ceil_div(validEnd(values, last), 2));
}

Tile unpack_4bit(const Operand &bytes, DType type) {
  Statement s(bytes);
  Tile source = s.tile(tileOf(s, bytes));
  if (source.dtype() != u8 || source.rank() == 0 || (bit_width(type) != 4 && type != u8))
    s->fail("unpack_4bit turns a tile of u8 into i4, f4e2m1 or u8, not ", describe(s.read(source)), " into ",
            name_of(type));
  int last = source.rank() - 1;
  Tile position = iota(lineShape(source.rank(), last, source.dim(last) * 2), last);
  Tile pairs = cast(gather(source, position >> 1, last), i32);
  Tile codes = cut(pairs >> (cast(position & 1, i32) << 2) & 15, last, valid_start(source, last) * 2,
                   validEnd(source, last) * 2);
  // A cast saturates, so the code is given its sign first.
  return type == u8 ? cast(codes, u8) : bitcast(cast((codes ^ 8) - 8, i4), type);
}

} // namespace tile
