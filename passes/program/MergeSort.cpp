// A stable merge sort in which no element waits for another.
//
// Each pass merges groups of neighbouring sorted **runs**. An element's place in the merged run is its place in its
// own, plus how many elements of each other run come before it, which a binary search finds. It is scattered there with
// its first position. So a pass is gathers and element-wise work, which is spread over the device as any other is, and
// the passes go back and forth between two buffers.
//
// If only the first k are wanted, each run keeps only its first k. The passes then shrink, and the work is n log k.
// A long line is first dealt into **groups**. Its first k lie in the k groups whose own first are the least, so only
// those are sorted.
//
// There is a pass for the longest axis that the size may have. Those that a launch does not need have no elements.
#include "passes/program/MergeSort.h"

#include "passes/analysis/IndexRange.h"
#include "passes/analysis/Memory.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {
namespace {

/// How many runs are merged at once. Searching a run of one element is cheaper than another pass.
constexpr int64_t kFirstWays = 16, kWays = 4;
/// Each element of a pass keeps several 64-bit numbers in registers.
constexpr int64_t kTileElements = 1024;
constexpr int64_t kGroupSize = 32, kMostGroupsKept = 256;

class MergeSort {
public:
  MergeSort(IndexBuilder &indices, ArgsortOp op, const Box &box)
      : indices(indices), b(op.getLoc(), op), op(op), box(box), axis(static_cast<int64_t>(op.getAxis())),
        sizes(allSizesOf(indices, op.getKeys())), size(sizes[axis]),
        length(indices.max(indices.sub(box[axis].end, box[axis].start), indices.constant(0))) {
    if (int64_t wanted = shapeOf(op)[axis]; ShapedType::isStatic(wanted))
      longestRun = static_cast<int64_t>(llvm::PowerOf2Ceil(wanted));
  }

  std::pair<Value, Box> emit() {
    Runs source{addressable(indices, op.getKeys(), op), {}};
    advance(indices, source.keys, source.keys.axes[axis], box[axis].start);
    source.keys.starts[source.keys.axes[axis]] = nullptr;
    if (longestRun <= kMostGroupsKept && longestSize() >= 2 * kGroupSize * longestRun &&
        elementOf(op.getKeys()) == positionType() && positionType().isInteger(32))
      return sortBestGroups(source.keys);
    Value one = indices.constant(1), isInSecond = indices.constant(0);
    SmallVector<Runs, 2> buffers{allocate(kFirstWays)};
    merge(source, buffers[0], 1, kFirstWays, one);
    bool fillsSecond = true;
    for (int64_t covered = kFirstWays; covered < longestSize(); covered *= kWays, fillsSecond = !fillsSecond) {
      if (buffers.size() == 1)
        buffers.push_back(allocate(covered * kWays));
      Value isNeeded = indices.min(indices.max(indices.sub(size, indices.constant(covered)), indices.constant(0)), one);
      merge(buffers[!fillsSecond], buffers[fillsSecond], covered, kWays, isNeeded);
      isInSecond = fillsSecond ? indices.add(isInSecond, isNeeded) : indices.sub(isInSecond, isNeeded);
    }

    int64_t declared = shapeOf(op)[axis];
    setSize(ShapedType::isStatic(declared) ? indices.constant(declared) : size);
    shape = llvm::to_vector(shapeOf(op));
    Box result = box;
    result[axis] = {indices.constant(0), indices.min(length, sizes[axis])};
    Value isInFirst = indices.less(isInSecond, one);
    auto sorted = [&](const Runs &runs, Value ifFirst, Value ifSecond) {
      return load(runs.positions, indices.select(isInFirst, ifFirst, ifSecond));
    };
    Value positions = sorted(buffers[0], result[axis].end, result[axis].start);
    if (buffers.size() > 1)
      positions = where(compare(Relation::Eq, splat(isInSecond), number(0)), positions,
                        sorted(buffers[1], result[axis].start, result[axis].end));
    return {CastOp::create(b, op.getType(), positions), result};
  }

private:
  /// Sorted runs, end to end. The source has no positions, since each element is still at its own.
  struct Runs {
    Access keys, positions;
  };

