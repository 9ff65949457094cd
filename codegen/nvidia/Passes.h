// The passes of the GPU level that are NVIDIA's own. BackEnd.cpp gives the order of all.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec::ptx {

/// Makes a `copy` of each load and write of a producer, of the quickest kind that its tensor allows.
LogicalResult selectCopies(KernelOp kernel, const Target &target);

/// Gives each role its threads.
LogicalResult assignWarps(KernelOp kernel, const Target &target);

LogicalResult assignLayouts(KernelOp kernel, const Target &target);

/// Marks the stores that go through shared memory and TMA.
LogicalResult selectStores(KernelOp kernel, const Target &target);

/// Shares out an SM's registers among the roles, by what is live in each.
LogicalResult budgetRegisters(KernelOp kernel, const Target &target);

} // namespace tilec::ptx
