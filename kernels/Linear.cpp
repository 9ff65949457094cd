// quant_linear and grouped_matmul: x @ w^T, where each operand stands for (q - offset) * scale.
#include "kernels/Coefficients.h"

namespace tile {
namespace {

Shape append(Shape shape, const Shape &more) {
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

/// A block of rows of an operand, as the matrix unit takes them, and what is left to apply to the product.
struct Factor {
  Tile values;
  Operand blockScale;
  std::optional<Tile> rowScale, rowOffset; ///< [rows] or [1]
};

/// An operand [..., rows, K] with its scale and offset, which are one for all, one for each row, or one for each block.
class Quantized {
public:
  /// `rows` is its shape, less K.
  Quantized(const std::string &name, const Shape &rows) {
    std::string scaleName = name + "_scale", offsetName = name + "_offset";
    bool isFp4 = holdsFp4Bytes(name, scaleName, offsetName);
    isBiasedInt4 = dtype_of(name) == u8 && !isFp4;
    values = input(name, isFp4 ? f4e2m1 : isBiasedInt4 ? i4 : dtype_of(name), append(rows, {"K"}));
    refuseUnless(given(scaleName) || !given(offsetName), "argument '" + offsetName + "' needs '" + scaleName + "'");
    if (!given(scaleName))
      return;
    if (!given_number(scaleName))
      chunking =
          chunkingOf(scaleName, scaleName + "_layout", rank_of(scaleName) == 1 && bit_width(dtype_of(scaleName)) == 8);
    if (chunking != Chunking::none) {
      refuseUnless(!given(offsetName), "argument '" + offsetName + "' cannot go with scales in the 128x4 layout");
      declareChunks(scaleName);
      return;
    }
    block = Block::ofScale(name, /*mayBeSquare=*/name == "w");
    scale = Coefficients::ofScale(scaleName, rows, block);
    if (given(offsetName))
      offset.emplace(offsetName, rows, block);
  }

  DType dtype() const { return values.dtype(); }
  bool isScaled() const { return scale || hasBlocks(); }
  bool hasBlocks() const { return block.columns != 0; }
  bool hasSquareBlocks() const { return block.rows > 1; }

  /// From now on, column k is the one that was at `columns[k]`.
  void reorder(const Tensor &columns) {
    refuseUnless(!hasBlocks(), "argument 'x_columns' cannot go with block scales for 'x'");
    Tensor reordered = temporary(dtype(), values.shape());
    assemble(gather(values, columns, 1), reordered);
    values = reordered;
  }

  Factor factor(const Rows &rows, const Quantized &other) const {
    Tile q = viewOf(values, rows);
    // Read as i4, a code that is stored plus 8 has only its sign wrong.
    if (isBiasedInt4)
      q = cast(q, i8) ^ -8;
    if (chunking != Chunking::none) {
      Index first = rows.group.empty() ? rows.first : rows.group[0] * scaleRowsOfGroup() + rows.first;
      return {q, viewOf(chunks, {{}, first, rows.count, rows.valid})};
    }
    if (!scale)
      return {q};
    // Beside block scales an offset cannot be taken out of the sum.
    if (!hasBlocks() && !(offset && other.hasBlocks()))
      return {q, {}, cast(scale->ofRows(rows), f32), offset ? std::optional(offset->ofRows(rows)) : std::nullopt};
    if (!offset && block.columns == scale_block(scale->dtype()) && !isWideFloat(scale->dtype()))
      return {q, scale->ofBlocks(rows, scale->dtype())};
    // Integers with 16-bit scales stand for weights of that width, so rounding them loses nothing that was meant.
    bool mayRound = dtype() == i4 && bit_width(scale->dtype()) == 16 && bit_width(other.dtype()) == 16;
    if (!offset && block.columns == scale_block(f32) && scale->dtype() != f8e4m3 && !mayRound)
      return {q, scale->ofBlocks(rows, f32)};
    return {dequantize(q, rows, other.dtype())};
  }

private:
  Tile dequantize(const Tile &q, const Rows &rows, DType otherType) const {
    DType type = isWideFloat(otherType) && !(offset && is_float(dtype())) ? otherType : f32;
    // Where only the product is rounded, 16-bit arithmetic gives the same bits, two elements at a time.
    bool isDifferenceExact =
        offset ? dtype() == i4 && (offset->dtype() == i8 || offset->dtype() == i4) : bit_width(dtype()) <= 8;
    DType working = isDifferenceExact && scale->dtype() == type ? type : f32;
    Tile steps = cast(q, working), factors = cast(scale->ofElements(rows), working);
    if (offset)
      steps -= cast(offset->ofElements(rows), working);
    return cast(steps * (scale->dtype() == f8e4m3 ? abs(factors) : factors), type, Rounding::approximate);
  }

  Index scaleRowsOfGroup() const {
    return chunking == Chunking::eachGroup ? roundedUp(values.dim(1), 128) : values.dim(1);
  }

  void declareChunks(const std::string &name) {
    block.columns = blockOfScale(name);
    bool hasGroups = values.rank() == 3;
    Index rows = hasGroups ? values.dim(0) * scaleRowsOfGroup() : values.dim(0);
    chunks = input(name, dtype_of(name), {rows, ceil_div(dim("K"), block.columns)}, Layout::chunks_128x4);
    if (hasGroups && chunking == Chunking::unsaid)
      require_equal(values.dim(1) % 128 * clamp(values.dim(0) - 1, 0, 1), 0,
                    "'" + name + "' is in 128x4 chunks, so N must be a multiple of 128 unless the option '" + name +
                        "_layout' is 128x4_each_group (each is padded) or 128x4_across_groups");
  }

  bool isBiasedInt4;
  Chunking chunking = Chunking::none;
  Block block;
  Tensor values, chunks;
  std::optional<Coefficients> scale, offset;
};

/// Takes the factors' offsets p and q out of their product, which can so be of the stored values:
///
///     (a - p) . (b - q) = a . b - q sum(a) - p (sum(b) - K q)
///
/// The terms are large and nearly cancel. So with integer operands the whole part of each offset is taken out first,
/// exactly, and the fraction that a float may have besides is taken out of what is left.
Tile withoutOffsets(Tile product, const Factor &a, const Factor &b) {
  std::optional<Tile> p, q = b.rowOffset, sumOfA, sumOfB;
  if (a.rowOffset) {
    p = unsqueeze(*a.rowOffset, 1);
    sumOfB = transpose(reduce_sum(b.values, 1));
  }
  if (q)
    sumOfA = reduce_sum(a.values, 1);

  auto takeOut = [&](std::optional<Tile> &offset, DType type, const Tile &sumOfOther, std::optional<Tile> &ownSum) {
    Tile part = cast(*offset, type);
    product = cast(product, type) - part * cast(sumOfOther, type);
    if (ownSum)
      ownSum = cast(*ownSum, type) - part * dim("K");
    offset = type == i64 && is_float(offset->dtype()) ? std::optional(cast(*offset, f32) - part) : std::nullopt;
  };
  for (DType type : {is_float(product.dtype()) ? f32 : i64, f32}) {
    if (q)
      takeOut(q, type, *sumOfA, sumOfB);
    if (p)
      takeOut(p, type, *sumOfB, sumOfA);
  }
  return cast(product, f32);
}

class Linear {
public:
  /// `groups` is the leading axis of the weights and the bias, if they have one.
  explicit Linear(const Shape &groups)
      : x("x", {"M"}), w("w", append(groups, {"N"})),
        bias(given("bias") ? input("bias", any, append(groups, {"N"})) : Tensor()),
        alpha(Coefficients::ofScale("alpha", append(groups, {"N"}))) {
    applyHintOptions();
    if (given("x_columns"))
      x.reorder(input("x_columns", any, {"K"}));
    bool isPlain = !alpha && isInteger() && !x.isScaled() && !w.isScaled() && !hasSwiglu;
    out = output("out", productType(x.dtype(), isPlain), {"M", hasSwiglu ? dim("N") / 2 : dim("N")});
    refuseUnless(hasSwiglu || !interleaved, "option 'interleaved' needs 'swiglu'");
    if (hasSwiglu)
      require_equal(dim("N") % (interleaved ? 16 : 2), 0, "the rows of 'w' must pair up as gate and up");
  }

  /// Writes rows `begin` to `end` of the output.
  void writeRows(const Index &begin, const Index &end, const Offsets &group) const {
    const int columns = hasSwiglu || w.hasSquareBlocks() ? 128 : 256;
    for (Index m : loop(begin, end, 128))
      for (Index n : loop(0, out.dim(1), columns)) {
        Rows rows{{}, m, 128, end - m};
        Tile result = hasSwiglu ? activate(rows, group, n) : project(rows, {group, n, columns, all, columns == 128});
        assemble(cast(result, out.dtype()), {m, n}, out);
      }
  }

  void writeAll() const {
    if (interleaved || w.hasSquareBlocks())
      writeRows(0, dim("M"), {});
    else if (hasSwiglu)
      for (Index n : loop(0, out.dim(1), 128))
        assemble(cast(activate({{}, 0, all}, {}, n), out.dtype()), {0, n}, out);
    else
      assemble(cast(project({{}, 0, all}, {{}, 0, all}), out.dtype()), out);
  }

private:
  bool isInteger() const { return !is_float(x.dtype()) && !is_float(w.dtype()); }

  Tile project(const Rows &rows, const Rows &columns) const {
    Factor a = x.factor(rows, w), b = w.factor(columns, x);
    // Only scaled_mm takes two different wide types.
    bool mixesTypes = isWideFloat(x.dtype()) && isWideFloat(w.dtype()) && x.dtype() != w.dtype();
    Tile sum = x.hasBlocks() || w.hasBlocks() || mixesTypes
                   ? scaled_mm(a.values, b.values, f32, a.blockScale, b.blockScale,
                               {.b_trans = true, .fp8_sums = allowsFp8Sums})
                   : matmul(a.values, b.values, isInteger() ? i32 : f32, {.b_trans = true});
    if (a.rowOffset || b.rowOffset)
      sum = withoutOffsets(sum, a, b);
    if (a.rowScale)
      sum *= unsqueeze(*a.rowScale, 1);
    if (b.rowScale)
      sum *= *b.rowScale;
    if (alpha)
      sum *= cast(alpha->ofRows(columns), f32);
    Offsets at = columns.group;
    at.push_back(columns.first);
    return given("bias") ? sum + view(bias, {columns.count}, at) : sum;
  }

  /// 128 columns of the output, from column `n`.
  Tile activate(const Rows &rows, const Offsets &group, const Index &n) const {
    if (!interleaved) {
      Tile gate = cast(project(rows, {group, n, 128, all, /*areOneBlock=*/true}), f32);
      bool upStartsBlock = w.hasSquareBlocks() && size_of("w", -2) % (int64_t{2} * Block::kSquare) == 0;
      return swiGlu(gate, cast(project(rows, {group, out.dim(1) + n, 128, all, upStartsBlock}), f32));
    }
    Tile both = reshape(cast(project(rows, {group, 2 * n, 256}), f32), {128, 16, 2, 8});
    return reshape(swiGlu(both[{all, all, 0, all}], both[{all, all, 1, all}]), {128, 128});
  }

  bool hasSwiglu = option("swiglu", false), interleaved = option("interleaved", false);
  bool allowsFp8Sums = option("fp8_sums", false);
  Quantized x, w;
  Tensor bias;
  std::optional<Coefficients> alpha;
  Tensor out;
};

void groupedMatmulBody() {
  Linear linear({"G"});
  for (Segment group : segments(input("group_sizes", i32, {"G"})))
    linear.writeRows(group.start, min(group.start + group.size, dim("M")), {group.index});
}

} // namespace

const Kernel kernels::quant_linear("quant_linear", [] { Linear({}).writeAll(); });
const Kernel kernels::grouped_matmul("grouped_matmul", groupedMatmulBody);

Arguments kernels::arguments_of(const Group &group, Arguments options) {
  options.insert(options.end(), {{"x", group.x}, {"w", group.w}});
  for (const auto &[name, array] :
       {std::pair("x_scale", group.x_scale), std::pair("x_offset", group.x_offset), std::pair("w_scale", group.w_scale),
        std::pair("w_offset", group.w_offset), std::pair("bias", group.bias)})
    if (array)
      options.emplace_back(name, *array);
  return options;
}

void kernels::grouped_matmul_list(const std::vector<Group> &groups, const Array &out, const Arguments &options,
                                  const Stream &stream) {
  int64_t rows = 0;
  for (const Group &group : groups)
    rows += group.x.rank() ? group.x.shape()[0] : 0;
  refuseUnless(out.rank() == 2 && out.shape()[0] == rows, "grouped_matmul_list: 'out' must be a matrix with the " +
                                                              std::to_string(rows) + " rows of all the groups");
  // Every group is checked before any is launched, so that a mistake writes nothing.
  std::vector<PreparedLaunch> launches;
  int64_t first = 0;
  for (const Group &group : groups) {
    int64_t count = group.x.rank() ? group.x.shape()[0] : 0;
    Arguments arguments = arguments_of(group, options);
    arguments.emplace_back(
        "out", out.as_strided({count, out.shape()[1]}, out.strides(), count ? first * out.strides()[0] : 0));
    try {
      launches.push_back(quant_linear.prepare(arguments));
    } catch (const Error &error) {
      throw Error("grouped_matmul_list: group " + std::to_string(launches.size()) + ": " + error.what());
    }
    first += count;
  }
  for (const PreparedLaunch &launch : launches)
    launch(stream);
}

} // namespace tile
