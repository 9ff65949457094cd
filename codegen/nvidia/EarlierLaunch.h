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

/// Whether a launch's producer may have weights to fetch before its wait; see EarlyCopies.cpp. `griddepcontrol.wait`
/// cannot be polled, so a spare warp then waits in its place, and signals an mbarrier.
bool mayCopyEarly(const Entry &entry);
Number endBarrierOf(PtxMachine &gpu);
void signalEnd(PtxMachine &gpu);
/// The SM's cycles, as a wrapping `i32`.
Number clockOf(PtxMachine &gpu);
/// Waits for that signal, but only until the clock reads `due`. Gives 1 if it came, and otherwise 0.
Number awaitEndUntil(PtxMachine &gpu, Number due);

} // namespace tilec::ptx
