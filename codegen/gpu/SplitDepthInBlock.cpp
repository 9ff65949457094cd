// A multiply of 64 rows has work for one warpgroup, which is one warp for each of an SM's schedulers. If that warp also
// dequantises the operand, nothing hides its waits. So several groups each run the whole role, and the iterations of
// its loop over K are dealt round them. Then they add up their parts, and the first group does the rest.
//
// A slot always goes to the same group. Its barriers therefore count one group, and no group can miss a phase.
#include "codegen/common/Number.h"
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/matmul/SplitDepth.h"

#include "mlir/IR/Matchers.h"

namespace tilec {
namespace {

/// The parts of all groups should pass through scratch memory of this size at once.
constexpr int64_t kScratchBytes = 32 * 1024, kMostGroups = 4;
constexpr int64_t kSlotsOfSelfLoadingGroup = 3;
/// Two warps for each scheduler keep it busy with few columns. More only wait longer for their first slots.
constexpr int64_t kThreadsOfSm = 256;

/// Each goes on with the sums of the one before it, as those that were split at a mask do.
using Loops = SmallVector<scf::ForOp, 2>;

/// Whether a carried tile is a sum from zero that nothing in the loop reads.
bool isOnlySummed(scf::ForOp loop, BlockArgument carried, scf::ForOp before) {
  Value initial = loop.getTiedLoopInit(carried)->get();
  auto first = initial.getDefiningOp<FullOp>();
  if (!carried.hasOneUse() || !elementOf(carried).isF32() ||
      !(before ? initial.getDefiningOp() == before && initial.hasOneUse()
               : first && matchPattern(first.getValue(), m_AnyZeroFloat())))
    return false;
  Operation *next = *carried.user_begin();
  auto binary = dyn_cast<BinaryOp>(next);
  auto product = dyn_cast<MultiplyOp>(next);
  return next->hasOneUse() && next == loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp() &&
         (binary ? binary.getKind() == BinaryKind::Add : product && product.getAccumulator() == carried);
}

bool follows(Operation *op, scf::ForOp loop) {
  Operation *beside = loop->getBlock()->findAncestorOpInBlock(*op);
  return beside && loop->isBeforeInBlock(beside);
}

/// The loops that have all of a role's multiplies and take one slot of each ring in an iteration, if they can be
/// shared.
Loops sharedLoopsOf(RoleOp role) {
  llvm::SetVector<Operation *> fetching;
  role.walk([&](FetchOp fetch) { fetching.insert(fetch->getParentOp()); });
  Loops loops;
  for (Operation *op : fetching) {
    scf::ForOp loop = dyn_cast<scf::ForOp>(op), before = loops.empty() ? nullptr : loops.back();
    if (!loop || loop.getNumResults() == 0 || !rangeOf(loop.getInductionVar()).isWithin(Wide(1) << 60) ||
        !rangeOf(loop.getStep()).isWithin(INT32_MAX) || op->getBlock() != fetching[0]->getBlock() ||
        loop.getNumResults() != fetching[0]->getNumResults() ||
        !llvm::all_of(loop.getRegionIterArgs(), [&](BlockArgument each) { return isOnlySummed(loop, each, before); }) ||
        (op->getBlock()->mightHaveTerminator() && op->getBlock()->getTerminator()->getNumOperands()))
      return {};
    loops.push_back(loop);
  }
  if (loops.empty())
    return {};
  // The groups' places in a ring move on together only if every iteration takes from it.
  auto ringsOf = [](scf::ForOp loop) {
    return llvm::map_to_vector(loop.getOps<WaitOp>(), [](WaitOp wait) -> Value { return wait.getRing(); });
  };
  if (!llvm::all_equal(llvm::map_range(loops, ringsOf)))
    return {};
  llvm::SmallSetVector<Value, 4> written = Footprint(role).writes;
  llvm::SmallDenseSet<std::pair<Operation *, Value>> taken;
  auto allows = [&](Operation *op) {
    if (isa<WaitOp, ReleaseOp, MultiplyOp>(op))
      return fetching.contains(op->getParentOp()) &&
             (!isa<WaitOp>(op) || taken.insert({op->getParentOp(), op->getOperand(0)}).second);
    // Only the first group touches what is written, so no barrier has to span them all.
    bool touchesWritten = llvm::any_of(op->getOperands(), [&](Value each) { return written.contains(rootOf(each)); });
    return !isa<WriteOp>(op) && (follows(op, loops.back()) || (!isa<BarrierOp>(op) && !touchesWritten));
  };
  return role.walk([&](Operation *op) {
               return allows(op) ? WalkResult::advance() : WalkResult::interrupt();
             }).wasInterrupted()
             ? Loops()
             : loops;
}

int64_t groupsFor(scf::ForOp loop, const Target &target) {
  int64_t bytes = 0, groups = kMostGroups / blocksPerCoreOf(*loop.getBody(), target);
  for (Value sum : loop.getResults())
    bytes += tileType(sum).getNumElements() * 4;
  while (groups > 1 && groups * bytes > kScratchBytes)
    groups /= 2;
  int64_t fetchedBytes = 0, weights = 0;
  for (FetchOp fetch : loop.getOps<FetchOp>())
    fetchedBytes += fetch.getBuffer().getType().getBytes();
  for (MultiplyOp multiply : loop.getOps<MultiplyOp>())
    weights += isTile(multiply.getA()) ? tileType(multiply.getA()).getNumElements() : 0;
  int64_t weightBits = 8 * fetchedBytes / std::max<int64_t>(weights, 1);
  for (WaitOp wait : loop.getOps<WaitOp>())
    groups = std::min(groups, target.hasLoadRole ? groupsForSlots(depthOfRing(wait.getRing()), weightBits)
                                                 : depthOfRing(wait.getRing()) / kSlotsOfSelfLoadingGroup);
  return groups;
}

void deal(scf::ForOp loop, int64_t groups) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Number first(b, loop.getLowerBound()), step(b, loop.getStep());
  Value count = DivideOp::create(b, Division::Ceil, Number(b, loop.getUpperBound()).atLeast(first) - first, step);
  loop.setLowerBound(first + Number(b, DealOp::create(b, count)) * step);
  loop.setStep(step * groups);
}

void share(RoleOp role, const Loops &loops, int64_t groups) {
  role.setGroups(groups);
  scf::ForOp loop = loops.back();
  for (WaitOp wait : loop.getOps<WaitOp>())
    wait.getRing().getDefiningOp<RingOp>().setDepth(depthOfRing(wait.getRing()) / groups * groups);
  for (scf::ForOp each : loops)
    deal(each, groups);

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Block &block = *loop->getBlock();
  auto rest = llvm::to_vector(
      llvm::make_pointer_range(llvm::make_range(std::next(loop->getIterator()), block.without_terminator().end())));
  b.setInsertionPointAfter(loop);
  for (Value part : loop.getResults()) {
    auto sum = SumGroupsOp::create(b, part);
    part.replaceAllUsesExcept(sum, sum);
  }
  auto branch = scf::IfOp::create(b, Number(b, GroupOp::create(b)).equals(0), /*withElseRegion=*/false);
  for (Operation *op : rest)
    op->moveBefore(branch.thenYield());
}

} // namespace

