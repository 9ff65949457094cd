// A launch that starts early must wait for the one before it, but only when it comes to a tensor that the kernel
// writes. Until then it can find its work item and read the kernel's inputs, while the other launch is still running.
#pragma once

#include "codegen/nvidia/PtxMachine.h"

namespace tilec::ptx {

class EarlierLaunch {
public:
  EarlierLaunch(PtxMachine &gpu, RoleOp role);

  /// Waits, if this op may be the first that needs it.
  void awaitBefore(Operation *op) {
    if (firstOps.contains(op))
      await();
  }
  /// Does nothing in a thread that has waited already.
  void await();

private:
  void findFirstOps(Block &block, function_ref<bool(Operation *)> dependsOnLaunch, bool entersLoops);

  PtxMachine &gpu;
  llvm::SmallPtrSet<Operation *, 8> firstOps;
  /// A variable; null if the launch does not start early.
  Value hasWaited;
};

} // namespace tilec::ptx
