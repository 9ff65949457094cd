// Chooses how to sort.
//
// If only the first k are wanted, a long line is first dealt into **groups**. Its first k lie in the k groups whose own
// first are the least, so only those are sorted.
#include "passes/program/Sorts.h"

#include "passes/program/Lines.h"

namespace tilec {
namespace {

constexpr int64_t kGroupSize = 32, kMostGroupsKept = 256;

class Sorter : Lines {
public:
  Sorter(IndexBuilder &indices, ArgsortOp op, const Box &box, const Target &target)
      : Lines(indices, op, box), run(target.sortedRun) {}

  std::pair<Value, Box> emit() {
    bool hasRoomForPlaces = elementOf(op.getKeys()).isInteger(32) && longestSize() <= int64_t{1} << 31;
    bool hasGroups = longestRun <= kMostGroupsKept && longestSize() >= 2 * kGroupSize * longestRun;
    Value positions = hasRoomForPlaces && hasGroups ? sortBestGroups()
                      : hasRoomForPlaces && run     ? sortOnChip()
                                                    : emitMergeSort(indices, op, box);
    setSizeOfResult();
    Box result = box;
    result[axis] = {indices.constant(0), indices.min(length, sizes[axis])};
    return {positions, result};
  }

private:
  Value placesOf(Value keys) { return apply(BinaryKind::And, keys, number(UINT32_MAX)); }

  /// As many of the least of the first `count` as the op wants, in order.
  Value leastOf(Value keys, Value count) {
    Box valid = box;
    valid[axis] = {indices.constant(0), count};
    auto sort = ArgsortOp::create(b, op.getType(), keys, axis);
    Value sorted = run ? emitRunSort(indices, sort, valid, run) : emitMergeSort(indices, sort, valid);
    sort.erase();
    setSizeOfResult();
    return run ? sorted : load(addressable(indices, keys, op), count, sorted);
  }

  Value sortOnChip() {
    Value places = positionsAlongAxis(), keys = joinPlaces(op.getKeys(), places);
    SmallVector<Value> starts(box.size()), extents(box.size(), indices.unlimited());
    starts[axis] = box[axis].start;
    keys = b.createOrFold<MaskOp>(keys, extents, b.getI64IntegerAttr(INT64_MAX), starts);
    return placesOf(leastOf(keys, indices.max(box[axis].end, indices.constant(0))));
  }

  Value sortBestGroups() {
    using enum BinaryKind;
    Access keys = addressable(indices, op.getKeys(), op);
    advance(indices, keys, keys.axes[axis], box[axis].start);
    keys.starts[keys.axes[axis]] = nullptr;
    Value count = indices.divide(Division::Ceil, size, indices.constant(kGroupSize));
    int64_t wanted = shapeOf(op)[axis];
    auto memberOf = [&](Value group, Value member) {
      Value places = apply(Add, group, apply(Mul, member, splat(count)));
      Value exists =
          apply(And, compare(Relation::Lt, group, splat(count)), compare(Relation::Lt, places, splat(length)));
      return where(exists, joinPlaces(load(keys, length, places), places), number(INT64_MAX));
    };

    setSize(count);
    Value groups = positionsAlongAxis();
    Value least = repeat(1, kGroupSize, memberOf(groups, number(0)),
                         [&](Value member, Value sofar) { return apply(Min, sofar, memberOf(groups, member)); });
    Value best = apply(Rem, placesOf(leastOf(least, count)), splat(count));
    Value kept = indices.min(indices.min(count, length), indices.constant(wanted));

    setSize(indices.constant(wanted * kGroupSize));
    Value own = positionsAlongAxis(), rank = apply(Div, own, number(kGroupSize));
    Value group =
        where(compare(Relation::Lt, rank, splat(kept)), load(addressable(indices, best, op), kept, rank), splat(count));
    Value candidates = memberOf(group, apply(Rem, own, number(kGroupSize)));
    return apply(Add, placesOf(leastOf(candidates, indices.constant(wanted * kGroupSize))), splat(box[axis].start));
  }

  int64_t run;
};

} // namespace

std::pair<Value, Box> emitArgsort(IndexBuilder &indices, ArgsortOp op, const Box &box, const Target &target) {
  return Sorter(indices, op, box, target).emit();
}

} // namespace tilec
