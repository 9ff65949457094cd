// quant_linear and grouped_matmul: x @ w^T, where each operand stands for (q - offset) * scale.
#include "kernels/Scales.h"

namespace tile {
namespace {

/// Some rows of an operand. `group` is its place along the leading axis, if it has one.
struct Rows {
  Offsets group;
  Index first;
  Dim count, valid = all;
};

/// A block of rows of an operand, as the matrix unit takes them, and what is left to apply to the product.
struct Factor {
  Tile values;
  Operand blockScale;
  std::optional<Tile> rowScale, rowOffset; ///< [rows] or [1]
};

/// An operand [..., rows, K] with its scale and offset, which are one for all, one for each row, or one for each block.
class Quantized {
public:
  Quantized(const std::string &name, Shape shape) {
    std::string scaleName = name + "_scale", offsetName = name + "_offset";
    bool isFp4 = holdsFp4Bytes(name, scaleName, offsetName);
    isBiasedInt4 = dtype_of(name) == u8 && !isFp4;
    values = input(name, isFp4 ? f4e2m1 : isBiasedInt4 ? i4 : dtype_of(name), shape);
    refuseUnless(given(scaleName) || !given(offsetName), "argument '" + offsetName + "' needs '" + scaleName + "'");
    if (!given(scaleName))
      return;
    chunking =
        chunkingOf(scaleName, scaleName + "_layout", rank_of(scaleName) == 1 && bit_width(dtype_of(scaleName)) == 8);
    if (chunking != Chunking::none) {
      refuseUnless(!given(offsetName), "argument '" + offsetName + "' cannot go with scales in the 128x4 layout");
      declareChunks(scaleName);
      return;
    }
    if (rank_of(scaleName) == values.rank()) {
      block = blockOfScale(scaleName);
      shape.back() = ceil_div(dim("K"), block);
    } else {
      isShared = rank_of(scaleName) == 1 && dim_is_one(scaleName, 0);
      shape = isShared ? Shape{1} : Shape(shape.begin(), shape.end() - 1);
    }
    scale = input(scaleName, block ? dtype_of(scaleName) : f32, shape);
    if (given(offsetName))
      offset = input(offsetName, any, shape);
  }

  DType dtype() const { return values.dtype(); }
  bool isScaled() const { return scale.has_value(); }

  Factor factor(const Rows &rows, const Quantized &other) const {
    Tile q = matrixOf(values, rows);
    // Read as i4, a code that is stored plus 8 has only its sign wrong.
    if (isBiasedInt4)
      q = cast(q, i8) ^ -8;
    if (!scale)
      return {q};
    if (chunking != Chunking::none) {
      Index first = rows.group.empty() ? rows.first : rows.group[0] * scaleRowsOfGroup() + rows.first;
      return {q, matrixOf(*scale, {{}, first, rows.count, rows.valid})};
    }
    if (!offset)
      return block ? Factor{q, matrixOf(*scale, rows)} : Factor{q, {}, listOf(*scale, rows)};
    if (!block && !other.block)
      return {q, {}, listOf(*scale, rows), listOf(*offset, rows)};

    // Beside block scales an offset cannot be taken out of the sum, so the operand is decoded before the product.
    auto expand = [&](const Tensor &parameter) {
      return block ? gather(matrixOf(parameter, rows), iota({1, "K"}, 1) / block, 1)
                   : unsqueeze(listOf(parameter, rows), 1);
    };
    bool mayRound = isWideFloat(other.dtype()) && !is_float(dtype());
    Tile factors = scale->dtype() == f8e4m3 ? abs(cast(expand(*scale), f32)) : expand(*scale);
    return {cast((cast(q, f32) - expand(*offset)) * factors, mayRound ? other.dtype() : f32)};
  }

  bool hasBlocks() const { return block != 0; }

private:
  Index scaleRowsOfGroup() const {
    return chunking == Chunking::eachGroup ? roundedUp(values.dim(1), 128) : values.dim(1);
  }

  void declareChunks(const std::string &name) {
    block = blockOfScale(name);
    bool hasGroups = values.rank() == 3;
    Index rows = hasGroups ? values.dim(0) * scaleRowsOfGroup() : values.dim(0);
    scale = input(name, dtype_of(name), {rows, ceil_div(dim("K"), block)}, Layout::chunks_128x4);
    if (hasGroups && chunking == Chunking::unsaid)
      require_equal(values.dim(1) % 128 * clamp(values.dim(0) - 1, 0, 1), 0,
                    "'" + name + "' is in 128x4 chunks, so N must be a multiple of 128 unless the option '" + name +
                        "_layout' is 128x4_each_group (each is padded) or 128x4_across_groups");
  }

