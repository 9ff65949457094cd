// A scan of a tile in any layout.
//
// The digits of the layout that move along the axis, from the shortest stride to the longest, make a tree over it.
// Going up the tree, each level joins the steps of its children: in registers, by a shuffle, or, for warps, by an
// exchange through on-chip memory. Coming down, each level turns the running value before a node into that before each
// child, from what it kept on the way up, so the threads need not meet again.
#include "codegen/gpu/Scan.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/common/ScanSteps.h"
#include "codegen/gpu/Exchange.h"

#include <map>

namespace tilec {
namespace {

struct Level {
  enum Across : uint8_t { Registers, Lanes, Warps };

  Across across;
  /// How many children a node has, and how far apart they are: along the axis, and in the numbers of their registers or
  /// threads.
  int64_t size, stride, distance;
};

SmallVector<Level> levelsOf(const Layout &layout, int64_t axis) {
  SmallVector<Level> levels;
  int64_t distance = 1;
  for (const Layout::Digit &digit : layout.registerDigits()) {
    if (digit.axis == axis)
      levels.push_back({Level::Registers, digit.size, digit.stride, distance});
    distance *= digit.size;
  }
  distance = 1;
  for (const Layout::Digit &digit : layout.threadDigits())
    for (int64_t bit = 1; bit < digit.size; bit *= 2, distance *= 2) {
      if (digit.axis != axis)
        continue;
      Level level{distance < Layout::kWarpSize ? Level::Lanes : Level::Warps, 2, digit.stride * bit, distance};
      Level *last = levels.empty() ? nullptr : &levels.back();
      if (last && last->across == Level::Warps && last->size * last->stride == level.stride &&
          last->size * last->distance == distance)
        last->size *= 2;
      else
        levels.push_back(level);
    }
  llvm::sort(levels, [](const Level &lhs, const Level &rhs) { return lhs.stride < rhs.stride; });
  return levels;
}

/// The steps of the nodes of one level that a thread has a part in, each by the number of its first register.
using Nodes = std::map<int64_t, ScanStep>;
/// For each node of a level, the steps of its children.
using Children = std::map<int64_t, SmallVector<ScanStep>>;
/// For each node of a level, the running value before it.
using Running = std::map<int64_t, Value>;

class ScanEmitter {
public:
  ScanEmitter(Machine &machine, ScanOp op) : machine(machine), b(machine.b), op(op) {}

  SmallVector<Fragment> emit(const Nodes &elements, ArrayRef<Value> initial) {
    SmallVector<Level> levels = levelsOf(layoutOf(op.getSource()), op.getAxis());
    SmallVector<Children> tree;
    Nodes nodes = elements;
    for (const Level &level : levels) {
      tree.push_back(level.across == Level::Warps ? exchangeSteps(level, nodes) : gatherSteps(level, nodes));
      nodes = join(level, tree.back());
      if (level.across != Level::Registers)
        joinedBits |= (level.size - 1) * level.distance;
    }

    Running running;
    Fragment result, last;
    for (const auto &[number, line] : nodes) {
      running[number] =
          initial.empty() ? emitConstant(b, identityOf(op.getKind(), elementOf(op.getSource()))) : initial[last.size()];
      if (!initial.empty())
        last.push_back(emitStep(b, op, running[number], line));
    }
    for (auto [level, children] : llvm::reverse(llvm::zip(levels, tree)))
      descend(level, children, running);
    for (const auto &[number, element] : elements)
      result.push_back(emitStep(b, op, running[number], element));
    return {result, last};
  }

private:
  /// Which child of a node this thread holds.
  Number childAt(const Level &level) { return machine.thread() >> llvm::Log2_64(level.distance) & (level.size - 1); }

  /// Across lanes, the other thread's step comes first, whichever child it is.
  Children gatherSteps(const Level &level, const Nodes &nodes) {
    Children children;
    for (const auto &[number, step] : nodes)
      if (level.across == Level::Registers) {
        children[number - number / level.distance % level.size * level.distance].push_back(step);
      } else {
        auto other = [&](Value own) { return own ? shuffle(machine, own, level.distance) : Value(); };
        children[number] = {{other(step.term), other(step.factor)}, step};
      }
    return children;
  }

  Children exchangeSteps(const Level &level, const Nodes &nodes) {
    // Threads that differ only in bits that have been joined hold the same steps, and share a place.
    Number first = machine.i32(0);
    int64_t places = level.size;
    for (int64_t bit = 1; bit < machine.threads; bit *= 2)
      if (!(bit & (joinedBits | (level.size - 1) * level.distance))) {
        first = first + (machine.thread() & bit).differs(0).resize(32, false) * places;
        places *= 2;
      }
    Fragment values;
    SmallVector<Number> writes, reads;
    auto share = [&](Value value) {
      Number row = first + std::ssize(values) * places;
      values.push_back(value);
      writes.push_back(row + childAt(level));
      for (int64_t child = 0; child < level.size; ++child)
        reads.push_back(row + child);
    };
    for (const auto &[number, step] : nodes) {
      share(step.term);
      if (step.factor)
        share(step.factor);
    }
    Fragment all = exchange(machine, elementOf(op.getSource()), std::ssize(values) * places, values, writes,
                            (machine.thread() & joinedBits).equals(0), reads);
    Children children;
    const Value *row = all.begin();
    for (const auto &[number, step] : nodes) {
      for (int64_t child = 0; child < level.size; ++child)
        children[number].push_back({row[child], step.factor ? row[level.size + child] : Value()});
      row += step.factor ? 2 * level.size : level.size;
    }
    return children;
  }

  Nodes join(const Level &level, const Children &children) {
    Nodes nodes;
    for (auto [number, steps] : children) {
      // Only a recurrence cares which comes first.
      if (level.across == Level::Lanes && op.getFactors()) {
        Number isFirst = childAt(level).equals(0);
        auto pick = [&](ScanStep usual, ScanStep ifFirst) {
          return ScanStep{Number(b, usual.term).unless(isFirst, ifFirst.term),
                          Number(b, usual.factor).unless(isFirst, ifFirst.factor)};
        };
        steps = {pick(steps[0], steps[1]), pick(steps[1], steps[0])};
      }
      nodes[number] = steps[0];
      for (ScanStep step : llvm::drop_begin(steps))
        nodes[number] = emitJoinedSteps(b, op, nodes[number], step);
    }
    return nodes;
  }

  void descend(const Level &level, const Children &children, Running &running) {
    for (const auto &[number, steps] : children) {
      Value before = running[number];
      for (int64_t child = 1; child < level.size; ++child) {
        before = emitStep(b, op, before, steps[child - 1]);
        if (level.across == Level::Registers)
          running[number + child * level.distance] = before;
        else
          running[number] = Number(b, running[number]).unless(childAt(level).equals(child), before);
      }
    }
  }

  Machine &machine;
  ImplicitLocOpBuilder &b;
  ScanOp op;
  /// The bits of a thread's number that the levels so far have joined across.
  int64_t joinedBits = 0;
};

} // namespace

SmallVector<Fragment> emitScan(Machine &machine, ScanOp op, function_ref<Fragment(Value)> fragmentOf) {
  Fragment factors = op.getFactors() ? fragmentOf(op.getFactors()) : Fragment();
  Nodes elements;
  for (auto [number, term] : llvm::enumerate(fragmentOf(op.getSource())))
    elements[static_cast<int64_t>(number)] = {term, factors.empty() ? Value() : factors[number]};
  return ScanEmitter(machine, op).emit(elements, op.getInitial() ? fragmentOf(op.getInitial()) : Fragment());
}

} // namespace tilec
