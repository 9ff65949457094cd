#include "codegen/common/Number.h"
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "codegen/gpu/ScaleWeights.h"
#include "passes/Passes.h"
#include "passes/analysis/Instructions.h"

#include <numeric>

namespace tilec {
namespace {

constexpr int64_t kLongPiece = 64;

/// A stretch along one axis of a matrix.
struct Piece {
  int64_t axis, first, size;

  SmallVector<int64_t, 2> offsets() const {
    return axis == 0 ? SmallVector<int64_t, 2>{first, 0} : SmallVector<int64_t, 2>{0, first};
  }
  RankedTensorType typeIn(Value tile) const {
    SmallVector<int64_t> shape(shapeOf(tile));
    shape[axis] = size;
    return tileType(tile).clone(shape);
  }

  Value ofBuffer(ImplicitLocOpBuilder &b, Value buffer) const {
    auto whole = cast<BufferType>(buffer.getType());
    if (size == whole.getSize(axis))
      return buffer;
    auto type =
        BufferType::get(b.getContext(), axis == 0 ? size : whole.getRows(), axis == 1 ? size : whole.getColumns(),
                        whole.getElementType(), whole.getContiguousAxis(), whole.getPaddedBits());
    return SubviewOp::create(b, type, buffer, offsets());
  }

  Value ofTile(ImplicitLocOpBuilder &b, Value tile) const {
    return size == shapeOf(tile)[axis] ? tile : SliceOp::create(b, typeIn(tile), tile, offsets());
  }

  /// The same, fetched and computed just here. Scales are fetched whole, since one load has those of many pieces.
  /// So is all that short pieces need, or each would wait for shared memory.
  Value recomputed(ImplicitLocOpBuilder &b, Value tile, IRMapping &known) const {
    if (shapeOf(tile).empty() || shapeOf(tile)[axis] == 1)
      return tile;
    if (Value piece = known.lookupOrNull(tile))
      return piece;
    Operation *op = tile.getDefiningOp();
    Value piece;
    if (auto fetch = dyn_cast_or_null<FetchOp>(op); fetch && size >= kLongPiece && !fetch.getShift() &&
                                                    fetch.getBuffer().getType().getSize(axis) == shapeOf(tile)[axis]) {
      piece = FetchOp::create(b, op->getLoc(), typeIn(tile), ofBuffer(b, fetch.getBuffer()), nullptr);
    } else if (auto mask = dyn_cast_or_null<MaskOp>(op);
               mask && mask.getStarts().empty() && op->getBlock() == b.getBlock()) {
      Value source = recomputed(b, mask.getSource(), known);
      Value extent = Number(b, mask.getExtents()[axis]).atLeast(0) - first;
      auto copy = cast<MaskOp>(b.clone(*op));
      copy.getSourceMutable().assign(source);
      copy.getExtentsMutable()[axis].assign(extent);
      piece = copy;
      piece.setType(typeIn(tile));
    } else if (op && op->hasTrait<Pointwise>() && op->getBlock() == b.getBlock()) {
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value each) { return recomputed(b, each, known); });
      Operation *copy = b.clone(*op);
      copy->setOperands(operands);
      piece = copy->getResult(0);
      piece.setType(typeIn(tile));
    } else {
      piece = ofTile(b, tile);
    }
    known.map(tile, piece);
    return piece;
  }
};

/// Whether an operand is decoded from buffers that are held until its multiply is over. What is added to a product has
/// been released by then.
bool isFetched(Value tile) { return !comesFromProduct(tile) && !fetchesOf(tile).empty(); }

/// Adds the product of a stretch of `left` and of the op's right operand to `sum`, which may be null.
Value multiplyInPieces(ImplicitLocOpBuilder &b, MultiplyOp op, Value left, int64_t begin, int64_t length, int64_t size,
                       Value sum) {
  for (int64_t first = begin; first < begin + length; first += size) {
    IRMapping known;
    Value piece = Piece{!op.getATrans(), first, size}.recomputed(b, left, known);
    Value right = Piece{op.getBTrans(), first, size}.ofBuffer(b, op.getB());
    sum = MultiplyOp::create(b, op.getType(), piece, right, sum, op.getATrans(), op.getBTrans(), op.getTf32(), nullptr,
                             nullptr);
  }
  return sum;
}

