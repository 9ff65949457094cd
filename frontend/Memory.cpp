// Reading and writing parts of tensors and tiles.
#include "dialect/Verify.h"
#include "frontend/Unsigned.h"
#include "tile/operations.h"

using namespace tilec;

namespace tile {
namespace {

/// Indices as `i64` at the given rank. A list runs along `axis`.
Value indicesFor(const Statement &s, const Operand &indices, int64_t axis, int64_t rank) {
  Value tile = tileOf(s, indices);
  if (is_float(dtypeOfValue(tile)) || (rankOf(tile) > 1 && rankOf(tile) != rank))
    s->fail("indices must be integers, of rank 1 or ", rank, ", not ", describe(tile));
  if (rankOf(tile) <= 1) {
    SmallVector<int64_t> shape(rank, 1);
    shape[axis] = rankOf(tile) ? shapeOf(tile)[0] : 1;
    tile = s.fold<ReshapeOp>(tileType(tile).clone(shape), tile);
  }
  return castTo(s, tile, i64);
}

/// With `fetches`, gives what was there before.
Value write(const Operand &tile, const Operand &indices, int64_t axis, const Offsets &offsets, const Tensor &tensor,
            bool add, ReduceKind combiner = ReduceKind::Sum, bool fetches = false) {
  Statement s(tile);
  Value target = s.read(tensor);
  DType type = dtypeOfValue(target);
  auto argument = rootOf(target).getDefiningOp<ArgumentOp>();
  std::string name = argument ? join("'", argument.getArgumentName(), "'") : "the temporary";
  if (argument && argument.getRole() == Role::Input)
    s->fail("cannot write to ", name, ", which is an input; declare it with output or inout");
  Value source = isLiteral(tile) ? tileOf(s, tile, type) : tileOf(s, tile);
  if (dtypeOfValue(source) != type)
    s->fail("cannot write ", describe(source), " to ", name, ", which is ", describe(target), "; use cast(tile, ",
            name_of(type), ")");
  if (rankOf(source) > rankOf(target))
    s->fail("cannot write ", describe(source), " to ", name, ", which has rank ", rankOf(target),
            "; squeeze or reshape the tile");
  if (combiner != ReduceKind::Sum && type != f32 && type != i32)
    s->fail("an atomic maximum or minimum takes f32 or i32, not ", name_of(type), "; use a tensor of one of those");
  if (fetches && bit_width(type) != 32)
    s->fail("an atomic addition gives the old value of f32, i32 or u32, not ", name_of(type),
            "; use a tensor of one of those");
  if (add && bit_width(type) < 16)
    s->fail("atomic addition takes f32, f16, bf16, i32, u32 or i64, not ", name_of(type), "; sum into a wider tensor");
  if (rankOf(source) == 0 && rankOf(target) > 0)
    source = raiseRank(s, source, 1);

  Value positions;
  if (!isAbsent(indices)) {
    axis = axisOf(s, axis, rankOf(source));
    positions = indicesFor(s, indices, axis, rankOf(source));
    if (!broadcastsTo(shapeOf(positions), shapeOf(source)))
      s->fail("the indices, ", describe(positions), ", do not broadcast to the tile, ", describe(source));
  }
  ArrayRef<int64_t> hint = ArrayRef(s->hints.vec).take_back(rankOf(source));
  return s
      .create<AssembleOp>(fetches ? source.getType() : Type(), source, target, offsetsOf(s, offsets, target), positions,
                          axis, add, hint.empty() ? nullptr : s->builder.getDenseI64ArrayAttr(hint), combiner)
      .getBefore();
}

/// The size for each `?` of a view; or none, if they are all the source's own.
SmallVector<Value> namedSizesOf(const Statement &s, const Shape &shape, ArrayRef<int64_t> sizes, Value source) {
  int64_t dropped = rankOf(source) - std::ssize(shape);
  auto axes = llvm::filter_to_vector(llvm::seq(std::ssize(shape)),
                                     [&](int64_t axis) { return ShapedType::isDynamic(sizes[axis]); });
  auto isWhole = [&](int64_t axis) { return isWholeAxis(s, shape[axis], source, dropped + axis); };
  if (llvm::all_of(axes, isWhole))
    return {};
  return llvm::map_to_vector<6>(
      axes, [&](int64_t axis) { return isWhole(axis) ? sizeOf(s, source, dropped + axis) : indexOf(s, shape[axis]); });
}

/// `whole` with the valid elements of `part` put in at the offsets.
Tile overwrite(const Tile &whole, const Tile &part, const Offsets &offsets) {
  Statement s(Access::variable(part));
  if (part.dtype() != whole.dtype())
    s->fail("cannot write ", describe(s.read(part)), " to a slice of ", describe(s.read(whole)), "; use cast(tile, ",
            name_of(whole.dtype()), ")");
  Tile raised = s.tile(raiseRank(s, s.read(part), whole.rank()));
  Tile moved = raised, covered = full({}, true, boolean);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    Shape line(whole.rank(), 1);
    line[axis] = whole.dim(axis);
    Tile from = iota(line, axis) - offsets[axis];
    moved = gather(moved, from, axis);
    Index start = valid_start(raised, axis);
    covered = covered && from >= start && from < start + valid_extent(raised, axis);
  }
  return where(covered, moved, whole);
}

Slice sliceOf(const Operand &source, detail::Variable target, std::initializer_list<Range> ranges) {
  Statement s(ranges.size() ? Access::variable(Access::offset(*ranges.begin())) : target);
  Shape shape;
  Offsets offsets;
  std::vector<int> dropped;
  for (const Range &range : ranges) {
    if (Access::isDropped(range) && !shape.empty())
      dropped.push_back(static_cast<int>(shape.size()));
    if (!Access::isPosition(range) || !shape.empty() || offsets.size() + 1 == ranges.size())
      shape.push_back(Access::size(range));
    offsets.push_back(Access::offset(range));
  }
  Tile part = view(source, shape, offsets);
  for (int axis : llvm::reverse(dropped))
    part = squeeze(part, axis);
  return Access::slice(part, target, offsets, dropped);
}

} // namespace

