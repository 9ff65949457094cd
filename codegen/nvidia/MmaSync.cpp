// Multiplies that each warp makes for itself, from registers. One instruction takes 16 rows by 8 columns, and 32 bytes
// of K. Its accumulator and its left operand lie as one warp's share of a wgmma's do.
#include "codegen/gpu/Roles.h"
#include "codegen/nvidia/Roles.h"
#include "passes/analysis/Instructions.h"

#include <fmt/core.h>

#include <map>
#include <set>

namespace tilec::ptx {
namespace {

/// One `ldmatrix` serves so many rows of the left operand, or columns of the right.
constexpr int64_t kSide = 16;
constexpr int64_t kStepBits = 256;

Type elementOfOperand(Value operand) {
  return isTile(operand) ? elementOf(operand) : cast<BufferType>(operand.getType()).getElementType();
}

int64_t stepOf(MultiplyOp op) { return kStepBits / storageBits(elementOfOperand(op.getB())); }

/// A GeForce card halves its rate for f32 sums of FP8 unless they are scaled, so those get scales of 1.
bool isScaled(MultiplyOp op, const Chip &chip) {
  return op.getScaleA() || (chip.hasScaledMma && isa<Float8E4M3FNType, Float8E5M2Type>(elementOfOperand(op.getB())));
}

int64_t blockOf(MultiplyOp op) { return op.getScaleA() ? scaleBlockOf(elementOfOperand(op.getScaleA())) : 32; }

/// How many neighbours along K a thread has of a left operand in registers.
int64_t runOf(MultiplyOp op) { return layoutOf(op.getA()).ofThread(1)[!op.getATrans()]; }

bool takesLongRuns(MultiplyOp op) { return isTile(op.getA()) && runOf(op) >= kLongRun; }

/// The four words for each 16 of a warp's rows that a step takes of a left operand in registers.
Words wordsOfStep(MultiplyOp op, const Words &all, int64_t step, int64_t rowBlocks) {
  if (!takesLongRuns(op))
    return Words(ArrayRef(all).slice(4 * step, 4));
  Words words;
  int64_t run = runOf(op), steps = run / 4;
  for (int64_t block = 0; block < rowBlocks; ++block) {
    int64_t upper = (step / steps * rowBlocks + block) * run + step % steps * 2, lower = upper + run / 2;
    words.append({all[upper], all[lower], all[upper + 1], all[lower + 1]});
  }
  return words;
}

/// The left (0) or the right (1) operand, in a buffer.
class Operand {
public:
  /// `first` is where the warp's own rows or columns start.
  Operand(PtxMachine &gpu, MultiplyOp op, int side, Number address, Number first)
      : gpu(gpu), part(op->getOperand(side)), matrix(part.whole.getType()), address(address),
        depthAxis(side ? op.getBTrans() : !op.getATrans()), origin(2, first) {
    if (takesLongRuns(op)) {
      for (int64_t number = 0; number < runOf(op); ++number)
        orderOfRun.push_back(layoutOf(op.getA()).ofRegister(number)[!op.getATrans()]);
      origin[1 - depthAxis] = first + (gpu.lane() >> 2);
      origin[depthAxis] = (gpu.lane() & 3) * runOf(op);
      return;
    }
    // Of the four matrices, the left operand takes its two halves of the rows first, and the right its halves of K.
    Number low = (gpu.lane() >> 3) & 1, high = gpu.lane() >> 4;
    origin[1 - depthAxis] = first + (side ? high : low) * 8;
    origin[depthAxis] = (side ? low : high) * matrix.pieceElements();
    Number &line = origin[1 - matrix.contiguousAxis];
    line = line + (gpu.lane() & 7);
  }

  Words load(int64_t position, int64_t k) const {
    return gpu.loadMatrices(addressOf(position, k), /*transposes=*/matrix.contiguousAxis != depthAxis);
  }

