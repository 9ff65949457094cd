// A scan along a split axis has no loop of its own. It uses that of the store or the reduction which wants its pieces,
// and has that loop carry the running value from one piece to the next. So what feeds it is computed once, and nothing
// is kept in memory. The loop must be the innermost around the scan, or there would be many running values.
#pragma once

#include "passes/tiling/Axes.h"

namespace tilec {

/// For each store that a scan along a split axis feeds, the axis whose loop must be its innermost.
using ScannedAxes = DenseMap<Operation *, Axis *>;

/// Fills `stores`. Gives the first scan whose users cannot take its pieces in order, or null if there is none.
ScanOp findScannedAxes(KernelOp kernel, const Axes &axes, ScannedAxes &stores);

/// Whether a loop of a schedule carries a scan's running value.
bool isLoopOfScan(scf::ForOp loop);

} // namespace tilec
