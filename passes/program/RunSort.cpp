// A sort whose comparisons are made on chip, a **run** of some thousand keys at a time.
//
// A line that is no longer than a run is sorted where it is, and fuses with its neighbours. In a longer one, each pass
// merges pairs of sorted lists. A binary search for each run of the result finds how many of the keys before it come
// from the first list (the merge path). The run is then a piece of that list followed by a reversed piece of the
// second, which the last stage of a bitonic sort puts in order.
//
// If few keys are wanted, each run instead keeps its first few, and those are sorted again.
#include "passes/program/Lines.h"
#include "passes/program/Sorts.h"

namespace tilec {
namespace {

/// A search is a chain of loads, so few in a block keep it short.
constexpr int64_t kSearchesOfTile = 64;

class RunSort : Lines {
public:
  RunSort(IndexBuilder &indices, ArgsortOp op, const Box &box, int64_t run) : Lines(indices, op, box), run(run) {}

  Value emit() {
    Value keys = op.getKeys();
    while (longestSize() > run && longestRun <= run / 4)
      keys = firstOfEachRun(keys);
    run = std::min(run, static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(longestSize(), 1))));
    Value sorted = SortRunsOp::create(b, keys, axis, run, length);
    if (longestSize() <= run && sorted.getType() == op.getType())
      return sorted;

    setSize(longestSize() <= run ? keptOf(size, run) : size);
    SmallVector<Access, 2> buffers{allocate(b.getI64Type())};
    narrowed(buffers[0], indices.min(length, sizes[axis]), nullptr).store(b, b.getLoc(), sorted);
    if (longestSize() > run)
      buffers.push_back(allocate(b.getI64Type()));
    auto pass = [&](int64_t list, bool fillsSecond, Value isNeeded) {
      merge(buffers[!fillsSecond], buffers[fillsSecond], list, isNeeded);
    };
    return mergeInPasses(run, 2, pass, [&](bool second) { return buffers[second]; });
  }

private:
  Value firstOfEachRun(Value keys) {
    using enum BinaryKind;
    Value sorted = SortRunsOp::create(b, keys, axis, run, length);
    Value own = positionsAlongAxis(), rank = apply(And, own, number(run - 1));
    Value places = apply(Add, apply(Mul, apply(Shr, own, number(llvm::Log2_64(run))), number(longestRun)), rank);
    places = where(compare(Relation::Lt, rank, number(longestRun)), places, number(-1));
    length = keptOf(length, run);
    setSize(size = keptOf(size, run));
    Access kept = allocate(b.getI64Type());
    narrowed(kept, length, places).store(b, b.getLoc(), sorted);
    return load(kept, length);
  }

  /// Past the end of a line, all keys are the largest.
  Value keysAt(const Access &keys, Value places) {
    return where(compare(Relation::Lt, places, splat(length)), load(keys, length, places), number(INT64_MAX));
  }

  /// For the start of each run, and for the end of the last.
  Access findSplits(const Access &from, int64_t list, Value count) {
    using enum BinaryKind;
    setSize(count);
    Value own = apply(Mul, positionsAlongAxis(), number(run)), first = apply(And, own, number(-2 * list));
    Value before = apply(Sub, own, first), most = apply(Min, before, number(list));
    Value least = apply(Max, apply(Sub, before, number(list)), number(0));
    Value taken = repeat(0, llvm::Log2_64(list) + 1, least, [&](Value round, Value sofar) {
      Value next = apply(Add, sofar, apply(Shr, number(list), round));
      Value last = keysAt(from, apply(Add, apply(Add, first, next), number(-1)));
      Value rival = keysAt(from, apply(Sub, apply(Add, own, number(list)), next));
      return where(apply(And, compare(Relation::Le, next, most), compare(Relation::Le, last, rival)), next, sofar);
    });
    Access splits = allocate(b.getI64Type());
    splits.store(b, b.getLoc(), taken).setHint(hardwareTile(kSearchesOfTile));
    return splits;
  }

  void merge(const Access &from, const Access &to, int64_t list, Value isNeeded) {
    using enum BinaryKind;
    Value runs = indices.mul(indices.divide(Division::Ceil, size, indices.constant(run)), isNeeded);
    Access splits = findSplits(from, list, indices.add(runs, isNeeded));
    splits.repeats[axis] = run;
    setSize(indices.mul(runs, indices.constant(run)));
    Value begin = load(splits, runs);
    splits.offsets[axis] = indices.constant(1);
    Value own = positionsAlongAxis(), rank = apply(And, own, number(run - 1));
    Value first = apply(And, own, number(-2 * list)), after = apply(Add, apply(And, own, number(-run)), number(run));
    Value endsPair = compare(Relation::Eq, apply(Sub, after, first), number(2 * list));
    Value end = where(endsPair, number(list), load(splits, runs));
    // The second list is read backwards, from the last key that the run takes of it.
    Value inFirst = apply(Add, begin, rank);
    Value inSecond = apply(Sub, apply(Add, after, number(list - 1)), inFirst);
    Value places = where(compare(Relation::Lt, inFirst, end), apply(Add, first, inFirst), inSecond);
    Value merged = SortRunsOp::create(b, keysAt(from, places), axis, run, nullptr, /*bitonic=*/true);
    narrowed(to, indices.mul(length, isNeeded), nullptr).store(b, b.getLoc(), merged);
  }

  int64_t run;
};

} // namespace

Value emitRunSort(IndexBuilder &indices, ArgsortOp op, const Box &box, int64_t run) {
  return RunSort(indices, op, box, run).emit();
}

} // namespace tilec
