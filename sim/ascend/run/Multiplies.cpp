// The cube. It is given addresses and m, k and n, but no strides and no address for the scales. So it reads L0 as if
// that were packed for those extents, and finds each operand's scales at a sixteenth of its address.
#include "sim/ascend/run/Step.h"
#include "sim/common/Vectorized.h"

#include <fmt/core.h>

#include <algorithm>

namespace tile::sim::ascend {
namespace {

using enum Element;

constexpr int64_t kScaleBlock = 32;

Descriptor packed(Descriptor tile, int64_t rows, int64_t columns) {
  Region box = fractalOf(tile);
  tile.validRows = rows;
  tile.validColumns = columns;
  tile.rows = static_cast<int>(roundUp(rows, box.rows));
  tile.columns = static_cast<int>(roundUp(columns, box.columns));
  return tile;
}

std::vector<double> valuesOf(Step &step, const Descriptor &tile) {
  Codes codes = step.read(tile);
  std::vector<double> values(codes.size());
  std::ranges::transform(codes, values.begin(), [&](uint32_t code) { return decode(code, tile.element); });
  return values;
}

TILE_SIM_VECTORIZED void multiplyAdd(const double *left, const double *right, double *__restrict sums, int64_t m,
                                     int64_t k, int64_t n) {
  for (int64_t row = 0; row < m; ++row)
    for (int64_t depth = 0; depth < k; ++depth) {
      double factor = left[row * k + depth];
      for (int64_t column = 0; column < n; ++column)
        sums[row * n + column] += factor * right[depth * n + column];
    }
}

void checkTypes(const Step &step, const Descriptor &sums, const Descriptor &a, const Descriptor &b, bool isScaled) {
  if (isScaled)
    step.requireType(a, {}, {E4M3, E5M2, E2M1});
  else
    step.requireType(a, {F32, F16, BF16, I8}, {E4M3, E5M2});
  auto isFp8 = [](Element element) { return element == E4M3 || element == E5M2; };
  if ((a.element != b.element && !(isFp8(a.element) && isFp8(b.element))) ||
      sums.element != (a.element == I8 ? I32 : F32))
    throw Fault{fmt::format("invalid type: the cube does not multiply {} by {} into {}", nameOf(a.element),
                            nameOf(b.element), nameOf(sums.element))};
}

void applyScales(Step &step, std::vector<double> &values, const Descriptor &operand, Descriptor scales) {
  bool isLeft = operand.space == TileType::Left;
  require(scales.space == (isLeft ? TileType::ScaleLeft : TileType::ScaleRight), "each operand's scales follow it");
  if (scales.address != operand.address >> 4)
    throw Fault{fmt::format("misplaced scales: the cube takes them from address {}, a sixteenth of their operand's, "
                            "but their tile is at {}",
                            operand.address >> 4, scales.address)};
  int64_t down = isLeft ? 1 : kScaleBlock, across = isLeft ? kScaleBlock : 1;
  scales = packed(scales, operand.validRows / down, operand.validColumns / across);
  std::vector<double> factors = valuesOf(step, scales);
  for (int64_t row = 0; row < operand.validRows; ++row)
    for (int64_t column = 0; column < operand.validColumns; ++column)
      values[row * operand.validColumns + column] *= factors[row / down * scales.validColumns + column / across];
}

int64_t multiply(Step &step) {
  std::span<const Descriptor> tiles(step.op.tiles.data(), step.op.tileCount);
  bool isScaled = step.op.name == "TMATMUL_MX", accumulates = tiles[1].space == TileType::Acc;
  const Descriptor *operands = &tiles[1 + accumulates];
  Descriptor sums = tiles[0], a = operands[0], b = operands[1 + isScaled];
  require(sums.space == TileType::Acc && a.space == TileType::Left && b.space == TileType::Right,
          "a multiply takes L0A and L0B to L0C");
  require(!accumulates || tiles[1].address == sums.address, "the device accumulates only in place");
  require(sums.rows == a.rows && a.columns == b.rows && b.columns == sums.columns, "the static shapes must agree");
  if (sums.address % 1024 != 0)
    throw Fault{"misaligned: an accumulator's address must be a multiple of 1024"};
  checkTypes(step, sums, a, b, isScaled);
  int64_t m = a.validRows, k = a.validColumns, n = b.validColumns;
  require(std::max({m, k, n}) <= 4095, "m, k and n are at most 4095");
  require(!isScaled || k % 64 == 0, "a scaled multiply's k is a multiple of 64");
  sums = packed(sums, m, n);
  a = packed(a, m, k);
  b = packed(b, k, n);
  // The cube keeps dependent multiplies in order by itself only from this size.
  int64_t fractals = sums.rows / 16 * (sums.columns / 16);
  step.actor.inOrder = fractals >= 10;

  std::vector<double> left = valuesOf(step, a), right = valuesOf(step, b);
  if (isScaled) {
    applyScales(step, left, a, operands[1]);
    applyScales(step, right, b, operands[3]);
  }
  std::vector<double> result = accumulates ? valuesOf(step, sums) : std::vector<double>(m * n);
  if (const Descriptor &bias = tiles.back(); bias.space == TileType::Bias) {
    require(bias.element == sums.element, "a bias has its accumulator's type");
    std::vector<double> row = valuesOf(step, packed(bias, 1, n));
    for (int64_t i = 0; i < m * n; ++i)
      result[i] = row[i % n];
  }
  multiplyAdd(left.data(), right.data(), result.data(), m, k, n);
  Codes codes(result.size());
  std::ranges::transform(result, codes.begin(), [&](double sum) { return encode(sum, sums.element); });
  step.write(sums, codes);
  return 10 + fractals * (a.columns * bitsOf(a.element) / 256) * (a.element == F32 ? 2 : 1);
}

} // namespace

Behaviour multiplyBehaviour(const Instruction &op) {
  return op.name.starts_with("TMATMUL") ? Behaviour{PIPE_M, multiply} : Behaviour{};
}

} // namespace tile::sim::ascend
