// The instructions that move tiles between memories.
#include "sim/ascend/run/Step.h"

#include <fmt/core.h>

namespace tile::sim::ascend {
namespace {

using enum Element;

int64_t bytesOf(const Descriptor &tile, Region region) {
  return region.rows * region.columns * bitsOf(tile.element) / 8;
}

/// A start-up time, and then so many bytes in each cycle.
int64_t costOfGlobal(const Step &step) { return 100 + (step.bytesRead + step.bytesWritten) / 64; }
int64_t costOnChip(const Descriptor &tile, Region region) { return 10 + bytesOf(tile, region) / 256; }

Codes converted(Codes codes, Element from, Element to) {
  for (uint32_t &code : codes)
    code = from == to ? code : encode(decode(code, from), to);
  return codes;
}

void checkWindow(const Step &step, const Descriptor &tile) {
  const Window &window = step.op.window;
  Region shape = step.windowShape();
  require(shape.rows == tile.validRows && shape.columns == tile.validColumns,
          "the window's shape must equal the tile's valid shape");
  for (long stride : window.strides)
    require(stride >= 0 && stride <= INT32_MAX, "a stride must be in [0, 2^31)");
  if (window.address % std::max(bitsOf(window.element) / 8, 1) != 0)
    throw Fault{"misaligned: the window's address is not a multiple of its elements' size"};
  if (window.layout == Layout::ND)
    require(window.strides[4] == 1 && (shape.rows == 1 || window.strides[3] * bitsOf(window.element) % 8 == 0),
            "a window's rows must be contiguous, and start at whole bytes");
  if (tile.space != TileType::Vec)
    return;
  require(isNd(tile) && window.layout == Layout::ND, "the simulator moves only ND tiles between GM and UB");
  require(step.chip.isA5 || tile.rows < 4096, "A2 moves fewer than 4096 rows between GM and UB");
  // The gap between rows is an unsigned count of bytes.
  int64_t gap = (window.strides[3] - shape.columns) * bitsOf(window.element) / 8;
  require(shape.rows == 1 || (gap >= 0 && gap <= UINT32_MAX), "the gap between rows must be in [0, 2^32) bytes");
}

int64_t load(Step &step) {
  const Descriptor &tile = step.op.tiles[0];
  const Window &window = step.op.window;
  checkWindow(step, tile);
  require(tile.space == TileType::Vec || tile.space == TileType::Mat, "TLOAD writes only UB and L1");
  require(bitsOf(tile.element) == bitsOf(window.element), "TLOAD does not convert");
  if (window.layout >= Layout::MX_A_ND) {
    step.requireType(tile, {}, {E8M0});
    require(tile.fractalBytes == 32 && (tile.inner == SLayout::RowMajor) == (window.layout <= Layout::MX_A_DN),
            "a window of scales needs the tile of its own operand's scales");
  } else if (tile.space == TileType::Mat) {
    require(isNz(tile) ? window.layout != Layout::DN : isNd(tile) && tile.rows == 1 && window.layout == Layout::ND,
            "the simulator loads L1 from ND or NZ to NZ, or one ND row");
    require(step.chip.isA5 || window.layout != Layout::ND || (window.strides[3] >= 1 && window.strides[3] <= 65535),
            "on A2 the pitch of a load to L1 must be in [1, 65535]");
  }
  Codes codes = step.readWindow();
  // What is left of each row's last 32 bytes becomes zeros in L1, and in UB the pad value or else rubbish.
  if (window.layout == Layout::ND) {
    int64_t end = roundUp(tile.validColumns, 256 / bitsOf(tile.element));
    step.fill(tile, {tile.validRows, end - tile.validColumns, 0, tile.validColumns},
              tile.space == TileType::Mat || tile.pad == PadValue::Zero ? 0 : ~0U);
    require(tile.element != E2M1 || tile.validColumns % 2 == 0, "FP4 is loaded in whole bytes");
  }
  step.write(tile, codes);
  return costOfGlobal(step);
}

void checkDraining(const Step &step, const Descriptor &sums, Element to) {
  step.requireType(sums, {F32, I32});
  if (to != sums.element && !(sums.element == F32 && (to == F16 || to == BF16)))
    throw Fault{fmt::format("invalid type: {} does not leave L0C as {}", nameOf(sums.element), nameOf(to))};
}

int64_t store(Step &step) {
  const Descriptor &tile = step.op.tiles[0];
  const Window &window = step.op.window;
  checkWindow(step, tile);
  if (tile.space == TileType::Acc) {
    checkDraining(step, tile, window.element);
    require(window.layout == Layout::ND || window.layout == Layout::NZ, "L0C is stored as ND or NZ");
    require(tile.columns <= 4095 && tile.rows <= 8192, "at most 8192 rows and 4095 columns leave L0C at once");
  } else {
    require(tile.space == TileType::Vec, "TSTORE reads only UB and L0C");
    require(tile.element == window.element, "a store from UB does not convert");
  }
  bool adds = step.op.numbers[0] == static_cast<long>(AtomicType::AtomicAdd);
  if (adds)
    step.requireType(tile, {F32, F16, BF16, I32, I16, I8});
  step.writeWindow(converted(step.read(tile), tile.element, window.element), adds);
  return costOfGlobal(step);
}

int64_t fillPadding(Step &step) {
  const Descriptor &tile = step.op.tiles[0];
  require(tile.space == TileType::Mat && isNz(tile) && tile.address == step.op.tiles[1].address,
          "the simulator pads only an NZ tile of L1, in place");
  int64_t columns = roundUp(tile.validColumns, fractalOf(tile).columns);
  step.fill(tile, {tile.rows - tile.validRows, columns, tile.validRows, 0}, 0);
  step.fill(tile, {tile.rows, tile.columns - columns, 0, columns}, 0);
  return costOnChip(tile, wholeOf(tile)) - bytesOf(tile, validOf(tile)) / 256;
}

int64_t fillL1(Step &step) {
  const Descriptor &tile = step.op.tiles[0];
  step.requireType(tile, {I8, U8, I16, U16, I32, U32, F16, BF16, F32});
  step.fill(tile, wholeOf(tile), encode(step.op.scalar, tile.element));
  return costOnChip(tile, wholeOf(tile));
}

/// A plain tile of L0 is filled to its static extents, whatever is valid.
int64_t extract(Step &step) {
  const Descriptor &to = step.op.tiles[0], &from = step.op.tiles[1];
  bool isScale = to.space == TileType::ScaleLeft || to.space == TileType::ScaleRight;
  require(from.space == TileType::Mat && (isScale || to.space == TileType::Left || to.space == TileType::Right),
          "the simulator extracts only from L1 to L0");
  require(to.element == from.element && to.fractalBytes == from.fractalBytes, "TEXTRACT does not convert");
  if (isScale) {
    step.requireType(to, {}, {E8M0});
    require(to.inner == from.inner && to.blocks == from.blocks, "scales keep their layout from L1 to L0");
  } else {
    step.requireType(to, {F32, F16, BF16, I8}, {E4M3, E5M2, E2M1});
    require(from.inner != SLayout::NoneBox && (from.inner == SLayout::RowMajor) == (from.blocks == BLayout::ColMajor),
            "an operand in L1 must be NZ or ZN");
  }
  Region region{to.rows, to.columns, step.op.numbers[0], step.op.numbers[1]}, box = fractalOf(from);
  if (to.inner != from.inner) {
    int64_t unit = std::max<int64_t>(256 / bitsOf(to.element), 16);
    box = {unit, unit};
    require((to.rows | to.columns | from.rows | from.columns) % unit == 0,
            "a transposing move needs extents that are multiples of 16, and of 32 bytes");
  }
  if (region.firstRow % box.rows != 0 || region.firstColumn % box.columns != 0)
    throw Fault{"misaligned: the device would round this extraction's offsets down to whole fractals"};
  require(region.firstRow + region.rows <= from.rows && region.firstColumn + region.columns <= from.columns,
          "the extraction passes the end of its source");
  step.write(to, wholeOf(to), step.read(from, region));
  return costOnChip(to, region);
}

void requireSameValidShape(const Descriptor &to, const Descriptor &from) {
  require(to.validRows == from.validRows && to.validColumns == from.validColumns, "the valid shapes must agree");
}

int64_t moveBias(Step &step) {
  const Descriptor &to = step.op.tiles[0], &from = step.op.tiles[1];
  requireSameValidShape(to, from);
  require(from.space == TileType::Mat && from.rows == 1 && from.columns * bitsOf(from.element) % 512 == 0,
          "a bias is one row of L1, in multiples of 64 bytes");
  step.requireType(to, {F32, I32});
  to.element == I32 ? step.requireType(from, {I32}) : step.requireType(from, {F32, F16}, {BF16});
  step.write(to, wholeOf(to), converted(step.read(from, wholeOf(from)), from.element, to.element));
  return costOnChip(to, wholeOf(to));
}

int64_t moveSums(Step &step) {
  const Descriptor &to = step.op.tiles[0], &from = step.op.tiles[1];
  require(step.chip.isA5, "on A2, data goes between cores only through GM");
  require(to.space == TileType::Vec && isNd(to), "the simulator moves L0C only to an ND tile of UB");
  requireSameValidShape(to, from);
  checkDraining(step, from, to.element);
  Codes codes = converted(step.read(from), from.element, to.element);
  step.core = 1 + static_cast<int>(step.op.numbers[0]);
  step.write(to, codes);
  return 2 * costOnChip(to, validOf(to));
}

int64_t moveWithinUb(Step &step) {
  Descriptor to = step.op.tiles[0];
  const Descriptor &from = step.op.tiles[1];
  require(to.space == TileType::Vec && from.space == TileType::Vec && isNd(from) && to.element == from.element,
          "the simulator has no such TMOV");
  requireSameValidShape(to, from);
  require(from.validColumns * bitsOf(from.element) % 256 == 0, "TMOV copies whole blocks of 32 bytes");
  if (!isNd(to)) {
    require(isNz(to), "TMOV rearranges only from ND to NZ");
    step.requireType(to, {}, {F32, F16, BF16, I32, I8, U8, E4M3, E5M2, E2M1});
    // The columns of fractals are packed for the valid rows.
    to.rows = static_cast<int>(roundUp(to.validRows, 16));
  }
  step.write(to, step.read(from));
  return costOnChip(to, validOf(to));
}

int64_t insert(Step &step) {
  const Descriptor &to = step.op.tiles[0], &from = step.op.tiles[1];
  require(step.chip.isA5, "on A2, data goes between cores only through GM");
  require(to.space == TileType::Mat && from.space == TileType::Vec && isNz(to) && isNz(from) &&
              to.element == from.element,
          "the simulator inserts only an NZ tile of UB into one of L1");
  step.requireType(to, {F32, F16, BF16, I32, I8, E4M3, E5M2, E8M0, E2M1});
  Region region{from.validRows, roundUp(from.validColumns, fractalOf(from).columns)};
  Codes codes = step.read(from, region);
  region.firstRow = step.op.numbers[0];
  region.firstColumn = step.op.numbers[1];
  require(region.firstColumn % fractalOf(to).columns == 0 && region.firstRow + region.rows <= to.rows &&
              region.firstColumn + region.columns <= to.columns,
          "an insertion must be of whole blocks, within its destination");
  step.core = 0;
  step.write(to, region, codes);
  return 2 * costOnChip(to, region);
}

} // namespace

Behaviour moveBehaviour(const Instruction &op) {
  TileType first = op.tiles[0].space;
  if (op.name == "TLOAD")
    return {PIPE_MTE2, load};
  if (op.name == "TSTORE")
    return {first == TileType::Acc ? PIPE_FIX : PIPE_MTE3, store};
  if (op.name == "TFILLPAD")
    return {PIPE_MTE2, fillPadding};
  if (op.name == "TEXPANDS" && first == TileType::Mat)
    return {PIPE_MTE2, fillL1};
  if (op.name == "TEXTRACT")
    return {PIPE_MTE1, extract};
  if (op.name == "TINSERT")
    return {PIPE_MTE3, insert};
  if (op.name != "TMOV")
    return {};
  return first == TileType::Bias              ? Behaviour{PIPE_MTE1, moveBias}
         : op.tiles[1].space == TileType::Acc ? Behaviour{PIPE_FIX, moveSums}
                                              : Behaviour{PIPE_V, moveWithinUb};
}

} // namespace tile::sim::ascend
