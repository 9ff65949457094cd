// The interpreter's tiles and tensors.
#pragma once

#include "core/Convert.h"
#include "dialect/Dialect.h"
#include "tile/error.h"

namespace tilec::reference {

using tile::DType;
using tile::core::Bits;
using Point = SmallVector<int64_t, kMaxTileRank>;

/// Calls `visit` for each point of a box, in row-major order.
void forEachPoint(const Point &box, llvm::function_ref<void(const Point &)> visit);
bool contains(const Point &box, const Point &point);
int64_t linearize(const Point &shape, const Point &point);
Point delinearize(const Point &shape, int64_t position);

/// A tile is a function from the points of its valid box to elements. It has no padding to leak: asking for a point
/// outside the box is an error.
struct TileValue {
  DType type = DType::f32;
  Point shape, box;
  std::function<Bits(const Point &)> element;

  Bits at(const Point &point) const;
  /// The element that a point of a broadcast result meets.
  Bits meeting(const Point &point) const;
  double real(Bits bits) const { return tile::core::toDouble(bits, type); }
  int64_t integer(Bits bits) const { return tile::core::toInteger(bits, type); }

  /// Computes every element now.
  TileValue evaluated() const;
};
using TileRef = std::shared_ptr<const TileValue>;

struct TensorValue {
  DType type = DType::f32;
  Point shape;
  void *base = nullptr;
  /// From a logical point to its offset from the base, in elements.
  std::function<int64_t(const Point &)> offsetOf;

  Bits load(const Point &point) const { return tile::core::loadElement(base, checkedOffset(point), type); }
  void store(const Point &point, Bits bits) const { tile::core::storeElement(base, checkedOffset(point), type, bits); }

private:
  int64_t checkedOffset(const Point &point) const;
};

/// Where a storage layout puts a logical point, given the strides of its stored axes.
int64_t storedOffset(Storage storage, DType type, const Point &shape, const Point &strides, const Point &point);

} // namespace tilec::reference
