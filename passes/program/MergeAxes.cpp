// A hardware tile is a power of two along each axis, and its threads read neighbours together only where rows are
// aligned. An image of 35 by 35 then fills under a third of its tile, and is read one element at a time. But where
// nothing tells its rows apart, it is as well one row of 1225.
//
// The **outer** and **inner** axes are the last two of dense tensors. Merging keeps every rank: the outer becomes 1.
#include "dialect/Access.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"
#include "passes/tiling/Axes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tilec {
namespace {

/// Longer rows lose little to padding.
constexpr int64_t kShortRow = 256;

class Merger {
public:
  Merger(KernelOp kernel, const Axes &axes, Axis *outer, Axis *inner)
      : axes(axes), outer(outer), inner(inner), indices(kernel) {
    kernel.walk([&](Operation *op) {
      auto isAffected = [&](Value value) { return hasEither(value); };
      if (llvm::any_of(op->getOperands(), isAffected) || llvm::any_of(op->getResults(), isAffected))
        ops.push_back(op);
    });
    llvm::copy_if(axes.tiles(), std::back_inserter(tiles), [&](Value tile) { return hasEither(tile); });
  }

  bool canMerge() {
    return llvm::all_of(tiles, [&](Value tile) { return mergedAxisOf(tile) >= 0; }) &&
           llvm::all_of(ops, [&](Operation *op) { return allows(op); });
  }

  /// Whether an element's row or column will have to be found by a division.
  bool needsPositions() {
    return llvm::any_of(
        ops, [&](Operation *op) { return isPosition(op) || (isa<MaskOp>(op) && !limitsOf(cast<MaskOp>(op)).empty()); });
  }

  void merge() {
    length = indices.mul(outer->size, inner->size);
    DenseMap<Value, SmallVector<Value>> sizes;
    for (Value tile : tiles)
      sizes[tile] = allSizesOf(indices, tile);
    for (Value tile : tiles) {
      SmallVector<int64_t> shape(shapeOf(tile));
      for (int64_t position = 0; position < std::ssize(shape); ++position)
        if (isEither(axes.at(tile, position)))
          shape[position] = 1;
      shape.back() = outer->isStatic && inner->isStatic ? outer->bound * inner->bound : ShapedType::kDynamic;
      SmallVector<Value> &own = dynamicSizes[tile];
      sizes[tile].back() = length;
      for (auto [size, value] : llvm::zip(shape, sizes[tile]))
        if (ShapedType::isDynamic(size))
          own.push_back(value);
      shapes[tile] = shape;
    }
    // The axes know tiles by their values, so nothing is erased until all is rebuilt.
    for (Operation *op : ops)
      rebuild(op);
    for (Value tile : tiles)
      tile.setType(tileType(tile).clone(shapes[tile]));
    for (auto [old, replacement] : replaced) {
      if (replacement)
        old->getResult(0).replaceAllUsesWith(replacement);
      old->erase();
    }
  }

private:
  bool isEither(Axis *axis) const { return axis == outer || axis == inner; }
  bool hasEither(Value value) const {
    return isTile(value) && llvm::any_of(axes.of(value), [&](Axis *axis) { return isEither(axis); });
  }
  bool hasBoth(Value tile) const {
    int64_t rank = std::ssize(shapeOf(tile));
    return rank >= 2 && axes.at(tile, rank - 2) == outer && axes.at(tile, rank - 1) == inner;
  }

  /// The last, if the two are in their places or have sizes of 1 there; and otherwise -1.
  int64_t mergedAxisOf(Value tile) const {
    int64_t last = std::ssize(shapeOf(tile)) - 1;
    for (int64_t position = 0; position + 1 < last; ++position)
      if (isEither(axes.at(tile, position)))
        return -1;
    if (last == 0)
      return last;
    Axis *before = axes.at(tile, last - 1), *at = axes.at(tile, last);
    return (!before || before == outer) && (!at || at == inner) ? last : -1;
  }