Tile view(const Operand &source, const Shape &shape, const Offsets &offsets, const Shape &valid_shape) {
  Statement s(source);
  Value from = shapedOf(s, source);
  SmallVector<Value> origin = offsetsOf(s, offsets, from), valid;
  int64_t dropped = rankOf(from) - std::ssize(shape);
  if (dropped < 0 || (shape.empty() && dropped > 0))
    s->fail("a view of ", describe(from), " cannot have ", shape.size(), " axes; it keeps the last 1 to ",
            rankOf(from));
  if (!valid_shape.empty() && valid_shape.size() != shape.size())
    s->fail("valid_shape has ", valid_shape.size(), " entries, but the view has ", shape.size(),
            " axes; `all` leaves an axis uncut");
  SmallVector<int64_t> sizes;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    sizes.push_back(viewSizeOf(s, shape[axis], from, dropped + axis));
  for (const Dim &extent : valid_shape)
    valid.push_back(isAll(extent) ? s.constant(kUnlimited) : indexOf(s, extent));
  return s.tile(s.create<ViewOp>(tileTypeOf(s, sizes, dtypeOfValue(from)), from, origin, valid,
                                 namedSizesOf(s, shape, sizes, from)));
}

void assemble(const Operand &tile, const Offsets &offsets, const Tensor &tensor) {
  write(tile, {}, 0, offsets, tensor, /*add=*/false);
}

void assemble(const Operand &tile, const Tensor &tensor) {
  Statement s(tile);
  assemble(tile, Offsets(tensor.rank(), 0), tensor);
}

void atomic_add(const Operand &tile, const Offsets &offsets, const Tensor &tensor) {
  write(tile, {}, 0, offsets, tensor, /*add=*/true);
}

void scatter(const Operand &tile, const Operand &indices, int axis, const Offsets &offsets, const Tensor &tensor) {
  Statement s(tile);
  write(tile, s.tile(tileOf(s, indices)), axis, offsets, tensor, /*add=*/false);
}

void scatter_add(const Operand &tile, const Operand &indices, int axis, const Offsets &offsets, const Tensor &tensor) {
  Statement s(tile);
  write(tile, s.tile(tileOf(s, indices)), axis, offsets, tensor, /*add=*/true);
}

Tile atomic_fetch_add(const Operand &tile, const Offsets &offsets, const Tensor &tensor) {
  Statement s(tile);
  return s.tile(write(tile, {}, 0, offsets, tensor, /*add=*/true, ReduceKind::Sum, /*fetches=*/true));
}

Tile scatter_fetch_add(const Operand &tile, const Operand &indices, int axis, const Offsets &offsets,
                       const Tensor &tensor) {
  Statement s(tile);
  return s.tile(
      write(tile, s.tile(tileOf(s, indices)), axis, offsets, tensor, /*add=*/true, ReduceKind::Sum, /*fetches=*/true));
}

void atomic_max(const Operand &tile, const Offsets &offsets, const Tensor &tensor) {
  write(tile, {}, 0, offsets, tensor, /*add=*/true, ReduceKind::Max);
}

void scatter_max(const Operand &tile, const Operand &indices, int axis, const Offsets &offsets, const Tensor &tensor) {
  Statement s(tile);
  write(tile, s.tile(tileOf(s, indices)), axis, offsets, tensor, /*add=*/true, ReduceKind::Max);
}

void atomic_min(const Operand &tile, const Offsets &offsets, const Tensor &tensor) {
  write(tile, {}, 0, offsets, tensor, /*add=*/true, ReduceKind::Min);
}

void scatter_min(const Operand &tile, const Operand &indices, int axis, const Offsets &offsets, const Tensor &tensor) {
  Statement s(tile);
  write(tile, s.tile(tileOf(s, indices)), axis, offsets, tensor, /*add=*/true, ReduceKind::Min);
}

