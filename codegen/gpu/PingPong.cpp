// Two warpgroups that share the tensor cores finish a multiply together. If much vector work comes before the next one,
// as a softmax does, the tensor cores then idle. So only one warpgroup at a time may be in such a **stretch**, and the
// other multiplies meanwhile.
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "cost/PlanCount.h"

namespace tilec {
namespace {

/// In instructions of each warp. A shorter stretch is over before the other warpgroup's multiply.
constexpr double kLeastWork = 96;

struct Stretch {
  AwaitOp first;
  /// The turn is passed after it.
  Operation *last = nullptr;
  double work = 0;
};

double instructionsOf(Operation *op) {
  if (!op->hasTrait<Pointwise>() && !isa<ReduceOp>(op))
    return 0;
  Value tile = isa<ReduceOp>(op) ? op->getOperand(0) : op->getResult(0);
  return workOf(op) * static_cast<double>(layoutOf(tile).registerCount());
}

/// From an await that leaves no group of multiplies pending, to the next start in the same iteration. Where weights are
/// dequantised, that is the last piece of a step, and guarding it keeps the two warpgroups out of step.
Stretch stretchFrom(AwaitOp await) {
  Stretch stretch{await};
  if (await.getPending() > 0)
    return {};
  for (Operation *op = await->getNextNode(); op && !op->getNumRegions(); op = op->getNextNode()) {
    // The assembler moves arithmetic freely across a barrier, but not across a wait.
    if (isa<WaitOp, StartMultiplyOp>(op)) {
      stretch.last = op;
      return stretch;
    }
    stretch.work += instructionsOf(op);
  }
  return {};
}

/// A warpgroup that waits for its turn keeps its slots, so the other must never be waiting for one of those.
bool hasSpareSlot(const Stretch &stretch) {
  auto wait = dyn_cast<WaitOp>(stretch.last);
  if (!wait)
    return true;
  int64_t held = 0;
  for (Operation &op : llvm::make_range(wait->getBlock()->begin(), stretch.first->getIterator()))
    held += isa<WaitOp>(op) && op.getOperand(0) == wait.getRing();
  // Those of the iteration before are released on a condition.
  for (Operation &op : llvm::make_range(stretch.first->getIterator(), wait->getIterator()))
    if (auto release = dyn_cast<ReleaseOp>(op))
      held += release.getCondition() && release.getRing() == wait.getRing();
  return held < depthOfRing(wait.getRing());
}

} // namespace

LogicalResult pingPong(KernelOp kernel, const Target &target) {
  for (RoleOp role : rolesOf(kernel, Engine::Compute)) {
    if (static_cast<int64_t>(role.getThreads()) != 4 * target.rowMultiple || role.getGroups() > 1)
      continue;
    role.walk([&](scf::ForOp loop) {
      Stretch longest;
      for (AwaitOp await : loop.getOps<AwaitOp>())
        if (Stretch stretch = stretchFrom(await); stretch.work > longest.work)
          longest = stretch;
      // A barrier of both would put them back in step at each iteration.
      if (longest.work < kLeastWork || synchronizesRole(loop) || !hasSpareSlot(longest))
        return;
      ImplicitLocOpBuilder b(longest.first.getLoc(), longest.first);
      TakeTurnOp::create(b);
      b.setInsertionPointAfter(longest.last);
      PassTurnOp::create(b);
    });
  }
  return success();
}

} // namespace tilec
