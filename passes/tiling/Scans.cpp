#include "passes/tiling/Scans.h"

#include "llvm/ADT/SetVector.h"

namespace tilec {
namespace {

/// The axis that a reduction or a scan runs along, if it is split.
Axis *splitAxisOf(Operation *op, const Axes &axes) {
  Axis *axis = nullptr;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    axis = axes.at(reduce.getSource(), reduce.getAxis());
  else if (auto scan = dyn_cast<ScanOp>(op))
    axis = axes.at(scan.getSource(), scan.getAxis());
  return axis && axis->isSplit() ? axis : nullptr;
}

bool isTakenInOrder(ScanOp scan, Axis *axis, const Axes &axes, ScannedAxes &stores) {
  llvm::SetVector<Operation *> users(llvm::from_range, scan->getUsers());
  for (size_t i = 0; i < users.size(); ++i) {
    Operation *user = users[i];
    Axis *swept = splitAxisOf(user, axes);
    if (user->getBlock() != scan->getBlock() || isa<MatmulOp, scf::ForOp, scf::YieldOp>(user) ||
        (swept && swept != axis))
      return false;
    if (isa<StoreOp>(user) && stores.try_emplace(user, axis).first->second != axis)
      return false;
    if (!swept || !isa<ReduceOp>(user))
      users.insert_range(user->getUsers());
    else if (axis->keepsPieces)
      return false;
  }
  return true;
}

} // namespace

ScanOp findScannedAxes(KernelOp kernel, const Axes &axes, ScannedAxes &stores) {
  ScanOp found;
  kernel.walk([&](ScanOp scan) {
    if (Axis *axis = splitAxisOf(scan, axes); axis && !found && !isTakenInOrder(scan, axis, axes, stores))
      found = scan;
  });
  return found;
}

bool isLoopOfScan(scf::ForOp loop) {
  return llvm::any_of(loop.getOps<ScanOp>(), [](ScanOp scan) { return scan.getInitial() != nullptr; });
}

} // namespace tilec
