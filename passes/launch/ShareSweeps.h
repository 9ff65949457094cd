#pragma once

#include "core/Expr.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// A launch whose work items sweep their data again after a reduction, and could each be given a cluster.
struct SweepingLaunch {
  /// How many items there are; and the most iterations that an item's first sweep has, and bytes that it loads.
  tile::core::Expr items, iterations, bytes;
  /// Otherwise they only have a long loop of stores, after something that they compute once.
  bool readsAgain;
};

/// It needs launches, and no roles yet.
std::optional<SweepingLaunch> asSweeping(LaunchOp launch, const Target &target);

} // namespace tilec