  bool isPosition(Operation *op) const {
    auto iota = dyn_cast<IotaOp>(op);
    return iota && isEither(axes.at(iota, iota.getAxis()));
  }

  bool takesWholeRows(const Access &access) const {
    return isZeroInteger(access.offsets.back()) && !access.starts.back() &&
           provablyAtMost(inner->size, access.extents.back());
  }

  bool allows(const Access &access, Value tile, bool isLoad) const {
    auto argument = rootOf(access.tensor).getDefiningOp<ArgumentOp>();
    int64_t last = std::ssize(access.offsets) - 1;
    if (!argument || !argument.getDense() || argument.getStorage() != Storage::Plain || !hasBoth(tile) ||
        storageBits(elementOf(tile)) < 8 || last < 1 || access.indexedAxis >= last - 1 ||
        ArrayRef(access.axes).take_back(2) != ArrayRef<int64_t>{last - 1, last} ||
        llvm::any_of(
            access.repeats, [](int64_t repeats) { return repeats > 1; }) ||
        !provablyEqual(sizesOf(access.tensor).back(), inner->size))
      return false;
    auto isOrdinary = [](Value index) {
      Interval range = rangeOf(index);
      return range.least >= -INT32_MAX && range.greatest <= INT32_MAX;
    };
    return isOrdinary(access.offsets[last - 1]) && isOrdinary(access.offsets[last]) && isOrdinary(inner->size) &&
           isOrdinary(outer->size) && isOrdinary(sizesOf(access.tensor)[last - 1]) && !access.isZeroed(last - 1) &&
           !access.isZeroed(last) && (takesWholeRows(access) || (isLoad && argument.getRole() == Role::Input));
  }

  bool isWhole(ReduceOp op) const {
    return provablyAtMost(axes.at(op.getSource(), op.getAxis())->size, op.getExtent());
  }

  /// The reduction along the other of the two that this one goes on from, or null.
  ReduceOp firstHalfOf(ReduceOp op) const {
    auto first = op.getSource().getDefiningOp<ReduceOp>();
    return first && first->hasOneUse() && first.getKind() == op.getKind() && hasBoth(first.getSource()) &&
                   isEither(axes.at(first.getSource(), first.getAxis())) &&
                   isEither(axes.at(op.getSource(), op.getAxis())) && isWhole(first) && isWhole(op)
               ? first
               : nullptr;
  }

  bool allows(Operation *op) const {
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case([&](LoadOp load) { return allows(Access(load), load, /*isLoad=*/true); })
        .Case([&](StoreOp store) { return !store.getBefore() && allows(Access(store), store.getSource(), false); })
        .Case([&](ReduceOp reduce) {
          auto next = reduce->hasOneUse() ? dyn_cast<ReduceOp>(*reduce->user_begin()) : nullptr;
          return !isEither(axes.at(reduce.getSource(), reduce.getAxis())) || firstHalfOf(reduce) ||
                 (next && firstHalfOf(next));
        })
        .Case([&](MaskOp mask) { return hasBoth(mask); })
        .Case<FullOp, SplatOp, IotaOp, ReshapeOp, scf::ForOp, scf::IfOp, scf::YieldOp>([](auto) { return true; })
        .Default([](Operation *other) { return other->hasTrait<Pointwise>(); });
  }

