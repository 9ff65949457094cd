#include "codegen/cpu/Tiles.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/cpu/Fusion.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tilec::cpu {
namespace {

/// Transposes a square block. Each round interleaves the first half of the rows with the second.
SmallVector<Value> transposeBlock(ImplicitLocOpBuilder &b, SmallVector<Value> rows) {
  int64_t size = std::ssize(rows), half = size / 2;
  for (int64_t round = 1; round < size; round *= 2) {
    SmallVector<Value> next;
    for (int64_t row = 0; row < size; ++row) {
      SmallVector<int64_t> picks;
      for (int64_t lane = 0; lane < size; ++lane)
        picks.push_back(row % 2 * half + lane / 2 + lane % 2 * size);
      next.push_back(vector::ShuffleOp::create(b, rows[row / 2], rows[row / 2 + half], picks));
    }
    rows = std::move(next);
  }
  return rows;
}

bool keepsAxes(ArrayRef<int64_t> axes) {
  return llvm::all_of(llvm::seq<int64_t>(axes.size()),
                      [&](int64_t axis) { return axes[axis] < 0 || axes[axis] == axis; });
}

} // namespace

Tiles::Tiles(Core &core, LaunchOp launch) : core(core), fused(chooseFusedTiles(launch)) {}

const Buffer *Tiles::bufferOf(Value tile) const {
  auto found = buffers.find(tile);
  return found == buffers.end() ? nullptr : &found->second;
}

TensorAccess &Tiles::accessOf(LoadOp load) {
  auto found = accesses.find(load);
  if (found == accesses.end())
    found = accesses.try_emplace(load, core, Access(load), shapeOf(load)).first;
  return found->second;
}

std::pair<int64_t, int64_t> Tiles::quickAxisOf(Value leaf) {
  int64_t elements = tileType(leaf).getNumElements();
  if (const Buffer *buffer = bufferOf(leaf))
    return {buffer->minorAxis, elements};
  TensorAccess &access = accessOf(leaf.getDefiningOp<LoadOp>());
  if (access.contiguousAxis() >= 0)
    return {access.contiguousAxis(), elements};
  return {access.repeatedAxis(), elements / 2};
}

int64_t Tiles::preferredAxis(Value tile) { return preferredAxis(tile, lastLongAxis(shapeOf(tile))); }

int64_t Tiles::preferredAxis(Value tile, int64_t otherwise) {
  if (otherwise < 0)
    return otherwise;
  // Leaves that are repeated along some axis are too small to matter.
  SmallVector<int64_t> votes(shapeOf(tile).size());
  votes[otherwise] = tileType(tile).getNumElements() / 4 + 1;
  for (const Leaf &leaf : leavesOf(tile))
    if (auto [axis, weight] = quickAxisOf(leaf.tile); axis >= 0)
      votes[leaf.axes[axis]] += weight;
  return llvm::max_element(votes) - votes.begin();
}

void Tiles::copyAlong(Value tile, const Buffer &buffer, int64_t laneAxis, ArrayRef<Value> limits) {
  SmallVector<Value> ends = limits.empty() ? core.constants(buffer.shape) : llvm::to_vector(limits);
  Core::ScratchScope scope(core);
  Reader reader(*this, tile, laneAxis);
  auto read = [&](const Point &point) { return emitCast(core.b, reader.at(point), elementOf(tile), buffer.element); };
  if (laneAxis != buffer.minorAxis)
    return copyTransposing(reader, read, buffer, laneAxis, ends);
  sweep(reader, ends, laneAxis, buffer.shape, [&](const Point &point) { core.write(read(point), buffer, point); });
}

void Tiles::sweep(Reader &reader, ValueRange ends, int64_t laneAxis, ArrayRef<int64_t> shape,
                  function_ref<void(const Point &)> body) {
  int64_t lanes = core.lanesAlong(shape, laneAxis);
  reader.specialize([&](int64_t together) {
    if (together == 1 || shape[laneAxis] % (together * lanes) != 0)
      return core.sweep(ends, laneAxis, lanes, body);
    core.sweep(ends, laneAxis, together * lanes, [&](const Point &first) {
      for (int64_t vector = 0; vector < together; ++vector)
        body(core.memberOf(first, lanes, vector, together));
    });
  });
}

