#include "frontend/AlongAxis.h"

#include "tile/elementwise.h"
#include "tile/operations.h"

using namespace tile;

namespace tilec {

Shape lineShape(int rank, int axis, const Dim &size) {
  Shape shape(rank, 1);
  shape[axis] = size;
  return shape;
}

Tile positionsAlong(int rank, int axis, const Dim &size) { return iota(lineShape(rank, axis, size), axis); }

Index validEnd(const Tile &source, int axis) { return valid_start(source, axis) + valid_extent(source, axis); }

Tile cut(const Tile &source, int axis, const Index &start, const Index &end) {
  Shape whole(source.rank(), all), valid = whole;
  Offsets offsets(source.rank(), 0);
  offsets[axis] = -start;
  valid[axis] = end;
  Tile window = view(full(lineShape(source.rank(), axis, source.dim(axis)), true, boolean), whole, offsets, valid);
  return where(window, source, source);
}

void requireSameSize(const Statement &s, const Index &found, const Index &wanted, const std::string &what) {
  std::optional<int64_t> lhs = s->requireHostIndex(s.read(found), "a size"),
                         rhs = s->requireHostIndex(s.read(wanted), "a size");
  if (lhs && rhs && lhs != rhs)
    s->fail(what, ", but found ", *lhs, " and ", *rhs);
  s.create<RequireOp>(s.read(found), s.read(wanted), s->builder.getStringAttr(what), /*at_most=*/false);
}

} // namespace tilec