  /// The same for a right operand in long runs, of which each step takes four elements, and for so many columns.
  Words loadFromRun(int64_t position, int64_t k, int64_t columns) {
    Words words;
    Type element = cast<BufferType>(part.whole.getType()).getElementType();
    int64_t within = k % (4 * std::ssize(orderOfRun));
    ArrayRef<int64_t> taken = ArrayRef(orderOfRun).slice(within / 4, 4);
    int64_t piece = k - within + taken[0] / 8 * 8;
    for (int64_t column = position; column < position + columns; column += 8) {
      Fragment &loaded = pieces[{column, piece}];
      if (loaded.empty())
        loaded = unpack(gpu.b, gpu.loadShared(addressOf(column, piece), 128), element, 8);
      words.append(pack(gpu.b, llvm::map_to_vector(taken, [&](int64_t at) { return loaded[at % 8]; }), element));
    }
    return words;
  }

private:
  Number addressOf(int64_t position, int64_t k) const {
    Layout::Point point(part.offsets.begin(), part.offsets.end());
    point[1 - depthAxis] += position;
    point[depthAxis] += k;
    return addressIn(matrix, address, origin, point, matrix.slabElements());
  }

  PtxMachine &gpu;
  BufferPart part;
  SharedMatrix matrix;
  Number address;
  int64_t depthAxis;
  SmallVector<Number, 2> origin;
  /// Where the left operand's registers lie in a long run.
  SmallVector<int64_t> orderOfRun;
  std::map<std::pair<int64_t, int64_t>, Fragment> pieces;
};

/// An operand's scales. A word has those of four blocks of one row, which is how the instruction takes them.
class Scales {
public:
  /// `row` is the one that this thread supplies for the warp's first instruction.
  Scales(PtxMachine &gpu, BufferType type, Number address, Number row)
      : gpu(gpu), chunks{type.getRows(), type.getColumns()}, address(address + chunks.offsetOf(row, gpu.i32(0))) {}

  /// A layout's threads and registers take different bits of a row's number, so their offsets add.
  Value word(int64_t position, int64_t block) {
    int64_t offset = chunks.offsetOf(position, block - ScaleChunks::byteOf(block));
    Value &word = words[offset];
    return word = word ? word : gpu.loadShared(address + offset, 32)[0];
  }

private:
  PtxMachine &gpu;
  ScaleChunks chunks;
  Number address;
  std::map<int64_t, Value> words;
};

/// A thread's part of an accumulator, and the instructions that add to it.
class Accumulator {
public:
  Accumulator(PtxMachine &gpu, MultiplyOp op, Fragment initial)
      : sum(std::move(initial)), gpu(gpu), element(elementOf(op)),
        opcode(fmt::format("{0} {1}, {2}, {3}, {1}", mmaSyncOf(op, gpu.chip), operandList(0, 4), operandList(4, 4),
                           operandList(8, 2))),
        scaled(isScaled(op, gpu.chip)) {
    Layout layout = layoutOf(op);
    if (sum.empty())
      sum.assign(layout.registerCount(), arith::ConstantOp::create(gpu.b, gpu.b.getZeroAttr(element)));
    for (int64_t number = 0; number < layout.registerCount(); number += 4) {
      Layout::Point point = layout.ofRegister(number);
      registerAt[{point[0], point[1]}] = number;
      rows.insert(point[0]);
      columns.insert(point[1] / kSide * kSide);
    }
  }

