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
  /// Whether an op writes anything, or reads what the kernel writes, in a launch that starts early.
  bool mustPrecede(Operation *op) const;
  /// Does nothing in a thread that has waited already.
  void await();

private:
  void findFirstOps(Block &block, bool entersLoops);

  PtxMachine &gpu;
  llvm::SmallSetVector<Value, 4> written;
  llvm::SmallPtrSet<Operation *, 8> firstOps;
  /// A variable; null if the launch does not start early.
  Value hasWaited;
};

} // namespace tilec::ptx