  std::pair<Value, Box> sortBestGroups(const Access &keys) {
    using enum BinaryKind;
    Value count = indices.divide(Division::Ceil, size, indices.constant(kGroupSize));
    int64_t wanted = shapeOf(op)[axis];
    // With its place in the low half, each key is distinct, so the order of the groups does not matter.
    auto memberOf = [&](Value group, Value member) {
      Value places = apply(Add, group, apply(Mul, member, splat(count)));
      Value key = CastOp::create(b, places.getType(), load(keys, length, places));
      Value exists =
          apply(And, compare(Relation::Lt, group, splat(count)), compare(Relation::Lt, places, splat(length)));
      return where(exists, apply(Or, apply(Shl, key, number(32)), places), number(INT64_MAX));
    };
    auto firstOf = [&](Value tile) {
      Box whole = box;
      whole[axis] = {indices.constant(0), sizes[axis]};
      auto sort = ArgsortOp::create(b, op.getType(), tile, axis);
      Value order = emitMergeSort(indices, sort, whole).first;
      sort.erase();
      return order;
    };
    auto pick = [&](Value tile, Value available, Value places) {
      return load(addressable(indices, tile, op), available, places);
    };

    setSize(count);
    Value groups = positionsAlongAxis();
    Value least = repeat(1, kGroupSize, memberOf(groups, number(0)),
                         [&](Value member, Value sofar) { return apply(Min, sofar, memberOf(groups, member)); });
    Value best = firstOf(least), kept = indices.min(count, indices.constant(wanted));

    setSize(indices.constant(wanted * kGroupSize));
    Value own = positionsAlongAxis(), rank = apply(Div, own, number(kGroupSize));
    Value group = where(compare(Relation::Lt, rank, splat(kept)), pick(best, kept, rank), splat(count));
    Value candidates = memberOf(group, apply(Rem, own, number(kGroupSize))), order = firstOf(candidates);

    setSize(indices.constant(wanted));
    Value places = apply(And, pick(candidates, indices.constant(wanted * kGroupSize), order), number(UINT32_MAX));
    Box result = box;
    result[axis] = {indices.constant(0), indices.min(length, sizes[axis])};
    return {apply(Add, places, splat(box[axis].start)), result};
  }

  Value positionsAlongAxis() {
    return IotaOp::create(b, RankedTensorType::get(shape, b.getI64Type()), axis, dynamicSizes());
  }

  int64_t longestSize() const { return static_cast<int64_t>(std::min<Wide>(rangeOf(size).greatest, int64_t{1} << 54)); }

  /// How many of so many elements are left, once each run stands for `covered` of them.
  Value keptOf(Value count, int64_t covered) {
    if (covered <= longestRun)
      return count;
    Value each = indices.constant(covered), kept = indices.constant(longestRun);
    return indices.add(indices.mul(indices.divide(Division::Floor, count, each), kept),
                       indices.min(indices.divide(Division::Remainder, count, each), kept));
  }

  /// Sets the size along the axis of the tiles that are made next.
  void setSize(Value along) {
    sizes[axis] = along;
    shape = llvm::to_vector(shapeOf(op.getKeys()));
    int64_t constant = getConstantIntValue(along).value_or(0);
    shape[axis] = constant > 0 ? constant : ShapedType::kDynamic;
  }

  SmallVector<Value> dynamicSizes() const {
    SmallVector<Value> dynamic;
    for (auto [declared, actual] : llvm::zip(shape, sizes))
      if (ShapedType::isDynamic(declared))
        dynamic.push_back(actual);
    return dynamic;
  }

  Runs allocate(int64_t covered) {
    setSize(keptOf(size, covered));
    auto bufferOf = [&](Type element) {
      Access access = wholeOf(indices, TemporaryOp::create(b, GlobalType::get(b.getContext(), shape, element), sizes));
      // The lines that are padding are left alone.
      for (auto [other, span] : llvm::enumerate(box))
        if (static_cast<int64_t>(other) != axis) {
          access.starts[other] = span.start;
          access.extents[other] = span.end;
        }
      return access;
    };
    return {bufferOf(elementOf(op.getKeys())), bufferOf(positionType())};
  }

  Type positionType() { return b.getIntegerType(longestSize() <= int64_t{1} << 31 ? 32 : 64); }

  /// The first `count` elements of each line, or those of them at `places`.
  Access narrowed(Access access, Value count, Value places) {
    access.extents[access.axes[axis]] = count;
    if (places) {
      access.indexedAxis = std::exchange(access.axes[axis], -1);
      access.indices = places;
    }
    return access;
  }

  Value load(const Access &access, Value count, Value places = nullptr) {
    return narrowed(access, count, places).load(b, b.getLoc(), shape, dynamicSizes());
  }

  Value number(int64_t value) {
    return FullOp::create(b, RankedTensorType::get({}, b.getI64Type()), b.getI64IntegerAttr(value), ValueRange());
  }
  Value splat(Value index) {
    return SplatOp::create(b, RankedTensorType::get({}, b.getI64Type()), index, ValueRange());
  }

