// An offset such as `base + i` may wrap, so places are compared modulo 2^64. Each iteration gets a window that holds
// all it touches, and the windows lie end to end. They are then disjoint unless together they go all the way round.
#include "passes/program/FindParallelLoops.h"

#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {
namespace {

constexpr Wide kTurn = Wide(1) << 64;

/// [begin, end) along one tensor axis.
struct Stretch {
  Linear begin, end;
};

struct Touch {
  Value tensor;
  SmallVector<Stretch, 4> stretches;
  /// Whether it is an atomic update whose order nothing can see.
  bool adds = false;
  ReduceKind combiner = ReduceKind::Sum;
  Operation *op = nullptr;
};

Touch touchOf(const Access &access, bool adds) {
  Touch touch{access.tensor, {}, adds, access.combiner};
  for (auto [axis, offset, extent] : llvm::enumerate(access.offsets, access.extents)) {
    bool spans = access.tileAxisOf(axis) >= 0 || access.indexedAxis == static_cast<int64_t>(axis);
    Linear begin = modularFormOf(IndexBuilder::unsaturated(offset));
    touch.stretches.push_back({begin, begin + (spans ? Linear(extent) : Linear(1))});
  }
  return touch;
}

std::vector<Touch> touchesOf(scf::ForOp loop, Value root) {
  std::vector<Touch> touches;
  loop.walk([&](Operation *op) {
    size_t before = touches.size();
    if (auto load = dyn_cast<LoadOp>(op); load && rootOf(load.getTensor()) == root) {
      touches.push_back(touchOf(Access(load), false));
    } else if (auto store = dyn_cast<StoreOp>(op); store && rootOf(store.getTensor()) == root) {
      touches.push_back(touchOf(Access(store), store.getAdd() && !store.getBefore()));
    } else if (auto read = dyn_cast<ReadOp>(op); read && rootOf(read.getSource()) == root) {
      touches.push_back({read.getSource()});
      for (Value index : read.getIndices())
        touches.back().stretches.push_back({modularFormOf(index), modularFormOf(index) + 1});
    }
    if (touches.size() > before)
      touches.back().op = op;
  });
  return touches;
}

/// Whether windows of `scale` for each unit of a loop's index cover at most 2^64 places.
bool staysWithinOneTurn(scf::ForOp loop, Wide scale) {
  Wide step = rangeOf(loop.getStep()).greatest;
  Wide span = std::min(rangeOf(loop.getInductionVar()).width() + step, kMostIterations * step);
  return scale <= kTurn / std::max<Wide>(span, 1);
}

/// A stretch that starts where `start` does on the first iteration of each inner loop, and that no other iteration's
/// meets.
std::optional<Stretch> windowFrom(scf::ForOp loop, Linear start) {
  auto varies = [&](auto term) { return !loop.isDefinedOutsideOfLoop(term.first); };
  for (bool changed = true; changed;) {
    changed = false;
    for (auto [term, factor] : start.terms) {
      scf::ForOp inner = scf::getForInductionVarOwner(term);
      changed = inner && loop->isProperAncestor(inner);
      if (changed) {
        start = start.substitute(term, modularFormOf(inner.getLowerBound()));
        break;
      }
    }
  }
  if (llvm::count_if(start.terms, varies) != 1)
    return std::nullopt;
  auto [term, factor] = *llvm::find_if(start.terms, varies);
  if (Wide scale = factor < 0 ? -factor : factor; term == loop.getInductionVar() && staysWithinOneTurn(loop, scale))
    return Stretch{start, start + Linear(loop.getStep()) * scale};
  if (factor < 0 || factor > INT32_MAX)
    return std::nullopt;
  // A carried index that only grows, as the start of a segment does.
  if (auto carried = dyn_cast<BlockArgument>(term); carried && carried.getOwner() == loop.getBody()) {
    Value next = loop.getTiedLoopYieldedValue(carried)->get();
    if (provablyAtMost(term, next) && factor * rangeOf(term).width() <= kTurn)
      return Stretch{start, start.substitute(term, next)};
  }
  // The index over a divisor of its step, as the place of a pooled or a packed result is.
  if (auto quotient = term.getDefiningOp<DivideOp>();
      quotient && quotient.getLhs() == loop.getInductionVar() && quotient.getKind() != Division::Remainder &&
      provablyAtMost(0, quotient.getLhs()) && staysWithinOneTurn(loop, factor)) {
    int64_t step = getConstantIntValue(loop.getStep()).value_or(0),
            divisor = getConstantIntValue(quotient.getRhs()).value_or(0);
    if (step > 0 && divisor > 0 && step % divisor == 0)
      return Stretch{start, start + Linear(step / divisor) * factor};
  }
  // The index times a stride that is not a constant.
  if (auto product = term.getDefiningOp<arith::MulIOp>();
      product && llvm::is_contained(product->getOperands(), loop.getInductionVar())) {
    Value stride = product.getLhs() == loop.getInductionVar() ? product.getRhs() : product.getLhs();
    if (loop.isDefinedOutsideOfLoop(stride) && provablyAtMost(0, stride) &&
        staysWithinOneTurn(loop, factor * rangeOf(stride).greatest))
      return Stretch{start, start + Linear(stride) * factor * getConstantIntValue(loop.getStep()).value_or(1)};
  }
  return std::nullopt;
}

/// Whether an op runs for each position below `radix`, and at each iteration of `loop` alike.
bool runsThrough(Value radix, const Linear &digit, Operation *op, scf::ForOp loop) {
  bool isFound = false;
  for (op = op->getParentOp(); op != loop; op = op->getParentOp()) {
    auto inner = dyn_cast<scf::ForOp>(op);
    if (!inner || !llvm::all_of(inner->getOperands(), [&](Value each) { return loop.isDefinedOutsideOfLoop(each); }))
      return false;
    isFound |= inner.getUpperBound() == radix && isZeroInteger(inner.getLowerBound()) &&
               isOneInteger(inner.getStep()) && digit.terms.lookup(inner.getInductionVar()) == 1;
  }
  return isFound;
}

/// For a place `high * radix + digit`, the radix and `high`. Iterations that differ in `high` then differ in place: it
/// would take 2^64 of them, each digit included, for the product to wrap onto itself.
std::optional<std::pair<Value, Stretch>> withoutLastDigit(const Stretch &place, Operation *op, scf::ForOp loop) {
  for (auto [term, factor] : place.begin.terms) {
    auto product = factor == 1 && !loop.isDefinedOutsideOfLoop(term) ? term.getDefiningOp<arith::MulIOp>() : nullptr;
    for (int side = 0; product && side < 2; ++side) {
      Value radix = product->getOperand(side);
      Linear digit = place.begin - term, high = modularFormOf(product->getOperand(1 - side));
      if (loop.isDefinedOutsideOfLoop(radix) && runsThrough(radix, digit, op, loop) && provablyAtMost(0, digit) &&
          provablyAtMost(place.end - term, radix))
        return std::pair(radix, Stretch{high, high + 1});
    }
  }
  return std::nullopt;
}

/// Whether the places along an axis are numbers in a mixed radix, whose first digit is the loop's index.
bool startWithIndex(scf::ForOp loop, ArrayRef<Touch> touches, size_t axis) {
  auto places = llvm::map_to_vector<2>(touches, [&](const Touch &touch) { return touch.stretches[axis]; });
  for (SmallVector<Value> radices; isOneInteger(loop.getStep()); radices.clear()) {
    for (auto [place, touch] : llvm::zip(places, touches)) {
      std::optional<std::pair<Value, Stretch>> shorter = withoutLastDigit(place, touch.op, loop);
      if (!shorter)
        return false;
      radices.push_back(shorter->first);
      place = shorter->second;
    }
    if (!llvm::all_equal(radices))
      return false;
    if (llvm::all_of(places, [&](const Stretch &each) { return provablyEqual(each.begin, loop.getInductionVar()); }))
      return true;
  }
  return false;
}

bool areDisjointAcrossIterations(scf::ForOp loop, ArrayRef<Touch> touches) {
  if (llvm::all_of(touches, [&](const Touch &touch) { return touch.adds && touch.combiner == touches[0].combiner; }))
    return true;
  if (!llvm::all_equal(llvm::map_range(touches, [](const Touch &touch) { return touch.tensor; })))
    return false;
  for (size_t axis = 0; axis < touches.front().stretches.size(); ++axis)
    for (const Touch &candidate : touches) {
      std::optional<Stretch> window = windowFrom(loop, candidate.stretches[axis].begin);
      if (window && llvm::all_of(touches, [&](const Touch &touch) {
            return provablyAtMost(window->begin, touch.stretches[axis].begin) &&
                   provablyAtMost(touch.stretches[axis].end, window->end);
          }))
        return true;
    }
  return llvm::any_of(llvm::seq(touches.front().stretches.size()),
                      [&](size_t axis) { return startWithIndex(loop, touches, axis); });
}

/// Whether every core can work out what the loop carries for itself, without running the iterations of others.
bool carriesOnlyWalkableIndices(scf::ForOp loop, const Footprint &footprint) {
  llvm::SetVector<Value> needed(llvm::from_range, loop.getYieldedValues());
  for (size_t i = 0; i < needed.size(); ++i) {
    Operation *op = needed[i].getDefiningOp();
    if (isTile(needed[i]))
      return false;
    if (!op || loop.isDefinedOutsideOfLoop(needed[i]))
      continue;
    auto read = dyn_cast<ReadOp>(op);
    if (op->getNumRegions() || (read && footprint.writes.contains(rootOf(read.getSource()))))
      return false;
    needed.insert_range(op->getOperands());
  }
  return loop->use_empty();
}

/// Whether each core can have a slice of every temporary that the loop declares. A reshape to fewer elements would not
/// find its core's.
bool temporariesCanBeSliced(scf::ForOp loop, IndexBuilder &indices) {
  SmallVector<ReshapeTensorOp> reshapes;
  loop.walk([&](ReshapeTensorOp op) { reshapes.push_back(op); });
  return llvm::all_of(reshapes, [&](ReshapeTensorOp op) {
    return loop.isDefinedOutsideOfLoop(rootOf(op)) ||
           provablyEqual(indices.product(op.getSizes()), indices.product(sizesOf(op.getSource())));
  });
}

/// Whether an index depends on nothing that changes in a loop but its own index, and on inputs.
bool followsFromIndex(Value index, scf::ForOp loop) {
  Operation *op = index.getDefiningOp();
  return loop.isDefinedOutsideOfLoop(index) || index == loop.getInductionVar() ||
         (op && op->getBlock() == loop.getBody() && IndexBuilder::isMovable(op) &&
          llvm::all_of(op->getOperands(), [&](Value operand) { return followsFromIndex(operand, loop); }));
}

/// An inner loop between whose bounds lies all that an iteration writes; or null. The loop must read none of that.
scf::ForOp windowOf(scf::ForOp loop, const Footprint &footprint) {
  if (!isa<KernelOp>(loop->getParentOp()) || loop.getNumResults() > 0)
    return nullptr;
  auto holdsAll = [&](scf::ForOp window, Value root) {
    std::vector<Touch> touches = touchesOf(loop, root);
    auto isInside = [&](size_t axis) {
      return llvm::all_of(touches, [&](const Touch &touch) {
        return isa<StoreOp>(touch.op) && touch.tensor == touches[0].tensor && window->isAncestor(touch.op) &&
               provablyAtMost(window.getLowerBound(), touch.stretches[axis].begin) &&
               provablyAtMost(touch.stretches[axis].end, window.getUpperBound());
      });
    };
    return !loop.isDefinedOutsideOfLoop(root) || llvm::any_of(llvm::seq(touches[0].stretches.size()), isInside);
  };
  scf::ForOp found;
  loop.getBody()->walk([&](scf::ForOp inner) {
    if (!loop.isDefinedOutsideOfLoop(inner.getLowerBound()) && followsFromIndex(inner.getLowerBound(), loop) &&
        followsFromIndex(inner.getUpperBound(), loop) &&
        llvm::all_of(footprint.writes, [&](Value root) { return holdsAll(inner, root); }))
      found = inner;
  });
  return found;
}

} // namespace

LogicalResult findParallelLoops(KernelOp kernel, const Target &target) {
  IndexBuilder indices(kernel);
  kernel.walk([&](scf::ForOp loop) {
    Footprint footprint(loop);
    bool promised = static_cast<bool>(loop->removeAttr(kParallelAttr));
    if (footprint.writes.empty() || !carriesOnlyWalkableIndices(loop, footprint) ||
        !temporariesCanBeSliced(loop, indices))
      return;
    if (promised || llvm::all_of(footprint.writes, [&](Value root) {
          return !loop.isDefinedOutsideOfLoop(root) || areDisjointAcrossIterations(loop, touchesOf(loop, root));
        })) {
      loop->setAttr(kParallelAttr, UnitAttr::get(loop.getContext()));
    } else if (scf::ForOp window = target.tilesInRegisters ? windowOf(loop, footprint) : nullptr) {
      loop->setAttr(kParallelAttr, UnitAttr::get(loop.getContext()));
      loop->setAttr(kParallelIfApartAttr, UnitAttr::get(loop.getContext()));
      window->setAttr(kWindowAttr, UnitAttr::get(loop.getContext()));
    }
  });
  return success();
}

} // namespace tilec