  /// Adds the products of one step of K. `left` has four words for each 16 rows, and `right` two for each 8 columns.
  void add(ArrayRef<Value> left, int64_t column, ArrayRef<Value> right, MutableArrayRef<Scales> scales = {},
           int64_t block = 0) {
    std::string text =
        opcode + (scaled ? fmt::format(", $10, {{{0}, 0}}, $11, {{{0}, 0}};", ScaleChunks::byteOf(block)) : ";");
    auto scaleOf = [&](int side, int64_t position) -> Value {
      return scales.empty() ? gpu.i32(0x7F7F7F7F).get() : scales[side].word(position, block);
    };
    for (auto [number, row] : llvm::enumerate(rows))
      for (int64_t half = 0; half < std::ssize(right) / 2; ++half) {
        MutableArrayRef<Value> own = MutableArrayRef(sum).slice(registerAt.at({row, column + 8 * half}), 4);
        SmallVector<Value> operands(own);
        llvm::append_range(operands, left.slice(4 * number, 4));
        llvm::append_range(operands, right.slice(2 * half, 2));
        if (scaled)
          operands.append({scaleOf(0, row), scaleOf(1, column + 8 * half)});
        llvm::copy(gpu.execute(text, operands, SmallVector<Type>(4, element), 4), own.begin());
      }
  }

  /// The same for all columns, from variables that hold the left operand's words and then the right's.
  void add(ArrayRef<Value> variables) {
    auto words = llvm::map_to_vector(variables, [&](Value variable) { return gpu.valueOf(variable).get(); });
    for (auto [number, column] : llvm::enumerate(columns))
      add(words, column, ArrayRef(words).slice(4 * (rows.size() + number), 4));
  }

  /// Sets the sums from a column on to NaN. Unlike zero, that lets all later arithmetic on them fold away.
  void abandonFrom(int64_t column) {
    Value nan = arith::ConstantOp::create(gpu.b, gpu.b.getF32FloatAttr(NAN));
    for (auto [point, number] : registerAt)
      if (point.second >= column)
        llvm::fill(MutableArrayRef(sum).slice(number, 4), nan);
  }

