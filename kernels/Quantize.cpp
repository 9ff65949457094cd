// Quantisation, and its reverse.
#include "kernels/Scales.h"

#include <cmath>

namespace tile {
namespace {

/// A flat tensor cut into blocks: the whole ones as the rows of a matrix, and the tail as one more row.
struct Blocks {
  int size;
  Index elements;

  Index whole() const { return elements / size; }
  Tensor rowsOf(const Tensor &data) const { return reshape(data, {whole(), size}); }
  Tensor columnOf(const Tensor &perBlock) const { return reshape(perBlock, {whole(), 1}); }
  Tensor flat(const Tensor &data) const { return reshape(data, {elements}); }
  Tile tailOf(const Tensor &data) const { return view(flat(data), {size}, {whole() * size}); }
};

void blockwiseQuantBody() {
  Tensor x = input("x", any);
  Blocks blocks{positiveOption("block", 256), elementCount(x)};
  Tensor q = output("q", i8, x.shape());
  Tensor scales = output("scales", f32, {ceil_div(blocks.elements, blocks.size)});
  Tensor offsets = output("offsets", f32, scales.shape());

  auto quantize = [](const Tile &block, const Tensor &toQ, const Offsets &at, const Tensor &toScales,
                     const Tensor &toOffsets, const Offsets &scaleAt) {
    Tile values = cast(block, f32), step = reduce_max(abs(values), -1) / 127;
    Tile scale = where(step == 0, 1, step);
    assemble(cast(values / scale, i8), at, toQ);
    assemble(scale, scaleAt, toScales);
    assemble(full(scale.shape(), 0, f32), scaleAt, toOffsets);
  };
  quantize(blocks.rowsOf(x), blocks.rowsOf(q), {0, 0}, blocks.columnOf(scales), blocks.columnOf(offsets), {0, 0});
  quantize(blocks.tailOf(x), blocks.flat(q), {blocks.whole() * blocks.size}, scales, offsets, {blocks.whole()});
}

/// Of any rank. The last axis is named even if it has one byte, which is two values.
Tensor inputFp4Bytes(const std::string &name) {
  Shape shape;
  for (int axis = 0; axis < rank_of(name); ++axis)
    shape.emplace_back(name + "." + std::to_string(axis));
  return input(name, f4e2m1, shape);
}

void dequantizeBody() {
  Tensor q = holdsFp4Bytes("q", "scales", "offsets") ? inputFp4Bytes("q") : input("q", any);
  Blocks blocks{positiveOption("block", 256), elementCount(q)};
  Tensor scales = input("scales", any, {ceil_div(blocks.elements, blocks.size)});
  Tensor offsets = given("offsets") ? input("offsets", any, scales.shape()) : Tensor();
  Tensor out = output("out", outputType(f32), q.shape());

  auto dequantize = [&](const Tile &codes, const auto &partOf) {
    Tile values = given("offsets") ? cast(codes, f32) - partOf(offsets) : cast(codes, f32);
    return cast(values * partOf(scales), out.dtype());
  };
  auto wholeBlocks = [&](const Tensor &perBlock) { return blocks.columnOf(perBlock); };
  auto lastBlock = [&](const Tensor &perBlock) { return view(perBlock, {1}, {blocks.whole()}); };
  assemble(dequantize(blocks.rowsOf(q), wholeBlocks), blocks.rowsOf(out));
  assemble(dequantize(blocks.tailOf(q), lastBlock), {blocks.whole() * blocks.size}, blocks.flat(out));
}

/// An argument that broadcasts to `x`.
Tensor inputLike(const std::string &name, const Tensor &x) {
  int rank = rank_of(name);
  refuseUnless(rank <= x.rank(), "argument '" + name + "' has rank " + std::to_string(rank) + ", more than 'x' has");
  Shape shape;
  for (int axis = -rank; axis < 0; ++axis)
    shape.push_back(dim_is_one(name, axis) ? Dim(1) : Dim(x.dim(axis)));
  return input(name, any, shape);
}

void quantizeBody() {
  Tensor x = input("x", any);
  Tile steps = rint(cast(x, f32) / inputLike("scale", x));
  if (given("offset"))
    steps += inputLike("offset", x);
  assemble(cast(steps, i8), output("out", i8, x.shape()));
}

struct QuantizedBlocks {
  Tile codes, scales;
};

/// Declares `scales`, with one for each block of the last axis of `x`, and fills it and `q`. `quantize` takes a tile
/// of `f32` whose last axis is a block, and must give a block of zeros a scale whose bits are 0.
void quantizeBlocks(const Tensor &x, const Tensor &q, DType scaleType, int block,
                    const std::function<QuantizedBlocks(const Tile &)> &quantize) {
  require_equal(x.dim(-1) % block, 0, "the last axis of 'x' must be a multiple of " + std::to_string(block));
  Index blocks = x.dim(-1) / block;
  Chunking chunking = chunkingOf("scales", "scale_layout", given("scales") && rank_of("scales") == 1 && x.rank() > 1);
  if (chunking == Chunking::none) {
    Shape shape = x.shape();
    shape.back() = blocks;
    Tensor scales = reshape(output("scales", scaleType, shape), {-1, 1});
    auto [codes, column] = quantize(cast(reshape(x, {scales.dim(0), block}), f32));
    assemble(codes, reshape(q, {scales.dim(0), block}));
    assemble(column, scales);
    return;
  }

  Index groups = 1, rows = 1;
  for (int axis = 0; axis + 1 < x.rank(); ++axis)
    (chunking == Chunking::eachGroup && axis + 2 < x.rank() ? groups : rows) *= x.dim(axis);
  // Other libraries multiply by the padding, so it is declared too, and filled with the scales of zeros.
  Index paddedRows = roundedUp(rows, 128), paddedBlocks = roundedUp(blocks, 4);
  Tensor scales = output("scales", scaleType, {groups * paddedRows, paddedBlocks}, Layout::chunks_128x4);
  Shape byBlock{groups, rows, blocks, block};
  for (Index g : loop(0, groups))
    for (Index m : loop(0, rows, 128))
      for (Index n : loop(0, blocks, 4)) {
        Tile values = cast(view(reshape(x, byBlock), {128, 4, block}, {g, m, n, 0}), f32);
        auto [codes, chunk] = quantize(fill_padding(values, 0));
        assemble(codes, {g, m, n, 0}, reshape(q, byBlock));
        assemble(chunk, {g, m, n, 0}, reshape(scales, {groups, paddedRows, paddedBlocks, 1}));
      }
}

// The scale is found as an exponent, in integers, since the least E8M0 value is subnormal in f32.
void quantizeMxBody() {
  const DType type = option("dtype", given("q") && dtype_of("q") != u8 ? dtype_of("q") : f8e4m3);
  const std::string rule = option("rule", "floor");
  refuseUnless(type == f8e4m3 || type == f8e5m2 || type == f4e2m1,
               "option 'dtype' is " + std::string(name_of(type)) + ", but must be f8e4m3, f8e5m2 or f4e2m1");
  refuseUnless(rule == "floor" || rule == "ceil", "option 'rule' is '" + rule + "', but must be floor or ceil");
  const float largest = type == f8e4m3 ? 448 : type == f8e5m2 ? 57344 : 6;

  Tensor x = input("x", any);
  quantizeBlocks(x, output("q", type, x.shape()), f8e8m0, 32, [&](const Tile &values) -> QuantizedBlocks {
    Tile top = reduce_max(abs(values), -1);
    auto inverseOf = [](const Tile &code) { return bitcast((254 - code) << 23, f32); };
    Tile exponent = bitcast(top, i32) >> 23 & 255, code = max(exponent - std::ilogb(largest), 0);
    if (rule == "ceil")
      code += top * inverseOf(code) > largest;
    return {cast(values * inverseOf(code), type), bitcast(cast(where(exponent == 255, 255, code), u8), f8e8m0)};
  });
}

void quantizeNvfp4Body() {
  Tensor x = input("x", any), globalScale = input("global_scale", f32, {1});
  quantizeBlocks(x, output("q", f4e2m1, x.shape()), f8e4m3, 16, [&](const Tile &values) -> QuantizedBlocks {
    // The usual global scale of a tensor of zeros is 0. No scale can stand for any other block then, nor for an
    // infinity, which the cast would saturate.
    Tile top = reduce_max(abs(values), -1), ratio = top / (6 * abs(globalScale));
    Tile scale = cast(where(top == 0, 0, where(top == INFINITY || globalScale == 0, NAN, ratio)), f8e4m3);
    Tile step = scale * globalScale;
    return {cast(where(step == 0, 0, values / step), f4e2m1), scale};
  });
}

} // namespace

const Kernel kernels::blockwise_quant("blockwise_quant", blockwiseQuantBody);
const Kernel kernels::dequantize("dequantize", dequantizeBody);
const Kernel kernels::quantize("quantize", quantizeBody);
const Kernel kernels::quantize_mx("quantize_mx", quantizeMxBody);
const Kernel kernels::quantize_nvfp4("quantize_nvfp4", quantizeNvfp4Body);

} // namespace tile
