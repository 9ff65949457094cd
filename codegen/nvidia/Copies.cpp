#include "codegen/nvidia/Copies.h"

#include "codegen/gpu/TensorAccess.h"
#include "codegen/nvidia/Bulk.h"
#include "passes/analysis/Memory.h"

namespace tilec::ptx {
namespace {

/// The engine gives zeros only outside the tensor, and for a row that a gather names as outside it.
bool zerosAreOutside(const Access &access, ArrayRef<int64_t> shape) {
  return llvm::all_of(access.zeroedAxes, [&](int64_t axis) {
    return axis == access.indexedAxis || isCutOnlyByTensor(access, shape, axis);
  });
}

bool isBulkGatherable(WriteOp op) {
  Access access(loadOf(op));
  SharedMatrix matrix(op.getBuffer().getType());
  auto channel = op.getBuffer().getDefiningOp<AcquireOp>().getChannel().getDefiningOp<ChannelOp>();
  // Only Blackwell has a matrix engine. Four lines must make the 128 bytes that a destination is aligned to.
  if (channel.getConsumer() != Engine::Matrix || !access.indices || access.offsets.size() != 2 || matrix.isPadded() ||
      matrix.width < 32 || access.axes[1 - matrix.contiguousAxis] != -1 || shapeOf(access.indices).size() != 2 ||
      shapeOf(access.indices)[matrix.contiguousAxis] != 1)
    return false;
  Access rows = access;
  rows.indices = nullptr;
  rows.axes[1 - matrix.contiguousAxis] = access.indexedAxis;
  return isBulkAddressable(rows, matrix.contiguousAxis) && zerosAreOutside(access, shapeOf(op.getSource()));
}

bool hasCopy(LaunchOp launch, function_ref<bool(CopyKind)> isWanted) {
  bool found = false;
  for (StageOp stage : launch.getOps<StageOp>())
    if (stage.getEngine() == Engine::Load)
      stage.walk([&](WriteOp op) { found |= isWanted(copyKindOf(op)); });
  return found;
}

} // namespace

bool isBulkLoadable(WriteOp op) {
  Access access(loadOf(op));
  SharedMatrix matrix(op.getBuffer().getType());
  return matrix.lines <= 256 && isBulkAddressable(access, matrix.contiguousAxis) &&
         zerosAreOutside(access, shapeOf(op.getSource()));
}

CopyKind copyKindOf(WriteOp op) {
  Access access(loadOf(op));
  SharedMatrix matrix(op.getBuffer().getType());
  bool linesMatch = access.axes[matrix.contiguousAxis] == TensorAddress(access.tensor).contiguousAxis();
  int64_t run = linesMatch ? vectorRunOf(access, /*wholeRuns=*/false) : 1;
  if (op->hasAttr(kScalesAttr))
    return run >= ScaleChunks::kBlocks ? CopyKind::Async : CopyKind::Plain;
  if (isBulkLoadable(op) && !matrix.isPadded())
    return CopyKind::Bulk;
  if (isBulkGatherable(op))
    return CopyKind::Gather;
  return matrix.bits >= 8 && run * matrix.bits == 128 ? CopyKind::Async : CopyKind::Plain;
}

bool loadsWithThreads(LaunchOp launch) {
  return hasCopy(launch, [](CopyKind kind) { return kind != CopyKind::Bulk; });
}

bool copiesAsynchronously(LaunchOp launch) {
  return hasCopy(launch, [](CopyKind kind) { return kind == CopyKind::Async; });
}

} // namespace tilec::ptx
