// The interpreter's tiles and tensors.
#pragma once

#include "core/Convert.h"
#include "dialect/Dialect.h"
#include "tile/error.h"

namespace tilec::reference {

using tile::DType;
using tile::core::Bits;
using Point = SmallVector<int64_t, kMaxTileRank>;

/// The positions from `start` up to `end`. One that is empty has both at 0.
struct Span {
  int64_t start = 0, end = 0;

  Span() = default;
  Span(int64_t start, int64_t end) : start(start < end ? start : 0), end(start < end ? end : 0) {}
  int64_t length() const { return end - start; }
  bool contains(int64_t position) const { return position >= start && position < end; }
  Span operator&(const Span &other) const { return {std::max(start, other.start), std::min(end, other.end)}; }
};

struct Box : SmallVector<Span, kMaxTileRank> {
  Box() = default;
  /// The whole of a shape.
  Box(const Point &shape);

  bool contains(const Point &point) const;
  int64_t count() const;
  /// Calls `visit` for each point, in row-major order.
  void forEachPoint(llvm::function_ref<void(const Point &)> visit) const;
  /// The place of a point in that order.
  int64_t numberOf(const Point &point) const;
};

int64_t linearize(const Point &shape, const Point &point);
Point delinearize(const Point &shape, int64_t position);

/// What an element of a temporary gives if nothing has written it.
struct Unwritten : tile::Error {
  using Error::Error;
};

/// A tile is a function from the points of its valid box to elements. It has no padding to leak: asking for a point
/// outside the box is an error.
struct TileValue {
  DType type = DType::f32;
  Point shape;
  Box box;
  std::function<Bits(const Point &)> element;

  Bits at(const Point &point) const;
  /// The element that a point of a broadcast result meets.
  Bits meeting(const Point &point) const;
  double real(Bits bits) const { return tile::core::toDouble(bits, type); }
  int64_t integer(Bits bits) const { return tile::core::toInteger(bits, type); }

  /// Computes every element now. One that comes from unwritten memory is an error only once it is asked for.
  TileValue evaluated() const;
};
using TileRef = std::shared_ptr<const TileValue>;

struct Memory {
  std::string name;
  /// For a temporary, by offset.
  std::optional<std::vector<bool>> isWritten;
};

struct TensorValue {
  DType type = DType::f32;
  Point shape;
  void *base = nullptr;
  /// From a logical point to its offset from the base, in elements.
  std::function<int64_t(const Point &)> offsetOf;
  /// Shared by all the shapes of one argument or temporary.
  std::shared_ptr<Memory> memory;

  Bits load(const Point &point) const { return tile::core::loadElement(base, checkedOffset(point), type); }
  void store(const Point &point, Bits bits) const { tile::core::storeElement(base, checkedOffset(point), type, bits); }

  int64_t checkedOffset(const Point &point) const;
};

/// Where a storage layout puts a logical point, given the strides of its stored axes.
int64_t storedOffset(Storage storage, DType type, const Point &shape, const Point &strides, const Point &point);

} // namespace tilec::reference
