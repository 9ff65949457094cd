#include "passes/analysis/Liveness.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tilec {
namespace {

bool isElementwise(Operation *op) {
  return op->hasTrait<Pointwise>() || isa<MaskOp, TransposeOp, ReshapeOp, SliceOp, JoinOp>(op);
}

/// Whether a tile costs next to nothing to make again, so that no register need keep it.
bool isFree(Value tile) { return isa_and_nonnull<FullOp, SplatOp, IotaOp, TriangleOp>(tile.getDefiningOp()); }

/// Whether a value is computed as its one user takes it.
bool isFused(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || !isTile(value) || !value.hasOneUse())
    return false;
  Operation *user = *value.user_begin();
  if (user->getBlock() != op->getBlock())
    return false;
  if (isa<MatmulOp>(op))
    return accumulatedBy(user) == op;
  return (isElementwise(op) || isa<LoadOp, FetchOp>(op)) && !accumulatedBy(op) &&
         (isElementwise(user) || isa<ReduceOp, StoreOp, WriteOp, PinOp>(user));
}

Value accumulatorOf(Operation *op) {
  if (MatmulOp product = accumulatedBy(op))
    return op->getOperand(op->getOperand(0) == product);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<MatmulOp, MultiplyOp, StartMultiplyOp>([](auto product) { return product.getAccumulator(); })
      .Default(Value());
}

class Walker {
public:
  Walker(const Pressure &pressure, function_ref<void(Operation *, int64_t)> visit) : pressure(pressure), visit(visit) {}

  /// From the last op to the first.
  void walk(Block &block) {
    for (Operation &op : llvm::reverse(block))
      if (op.getNumRegions())
        stepOverControl(&op);
      else if (op.getNumResults() != 1 || !isFused(op.getResult(0)))
        stepOver(&op);
    for (Value argument : block.getArguments())
      drop(argument);
  }

private:
  void need(Value value) {
    if (isFused(value)) {
      for (Value operand : value.getDefiningOp()->getOperands())
        need(operand);
    } else if (!isFree(value) && !live.contains(value)) {
      if (int64_t size = pressure.sizeOf(value)) {
        live[value] = size;
        total += size;
      }
    }
  }

  int64_t drop(Value value) {
    int64_t size = live.lookup(value);
    live.erase(value);
    total -= size;
    return size;
  }

  void stepOver(Operation *op) {
    int64_t after = total, results = 0;
    for (Value result : op->getResults())
      results += drop(result);
    // The left operand of a multiply that has been started is read until it is awaited.
    if (auto await = dyn_cast<AwaitOp>(op))
      for (Value tile : await.getTiles())
        if (auto start = tile.getDefiningOp<StartMultiplyOp>())
          need(start.getA());
    Value accumulator = accumulatorOf(op);
    int64_t others = total;
    if (accumulator)
      need(accumulator);
    results -= std::min(results, total - others);
    for (Value operand : op->getOperands())
      need(operand);
    Operation *product = accumulatedBy(op) ? accumulatedBy(op) : op;
    int64_t extra = pressure.extraOf ? pressure.extraOf(product) : 0;
    if (isa<MatmulOp, MultiplyOp, StartMultiplyOp>(product))
      visit(product, total + results + extra);
    else if (isa<ReduceOp, ScanOp, SortRunsOp, ConvertLayoutOp, AwaitOp, CollectOp, CopyOp, scf::YieldOp>(op))
      visit(op, std::max(total, after) + extra);
  }

  void stepOverControl(Operation *op) {
    for (Value result : op->getResults())
      drop(result);
    // What a loop takes from outside is wanted again by its next iteration.
    auto loop = dyn_cast<scf::ForOp>(op);
    auto needCaptured = [&] {
      visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) { need(use->get()); });
    };
    if (loop) {
      needCaptured();
      for (Value bound : {loop.getUpperBound(), loop.getStep()})
        need(bound);
    }
    for (Region &region : op->getRegions())
      if (!region.empty())
        Walker(*this).walk(region.front());
    if (!loop)
      needCaptured();
    for (Value operand : op->getOperands())
      need(operand);
  }

  const Pressure &pressure;
  function_ref<void(Operation *, int64_t)> visit;
  DenseMap<Value, int64_t> live;
  int64_t total = 0;
};

} // namespace

void Pressure::measure(Block &block, function_ref<void(Operation *, int64_t)> visit) const {
  Walker(*this, visit).walk(block);
}

int64_t Pressure::peakIn(Block &block) const {
  int64_t peak = 0;
  measure(block, [&](Operation *, int64_t here) { peak = std::max(peak, here); });
  return peak;
}

MatmulOp accumulatedBy(Operation *op) {
  auto sum = dyn_cast<BinaryOp>(op);
  if (!sum || sum.getKind() != BinaryKind::Add || shapeOf(sum).size() != 2)
    return nullptr;
  auto spansResult = [&](Value tile) {
    return shapeOf(tile).size() == 2 && llvm::equal(shapeOf(tile), shapeOf(sum), [](int64_t own, int64_t whole) {
             return (own == 1) == (whole == 1);
           });
  };
  for (int side : {1, 0})
    if (auto product = op->getOperand(side).getDefiningOp<MatmulOp>();
        product && !product.getAccumulator() && product->hasOneUse() && product->getBlock() == op->getBlock() &&
        llvm::all_of(op->getOperands(), spansResult))
      return product;
  return nullptr;
}

} // namespace tilec
