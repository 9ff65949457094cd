#include "sim/reference/Values.h"

#include "core/Memory.h"
#include "core/Signature.h"

namespace tilec::reference {

Box::Box(const Point &shape) {
  for (int64_t size : shape)
    emplace_back(0, size);
}

bool Box::contains(const Point &point) const {
  const Span *span = data();
  for (int64_t coordinate : point)
    if (!span++->contains(coordinate))
      return false;
  return true;
}

int64_t Box::count() const { return llvm::product_of(llvm::map_range(*this, std::mem_fn(&Span::length))); }

void Box::forEachPoint(llvm::function_ref<void(const Point &)> visit) const {
  if (llvm::any_of(*this, [](const Span &span) { return span.length() == 0; }))
    return;
  Point point(llvm::map_range(*this, std::mem_fn(&Span::start)));
  int64_t *at = point.data(), rank = std::ssize(point), axis = 0;
  const Span *spans = data();
  while (axis >= 0) {
    visit(point);
    for (axis = rank - 1; axis >= 0 && ++at[axis] == spans[axis].end; --axis)
      at[axis] = spans[axis].start;
  }
}

int64_t Box::numberOf(const Point &point) const {
  const Span *span = data();
  int64_t number = 0;
  for (int64_t coordinate : point) {
    number = number * span->length() + (coordinate - span->start);
    ++span;
  }
  return number;
}

int64_t linearize(const Point &shape, const Point &point) {
  const int64_t *size = shape.data();
  int64_t position = 0;
  for (int64_t coordinate : point)
    position = position * *size++ + coordinate;
  return position;
}

Point delinearize(const Point &shape, int64_t position) {
  Point point = shape;
  for (int64_t *axis = point.end(); axis != point.begin();) {
    int64_t size = *--axis;
    *axis = position % size;
    position /= size;
  }
  return point;
}

Bits TileValue::at(const Point &point) const {
  if (!box.contains(point))
    throw tile::Error("an operation reads a tile's padding");
  return element(point);
}

Bits TileValue::meeting(const Point &point) const {
  Point own = shape;
  const int64_t *coordinate = point.data();
  for (int64_t &size : own)
    size = size == 1 ? (++coordinate, 0) : *coordinate++;
  return at(own);
}

TileValue TileValue::evaluated() const {
  struct Held {
    std::vector<Bits> elements;
    llvm::DenseMap<int64_t, std::exception_ptr> unwritten;
  };
  auto held = std::make_shared<Held>(tile::core::hostBuffer<Bits>(box.count()));
  int64_t next = 0;
  box.forEachPoint([&](const Point &point) {
    try {
      held->elements[next] = element(point);
    } catch (const Unwritten &) {
      held->unwritten[next] = std::current_exception();
    }
    ++next;
  });
  return {type, shape, box, [held, box = box](const Point &point) {
            int64_t number = box.numberOf(point);
            if (auto found = held->unwritten.find(number); found != held->unwritten.end())
              std::rethrow_exception(found->second);
            return held->elements[number];
          }};
}

int64_t TensorValue::checkedOffset(const Point &point) const {
  for (auto [coordinate, size] : llvm::zip(point, shape))
    if (coordinate < 0 || coordinate >= size)
      throw tile::Error("an operation reaches outside a tensor");
  return offsetOf(point);
}

int64_t storedOffset(Storage storage, DType type, const Point &shape, const Point &strides, const Point &point) {
  auto offsetOf = [&](const Point &stored) {
    return std::inner_product(stored.begin(), stored.end(), strides.begin(), int64_t{0});
  };
  if (storage == Storage::Plain)
    return offsetOf(point);
  int64_t row = point[0], column = point[1], c0 = tile::core::nzColumns(type);
  if (storage == Storage::Nz)
    return offsetOf({column / c0, row / 16, row % 16, column % c0});
  if (storage == Storage::Paired)
    return offsetOf({row, column / 2, column % 2});
  if (storage == Storage::PairedTransposed)
    return offsetOf({column / 2, row, column % 2});
  int64_t chunk = row / 128 * ((shape[1] + 3) / 4) + column / 4;
  return offsetOf({chunk * 512 + row % 32 * 16 + row % 128 / 32 * 4 + column % 4});
}

} // namespace tilec::reference
