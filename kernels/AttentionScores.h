// What attention and its backward pass must agree on: how scores are scaled, and which keys each query sees.
#pragma once

#include "kernels/Common.h"

#include <cmath>

namespace tile {

inline double attentionScale(int headSize) { return option("scale", 1 / std::sqrt(headSize)); }

/// Declares the option `causal` and the argument `mask`, for the sizes B, H, S and T.
class Visibility {
public:
  Visibility() {
    if (!given("mask"))
      return;
    refuseUnless(rank_of("mask") == 4, "argument 'mask' has rank " + std::to_string(rank_of("mask")) +
                                           ", but must be [B, H, S, T], where any but T may be 1");
    Shape shape{"B", "H", "S", "T"};
    for (int axis = 0; axis < 3; ++axis)
      if (dim_is_one("mask", axis))
        shape[axis] = 1;
    mask = input("mask", boolean, shape);
  }

  /// Some queries or keys.
  struct Block {
    Index first;
    int size;
  };

  /// No query of the block sees a key from this one on.
  Index endOfKeys(const Block &queries) const {
    return causal ? min(dim("T"), queries.first + queries.size + dim("T") - dim("S")) : dim("T");
  }
  /// No query before this one sees a key of the block.
  Index firstQuery(const Block &keys) const { return causal ? max(keys.first + dim("S") - dim("T"), 0) : Index(0); }

  /// Puts `fill` where a query does not see a key. `keyAxis` is 1 for a tile of [queries, keys], or 0 for its
  /// transpose.
  Tile hide(Tile tile, double fill, const Index &b, const Index &h, const Block &queries, const Block &keys,
            int keyAxis = 1) const {
    auto positions = [](const Block &block, int axis) {
      return iota(axis == 0 ? Shape{block.size, 1} : Shape{1, block.size}, axis);
    };
    if (causal) {
      Tile lastKey = positions(queries, 1 - keyAxis) + (queries.first + dim("T") - dim("S"));
      tile = where(positions(keys, keyAxis) + keys.first <= lastKey, tile, fill);
    }
    if (!given("mask"))
      return tile;
    auto along = [](int axis, const Index &position) { return dim_is_one("mask", axis) ? Index(0) : position; };
    Tile seen = view(mask, {dim_is_one("mask", 2) ? 1 : queries.size, keys.size},
                     {along(0, b), along(1, h), along(2, queries.first), keys.first});
    return where(keyAxis == 1 ? seen : transpose(seen), tile, fill);
  }

private:
  bool causal = option("causal", false);
  Tensor mask;
};

} // namespace tile
