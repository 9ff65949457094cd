#include "sim/ascend/run/Step.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tile::sim::ascend {
namespace {

/// Where the elements of a matrix are. In every layout an offset is a part for the row plus a part for the column.
class Places {
public:
  Places(Region region, int bits, auto ofRow, auto ofColumn) : bits(bits) {
    for (int64_t row = 0; row < region.rows; ++row)
      rows.push_back(ofRow(region.firstRow + row));
    for (int64_t column = 0; column < region.columns; ++column)
      columns.push_back(ofColumn(region.firstColumn + column));
  }

  /// Calls `touch(offset, bytes)` for each run of neighbouring elements.
  void forEachRun(auto touch) const {
    bool alongRows = columns.size() > 1 ? columns[1] != columns[0] + 1 : rows.size() > 1;
    const std::vector<int64_t> &inner = alongRows ? rows : columns, &outer = alongRows ? columns : rows;
    for (size_t first = 0, end = 1; first < inner.size(); first = end++) {
      while (end < inner.size() && inner[end] == inner[end - 1] + 1)
        ++end;
      for (int64_t line : outer) {
        int64_t begin = (line + inner[first]) * bits >> 3;
        touch(begin, (((line + inner[end - 1] + 1) * bits + 7) >> 3) - begin);
      }
    }
  }

  Codes read(const std::byte *base) const {
    Codes codes(rows.size() * columns.size());
    forEach(codes.data(), [&]<int Bits>(uint32_t &code, int64_t at) {
      if constexpr (Bits == 4)
        code = std::to_integer<uint32_t>(base[at >> 1]) >> (at & 1) * 4 & 15;
      else
        std::memcpy(&code, base + at * (Bits / 8), Bits / 8);
    });
    return codes;
  }

  void write(std::byte *base, const Codes &codes) const {
    forEach(codes.data(), [&]<int Bits>(const uint32_t &code, int64_t at) {
      if constexpr (Bits == 4)
        base[at >> 1] = (base[at >> 1] & std::byte(0xF0 >> (at & 1) * 4)) | std::byte((code & 15) << (at & 1) * 4);
      else
        std::memcpy(base + at * (Bits / 8), &code, Bits / 8);
    });
  }

private:
  void forEach(auto *code, auto visit) const {
    auto sweep = [&]<int Bits> {
      for (int64_t row : rows)
        for (int64_t column : columns)
          visit.template operator()<Bits>(*code++, row + column);
    };
    require(bits <= 32, "the simulator moves 64-bit elements only by GetValue and SetValue");
    bits == 32   ? sweep.template operator()<32>()
    : bits == 16 ? sweep.template operator()<16>()
    : bits == 8  ? sweep.template operator()<8>()
                 : sweep.template operator()<4>();
  }

  int bits;
  std::vector<int64_t> rows, columns;
};

Places placesIn(const Descriptor &tile, Region region) {
  Region box = fractalOf(tile);
  int64_t size = box.rows * box.columns;
  bool byRows = tile.blocks == BLayout::RowMajor, innerByRows = tile.inner != SLayout::ColMajor;
  int64_t down = byRows ? tile.columns * box.rows : size, across = byRows ? size : tile.rows * box.columns;
  return {region, bitsOf(tile.element),
          [&](int64_t row) { return row / box.rows * down + row % box.rows * (innerByRows ? box.columns : 1); },
          [&](int64_t column) {
            return column / box.columns * across + column % box.columns * (innerByRows ? 1 : box.rows);
          }};
}

Places placesIn(const Window &window, Region region) {
  const long *stride = window.strides;
  auto inPairs = [](int64_t between) { return [=](int64_t at) { return at / 2 * between + at % 2; }; };
  auto every = [](int64_t between) { return [=](int64_t at) { return at * between; }; };
  int bits = bitsOf(window.element);
  switch (window.layout) {
  case Layout::NZ:
    return {region, bits, [&](int64_t row) { return row / 16 * stride[2] + row % 16 * stride[3]; },
            [&](int64_t column) { return column / window.shape[4] * stride[1] + column % window.shape[4]; }};
  case Layout::MX_A_ND:
    return {region, bits, every(stride[2]), inPairs(stride[3])};
  case Layout::MX_A_DN:
    return {region, bits, every(stride[3]), inPairs(stride[2])};
  case Layout::MX_B_ND:
    return {region, bits, inPairs(stride[2]), every(stride[3])};
  case Layout::MX_B_DN:
    return {region, bits, inPairs(stride[3]), every(stride[2])};
  default:
    return {region, bits, every(stride[3]), every(stride[4])};
  }
}

} // namespace

Instruction::Instruction(const Call &call)
    : name(call.name), numbers(std::to_array(call.numbers)), scalar(call.scalar) {
  for (const Descriptor *tile : call.tiles)
    if (tile)
      tiles[tileCount++] = *tile;
  if (call.window)
    window = *call.window;
}

