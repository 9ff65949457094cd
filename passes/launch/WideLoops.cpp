// After its last trip a loop adds its step once more, and if that wraps the loop goes on.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/IndexBuilder.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {
namespace {

/// The indices that may be near the limits of 64 bits: those that come from a 64-bit scalar or element, or from a huge
/// constant. Sizes and narrower data never are.
DenseSet<Value> findWideIndices(KernelOp kernel) {
  DenseSet<Value> wide;
  auto isWide = [&](Value value) { return wide.contains(value); };
  auto startsWide = [](Operation *op) {
    if (auto scalar = dyn_cast<ScalarOp>(op))
      return scalar.getDeclaredType().isInteger(64);
    if (auto read = dyn_cast<ReadOp>(op))
      return elementOf(read.getSource()).isInteger(64);
    return isa<arith::ConstantOp>(op) && !llvm::isInt<48>(getConstantIntValue(op->getResult(0)).value_or(0));
  };
  auto flow = [&](ValueRange from, ValueRange to) {
    for (auto [source, target] : llvm::zip(from, to))
      if (isWide(source))
        wide.insert(target);
  };
  for (size_t before = -1; before != wide.size();) {
    before = wide.size();
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        if (isWide(loop.getLowerBound()) || isWide(loop.getUpperBound()))
          wide.insert(loop.getInductionVar());
        flow(loop.getInitArgs(), loop.getRegionIterArgs());
        flow(loop.getYieldedValues(), loop.getRegionIterArgs());
        flow(loop.getRegionIterArgs(), loop.getResults());
      } else if (isa<scf::YieldOp>(op)) {
        flow(op->getOperands(), op->getParentOp()->getResults());
      } else if (op->getNumResults() == 1 && op->getResult(0).getType().isInteger(64)) {
        bool inherits = isa<arith::MinSIOp>(op) ? llvm::all_of(op->getOperands(), isWide)
                                                : !isa<ReadOp>(op) && llvm::any_of(op->getOperands(), isWide);
        if (inherits || startsWide(op))
          wide.insert(op->getResult(0));
      }
    });
  }
  return wide;
}

/// Has the loop count its trips from 0. The distance between its bounds may not fit, so each is divided on its own.
void countTrips(IndexBuilder &indices, scf::ForOp loop) {
  Value first = loop.getLowerBound(), step = loop.getStep(), zero = indices.constant(0), one = indices.constant(1);
  auto split = [&](Value bound) {
    Value quotient = indices.divide(Division::Floor, bound, step);
    return std::pair(quotient, indices.sub(bound, indices.mul(quotient, step)));
  };
  auto [firstQuotient, firstRest] = split(first);
  auto [endQuotient, endRest] = split(indices.max(loop.getUpperBound(), first));
  Value partial = indices.min(indices.max(indices.sub(endRest, firstRest), zero), one);
  Value trips = indices.add(indices.sub(endQuotient, firstQuotient), partial);
  auto b = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  auto distance = arith::MulIOp::create(b, loop.getInductionVar(), step);
  loop.getInductionVar().replaceAllUsesExcept(arith::AddIOp::create(b, first, distance), distance);
  loop.setLowerBound(zero);
  loop.setUpperBound(trips);
  loop.setStep(one);
}

} // namespace

LogicalResult keepLoopsFromWrapping(KernelOp kernel, const Target &) {
  IndexBuilder indices(kernel);
  DenseSet<Value> wide = findWideIndices(kernel);
  SmallVector<scf::ForOp> toCount, toShorten;
  kernel.walk([&](scf::ForOp loop) {
    // From a modest start, a modest step would take years to reach a wide end.
    bool stepsFar = !provablyAtMost(loop.getStep(), 1 << 20);
    if (wide.contains(loop.getUpperBound()) && (stepsFar || wide.contains(loop.getLowerBound())) &&
        !isOneInteger(loop.getStep()))
      toCount.push_back(loop);
    else if (!provablyAtMost(loop.getStep(), INT32_MAX) && !provablyAtMost(loop.getLowerBound(), 0))
      toShorten.push_back(loop);
  });
  // A step such as the greatest index means "one trip".
  for (scf::ForOp loop : toShorten)
    if (Value room = indices.sub(indices.unlimited(), indices.max(loop.getLowerBound(), indices.constant(0)));
        !isZeroInteger(room))
      loop.setStep(indices.min(loop.getStep(), room));
  for (scf::ForOp loop : toCount)
    countTrips(indices, loop);
  return success();
}

} // namespace tilec
