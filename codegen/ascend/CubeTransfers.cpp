// What enters L1 and leaves L0C.
#include "codegen/ascend/CubeCore.h"

#include <fmt/core.h>

namespace tilec::ascend {
namespace {

/// A row of an accumulator's fractal: 16 sums.
constexpr int64_t kSumRowBytes = 64;

} // namespace

CubeCore::Matrix CubeCore::allocateMatrix(DType type, int64_t rows, int64_t columns) {
  Matrix matrix{type, rows, columns, nullptr};
  matrix.buffer = core.allocate(Space::L1, matrix.bytes());
  return matrix;
}

void CubeCore::fillL1(Buffer *buffer, StringRef bits) {
  core.issue(Pipe::MTE2, "TEXPANDS", {TileRef{"L1Row", "uint16_t", 1, buffer->bytes / 2, buffer}, bits});
}

CubeCore::Matrix CubeCore::load(LoadOp op) {
  Access access(op);
  ArrayRef<int64_t> shape = shapeOf(op);
  Route route = *routeToL1(access, shape);
  Matrix matrix = allocateMatrix(dtypeOfTile(op), shape[route.rowAxis], shape[route.columnAxis]);
  matrix.isTransposed = route.columnAxis == 0;
  bool isNz = storageOf(access.tensor) == Storage::Nz, pads = !access.zeroedAxes.empty();
  core.group([&] {
    if (access.indices || access.axes[route.rowAxis] < 0 || access.starts[access.axes[route.rowAxis]] ||
        !(isNz || addressOf(access.tensor).isStrided()))
      return loadRows(access, shape, route, matrix);
    TileRef whole = matrix.view();
    Number rows = endAlong(access, route.rowAxis, matrix.rows),
           columns = endAlong(access, route.columnAxis, matrix.columns);
    Place place = locate(access, shape, originOf(2));
    auto loadPlain = [&] {
      Number pitch = strideOf(access.tensor, access.axes[route.rowAxis]);
      inRuns(core.index(0), rows, pitch, columns, core.chip.isA5 ? INT32_MAX / 4 : 65535,
             [&](Number row, Number count, Number step) {
               core.issue(Pipe::MTE2, "TLOAD",
                          {whole.at(row * kBlockBytes).valid(count, columns),
                           windowOf(access.tensor, whole.element, place.offset + row * pitch, count, columns, step)});
             });
    };
    auto loadValidPart = [&] {
      isNz ? loadNz(access, shape, route, matrix) : loadPlain();
      // Both operands need their zeros, since 0 times a stale NaN is NaN.
      core.when(core.boolean(pads) & ((rows < whole.rows) | (columns < whole.columns)),
                [&] { core.issue(Pipe::MTE2, "TFILLPAD", {whole.valid(rows, columns), whole.valid(rows, columns)}); });
    };
    core.when(place.isInside, loadValidPart,
              [&] { core.when(core.boolean(pads), [&] { fillL1(matrix.buffer, "0"); }); });
    // A tile that is wholly outside its tensor is still multiplied.
    core.touch(matrix.buffer, Pipe::MTE2, /*writes=*/true);
  });
  return matrix;
}

/// Each row goes straight to its place among the fractals, through a descriptor of the whole tile that starts there.
void CubeCore::loadRows(const Access &access, ArrayRef<int64_t> shape, Route route, const Matrix &matrix) {
  TileRef whole = matrix.view();
  int64_t blockColumns = 256 / tile::bit_width(matrix.type);
  Number one = core.index(1), columns = endAlong(access, route.columnAxis, matrix.columns);
  fillL1(matrix.buffer, "0");
  core.barrier(Pipe::MTE2);
  core.loop(matrix.rows, [&](Number row) {
    Position position = originOf(2);
    position[route.rowAxis] = row;
    Place place = locate(access, shape, position);
    auto loadPart = [&](const TileRef &part, Number first, Number count) {
      core.issue(Pipe::MTE2, "TLOAD",
                 {part.at(first * (matrix.rows * kBlockBytes / blockColumns) + row * kBlockBytes).valid(one, count),
                  windowOf(access.tensor, whole.element, place.offset + first, one, count, count)});
    };
    auto loadBlocks = [&] {
      core.loop(core.index(0), columns, core.index(blockColumns), [&](Number first) {
        loadPart({whole.kind, whole.element, 1, blockColumns, whole.buffer}, first,
                 (columns - first).atMost(blockColumns));
      });
    };
    core.when(place.isInside, [&] {
      core.when(core.named("TILE_LOAD_CLEARS_TILE").differs(0), loadBlocks,
                [&] { loadPart(whole, core.index(0), columns); });
    });
  });
}

WindowRef CubeCore::nzWindow(WindowRef window, Number stride, int64_t rows, int64_t columns, int64_t blockColumns) {
  window.kind = fmt::format("GmNz<{0}, {1}>", window.element, blockColumns);
  window.shape = {core.index(columns / blockColumns), core.index(rows / 16)};
  window.strides = {stride, stride};
  return window;
}

/// A whole tile is one transfer. Otherwise each block of columns goes as the plain matrix that it is, which leaves out
/// the tensor's own padding.
void CubeCore::loadNz(const Access &access, ArrayRef<int64_t> shape, Route route, const Matrix &matrix) {
  TileRef whole = matrix.view();
  int64_t width = tile::core::nzColumns(matrix.type);
  Number rows = endAlong(access, route.rowAxis, matrix.rows),
         columns = endAlong(access, route.columnAxis, matrix.columns);
  Number offset = locate(access, shape, originOf(2)).offset, stride = strideOf(access.tensor, 0);
  Number isWhole = core.boolean(matrix.type != DType::f32) & rows.equals(whole.rows) & columns.equals(whole.columns) &
                   (scalar(access.offsets[0]) & 15).equals(0) & (stride <= 65535 * width);
  auto loadBlocks = [&] {
    core.loop(core.index(0), columns, core.index(width), [&](Number first) {
      Number count = (columns - first).atMost(width);
      TileRef block{whole.kind, whole.element, whole.rows,
                    width,      whole.buffer,  first * (matrix.bytes() / whole.columns)};
      core.issue(Pipe::MTE2, "TLOAD",
                 {block.valid(rows, count), windowOf(access.tensor, whole.element, offset + first / width * stride,
                                                     rows, count, core.index(width))});
    });
  };
  auto loadWhole = [&] {
    WindowRef window = windowOf(access.tensor, whole.element, offset, rows, columns, columns);
    core.issue(Pipe::MTE2, "TLOAD", {whole, nzWindow(window, stride, whole.rows, whole.columns, width)});
  };
  core.when(isWhole, loadWhole, loadBlocks);
}

void CubeCore::loadRow(LoadOp op, TileRef destination) {
  Access access(op);
  core.group([&] {
    Number one = core.index(1), columns = endAlong(access, 1, shapeOf(op)[1]);
    Place place = locate(access, shapeOf(op), originOf(2));
    fillL1(destination.buffer, "0");
    core.barrier(Pipe::MTE2);
    core.when(place.isInside, [&] {
      core.issue(Pipe::MTE2, "TLOAD",
                 {destination.valid(one, columns),
                  windowOf(access.tensor, destination.element, place.offset, one, columns, columns)});
    });
  });
}

TileRef CubeCore::loadScales(LoadOp op, bool isLeft, Number isWanted) {
  Access access(op);
  int64_t lines = shapeOf(op)[0], blocks = shapeOf(op)[1];
  TileRef tile{isLeft ? "L1LeftScales" : "L1RightScales", "float8_e8m0_t", isLeft ? lines : blocks,
               isLeft ? blocks : lines, nullptr};
  if (matchPattern(isWanted.get(), m_Zero()))
    return tile;
  tile.buffer = core.allocate(Space::L1, lines * blocks);
  auto loadValidPart = [&] {
    Number validLines = endAlong(access, 0, lines), validBlocks = endAlong(access, 1, blocks);
    Place place = locate(access, shapeOf(op), originOf(2));
    core.when((place.isInside ^ 1) | (validBlocks < blocks), [&] {
      fillL1(tile.buffer, "0");
      core.barrier(Pipe::MTE2);
    });
    bool linesComeFirst = addressOf(access.tensor).isStrided();
    Number pitch = strideOf(access.tensor, linesComeFirst ? access.axes[0] : 0);
    WindowRef window = windowOf(access.tensor, tile.element, place.offset, validLines, validBlocks >> 1, pitch);
    window.kind =
        fmt::format("GmScales<Layout::MX_{0}_{1}>", isLeft ? "A" : "B", linesComeFirst == isLeft ? "ND" : "DN");
    window.strides.assign(3, pitch);
    if (!linesComeFirst)
      std::swap(window.shape[0], window.shape[1]);
    core.when(place.isInside, [&] {
      core.issue(Pipe::MTE2, "TLOAD",
                 {isLeft ? tile.valid(validLines, validBlocks) : tile.valid(validBlocks, validLines), window});
    });
  };
  core.group([&] { core.when(isWanted, loadValidPart); });
  return tile;
}

void CubeCore::store(StoreOp op) {
  Access access(op);
  const Accumulator &sums = finished(op.getSource());
  int64_t rowAxis = std::ssize(access.axes) - 2;
  SmallVector<int64_t> shape(rowAxis, 1);
  shape.append({sums.rows, sums.columns});
  StringRef element = spellingOf(*dtypeOf(elementOf(access.tensor)));
  StringRef name = op.getAdd() ? "TSTORE<@1, @0, AtomicType::AtomicAdd>" : "TSTORE";
  auto storePiece = [&](TileRef piece, Number row, Number column) {
    Number first = startAlong(access, rowAxis, sums.rows).atLeast(row);
    Number end = endAlong(access, rowAxis, sums.rows).atMost(row + piece.rows);
    Number columns = (endAlong(access, rowAxis + 1, sums.columns) - column).atMost(piece.columns);
    Position position = originOf(rowAxis);
    position.append({first, column});
    Place place = locate(access, shape, position);
    auto from = [&](Number at) { return piece.at((at - row) * kSumRowBytes + piece.offset); };
    auto storePlain = [&] {
      Number pitch = strideOf(access.tensor, access.axes[rowAxis]);
      inRuns(first, end, pitch, columns, INT32_MAX / 4, [&](Number at, Number count, Number step) {
        core.issue(Pipe::FIX, name,
                   {windowOf(access.tensor, element, place.offset + (at - first) * pitch, count, columns, step),
                    from(at).valid(count, columns)});
      });
    };
    auto storeNz = [&] {
      Number stride = strideOf(access.tensor, 0), rows = end - first;
      WindowRef window = windowOf(access.tensor, element, place.offset, rows, columns, columns);
      auto storeBlocks = [&] {
        core.loop(core.index(0), columns, core.index(16), [&](Number at) {
          Number count = (columns - at).atMost(16);
          TileRef block = from(first).valid(rows, count);
          block.columns = 16;
          core.issue(Pipe::FIX, name,
                     {windowOf(access.tensor, element, place.offset + (at >> 4) * stride, rows, count, core.index(16)),
                      block.at(at * (piece.rows * 4) + block.offset)});
        });
      };
      core.when(
          rows.equals(piece.rows) & columns.equals(piece.columns) & (scalar(access.offsets[0]) & 15).equals(0) &
              (stride <= INT32_MAX / 4),
          [&] { core.issue(Pipe::FIX, name, {nzWindow(window, stride, piece.rows, piece.columns, 16), piece}); },
          storeBlocks);
    };
    core.when(place.isInside & (first < end) & (columns > 0),
              [&] { storageOf(access.tensor) == Storage::Nz ? storeNz() : storePlain(); });
  };
  core.group([&] { forEachPiece(sums, storePiece); });
}

void CubeCore::give(Value sum) {
  const Accumulator &sums = finished(sum);
  Number slot = takeSlot(partition.sums, Pipe::FIX);
  int64_t parts = partition.splitsRows() ? 2 : 1, partRows = sums.rows / parts;
  auto givePiece = [&](TileRef piece, Number row, Number column) {
    Number columns = core.index(piece.columns);
    if (!core.chip.isA5)
      return core.issue(Pipe::FIX, "TSTORE",
                        {ringWindow(piece.element, slot + (row * sums.columns + column) * 4, core.index(piece.rows),
                                    columns, sums.columns),
                         piece});
    for (int64_t part = 0; part < parts; ++part) {
      Number first = row.atLeast(part * partRows), rows = (row + piece.rows).atMost((part + 1) * partRows) - first;
      TileRef to{"UbTile",     piece.element, partRows,
                 sums.columns, nullptr,       slot + ((first - part * partRows) * sums.columns + column) * 4};
      core.when(rows > 0, [&] {
        core.issue(
            Pipe::FIX, fmt::format("TMOV<@0, @1, AccToVecMode::SingleModeVec{0}>", part),
            {to.valid(rows, columns), piece.at((first - row) * kSumRowBytes + piece.offset).valid(rows, columns)});
      });
    }
  };
  core.group([&] { forEachPiece(sums, givePiece); });
  passSlot(partition.sums, Pipe::FIX);
}

/// On A5 they are in L1 already, and their slot is held until the multiply has taken them.
void CubeCore::receive(ValueRange tiles) {
  Number address = takeSlot(partition.operands, core.chip.isA5 ? Pipe::MTE1 : Pipe::MTE2);
  for (Value tile : tiles) {
    Matrix matrix{dtypeOfTile(tile), shapeOf(tile)[0], shapeOf(tile)[1], nullptr, address};
    if (!core.chip.isA5) {
      matrix = allocateMatrix(matrix.type, matrix.rows, matrix.columns);
      core.issue(Pipe::MTE2, "TLOAD",
                 {matrix.view(), ringWindow(spellingOf(matrix.type), address, core.index(matrix.rows),
                                            core.index(matrix.columns), matrix.columns)});
    }
    matrices[tile] = matrix;
    address = address + matrix.bytes();
  }
  if (!core.chip.isA5)
    passSlot(partition.operands, Pipe::MTE2);
}

} // namespace tilec::ascend
