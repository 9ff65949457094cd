// A bitonic sort. Each **stage** orders the pairs of keys whose positions differ in one bit, which are in one thread,
// in two lanes of a warp, or in two warps. Level n merges lists of 2^(n-1) keys, by the stages of bits n - 1 down to 0.
//
// Every other list must fall, and its keys are complemented instead, so all stages sort upwards. The levels can then be
// a loop around one copy of each stage.
#include "codegen/gpu/SortRuns.h"

#include "codegen/gpu/Exchange.h"

namespace tilec {
namespace {

/// What holds one bit of a position: the digit of that weight in the number of a register or of a thread.
struct Carrier {
  bool isThread = false;
  int64_t weight = 1;
  auto operator<=>(const Carrier &) const = default;
};

class BitonicSort {
public:
  BitonicSort(Machine &machine, SortRunsOp op)
      : machine(machine), b(machine.b), op(op), layout(layoutOf(op)), axis(static_cast<int64_t>(op.getAxis())),
        carriers(llvm::Log2_64(op.getRun())) {
    forEachBit([&](Carrier carrier, int64_t bit) { return carriers[bit] = carrier, bit; });
  }

  Fragment merge(Fragment keys) {
    for (Carrier carrier : llvm::reverse(carriers))
      keys = stage(keys, carrier);
    return keys;
  }

  Fragment sort(const Fragment &keys) {
    // The keys start in no order, so the low bits, which have the most stages, can be those that are cheapest.
    llvm::sort(carriers);
    Layout sorted =
        forEachBit([&](Carrier carrier, int64_t) { return llvm::find(carriers, carrier) - carriers.begin(); });
    Number origin = threadCoordinates(machine, sorted)[axis];
    auto level = [&](Number top, ValueRange before) {
      Fragment lists;
      for (auto [number, key] : llvm::enumerate(before)) {
        // Whether the key's list falls at this level, differs from whether it did at the last.
        Number place = (origin + sorted.ofRegister(static_cast<int64_t>(number))[axis]) & (op.getRun() - 2);
        lists.push_back(Number(b, key) ^ (-(((place ^ (place >> 1)) >> top) & 1)).resize(64));
      }
      for (int64_t bit = std::ssize(carriers) - 1; bit >= 0; --bit) {
        auto branch = scf::IfOp::create(b, ValueRange(lists).getTypes(), top >= bit, true, true);
        b.setInsertionPointToEnd(branch.thenBlock());
        scf::YieldOp::create(b, stage(lists, carriers[bit]));
        b.setInsertionPointToEnd(branch.elseBlock());
        scf::YieldOp::create(b, lists);
        b.setInsertionPointAfter(branch);
        lists = branch.getResults();
      }
      return lists;
    };
    Fragment result = emitLoop(b, machine.i32(0), std::ssize(carriers), 1, keys, level);
    return convertSwizzled(machine, op.getType(), result, sorted, layout);
  }

private:
  /// Gives the layout in which each bit of a position within a run has become the one that `visit` gives.
  Layout forEachBit(function_ref<int64_t(Carrier, int64_t)> visit) {
    auto renumber = [&](const std::vector<Layout::Digit> &digits, bool isThread) {
      std::vector<Layout::Digit> result;
      int64_t weight = 1;
      for (Layout::Digit digit : digits) {
        for (; digit.axis == axis && digit.size > 1 && digit.stride < static_cast<int64_t>(op.getRun());
             digit.size /= 2, digit.stride *= 2, weight *= 2)
          result.push_back({2, axis, int64_t{1} << visit({isThread, weight}, llvm::Log2_64(digit.stride))});
        result.push_back(digit);
        weight *= digit.size;
      }
      return result;
    };
    return {layout.rank(), renumber(layout.registerDigits(), false), renumber(layout.threadDigits(), true)};
  }

  Fragment stage(Fragment keys, Carrier carrier) {
    if (!carrier.isThread) {
      for (int64_t low = 0; low < std::ssize(keys); ++low)
        if (low / carrier.weight % 2 == 0) {
          Number one(b, keys[low]), other(b, keys[low + carrier.weight]);
          keys[low] = one.apply<arith::MinSIOp>(other);
          keys[low + carrier.weight] = one.apply<arith::MaxSIOp>(other);
        }
      return keys;
    }
    Number isHigh = (machine.thread() & carrier.weight).differs(0);
    for (auto [key, other] : llvm::zip(keys, partnersOf(keys, carrier.weight)))
      key = Number(b, other).unless((Number(b, key) < other) ^ isHigh, key);
    return keys;
  }

  Fragment partnersOf(const Fragment &keys, int64_t mask) {
    if (mask < Layout::kWarpSize)
      return llvm::map_to_vector<6>(keys, [&](Value key) { return shuffle(machine, key, mask); });
    SmallVector<Number> writes, reads;
    for (int64_t number = 0; number < std::ssize(keys); ++number) {
      writes.push_back(machine.thread() + number * machine.threads);
      reads.push_back((machine.thread() ^ mask) + number * machine.threads);
    }
    return exchange(machine, b.getI64Type(), std::ssize(keys) * machine.threads, keys, writes, machine.boolean(true),
                    reads);
  }

  Machine &machine;
  ImplicitLocOpBuilder &b;
  SortRunsOp op;
  Layout layout;
  int64_t axis;
  /// From the lowest bit.
  SmallVector<Carrier> carriers;
};

} // namespace

Fragment emitSortRuns(Machine &machine, SortRunsOp op, Fragment keys) {
  BitonicSort sorter(machine, op);
  return op.getBitonic() ? sorter.merge(std::move(keys)) : sorter.sort(keys);
}

} // namespace tilec