/// With `overlaps`, a multiply goes on while the next piece is dequantised.
Value splitAlongDepth(ImplicitLocOpBuilder &b, MultiplyOp op, bool overlaps) {
  int64_t depth = op.getB().getType().getSize(op.getBTrans()), size = std::gcd(depth, kLongPiece);
  Value sum = op.getAccumulator();
  std::optional<ScaledWeights> weights = sum ? weightsForScaledSums(b, op) : std::nullopt;
  if (!weights) {
    bool needsSecondPiece = overlaps && depth == kLongPiece && shapeOf(op)[1] >= kColumnsToOverlapSteps;
    // A warp with 32 rows can afford the bank conflicts of runs so long that they share one MX scale.
    if (auto role = op->getParentOfType<RoleOp>(); static_cast<int64_t>(role.getThreads()) < 2 * shapeOf(op)[0])
      size = std::gcd(depth, 2 * kLongPiece);
    return multiplyInPieces(b, op, inNarrowArithmetic(b, op.getA()), 0, depth, needsSecondPiece ? size / 2 : size, sum);
  }
  for (int64_t first = 0; first < depth; first += weights->block) {
    Value scales = scalesOfBlock(b, *weights, first / weights->block);
    Value part = multiplyInPieces(b, op, weights->steps, first, weights->block, size, nullptr);
    sum = BinaryOp::create(b, op.getType(), BinaryKind::Add, sum,
                           BinaryOp::create(b, op.getType(), BinaryKind::Mul, part, scales));
    sum.getDefiningOp()->setAttr(kFusesAttr, b.getI64IntegerAttr(1));
  }
  return sum;
}

/// A second accumulator as wide as the first might not fit, so a wide one is made by halves.
Value promote(ImplicitLocOpBuilder &b, MultiplyOp op, bool byHalves) {
  int64_t columns = shapeOf(op)[1], width = byHalves ? columns / 2 : columns;
  SmallVector<Value> parts;
  for (int64_t first = 0; first < columns; first += width) {
    Piece piece{1, first, width};
    Value right = Piece{!op.getBTrans(), first, width}.ofBuffer(b, op.getB());
    Value part = MultiplyOp::create(b, piece.typeIn(op), op.getA(), right, nullptr, op.getATrans(), op.getBTrans(),
                                    op.getTf32(), nullptr, nullptr);
    Value total = BinaryOp::create(b, part.getType(), BinaryKind::Add, piece.ofTile(b, op.getAccumulator()), part);
    parts.push_back(PinOp::create(b, total));
  }
  return byHalves ? JoinOp::create(b, op.getType(), parts) : parts[0];
}

} // namespace

LogicalResult splitMultiplies(KernelOp kernel, const Target &target) {
  for (RoleOp role : rolesOf(kernel, Engine::Compute)) {
    SmallVector<MultiplyOp> multiplies;
    role.walk([&](MultiplyOp op) { multiplies.push_back(op); });
    for (MultiplyOp op : multiplies) {
      const MatrixInstruction *instruction = instructionOf(op, target);
      ImplicitLocOpBuilder b(op.getLoc(), op);
      bool groupsHaveOwnRows = 2 * shapeOf(op)[0] == static_cast<int64_t>(role.getThreads());
      if (instruction && instruction->promoteEvery && op.getAccumulator())
        op.replaceAllUsesWith(promote(b, op, groupsHaveOwnRows && shapeOf(op)[1] > target.maxColumns / 2));
      else if (instruction && isTile(op.getA()) && isFetched(op.getA()))
        op.replaceAllUsesWith(splitAlongDepth(b, op, target.hasLoadRole));
    }
    removeUnused(role.getRegion());
  }
  return success();
}

} // namespace tilec