  static Tile matrixOf(const Tensor &tensor, const Rows &rows) {
    Offsets at = rows.group;
    at.insert(at.end(), {rows.first, 0});
    return view(tensor, {rows.count, all}, at, {rows.valid, all});
  }

  Tile listOf(const Tensor &tensor, const Rows &rows) const {
    if (isShared)
      return tensor;
    Offsets at = rows.group;
    at.push_back(rows.first);
    return view(tensor, {rows.count}, at);
  }

  bool isBiasedInt4, isShared = false;
  Chunking chunking = Chunking::none;
  int block = 0;
  Tensor values;
  std::optional<Tensor> scale, offset;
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
      : x("x", {"M", "K"}), w("w", append(groups, {"N", "K"})),
        bias(given("bias") ? input("bias", any, append(groups, {"N"})) : Tensor()) {
    applyHintOptions();
    if (given("alpha"))
      alpha = input("alpha", f32, groups.empty() || dim_is_one("alpha", 0) ? Shape{1} : groups);
    bool isPlain = !given("alpha") && isInteger() && !x.isScaled() && !w.isScaled() && !hasSwiglu;
    out = output("out", productType(x.dtype(), isPlain), {"M", hasSwiglu ? dim("N") / 2 : dim("N")});
    refuseUnless(hasSwiglu || !interleaved, "option 'interleaved' needs 'swiglu'");
    if (hasSwiglu)
      require_equal(dim("N") % (interleaved ? 16 : 2), 0, "the rows of 'w' must pair up as gate and up");
  }

  /// Writes rows `begin` to `end` of the output.
  void writeRows(const Index &begin, const Index &end, const Offsets &group) const {
    const int columns = hasSwiglu ? 128 : 256;
    for (Index m : loop(begin, end, 128))
      for (Index n : loop(0, out.dim(1), columns)) {
        Rows rows{{}, m, 128, end - m};
        Tile result = hasSwiglu ? activate(rows, group, n) : project(rows, {group, n, columns});
        assemble(cast(result, out.dtype()), {m, n}, out);
      }
  }

  void writeAll() const {
    if (hasSwiglu)
      writeRows(0, dim("M"), {});
    else
      assemble(cast(project({{}, 0, all}, {{}, 0, all}), out.dtype()), out);
  }

private:
  static Shape append(Shape shape, const Shape &more) {
    shape.insert(shape.end(), more.begin(), more.end());
    return shape;
  }

  bool isInteger() const { return !is_float(x.dtype()) && !is_float(w.dtype()); }

  Tile project(const Rows &rows, const Rows &columns) const {
    Factor a = x.factor(rows, w), b = w.factor(columns, x);
    Tile sum = x.hasBlocks() || w.hasBlocks() ? scaled_mm(a.values, b.values, f32, a.blockScale, b.blockScale,
                                                          {.b_trans = true, .fp8_sums = allowsFp8Sums})
                                              : matmul(a.values, b.values, isInteger() ? i32 : f32, {.b_trans = true});
    if (a.rowOffset || b.rowOffset)
      sum = withoutOffsets(sum, a, b);
    if (a.rowScale)
      sum *= unsqueeze(*a.rowScale, 1);
    if (b.rowScale)
      sum *= *b.rowScale;
    if (given("alpha"))
      sum *= dim_is_one("alpha", 0) ? Tile(alpha) : view(alpha, {1}, columns.group);
    Offsets at = columns.group;
    at.push_back(columns.first);
    return given("bias") ? sum + view(bias, {columns.count}, at) : sum;
  }

  /// 128 columns of the output, from column `n`.
  Tile activate(const Rows &rows, const Offsets &group, const Index &n) const {
    if (!interleaved) {
      Tile gate = cast(project(rows, {group, n, 128}), f32);
      return swiGlu(gate, cast(project(rows, {group, out.dim(1) + n, 128}), f32));
    }
    Tile both = reshape(cast(project(rows, {group, 2 * n, 256}), f32), {128, 16, 2, 8});
    return reshape(swiGlu(both[{all, all, 0, all}], both[{all, all, 1, all}]), {128, 128});
  }

  bool hasSwiglu = option("swiglu", false), interleaved = option("interleaved", false);
  bool allowsFp8Sums = option("fp8_sums", false);
  Quantized x, w;
  Tensor bias, alpha, out;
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
