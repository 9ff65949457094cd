// Two warpgroups that share the tensor cores finish a multiply together. If much vector work comes before the next one,
// as a softmax does, the tensor cores then idle. So only one warpgroup at a time may be in such a **stretch**, and the
// other multiplies meanwhile.
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "cost/PlanCount.h"
#include "passes/analysis/Instructions.h"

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

/// Where the turn is taken. A softmax's search for its peaks leaves the special function unit idle, so it may run
/// beside the other warpgroup's exponentials.
Operation *startOfTurn(const Stretch &stretch) {
  for (Operation *op = stretch.first; op != stretch.last; op = op->getNextNode())
    if (auto peaks = dyn_cast<ReduceOp>(op); peaks && peaks.getKind() == ReduceKind::Max) {
      double rest = 0;
      for (Operation *later = op->getNextNode(); later != stretch.last; later = later->getNextNode())
        rest += instructionsOf(later);
      return 2 * rest > stretch.work ? op->getNextNode() : stretch.first;
    }
  return stretch.first;
}

/// Where the multiplies have a role of their own, nothing keeps the warpgroups from sharing the special function unit
/// and then leaving it idle together. So they take turns at the exponentials that follow a search for peaks.
void takeTurnsAtExponentials(ReduceOp peaks) {
  Operation *last = nullptr;
  for (Operation *op = peaks->getNextNode(); op && isPure(op) && !op->getNumRegions(); op = op->getNextNode())
    if (isa<UnaryOp>(op) && instructionsOf(op) >= kLeastWork)
      last = op;
  if (!last)
    return;
  ImplicitLocOpBuilder b(peaks.getLoc(), peaks->getNextNode());
  TakeTurnOp::create(b);
  b.setInsertionPointAfter(last);
  PassTurnOp::create(b);
}

/// Where each iteration dequantises, multiplies, and then needs the product, the stretch runs round the loop's end. So
/// it is the multiplies that are done in turn.
void takeTurnsAtMultiplies(scf::ForOp loop) {
  auto starts = llvm::to_vector(loop.getOps<StartMultiplyOp>());
  if (starts.empty() || !isTile(starts.front().getA()) || comesFromProduct(starts.front().getA()))
    return;
  auto isPlain = [](Operation &op) { return !isa<WaitOp>(op) && !op.getNumRegions(); };
  auto awaits = llvm::to_vector(loop.getOps<AwaitOp>());
  if (awaits.empty() || awaits.back().getToken() != starts.back().getToken() ||
      llvm::all_of(awaits.back()->getUsers(), llvm::IsaPred<scf::YieldOp>) ||
      !llvm::all_of(llvm::make_range(starts.front()->getIterator(), starts.back()->getIterator()), isPlain))
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), starts.front());
  TakeTurnOp::create(b);
  b.setInsertionPointAfter(starts.back());
  PassTurnOp::create(b);
}

/// A warpgroup that waits for its turn keeps its slots, so the other must never be waiting for one of those.
bool hasSpareSlot(const Stretch &stretch, Operation *turn) {
  auto wait = dyn_cast<WaitOp>(stretch.last);
  if (!wait)
    return true;
  int64_t held = 0;
  for (Operation &op : llvm::make_range(wait->getBlock()->begin(), turn->getIterator()))
    held += isa<WaitOp>(op) && op.getOperand(0) == wait.getRing();
  // Those of the iteration before are released on a condition.
  for (Operation &op : llvm::make_range(turn->getIterator(), wait->getIterator()))
    if (auto release = dyn_cast<ReleaseOp>(op))
      held += release.getCondition() && release.getRing() == wait.getRing();
  return held < depthOfRing(wait.getRing());
}

} // namespace

LogicalResult pingPong(KernelOp kernel, const Target &target) {
  for (RoleOp role : rolesOf(kernel, Engine::Compute)) {
    if (holds<CollectOp>(role) && role.getThreads() == 2 * target.rowMultiple)
      role.walk([](ReduceOp op) {
        auto loop = op->getParentOfType<scf::ForOp>();
        if (op.getKind() == ReduceKind::Max && loop && !loop->hasAttr(kParallelAttr) && !synchronizesRole(loop))
          takeTurnsAtExponentials(op);
      });
    if (static_cast<int64_t>(role.getThreads()) != 4 * target.rowMultiple || role.getGroups() > 1)
      continue;
    role.walk([&](scf::ForOp loop) {
      Stretch longest;
      for (AwaitOp await : loop.getOps<AwaitOp>())
        if (Stretch stretch = stretchFrom(await); stretch.work > longest.work)
          longest = stretch;
      if (longest.work < kLeastWork && !synchronizesRole(loop))
        takeTurnsAtMultiplies(loop);
      // A barrier of both would put them back in step at each iteration.
      if (longest.work < kLeastWork || synchronizesRole(loop) || !hasSpareSlot(longest, startOfTurn(longest)))
        return;
      ImplicitLocOpBuilder b(longest.first.getLoc(), startOfTurn(longest));
      TakeTurnOp::create(b);
      b.setInsertionPointAfter(longest.last);
      PassTurnOp::create(b);
    });
  }
  return success();
}

} // namespace tilec
