// How tiles get from tensors to buffers.
#pragma once

#include "dialect/Dialect.h"

namespace tilec::ptx {

enum class CopyKind : uint8_t {
  Bulk,   ///< By the copy engine, asked by one thread.
  Gather, ///< By the copy engine, asked for each kGatheredRows rows.
  Async,  ///< 16 bytes at a time, or 4 of scales, from any rows, without passing through registers.
  Plain,  ///< By loads and stores, whatever the strides.
};
constexpr int64_t kGatheredRows = 4;

/// These are for the writes of a loading stage.
inline LoadOp loadOf(WriteOp op) { return op.getSource().getDefiningOp<LoadOp>(); }
/// Scales and padded FP4 may turn out to go in bulk instead; see BlackwellCopies.cpp.
CopyKind copyKindOf(WriteOp op);
/// Whether a tensor map describes the load, leaving aside what padding asks for.
bool isBulkLoadable(WriteOp op);

/// Whether a launch's loading stage has work for more than one thread.
bool loadsWithThreads(LaunchOp launch);
/// Whether it has copies that are Async, which the tensor cores see only after a fence.
bool copiesAsynchronously(LaunchOp launch);

} // namespace tilec::ptx