void Tiles::copyTransposing(Reader &reader, function_ref<Value(const Point &)> read, const Buffer &buffer,
                            int64_t laneAxis, ArrayRef<Value> ends) {
  int64_t minor = buffer.minorAxis, length = buffer.shape[laneAxis];
  int64_t lanes = std::min(core.lanesAlong(buffer.shape, laneAxis), core.lanesAlong(buffer.shape, minor));
  // A block that passes the end of an axis repeats the last position on it.
  auto within = [&](Number position, int64_t axis) {
    return buffer.shape[axis] % lanes == 0 ? position : position.atMost(buffer.shape[axis] - 1);
  };

  // The source is read in whole rows, a strip at a time, which keeps its code rolled and its memory streaming.
  Buffer strip = core.allocate(buffer.element, {lanes, length});
  SmallVector<Value> strips(ends), stripEnds{core.constant(lanes), ends[laneAxis]};
  strips[laneAxis] = core.constant(1);
  core.sweep(strips, minor, lanes, [&](const Point &first) {
    sweep(reader, stripEnds, 1, strip.shape, [&](const Point &inStrip) {
      Point point{first.at, laneAxis, inStrip.lanes};
      point.at[minor] = within(Number(core.b, first.at[minor]) + inStrip.at[0], minor);
      point.at[laneAxis] = inStrip.at[1];
      core.write(read(point), strip, inStrip);
    });
    core.loop(core.constant(0), ends[laneAxis], lanes, [&](Number column) {
      SmallVector<Value> block;
      for (int64_t row = 0; row < lanes; ++row)
        block.push_back(core.toMemory(core.read(strip, {{core.constant(row).get(), column.get()}, 1, lanes})));
      block = transposeBlock(core.b, block);
      for (int64_t row = lanes - 1; row >= 0; --row) { // Backwards, so that the real last row is written last.
        Point point = first;
        point.at[laneAxis] = within(column + row, laneAxis);
        core.write(block[row], buffer, point);
      }
    });
  });
}

void Tiles::copyBuffer(const Buffer &source, const Buffer &destination) {
  core.sweep(core.constants(source.shape), source.minorAxis, core.lanesAlong(source.shape, source.minorAxis),
             [&](const Point &point) { core.write(core.read(source, point), destination, point); });
}

Buffer Tiles::takeOver(Value tile, Operation *user) {
  const Buffer *own = bufferOf(tile);
  if (own && tile.hasOneUse() && tile.getParentBlock() == user->getBlock() &&
      own->minorAxis == lastLongAxis(own->shape))
    return *own;
  Buffer buffer = core.allocate(elementOf(tile), shapeOf(tile));
  copy(tile, buffer);
  return buffer;
}

void Tiles::assign(ArrayRef<Buffer> destinations, ValueRange tiles) {
  auto isIn = [&](Value tile, const Buffer &buffer) { return bufferOf(tile) && bufferOf(tile)->start == buffer.start; };
  // A buffer may be overwritten at once if only its own new value reads it, and each element only its old self.
  auto isStillNeeded = [&](size_t index) {
    for (auto [reader, tile] : llvm::enumerate(tiles))
      for (const Leaf &leaf : leavesOf(tile))
        if (isIn(leaf.tile, destinations[index]) && (reader != index || !keepsAxes(leaf.axes)))
          return true;
    return false;
  };

  Core::ScratchScope scope(core);
  std::vector<std::pair<Buffer, Buffer>> postponed;
  for (auto [index, destination, tile] : llvm::enumerate(destinations, tiles)) {
    if (isIn(tile, destination))
      continue;
    if (!isStillNeeded(index)) {
      copy(tile, destination);
      continue;
    }
    postponed.emplace_back(core.allocate(destination.element, destination.shape, destination.minorAxis), destination);
    copy(tile, postponed.back().first);
  }
  for (const auto &[value, destination] : postponed)
    copyBuffer(value, destination);
}

} // namespace tilec::cpu