  /// Every tile here has rank 0 or the whole shape.
  Value apply(BinaryKind kind, Value lhs, Value rhs) {
    return BinaryOp::create(b, (shapeOf(lhs).empty() ? rhs : lhs).getType(), kind, lhs, rhs);
  }
  Value compare(Relation relation, Value lhs, Value rhs) {
    return CompareOp::create(b, tileType(lhs).clone(b.getI1Type()), relation, lhs, rhs);
  }
  Value where(Value condition, Value then, Value otherwise) {
    return WhereOp::create(b, then.getType(), condition, then, otherwise);
  }

  Value repeat(int64_t first, int64_t end, Value initial, function_ref<Value(Value, Value)> body) {
    if (end == first + 1)
      return body(number(first), initial);
    auto step = [&](OpBuilder &, Location, Value index, ValueRange carried) {
      scf::YieldOp::create(b, body(splat(index), carried[0]));
    };
    return scf::ForOp::create(b, indices.constant(first), indices.constant(end), indices.constant(1), initial, step)
        .getResult(0);
  }

  /// Each run of `from` stands for `covered` elements. `isNeeded` is 0 or 1.
  void merge(const Runs &from, const Runs &to, int64_t covered, int64_t ways, Value isNeeded) {
    using enum BinaryKind;
    int64_t run = std::min(covered, longestRun), merged = std::min(covered * ways, longestRun);
    setSize(indices.mul(keptOf(size, covered), isNeeded));
    Value count = keptOf(length, covered), keys = load(from.keys, count);
    Value own = positionsAlongAxis(), ownStart = apply(And, own, number(-run));

    Value rank = repeat(1, ways, apply(And, own, number(run - 1)), [&](Value distance, Value sofar) {
      Value start = apply(Xor, ownStart, apply(Mul, distance, number(run)));
      Value winsTies = compare(Relation::Lt, start, ownStart);
      // The steps are half of the run, a quarter, and so on down to 1, and then 1 again.
      Value end = repeat(0, llvm::Log2_64(run) + 1, start, [&](Value round, Value passed) {
        Value next = apply(Add, passed, apply(Max, apply(Shr, number(run / 2), round), number(1)));
        Value place = apply(Sub, next, number(1)), other = load(from.keys, count, place);
        Value isBefore =
            apply(Or, compare(Relation::Lt, other, keys), apply(And, winsTies, compare(Relation::Eq, other, keys)));
        return where(apply(And, isBefore, compare(Relation::Lt, place, splat(count))), next, passed);
      });
      return apply(Add, sofar, apply(Sub, end, start));
    });

    Value group = apply(Shr, own, number(llvm::Log2_64(run * ways)));
    Value isKept = apply(And, compare(Relation::Lt, rank, number(merged)), compare(Relation::Lt, own, splat(count)));
    Value places = where(isKept, apply(Add, apply(Mul, group, number(merged)), rank), number(-1));
    Value positions = from.positions.tensor ? load(from.positions, count)
                                            : CastOp::create(b, tileType(own).clone(positionType()),
                                                             apply(Add, own, splat(box[axis].start)))
                                                  .getResult();
    for (auto [access, tile] : {std::pair(&to.keys, keys), std::pair(&to.positions, positions)})
      narrowed(*access, sizesOf(access->tensor)[axis], places).store(b, b.getLoc(), tile).setHint(hardwareTile());
  }

  SmallVector<int64_t> hardwareTile() const {
    SmallVector<int64_t> tile(sizes.size());
    int64_t room = kTileElements;
    for (auto [side, whole] : llvm::reverse(llvm::zip(tile, sizes))) {
      side = static_cast<int64_t>(
          llvm::PowerOf2Ceil(static_cast<int64_t>(std::clamp<Wide>(rangeOf(whole).greatest, 1, room))));
      room /= side;
    }
    return tile;
  }

  IndexBuilder &indices;
  ImplicitLocOpBuilder b;
  ArgsortOp op;
  Box box;
  int64_t axis;
  /// Of the tiles that are being made.
  SmallVector<Value> sizes;
  SmallVector<int64_t> shape;
  /// Of the keys along the axis: all of them, and the valid ones.
  Value size, length;
  int64_t longestRun = kUnlimited;
};

} // namespace

std::pair<Value, Box> emitMergeSort(IndexBuilder &indices, ArgsortOp op, const Box &box) {
  return MergeSort(indices, op, box).emit();
}

} // namespace tilec