  Fragment sum;
  /// Where the warp's blocks of 16 start, from its first.
  std::set<int64_t> rows, columns;

private:
  PtxMachine &gpu;
  Type element;
  std::string opcode;
  bool scaled;
  /// The first of the four registers that an instruction adds to, by its row and column.
  std::map<std::pair<int64_t, int64_t>, int64_t> registerAt;
};

/// The multiply of a loop that only adds products of buffers to one accumulator; or null.
MultiplyOp onlyMultiplyOf(scf::ForOp loop, const Target &target) {
  auto multiplies = llvm::to_vector(loop.getOps<MultiplyOp>());
  if (multiplies.size() != 1)
    return nullptr;
  MultiplyOp op = multiplies[0];
  auto carried = dyn_cast_or_null<BlockArgument>(op.getAccumulator());
  return tilec::instructionOf(op, target) && !isTile(op.getA()) && !op.getScaleA() && carried &&
                 carried.getOwner() == loop.getBody() && carried.hasOneUse() && op->hasOneUse() &&
                 loop.getTiedLoopYieldedValue(carried)->get() == op.getResult()
             ? op
             : nullptr;
}

} // namespace

std::string mmaSyncOf(MultiplyOp op, const Chip &chip) {
  static const std::map<tile::DType, StringRef> names{
      {tile::f16, "f16"},     {tile::bf16, "bf16"}, {tile::f32, "tf32"},   {tile::f8e4m3, "e4m3"},
      {tile::f8e5m2, "e5m2"}, {tile::i8, "s8"},     {tile::f4e2m1, "e2m1"}};
  auto nameOf = [&](Value operand) { return names.at(*dtypeOf(elementOfOperand(operand))); };
  int64_t step = stepOf(op), block = blockOf(op);
  std::string types =
      fmt::format("{0}.{1}.{2}.{0}", elementOf(op).isF32() ? "f32" : "s32", nameOf(op.getA()), nameOf(op.getB()));
  if (!isScaled(op, chip))
    return fmt::format("mma.sync.aligned.m16n8k{}.row.col.{}", step, types);
  return fmt::format("mma.sync.aligned.m16n8k{}.row.col.kind::{}.block_scale.scale_vec::{}X.{}.{}", step,
                     step == 32 ? "mxf8f6f4" : "mxf4nvf4", step / block, types, block == 32 ? "ue8m0" : "ue4m3");
}

/// After a barrier all warps wait for their first operands at once. So an iteration leaves its last step of K in
/// registers, and the next one multiplies that meanwhile. The first one multiplies zeros.
bool Consumer::emitSkewed(scf::ForOp loop) {
  MultiplyOp op = onlyMultiplyOf(loop, gpu.chip.target);
  if (!op || op.getB().getType().getSize(op.getBTrans()) < 2 * stepOf(op))
    return false;
  Accumulator blocks(gpu, op, {});
  auto words = static_cast<int64_t>(4 * (blocks.rows.size() + blocks.columns.size()));
  // With few products for each word, the loop is bound by memory.
  if (std::ssize(blocks.sum) < 2 * words || spareRegistersAt(role).lookup(op) < 2 * words)
    return false;
  SmallVector<Value> variables;
  for (int64_t word = 0; word < words; ++word)
    variables.push_back(gpu.variable(gpu.i32(0)));
  lastSteps[op] = variables;
  emitControl(loop);
  Value result = loop.getTiedLoopResult(cast<BlockArgument>(op.getAccumulator()));
  Accumulator accumulator(gpu, op, fragmentOf(result));
  accumulator.add(variables);
  define(result, accumulator.sum);
  return true;
}

void Consumer::multiplyByWarps(MultiplyOp op) {
  Accumulator accumulator(gpu, op, op.getAccumulator() ? fragmentOf(op.getAccumulator()) : Fragment());
  SmallVector<Number> origin = threadCoordinates(gpu, layoutOf(op));
  Number firstRow = origin[0] & -kSide, firstColumn = origin[1] & -kSide, quad = gpu.lane() >> 2;
  Operand right(gpu, op, 1, addressOf(op.getB()), firstColumn);
  std::optional<Operand> left;
  Words leftWords;
  if (isTile(op.getA()))
    leftWords = pack(b, fragmentOf(op.getA()), elementOf(op.getA()));
  else
    left.emplace(gpu, op, 0, addressOf(op.getA()), firstRow);
  SmallVector<Scales, 2> scales;
  if (op.getScaleA()) {
    scales.emplace_back(gpu, op.getScaleA().getType(), scalar(op.getScaleA()), firstRow + quad + (gpu.lane() & 1) * 8);
    scales.emplace_back(gpu, op.getScaleB().getType(), scalar(op.getScaleB()), firstColumn + quad);
  }

  auto needed = op->getAttrOfType<IntegerAttr>(kNeededColumnsAttr);
  SmallVector<Value> lastStep = lastSteps.lookup(op);
  if (!lastStep.empty())
    accumulator.add(lastStep);
  int64_t step = stepOf(op), depth = op.getB().getType().getSize(op.getBTrans());
  for (int64_t k = 0; k < depth; k += step) {
    bool isLeftOver = !lastStep.empty() && k + step == depth;
    Words words;
    if (left)
      for (int64_t row : accumulator.rows)
        words.append(left->load(row, k));
    else
      words = wordsOfStep(op, leftWords, k / step, std::ssize(accumulator.rows));
    for (int64_t column : accumulator.columns) {
      Words ofColumns = takesLongRuns(op)
                            ? right.loadFromRun(column, k, needed ? needed.getInt() : std::min(shapeOf(op)[1], kSide))
                            : right.load(column, k);
      if (isLeftOver)
        words.append(ofColumns);
      else
        accumulator.add(words, column, ofColumns, scales, k / blockOf(op));
    }
    if (isLeftOver)
      for (auto [variable, word] : llvm::zip(lastStep, words))
        gpu.assign(variable, word);
    if (k == 0 && !lastStep.empty())
      startDelayed();
  }
  startDelayed();
  if (needed && !op.getAccumulator())
    accumulator.abandonFrom(needed.getInt());
  // One thread frees the buffers for its whole warp.
  if (gpu.chip.target.hasLoadRole)
    gpu.syncWarp();
  define(op, accumulator.sum);
}

} // namespace tilec::ptx
