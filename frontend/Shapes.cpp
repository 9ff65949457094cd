// Making tiles, and changing their shapes.
#include "dialect/Verify.h"
#include "frontend/AlongAxis.h"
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

/// Cuts an axis into several, of which all but the first have static sizes. A view is read again where it lies.
Tile splitAxis(const Statement &s, Tile tile, int axis, ArrayRef<Dim> sizes) {
  Index start = valid_start(tile, axis), end = validEnd(tile, axis), whole = tile.dim(axis), slice = 1;
  for (size_t more = 1; more < sizes.size(); ++more)
    tile = unsqueeze(tile, axis + 1);
  Tile position = full({}, 0, i64);
  for (int part = static_cast<int>(sizes.size()) - 1; part >= 0; --part) {
    position += positionsAlong(tile.rank(), axis + part, sizes[part]) * slice;
    if (part > 0)
      slice *= s.index(indexOf(s, sizes[part]));
  }
  requireSameSize(s, whole, s.index(indexOf(s, sizes[0])) * slice, "a reshape must keep the number of elements");
  return cut(gather(tile, position, axis), axis, ceil_div(start, slice), end / slice);
}

/// Joins an axis with the next, whose size is static, through the workspace.
Tile mergeAxes(const Tile &tile, int axis) {
  Tensor stored = temporary(tile.dtype(), tile.shape());
  assemble(tile, stored);
  Index inner = tile.dim(axis + 1), rows = valid_extent(tile, axis), columns = valid_extent(tile, axis + 1);
  Index start = valid_start(tile, axis) * inner + valid_start(tile, axis + 1);
  Shape shape = tile.shape();
  shape[axis] = tile.dim(axis) * inner;
  shape.erase(shape.begin() + axis + 1);
  Tile merged = reshape(stored, shape);
  for (int other = 0; other < tile.rank(); ++other)
    if (other != axis && other != axis + 1)
      merged = cut(merged, other - (other > axis), valid_start(tile, other), validEnd(tile, other));
  // Whole rows run on into each other; a ragged one ends the stretch.
  return cut(merged, axis, start, start + columns * select(columns == inner, rows, min(rows, 1)));
}

/// Nothing, unless the shapes differ only in one axis of a named size that is split, or that the next ones join.
std::optional<Tile> splitOrMerge(const Statement &s, const Tile &tile, const Shape &shape, ArrayRef<int64_t> to) {
  ArrayRef<int64_t> from = shapeOf(s.read(tile));
  bool splits = to.size() > from.size();
  auto [few, many] = splits ? std::pair(from, to) : std::pair(to, from);
  size_t more = many.size() - few.size();
  for (size_t axis = 0; more > 0 && axis < few.size(); ++axis) {
    if (ShapedType::isStatic(many[axis]) || few.take_front(axis + 1) != many.take_front(axis + 1) ||
        few.drop_front(axis + 1) != many.drop_front(axis + 1 + more) ||
        llvm::any_of(many.slice(axis + 1, more), ShapedType::isDynamic))
      continue;
    Tile result = splits ? splitAxis(s, tile, static_cast<int>(axis), ArrayRef(shape).slice(axis, more + 1)) : tile;
    for (size_t left = splits ? 0 : more; left > 0; --left)
      result = mergeAxes(result, static_cast<int>(axis + left - 1));
    for (auto [each, size] : llvm::enumerate(shape))
      requireSameSize(s, result.dim(static_cast<int>(each)), s.index(indexOf(s, size)),
                      "a reshape must keep the number of elements");
    return result;
  }
  return std::nullopt;
}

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
  Shape inferred = inferSize(s, shape, source);
  RankedTensorType to = tileTypeOf(s, tileSizesOf(s, inferred).shape, dtypeOfValue(source));
  bool keepsAxes = withoutUnitAxes(from.getShape()) == withoutUnitAxes(to.getShape());
  if (std::optional<Tile> result = keepsAxes ? std::nullopt : splitOrMerge(s, tile, inferred, to.getShape()))
    return *result;
  Value result = s.create<ReshapeOp>(to, source);
  if (from.hasStaticShape() && to.hasStaticShape() && from.getNumElements() != to.getNumElements())
    s->fail("cannot reshape ", describe(source), " to ", describe(result), ": they have ", from.getNumElements(),
            " and ", to.getNumElements(), " elements");
  if (from.hasStaticShape() && to.hasStaticShape())
    return s.tile(result);
  if (!keepsAxes || from.getNumDynamicDims() > 1)
    s->fail(
        "cannot reshape ", describe(source), " to ", describe(result),
        ", since a size is bound at launch; split or merge one such axis at a time, with it first, use unsqueeze and "
        "squeeze, or reshape the tensor and then view it");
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
  Tile position = positionsAlong(a.rank(), axis, middle + b.dim(axis));
  Tile joined = where(position < middle, gather(a, position, axis), gather(b, position - middle, axis));
  return cut(joined, axis, valid_start(a, axis),
             firstEnd + select(firstEnd == middle && valid_start(b, axis) == 0, valid_extent(b, axis), 0));
}

} // namespace tile