Region fractalOf(const Descriptor &tile) {
  if (tile.inner == SLayout::NoneBox)
    return {1, 1};
  int64_t length = tile.fractalBytes == 1024 ? 16 : tile.fractalBytes == 32 ? 2 : 256 / bitsOf(tile.element);
  return tile.inner == SLayout::RowMajor ? Region{tile.rows == 1 ? 1 : 16, length} : Region{length, 16};
}

void checkTile(const Descriptor &tile, const Chip &chip) {
  if (!chip.isA5 && tile.element >= Element::E4M3 && tile.element <= Element::E2M1)
    throw Fault{"invalid type: A2 has no " + nameOf(tile.element)};
  Region box = fractalOf(tile);
  int64_t line = tile.blocks == BLayout::RowMajor ? tile.columns : tile.rows;
  require(tile.inner != SLayout::NoneBox || line * bitsOf(tile.element) % 256 == 0,
          "a tile's lines must be multiples of 32 bytes");
  require(tile.rows % box.rows == 0 && tile.columns % box.columns == 0, "a tile must be made of whole fractals");
  require(tile.validRows > 0 && tile.validColumns > 0, "no valid extent may be 0");
  require(tile.validRows <= tile.rows && tile.validColumns <= tile.columns, "a valid extent passes its tile's size");
  require(tile.address != -1, "a tile needs TASSIGN");
  // A store may start at any row of an accumulator; multiplies ask for more.
  int64_t alignment = tile.space == TileType::Left || tile.space == TileType::Right ? 512
                      : tile.space == TileType::Acc || tile.space == TileType::Bias ? 64
                                                                                    : kBlockBytes;
  if (tile.address % alignment != 0)
    throw Fault{fmt::format("misaligned: address {} of {} is not a multiple of {}", tile.address, nameOf(tile.space),
                            alignment)};
}

Codes Step::read(const Descriptor &tile, Region region) {
  OnChipMemory &memory = memories[core][static_cast<size_t>(tile.space)];
  Places places = placesIn(tile, region);
  places.forEachRun([&](int64_t offset, int64_t size) { memory.touch(actor, tile.address + offset, size, Use::Read); });
  return places.read(memory.data() + tile.address);
}

void Step::write(const Descriptor &tile, Region region, const Codes &codes) {
  OnChipMemory &memory = memories[core][static_cast<size_t>(tile.space)];
  Places places = placesIn(tile, region);
  places.forEachRun(
      [&](int64_t offset, int64_t size) { memory.touch(actor, tile.address + offset, size, Use::Write); });
  places.write(memory.data() + tile.address, codes);
}

void Step::fill(const Descriptor &tile, Region region, uint32_t code) {
  if (region.rows > 0 && region.columns > 0)
    write(tile, region, Codes(region.rows * region.columns, code));
}

Region Step::windowShape() const {
  const long *shape = op.window.shape;
  switch (op.window.layout) {
  case Layout::NZ:
    return {shape[2] * shape[3], shape[1] * shape[4]};
  case Layout::MX_A_ND:
    return {shape[2], shape[3] * 2};
  case Layout::MX_A_DN:
    return {shape[3], shape[2] * 2};
  case Layout::MX_B_ND:
    return {shape[2] * 2, shape[3]};
  case Layout::MX_B_DN:
    return {shape[3] * 2, shape[2]};
  default:
    require(shape[0] * shape[1] * shape[2] == 1, "the simulator takes windows of two axes");
    return {shape[3], shape[4]};
  }
}

Codes Step::readWindow() {
  Places places = placesIn(op.window, windowShape());
  places.forEachRun([&](int64_t offset, int64_t size) {
    global.touch(actor, op.window.address + offset, size, Use::Read);
    bytesRead += size;
  });
  return places.read(reinterpret_cast<const std::byte *>(op.window.address));
}

void Step::writeWindow(Codes codes, bool adds) {
  Places places = placesIn(op.window, windowShape());
  places.forEachRun([&](int64_t offset, int64_t size) {
    global.touch(actor, op.window.address + offset, size, adds ? Use::Add : Use::Write);
    bytesWritten += size;
  });
  auto *base = reinterpret_cast<std::byte *>(op.window.address);
  if (Element element = op.window.element; adds)
    std::ranges::transform(codes, places.read(base), codes.begin(), [&](uint32_t code, uint32_t old) {
      return encode(decode(code, element) + decode(old, element), element);
    });
  places.write(base, codes);
}

void Step::requireType(const Descriptor &tile, std::initializer_list<Element> onBoth,
                       std::initializer_list<Element> onlyOnA5) const {
  if (std::ranges::count(onBoth, tile.element) == 0 && !(chip.isA5 && std::ranges::count(onlyOnA5, tile.element) > 0))
    throw Fault{fmt::format("invalid type: {} takes no {} in {} on {}", op.name, nameOf(tile.element),
                            nameOf(tile.space), chip.isA5 ? "A5" : "A2")};
}

} // namespace tile::sim::ascend
