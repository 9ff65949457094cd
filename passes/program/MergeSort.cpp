// A stable merge sort in which no element waits for another.
//
// Each pass merges groups of neighbouring sorted **runs**. An element's place in the merged run is its place in its
// own, plus how many elements of each other run come before it, which a binary search finds. It is scattered there with
// its first position. So a pass is gathers and element-wise work, which is spread over the device as any other is, and
// the passes go back and forth between two buffers.
//
// If only the first k are wanted, each run keeps only its first k. The passes then shrink, and the work is n log k.
#include "passes/program/Lines.h"
#include "passes/program/Sorts.h"

namespace tilec {
namespace {

/// How many runs are merged at once. Searching a run of one element is cheaper than another pass.
constexpr int64_t kFirstWays = 16, kWays = 4;
/// Each element of a pass keeps several 64-bit numbers in registers.
constexpr int64_t kTileElements = 1024;

class MergeSort : Lines {
public:
  using Lines::Lines;

  Value emit() {
    Runs source{addressable(indices, op.getKeys(), op), {}};
    advance(indices, source.keys, source.keys.axes[axis], box[axis].start);
    source.keys.starts[source.keys.axes[axis]] = nullptr;
    SmallVector<Runs, 2> buffers{allocateRuns(kFirstWays)};
    merge(source, buffers[0], 1, kFirstWays, indices.constant(1));
    auto pass = [&](int64_t covered, bool fillsSecond, Value isNeeded) {
      if (buffers.size() == 1)
        buffers.push_back(allocateRuns(covered * kWays));
      merge(buffers[!fillsSecond], buffers[fillsSecond], covered, kWays, isNeeded);
    };
    Value positions = mergeInPasses(kFirstWays, kWays, pass, [&](bool second) { return buffers[second].positions; });
    return CastOp::create(b, op.getType(), positions);
  }

private:
  /// Sorted runs, end to end. The source has no positions, since each element is still at its own.
  struct Runs {
    Access keys, positions;
  };

  Runs allocateRuns(int64_t covered) {
    setSize(keptOf(size, covered));
    return {allocate(elementOf(op.getKeys())), allocate(positionType())};
  }

  Type positionType() { return b.getIntegerType(longestSize() <= int64_t{1} << 31 ? 32 : 64); }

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
      narrowed(*access, sizesOf(access->tensor)[axis], places)
          .store(b, b.getLoc(), tile)
          .setHint(hardwareTile(kTileElements));
  }
};

} // namespace

Value emitMergeSort(IndexBuilder &indices, ArgsortOp op, const Box &box) { return MergeSort(indices, op, box).emit(); }

} // namespace tilec
