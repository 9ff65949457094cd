#include "codegen/nvidia/Teams.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/nvidia/Stages.h"
#include "passes/analysis/Memory.h"

namespace tilec::ptx {
namespace {

/// Whether all that a loop carries is one sum from zero, which nothing in the loop reads.
bool onlySums(scf::ForOp loop) {
  if (loop.getNumResults() != 1 || !loop.getRegionIterArg(0).hasOneUse())
    return false;
  auto first = loop.getInitArgs()[0].getDefiningOp<FullOp>();
  OpOperand &use = *loop.getRegionIterArg(0).use_begin();
  Operation *next = use.getOwner();
  auto binary = dyn_cast<BinaryOp>(next);
  auto product = dyn_cast<MultiplyOp>(next);
  return first && matchPattern(first.getValue(), m_AnyZeroFloat()) && elementOf(first).isF32() && next->hasOneUse() &&
         next == loop.getYieldedValues()[0].getDefiningOp() &&
         (binary ? binary.getKind() == BinaryKind::Add : product && use.getOperandNumber() == 2);
}

/// The loop that holds the stage's one handover, if teams can share it.
scf::ForOp sharedSumOf(StageOp stage) {
  SmallVector<Operation *> onChip;
  bool racesWithStores = false;
  stage.walk([&](Operation *op) {
    if (isa<WaitOp, MultiplyOp, ReleaseOp, WriteOp, BarrierOp>(op))
      onChip.push_back(op);
    racesWithStores |= isa<StoreOp>(op) && !isIsolated(cast<StoreOp>(op));
  });
  if (racesWithStores || onChip.size() != 3 || !isa<WaitOp>(onChip[0]) || !isa<MultiplyOp>(onChip[1]) ||
      shapeOf(onChip[1]->getResult(0))[0] != 64)
    return nullptr;
  auto loop = dyn_cast<scf::ForOp>(onChip[0]->getParentOp());
  return loop && onChip[1]->getParentOp() == loop && !isStatement(loop) && !loop.getOps<FetchOp>().empty() &&
                 onlySums(loop)
             ? loop
             : nullptr;
}

} // namespace

int64_t formTeams(StageOp stage) {
  scf::ForOp loop = sharedSumOf(stage);
  auto launch = cast<LaunchOp>(stage->getParentOp());
  if (!loop || launch.getCluster() > 1 || loadsWithThreads(launch))
    return 1;
  // A team's part has to fit its share of the scratch memory, and its registers.
  int64_t elements = tileType(loop.getResult(0)).getNumElements();
  if (elements != tileType(*loop.getOps<MultiplyOp>().begin()).getNumElements())
    return 1;
  ChannelOp channel = *launch.getOps<ChannelOp>().begin();
  int64_t depth = channel.getDepth(), most = elements <= 64 * 32 ? 4 : elements <= 64 * 64 ? 2 : 1;
  // Each has a second slot, which fills while it works on the first.
  int64_t teams = std::clamp<int64_t>(depth / 2, 1, most);
  channel.setDepth(depth / teams * teams);
  return teams;
}

Fragment ComputeStage::emitTrip(scf::ForOp loop, ValueRange carried, function_ref<Fragment()> trip) {
  if (gpu.teams == 1 || loop.getOps<WaitOp>().empty())
    return PtxStage::emitTrip(loop, carried, trip);
  Value channel = (*loop.getOps<WaitOp>().begin()).getChannel();
  Number turn = cursors.at(channel).position().apply<arith::RemUIOp>(gpu.teams);
  auto branch = scf::IfOp::create(b, carried.getTypes(), turn.equals(gpu.team()), true, true);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, trip());
  b.setInsertionPointToEnd(branch.elseBlock());
  cursors.at(channel).advance(gpu.boolean(true));
  releaseCursors.at(channel).advance(gpu.boolean(true));
  scf::YieldOp::create(b, carried);
  b.setInsertionPointAfter(branch);
  return Fragment(branch.getResults());
}

void ComputeStage::addPartsOfTeams(Value sum) {
  Layout layout = layouts.naturalLayoutOf(sum);
  Fragment total = get(sum, layout);
  int64_t pitch = gpu.threads * 4;
  Number own = gpu.scratch(std::ssize(total) * pitch) + gpu.thread() * 4, first = own - gpu.team() * gpu.scratchLimit;
  gpu.barrier();
  for (auto [number, part] : llvm::enumerate(total))
    gpu.storeShared(own + number * pitch, 32, Number(b, part).bits().get(), gpu.boolean(true));
  gpu.barrierOfAllTeams();
  for (auto [number, value] : llvm::enumerate(total))
    for (int64_t team = 0; team < gpu.teams; ++team) {
      Number part = Number(b, gpu.loadShared(first + (team * gpu.scratchLimit + number * pitch), 32)[0]).asF32();
      value = team == 0 ? part : part + value;
    }
  gpu.barrierOfAllTeams();
  define(sum, layout, total);
}

} // namespace tilec::ptx
