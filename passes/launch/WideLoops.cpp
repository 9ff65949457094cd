// After its last iteration a loop adds its step once more, and if that wraps the loop goes on.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/IndexBuilder.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {
namespace {

/// Any three indices within this can be added up.
constexpr int64_t kModest = kUnlimited / 3;

/// Has the loop count its iterations from 0. The distance between its bounds may not fit, so each is divided on its
/// own.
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
  SmallVector<scf::ForOp> toCount, toShorten;
  IndexRanges ranges;
  kernel.walk([&](scf::ForOp loop) {
    Interval first = ranges.of(loop.getLowerBound());
    Wide step = ranges.of(loop.getStep()).greatest;
    // From a modest start, short steps never reach a far end.
    bool stepsFar = step * kMostIterations > kModest, endsFar = ranges.of(loop.getUpperBound()).greatest > kModest;
    if (step > 1 && ((endsFar && (stepsFar || first.greatest > kModest)) || (stepsFar && first.least < -kModest)))
      toCount.push_back(loop);
    else if (step > 2 * kModest)
      toShorten.push_back(loop);
  });
  // A step such as the greatest index means "one iteration".
  for (scf::ForOp loop : toShorten)
    loop.setStep(indices.min(loop.getStep(), indices.constant(2 * kModest)));
  for (scf::ForOp loop : toCount)
    countTrips(indices, loop);
  return success();
}

} // namespace tilec
