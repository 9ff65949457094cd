#include "codegen/nvidia/Block.h"

#include "codegen/gpu/Roles.h"
#include "codegen/nvidia/Passes.h"
#include "passes/analysis/Instructions.h"
#include "passes/launch/PrivateMemory.h"

namespace tilec::ptx {

bool hasFewColumns(RoleOp role, const Target &target) {
  auto isOfNibbles = [](FetchOp fetch) {
    return storageBits(elementOf(fetch)) == 4 && fetch.getBuffer().getType().getContiguousAxis() == 1;
  };
  auto suits = [&](MultiplyOp op) {
    return tilec::instructionOf(op, target) && tilec::hasFewColumns(op) && !op.getATrans() &&
           shapeOf(op.getA())[1] % (4 * kLongRun) == 0 && op.getB().getType().getContiguousAxis() == op.getBTrans() &&
           llvm::any_of(fetchesOf(op.getA()), isOfNibbles);
  };
  return holds<MultiplyOp>(role) &&
         !role.walk([&](MultiplyOp op) { return suits(op) ? WalkResult::advance() : WalkResult::interrupt(); })
              .wasInterrupted();
}

bool multipliesByWarps(RoleOp role, const Chip &chip) {
  return chip.multipliesByWarps() || role->hasAttr(kFewColumnsAttr);
}

ThreadBlock::ThreadBlock(LaunchOp launch, const Target &target) : chip(chipOf(target)) {
  for (RoleOp role : launch.getOps<RoleOp>())
    (role.getEngine() == Engine::Load ? producer : role.getEngine() == Engine::Matrix ? multiplier : consumer) = role;
  launch.walk([&](Operation *op) {
    if (auto ring = dyn_cast<RingOp>(op); ring && !ring.isInMatrixUnit())
      barrierOffset = std::max<int64_t>(barrierOffset, ring.getAddress() + ring.getSlotBytes() * ring.getDepth());
    else if (auto buffer = dyn_cast<BufferOp>(op))
      barrierOffset = std::max<int64_t>(barrierOffset, buffer.getAddress() + buffer.getType().getBytes());
  });
  barrierOffset = std::max(barrierOffset, bytesOnChip(launch));
  scratchOffset = barrierOffset + (launch.getOps<RingOp>().empty() ? 0 : BufferType::kAlignment);
  if (int64_t wanted = blocksPerCoreOf(*launch.getBody(), target); barrierOffset <= target.bufferBytes / wanted)
    blocksOfSm = wanted;
}

int64_t ThreadBlock::scratchBytes() const {
  constexpr int64_t reserved = 1024, most = 32 * 1024;
  int64_t sharedBytes = (chip.sharedBytes + reserved) / blocksOfSm - reserved;
  return std::min(static_cast<int64_t>(llvm::bit_floor<uint64_t>(sharedBytes - scratchOffset)), most);
}

LogicalResult assignWarps(KernelOp kernel, const Target &target) {
  for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
    ThreadBlock block(launch, target);
    if (!block.consumer)
      return launch.emitOpError("needs a compute role");
    int64_t groups = matrixGroupsOf(*block.consumer.getBody(), target);
    block.consumer.setThreads(groups ? groups * target.rowMultiple / kWarpgroupRows * kWarpgroup
                                     : threadsForLargestTile(block.consumer, 2 * kWarpgroup));
    if (hasFewColumns(block.consumer, target))
      block.consumer->setAttr(kFewColumnsAttr, UnitAttr::get(kernel.getContext()));
    if (block.producer)
      block.producer.setThreads(block.multiplier ? kWarpgroup / 2 : kWarpgroup);
    if (block.multiplier)
      block.multiplier.setThreads(Layout::kWarpSize);
  }
  return success();
}

} // namespace tilec::ptx
