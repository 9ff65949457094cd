// How tiles get from tensors to buffers.
#pragma once

#include "dialect/Access.h"

namespace tilec::ptx {

/// The rows that one instruction of a `gather` copy takes.
constexpr int64_t kGatheredRows = 4;

/// Whether a tensor map describes a copy, leaving aside what padding asks for.
bool isTmaLoadable(const Access &access, BufferType buffer);
/// The tensor axes along which a copy needs zeros that TMA, which knows only the ends of the tensor, would not give.
SmallVector<int64_t> axesZeroedInside(const Access &access, BufferType buffer);

/// Whether a launch's producer has work for more than one thread.
bool loadsWithThreads(LaunchOp launch);
/// Whether `cp.async` may fill a buffer, which the tensor cores then see only after a fence.
inline bool mayUseCpAsync(CopyOp op) { return op.getKind() == CopyKind::Async || op.getKind() == CopyKind::TmaIfWhole; }
bool copiesAsynchronously(LaunchOp launch);

} // namespace tilec::ptx
