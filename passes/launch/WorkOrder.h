// The order in which the items of a box of parallel loops are handed to the cores.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

class WorkOrder {
public:
  WorkOrder() = default;
  /// `box` is the innermost loops of a nest, whose bounds do not depend on each other.
  WorkOrder(ArrayRef<scf::ForOp> box, bool multiplies, const Target &target, tile::core::Schedule chosen);

  /// How many cores take neighbours along one loop, and share the loads that do not depend on it.
  int64_t cluster = 1;
  size_t clusteredLoop = 0;
  /// Those loads, in the original body.
  SmallVector<LoadOp> sharedLoads;

  /// Items differ in length, so every other round is dealt backwards, and a core with long items gets short ones too.
  /// It needs the box to be the whole nest.
  bool alternates = false;

  struct Place {
    SmallVector<Value> positions;
    /// False for an item that only fills up a cluster, which repeats its neighbour and must store nothing. May be null.
    Value isReal;
  };
  /// `counts` has the iterations of each loop. Core `c` is given items c, c + cores, and so on up to `items`.
  Place placeOf(ImplicitLocOpBuilder &b, Value item, SmallVector<Value> counts, Value items, Value cores) const;

private:
  void chooseCluster(ArrayRef<scf::ForOp> box, const Target &target);
  void choosePair(ArrayRef<scf::ForOp> box, const Target &target);

  tile::core::Schedule schedule;
  /// The last two loops go in bands of this many rows, so that cores that run together share operands in the cache.
  int64_t band = 0;
};

} // namespace tilec