LogicalResult splitDepthInBlock(KernelOp kernel, const Target &target) {
  for (RoleOp role : rolesOf(kernel, Engine::Compute)) {
    auto launch = cast<LaunchOp>(role->getParentOp());
    // A producer whose threads copy needs the registers that more groups would take.
    auto needsThreads = [](CopyOp copy) {
      return copy.getKind() == CopyKind::Tma ? WalkResult::advance() : WalkResult::interrupt();
    };
    if (launch.getCluster() > 1 || (target.hasLoadRole && launch.walk(needsThreads).wasInterrupted()))
      continue;
    Loops loops = sharedLoopsOf(role);
    int64_t groups = loops.empty() ? 1 : groupsFor(loops.back(), target);
    auto threads = static_cast<int64_t>(role.getThreads());
    // A warp with twice the rows reads the right operand half as often.
    if (int64_t wanted = 2 * kThreadsOfSm / threads / blocksPerCoreOf(*launch.getBody(), target);
        role->hasAttr(kFewColumnsAttr) && target.hasLoadRole && groups >= wanted) {
      role.setThreads(threads /= 2);
      groups = wanted;
    }
    if (groups > 1 && threads <= 2 * target.rowMultiple)
      share(role, loops, groups);
  }
  return success();
}

} // namespace tilec