  void rebuild(Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (isPosition(op)) {
      Value tile = op->getResult(0);
      Axis *axis = axes.at(tile, cast<IotaOp>(op).getAxis());
      replaced.emplace_back(op, positionsAlong(b, axis, shapes[tile], dynamicSizes[tile]));
    } else if (isa<FullOp, SplatOp, IotaOp>(op)) {
      unsigned kept = isa<SplatOp>(op);
      op->setOperands(kept, op->getNumOperands() - kept, dynamicSizes[op->getResult(0)]);
    } else if (auto load = dyn_cast<LoadOp>(op)) {
      replaced.emplace_back(op, mergedAccess(Access(load)).load(b, b.getLoc(), shapes[load], dynamicSizes[load]));
    } else if (auto store = dyn_cast<StoreOp>(op)) {
      StoreOp merged = mergedAccess(Access(store)).store(b, b.getLoc(), store.getSource(), store.getAdd());
      merged->setDiscardableAttrs(store->getDiscardableAttrDictionary());
      replaced.emplace_back(op, nullptr);
    } else if (auto mask = dyn_cast<MaskOp>(op)) {
      rebuildMask(b, mask);
    } else if (auto reduce = dyn_cast<ReduceOp>(op); reduce && firstHalfOf(reduce)) {
      Value source = firstHalfOf(reduce).getSource();
      replaced.emplace_back(
          op, ReduceOp::create(b, reduce.getType(), reduce.getKind(), source, shapeOf(source).size() - 1, length));
      replaced.emplace_back(firstHalfOf(reduce), nullptr);
    }
  }

  Value splat(ImplicitLocOpBuilder &b, Value index) const {
    return SplatOp::create(b, RankedTensorType::get({}, b.getI64Type()), index, ValueRange());
  }

  Value positionsAlong(ImplicitLocOpBuilder &b, Axis *axis, ArrayRef<int64_t> shape, ValueRange sizes) const {
    auto wide = RankedTensorType::get(shape, b.getI64Type());
    Value flat = IotaOp::create(b, wide, shape.size() - 1, sizes), width = splat(b, inner->size);
    Value row = BinaryOp::create(b, wide, BinaryKind::Div, flat, width);
    if (axis == outer)
      return row;
    return BinaryOp::create(b, wide, BinaryKind::Sub, flat, BinaryOp::create(b, wide, BinaryKind::Mul, row, width));
  }

  Value mergedTensor(Value tensor) {
    Value &merged = tensors[tensor];
    if (merged)
      return merged;
    SmallVector<Value> sizes(sizesOf(tensor));
    sizes.back() = indices.mul(std::exchange(sizes[sizes.size() - 2], indices.constant(1)), sizes.back());
    auto shape =
        llvm::map_to_vector(sizes, [](Value size) { return getConstantIntValue(size).value_or(ShapedType::kDynamic); });
    Operation *last = tensor.getDefiningOp();
    for (Value size : sizes)
      if (Operation *op = size.getDefiningOp(); op->getBlock() == last->getBlock() && last->isBeforeInBlock(op))
        last = op;
    OpBuilder builder(last->getBlock(), std::next(last->getIterator()));
    return merged = ReshapeTensorOp::create(builder, tensor.getLoc(),
                                            GlobalType::get(tensor.getContext(), shape, elementOf(tensor)),
                                            rootOf(tensor), sizes);
  }

  Access mergedAccess(Access access) {
    size_t last = access.offsets.size() - 1, before = last - 1;
    auto ofRows = [&](Value rows) {
      return indices.mul(indices.min(indices.max(rows, indices.constant(0)), outer->size), inner->size);
    };
    bool isWhole = takesWholeRows(access);
    access.tensor = mergedTensor(access.tensor);
    Value offset = indices.add(indices.mul(access.offsets[before], inner->size), access.offsets[last]);
    if (isWhole) {
      access.extents[last] =
          provablyAtMost(outer->size, access.extents[before]) ? length : ofRows(access.extents[before]);
      access.starts[last] = access.starts[before] ? ofRows(access.starts[before]) : nullptr;
    } else {
      // Past the end of a row this reads the start of the next, where the original's elements are unspecified.
      access.extents[last] = indices.sub(sizesOf(access.tensor).back(), offset);
      access.starts[last] = provablyAtMost(0, offset) ? nullptr : indices.sub(indices.constant(0), offset);
    }
    access.offsets[last] = offset;
    access.offsets[before] = indices.constant(0);
    access.extents[before] = indices.constant(1);
    access.starts[before] = nullptr;
    return access;
  }