Index read_index(const Operand &source, const Offsets &position) {
  Statement s(source);
  Value from = shapedOf(s, source);
  if (is_float(dtypeOfValue(from)))
    s->fail("read_index reads integers and booleans, not ", describe(from), "; a view of one element reads a float");
  return s.index(s.create<ReadOp>(s.type(i64), from, offsetsOf(s, position, from)));
}

Tile gather(const Operand &source, const Operand &indices, int axis) {
  Statement s(source);
  Value from = tileOf(s, source);
  int64_t along = axisOf(s, axis, rankOf(from));
  // A table of one axis is looked up by indices of any shape.
  if (int64_t rank = rankOf(tileOf(s, indices)); rankOf(from) == 1 && rank > 1) {
    SmallVector<int64_t> table(rank, 1);
    table.back() = shapeOf(from)[0];
    from = s.fold<ReshapeOp>(tileType(from).clone(table), from);
    along = rank - 1;
  }
  Value positions = indicesFor(s, indices, along, rankOf(from));
  SmallVector<int64_t> shape(shapeOf(from));
  shape[along] = 1;
  for (auto [size, other] : llvm::zip(shape, shapeOf(positions))) {
    if (!broadcastSize(size, other))
      s->fail("cannot gather from ", describe(from), " by ", describe(positions), ": along every axis but ", along,
              ", their sizes must be equal or 1");
    size = *broadcastSize(size, other);
  }
  return s.tile(s.create<GatherOp>(tileTypeOf(s, shape, dtypeOfValue(from)), from, positions, along));
}

Tile gather_in_l1(const Operand &src, const Operand &indices, const Operand &page_table, const Index &block_size,
                  const Dim &size, GatherOptions options) {
  Statement s(src);
  auto rowOf = [&](const Operand &list, StringRef name) {
    Value row = tileOf(s, list);
    if (is_float(dtypeOfValue(row)) || (rankOf(row) != 1 && (rankOf(row) != 2 || shapeOf(row)[0] != 1)))
      s->fail("gather_in_l1 needs ", name, " that is one row of integers, [n] or [1, n], not ", describe(row));
    return raiseRank(s, isComputedAsSigned(dtypeOfValue(row)) ? castTo(s, row, i64) : row, 2);
  };
  Value from = shapedOf(s, src);
  if (rankOf(from) != 2)
    s->fail("gather_in_l1 needs a source of rank 2, not ", describe(from), "; reshape it to [rows, width]");
  int64_t columns = viewSizeOf(s, size, from, 1);
  if (ShapedType::isDynamic(columns) && !isWholeAxis(s, size, from, 1))
    s->fail("the size of gather_in_l1's rows must be a number or `all`; for another, pass a view of the source");
  Value rows = rowOf(indices, "a list of indices"), pages = rowOf(page_table, "a page table");
  return s.tile(s.create<GatherInL1Op>(tileTypeOf(s, {shapeOf(rows)[1], columns}, dtypeOfValue(from)), tileOf(s, src),
                                       rows, pages, s.read(block_size), options.is_b_matrix, options.is_trans));
}

Range drop(const Index &position, Site site) {
  Range range(position, site);
  Access::isDropped(range) = true;
  return range;
}

Slice Tile::operator[](std::initializer_list<Range> ranges) & { return sliceOf(*this, variable_, ranges); }
Tile Tile::operator[](std::initializer_list<Range> ranges) const & { return sliceOf(*this, variable_, ranges); }
Slice Tensor::operator[](std::initializer_list<Range> ranges) const { return sliceOf(*this, variable_, ranges); }

void Slice::operator=(const Operand &value) && {
  Statement s(value);
  Tile part = broadcast(isLiteral(value) ? s.tile(tileOf(s, value, dtype())) : value, shape());
  for (int axis : dropped_)
    part = unsqueeze(part, axis);
  Value target = s->read(target_);
  if (isTile(target))
    s->assign(target_, Access::variable(overwrite(s.tile(target), part, offsets_)));
  else
    assemble(part, offsets_, s.tensor(target));
}

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
void Slice::operator=(const Slice &value) && {
  Statement s(Access::variable(value));
  std::move(*this) = Operand(value);
}

void Slice::operator+=(const Operand &value) && {
  Statement s(value);
  std::move(*this) = Operand(*this + value);
}

void Slice::operator-=(const Operand &value) && {
  Statement s(value);
  std::move(*this) = Operand(*this - value);
}

void Slice::operator*=(const Operand &value) && {
  Statement s(value);
  std::move(*this) = Operand(*this * value);
}

void Slice::operator/=(const Operand &value) && {
  Statement s(value);
  std::move(*this) = Operand(*this / value);
}

void set_vec_tile_shapes(const std::vector<int> &shape, Site site) {
  Statement s(site);
  for (int size : shape)
    if (size <= 0)
      s->fail("set_vec_tile_shapes needs positive sizes, not ", size,
              "; give none to leave the choice to the compiler");
  s->hints.vec.assign(shape.begin(), shape.end());
}

} // namespace tile
