#include "passes/analysis/Sums.h"

#include "passes/analysis/Instructions.h"

#include "mlir/IR/Matchers.h"

namespace tilec {
namespace {

class SumFinder {
public:
  SumFinder(function_ref<bool(MatmulOp)> isKept, bool chained) : isKept(isKept), chained(chained) {}

  void visit(Operation *op) {
    Sum sum{op, op};
    if (auto matmul = dyn_cast<MatmulOp>(op); matmul && isKept(matmul)) {
      sum.values = {matmul};
      add(sum);
    } else if (auto loop = dyn_cast<scf::ForOp>(op); loop && chained) {
      for (OpOperand &initial : loop.getInitArgsMutable()) {
        sum.values.clear();
        if (followLoop(loop, initial, sum.values))
          add(sum);
      }
    }
  }

  std::vector<Sum> sums;

private:
  void add(Sum sum) {
    if (taken.contains(sum.values.front()))
      return;
    if (chained)
      follow(sum.values);
    sum.last = sum.values.back().getDefiningOp();
    taken.insert_range(sum.values);
    sums.push_back(std::move(sum));
  }

  /// Extends a chain for as long as its last value is only added to.
  void follow(SmallVectorImpl<Value> &values) const {
    while (values.back().hasOneUse()) {
      OpOperand &use = *values.back().use_begin();
      if (use.getOwner()->getBlock() != values.back().getParentBlock())
        return;
      auto matmul = dyn_cast<MatmulOp>(use.getOwner());
      auto loop = dyn_cast<scf::ForOp>(use.getOwner());
      if (matmul && isKept(matmul) && matmul.getAccumulator() == use.get())
        values.push_back(matmul);
      else if (!loop || !followLoop(loop, use, values))
        return;
    }
  }

  bool followLoop(scf::ForOp loop, OpOperand &initial, SmallVectorImpl<Value> &values) const {
    // An index is no sum, and may be one of the loop's bounds, which nothing is tied to.
    if (!isTile(initial.get()))
      return false;
    BlockArgument carried = loop.getTiedLoopRegionIterArg(&initial);
    SmallVector<Value> inside{carried};
    follow(inside);
    if (inside.size() == 1 || !inside.back().hasOneUse() ||
        loop.getTiedLoopYieldedValue(carried)->get() != inside.back())
      return false;
    values.append(inside);
    values.push_back(loop.getTiedLoopResult(carried));
    return true;
  }

  function_ref<bool(MatmulOp)> isKept;
  bool chained;
  DenseSet<Value> taken;
};

bool isZeros(Value tile) {
  auto full = tile.getDefiningOp<FullOp>();
  return full && full.getValue() == Builder(tile.getContext()).getZeroAttr(elementOf(tile));
}

/// A loop that starts a sum on every iteration has done so if it made one, which a stage can tell without running it.
void bypass(OpResult started) {
  auto loop = cast<scf::ForOp>(started.getOwner());
  if (!matchPattern(loop.getYieldedValues()[started.getResultNumber()], m_One()))
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value runs = b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, loop.getLowerBound(), loop.getUpperBound());
  started.replaceAllUsesWith(b.createOrFold<arith::OrIOp>(runs, loop.getTiedLoopInit(started)->get()));
}

} // namespace

BufferType Sum::bufferType() const {
  Value result = values.back();
  return BufferType::get(result.getContext(), shapeOf(result)[0], shapeOf(result)[1], elementOf(result), 1);
}

std::vector<Sum> findSums(LaunchOp launch, function_ref<bool(MatmulOp)> isKept, bool chained) {
  SumFinder finder(isKept, chained);
  launch.walk<WalkOrder::PreOrder>([&](Operation *op) { finder.visit(op); });
  return std::move(finder.sums);
}

void keepInBuffer(const Sum &sum, Value filled, Value drained, bool paired, ImplicitLocOpBuilder &builder) {
  auto firstLoop = dyn_cast<scf::ForOp>(sum.first);
  OpOperand *carriedIn = firstLoop ? firstLoop.getTiedLoopInit(cast<BlockArgument>(sum.values.front())) : nullptr;
  Value initial = carriedIn ? carriedIn->get() : cast<MatmulOp>(sum.first).getAccumulator();
  Value result = sum.values.back();
  auto collect =
      CollectOp::create(builder, result.getType(), drained, result, initial && !isZeros(initial) ? initial : Value());
  result.replaceAllUsesExcept(collect, collect);

  ImplicitLocOpBuilder b(sum.first->getLoc(), sum.first);
  Value no = arith::ConstantIntOp::create(b, 0, 1), yes = arith::ConstantIntOp::create(b, 1, 1);
  if (carriedIn)
    carriedIn->set(no);
  for (Value value : sum.values) {
    if (auto op = value.getDefiningOp<MatmulOp>()) {
      b.setInsertionPoint(op);
      AccumulateOp::create(b, op.getLoc(), op->getOperand(0), op->getOperand(1), filled,
                           op == sum.first ? no : op.getAccumulatorMutable()[0].get(), scaleOf(op, 0), scaleOf(op, 1),
                           op.getATrans(), op.getBTrans(), paired);
      value.replaceAllUsesWith(yes);
      continue;
    }
    value.setType(b.getI1Type());
    if (auto started = dyn_cast<OpResult>(value))
      bypass(started);
  }
}

} // namespace tilec