  /// The limits that a mask sets to rows and to columns.
  SmallVector<std::tuple<Relation, Axis *, Value>> limitsOf(MaskOp mask) const {
    SmallVector<std::tuple<Relation, Axis *, Value>> limits;
    SmallVector<Value> starts = mask.getStartsByAxis();
    for (auto [axis, position] : {std::pair(outer, starts.size() - 2), {inner, starts.size() - 1}}) {
      if (starts[position])
        limits.emplace_back(Relation::Ge, axis, starts[position]);
      if (!provablyAtMost(axis->size, mask.getExtents()[position]))
        limits.emplace_back(Relation::Lt, axis, mask.getExtents()[position]);
    }
    return limits;
  }

  void rebuildMask(ImplicitLocOpBuilder &b, MaskOp mask) {
    SmallVector<int64_t> shape(shapeOf(mask).size(), 1);
    shape.back() = shapes[mask].back();
    SmallVector<Value> sizes(ShapedType::isDynamic(shape.back()), length);
    auto type = RankedTensorType::get(shape, b.getI1Type());
    Value inside;
    for (auto [relation, axis, limit] : limitsOf(mask)) {
      Value within = indices.min(indices.max(limit, indices.constant(0)), axis->size);
      Value holds = CompareOp::create(b, type, relation, positionsAlong(b, axis, shape, sizes), splat(b, within));
      inside = inside ? BinaryOp::create(b, type, BinaryKind::And, inside, holds) : holds;
    }
    SmallVector<Value> starts = mask.getStartsByAxis(), extents(mask.getExtents());
    std::fill(starts.end() - 2, starts.end(), nullptr);
    std::fill(extents.end() - 2, extents.end(), indices.unlimited());
    Value tile = MaskOp::create(b, mask.getSource(), extents, mask.getValue(), starts);
    tile.setType(tileType(mask).clone(shapes[mask]));
    if (inside)
      tile =
          WhereOp::create(b, tile.getType(), inside, tile,
                          FullOp::create(b, RankedTensorType::get({}, elementOf(mask)), mask.getValue(), ValueRange()));
    replaced.emplace_back(mask, tile);
  }

  const Axes &axes;
  Axis *outer, *inner;
  IndexBuilder indices;
  SmallVector<Operation *> ops;
  SmallVector<Value> tiles;

  Value length;
  DenseMap<Value, SmallVector<int64_t>> shapes;
  DenseMap<Value, SmallVector<Value>> dynamicSizes;
  DenseMap<Value, Value> tensors;
  SmallVector<std::pair<Operation *, Value>> replaced;
};

bool mergeOnce(KernelOp kernel) {
  Axes axes(kernel);
  DenseSet<std::pair<Axis *, Axis *>> tried;
  auto merges = [&](LoadOp load) {
    int64_t rank = load.getType().getRank();
    Axis *outer = rank < 2 ? nullptr : axes.at(load, rank - 2), *inner = outer ? axes.at(load, rank - 1) : nullptr;
    if (!inner || inner == outer || !tried.insert({outer, inner}).second)
      return false;
    bool isAligned = knownDivisor(inner->size) >= 128 / storageBits(elementOf(load));
    bool isPadded = inner->bound <= kShortRow && !(inner->isStatic && llvm::isPowerOf2_64(inner->bound));
    if (isAligned && !isPadded)
      return false;
    Merger merger(kernel, axes, outer, inner);
    if (!merger.canMerge() || (merger.needsPositions() && (!isPadded || knownDivisor(inner->size) >= 16)))
      return false;
    merger.merge();
    return true;
  };
  SmallVector<LoadOp> loads;
  kernel.walk([&](LoadOp load) { loads.push_back(load); });
  return llvm::any_of(loads, merges);
}

} // namespace

LogicalResult mergeAxes(KernelOp kernel, const Target &target) {
  if (!target.tilesInRegisters)
    return success();
  while (mergeOnce(kernel))
    removeRedundancy(kernel);
  return success();
}

} // namespace tilec
