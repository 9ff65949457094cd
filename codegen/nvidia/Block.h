// How the roles of a launch share a thread block.
//
// The consumer's warpgroups come first. If the launch has other roles, they have one more warpgroup: the producer all
// of it, or the first half if a warp of the second starts Blackwell's multiplies.
#pragma once

#include "codegen/nvidia/Chip.h"
#include "codegen/nvidia/Layouts.h"

namespace tilec::ptx {

constexpr int64_t kRegistersOfSm = 64 * 1024;

/// Whether a role should have kFewColumnsAttr.
bool hasFewColumns(RoleOp role, const Target &target);
/// Whether every multiply of a role is an `mma.sync`.
bool multipliesByWarps(RoleOp role, const Chip &chip);

struct ThreadBlock {
  ThreadBlock(LaunchOp launch, const Target &target);

  const Chip &chip;
  RoleOp consumer, producer, multiplier;
  /// Shared memory holds the buffers, then the barriers, then scratch memory.
  int64_t barrierOffset = 0, scratchOffset = 0;

  int64_t consumerThreads() { return static_cast<int64_t>(consumer.getThreads() * consumer.getGroups()); }
  int64_t threads() { return consumerThreads() + (producer || multiplier ? kWarpgroup : 0); }
  /// How many such blocks are meant to share an SM's memory and registers, if they multiply.
  int64_t blocksOfSm = 1;
  /// A power of two.
  int64_t scratchBytes() const;
};

} // namespace tilec::ptx
