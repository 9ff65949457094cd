// What the operations that are written as gathers along one axis have in common.
#pragma once

#include "frontend/Values.h"

namespace tilec {

/// A shape that is 1 everywhere but along `axis`.
tile::Shape lineShape(int rank, int axis, const tile::Dim &size);
/// Each position along the axis, in a tile of that shape.
tile::Tile positionsAlong(int rank, int axis, const tile::Dim &size);

tile::Index validEnd(const tile::Tile &source, int axis);
/// The tile, valid only from `start` up to `end` along an axis.
tile::Tile cut(const tile::Tile &source, int axis, const tile::Index &start, const tile::Index &end);
/// Has the launch refused unless two sizes are equal. Unlike `require_equal`, it may stand in a loop.
void requireSameSize(const Statement &s, const tile::Index &found, const tile::Index &wanted, const std::string &what);

} // namespace tilec
