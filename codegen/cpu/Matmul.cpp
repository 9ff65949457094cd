// A matmul of two tiles. Both are packed as f32, which keeps them in the L2 cache; the right one with its columns
// minor. The result is then built a **block** at a time, each held in registers for the whole of K: a step loads a few
// vectors of one row of B, and multiplies them by one broadcast element from each of the block's rows of A.
#include "codegen/cpu/Padding.h"
#include "codegen/cpu/Tiles.h"

namespace tilec::cpu {
namespace {

/// Products of i8 are summed in f32 too, which is exact for this many of them.
constexpr int64_t kExactIntegerDepth = 1024;
/// The steps in one iteration of a large block's loop. Counting them takes slots that a core's other thread could use.
constexpr int64_t kUnrolledSteps = 4;

class MatmulEmitter {
public:
  MatmulEmitter(Tiles &tiles, MatmulOp op)
      : tiles(tiles), core(tiles.core), op(op), axes(op), rowEnd(emitSpecifiedEnd(core, op.getA(), axes.aRow)),
        columnEnd(emitSpecifiedEnd(core, op.getB(), axes.bColumn)),
        depthEnd(emitNonzeroEnd(core, op.getA(), axes.aDepth).atLeast(emitNonzeroEnd(core, op.getB(), axes.bDepth))) {
    if (int64_t depth = shapeOf(op.getA())[axes.aDepth]; depth >= 64 && depth % kUnrolledSteps == 0) {
      unrolled = kUnrolledSteps;
      depthEnd = (depthEnd + (unrolled - 1)) & -unrolled;
    }
  }

  void emit() {
    Value accumulator = op.getAccumulator();
    result = accumulator ? tiles.takeOver(accumulator, op) : core.allocate(elementOf(op), shapeOf(op));
    Core::ScratchScope scope(core);
    lhs = pack(op.getA(), tiles.preferredAxis(op.getA()), axes.aDepth, rowEnd);
    rhs = pack(op.getB(), axes.bColumn, axes.bDepth, columnEnd);
    lanes = core.lanesAlong(result.shape, 1);

    int64_t depth = lhs.shape[axes.aDepth], step = result.element.isF32() ? depth : kExactIntegerDepth;
    for (int64_t first = 0; first < depth; first += step)
      multiply({first, std::min(first + step, depth), accumulator || first > 0});
    tiles.bind(op, result);
  }

private:
  /// A range of K, and whether its product adds to the result or replaces it.
  struct Part {
    int64_t begin, end;
    bool adds;
  };

  Buffer pack(Value operand, int64_t minorAxis, int64_t depthAxis, Value otherEnd) {
    Type f32 = core.b.getF32Type();
    if (const Buffer *own = tiles.bufferOf(operand); own && own->element == f32 && own->minorAxis == minorAxis)
      return *own;
    Buffer packed = core.allocate(f32, shapeOf(operand), minorAxis);
    SmallVector<Value> ends(2, otherEnd);
    ends[depthAxis] = depthEnd;
    tiles.copy(operand, packed, ends);
    return packed;
  }

  /// Calls `body(first, count)` for the pieces of `size` that start below `end`: whole ones in a loop, and then the
  /// rest.
  void forEachPiece(int64_t size, int64_t piece, Number end, function_ref<void(Number, int64_t)> body) {
    int64_t whole = size / piece * piece;
    core.loop(core.constant(0), end.atMost(whole), piece, [&](Number first) { body(first, piece); });
    if (whole < size)
      core.branch(end > whole, [&] {
        body(core.constant(whole), size - whole);
        return Value();
      });
  }

  void multiply(const Part &part) {
    // Three quarters of the registers hold the block, and the rest a row of B and an element of A.
    constexpr int64_t mostRows = 12;
    int64_t vectors = llvm::divideCeil(result.shape[1], lanes);
    int64_t blockVectors = std::min(vectors, core.unit.registers / 8);
    int64_t blockRows = std::min(core.unit.registers * 3 / 4 / blockVectors, mostRows);
    forEachPiece(vectors, blockVectors, (columnEnd + (lanes - 1)) / lanes, [&](Number firstVector, int64_t width) {
      forEachPiece(result.shape[0], blockRows, rowEnd, [&](Number firstRow, int64_t height) {
        multiplyBlock(part, firstRow, height, firstVector * lanes, width,
                      height == blockRows && width == blockVectors ? unrolled : 1);
      });
    });
  }

  void multiplyBlock(const Part &part, Number firstRow, int64_t height, Number firstColumn, int64_t width,
                     int64_t steps) {
    Type f32 = core.b.getF32Type();
    auto addressAt = [&](const Buffer &buffer, int64_t depthAxis, Value depth, Value other) {
      return core.addressOf(buffer, depthAxis == 0 ? ValueRange({depth, other}) : ValueRange({other, depth}));
    };
    auto step = [&](Number k, ValueRange sums) {
      Value lhsStart = addressAt(lhs, axes.aDepth, k, firstRow), rhsStart = addressAt(rhs, axes.bDepth, k, firstColumn);
      SmallVector<Value> columns, next;
      for (int64_t column = 0; column < width; ++column)
        columns.push_back(core.load(core.advance(rhsStart, f32, core.constant(column * lanes)), f32, lanes));
      for (int64_t row = 0; row < height; ++row) {
        Value factor = core.load(core.advance(lhsStart, f32, core.constant(row * lhs.strides[axes.aRow])), f32, 1);
        Number spread(core.b, core.spread(factor, lanes));
        for (Value column : columns)
          next.push_back(spread.fma(column, sums[next.size()]));
      }
      return next;
    };
    Value corner = core.addressOf(result, {firstRow.get(), firstColumn.get()});
    auto addressOfSum = [&](int64_t index) {
      return core.advance(corner, result.element,
                          core.constant(index / width * result.strides[0] + index % width * lanes));
    };
    // The operands have pushed the result out of L1 since the last part.
    for (int64_t index = 0; steps > 1 && index < height * width; index += std::min<int64_t>(width, 16 / lanes))
      core.prefetch(addressOfSum(index));
    SmallVector<Value> sums(height * width, core.zeros(f32, lanes));
    sums =
        core.loop(core.constant(part.begin), depthEnd.atMost(part.end), steps, sums, [&](Number k, ValueRange sofar) {
          SmallVector<Value> next(sofar);
          for (int64_t offset = 0; offset < steps; ++offset)
            next = step(k + offset, next);
          return next;
        });

    for (auto [index, value] : llvm::enumerate(sums)) {
      Value address = addressOfSum(index);
      Number sum(core.b, value);
      if (!result.element.isF32())
        sum = sum.to<arith::FPToSIOp>(result.element);
      core.store(part.adds ? sum + core.load(address, result.element, lanes) : sum, address);
    }
  }

  Tiles &tiles;
  Core &core;
  MatmulOp op;
  MatmulAxes axes;
  Number rowEnd, columnEnd, depthEnd;
  Buffer lhs, rhs, result;
  int64_t lanes = 1, unrolled = 1;
};

} // namespace

void emitMatmul(Tiles &tiles, MatmulOp op) { MatmulEmitter(tiles, op).emit(); }

} // namespace tilec::cpu
