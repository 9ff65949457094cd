#include "codegen/common/Arithmetic.h"
#include "codegen/cpu/Tiles.h"
#include "passes/matmul/ThinMatmuls.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tilec::cpu {
namespace {

bool isProductOfMatmul(Value tile) {
  Operation *op = tile.getDefiningOp();
  return op && (isa<MaskOp>(op) ? isProductOfMatmul(op->getOperand(0)) : op->hasAttr(kPreferredShapeAttr));
}

} // namespace

void emitReduce(Tiles &tiles, ReduceOp op) {
  Core &core = tiles.core;
  Type element = elementOf(op);
  ArrayRef<int64_t> shape = shapeOf(op.getSource());
  int64_t axis = op.getAxis(), size = shape[axis];
  int64_t laneAxis = tiles.preferredAxis(op.getSource()), lanes = core.lanesAlong(shape, laneAxis);
  bool acrossLanes = laneAxis == axis;
  Buffer result = core.allocate(element, shapeOf(op), laneAxis);
  tiles.bind(op, result);

  Core::ScratchScope scope(core);
  Tiles::Reader reader(tiles, op.getSource(), laneAxis);
  Number identity(core.b, core.spread(emitConstant(core.b, identityOf(op.getKind(), element)), lanes));
  auto combine = [&](Value lhs, Value rhs) { return emitBinary(core.b, combinerOf(op.getKind()), element, lhs, rhs); };

  // A matmul's products may be added unrounded.
  bool fuses = op.getKind() == ReduceKind::Sum && element.isF32() && isProductOfMatmul(op.getSource());

  std::optional<Tiles::Reader::WholePart> part = acrossLanes ? reader.findWholePart() : std::nullopt;
  // Prefetches are dear, and a run takes only one; so a run of groups is a cache line of 4-bit codes.
  int64_t sums = part ? part->together : 1, run = sums == kGroupVectors && size >= 1024 ? 128 / lanes : sums;
  Number wholeEnd = part ? Number(core.b, part->length).atMost(size) & -(run * lanes) : core.constant(0);
  // Past a mask there are only identities.
  auto mask = op.getSource().getDefiningOp<MaskOp>();
  Number end = mask && mask.getValue() == identityOf(op.getKind(), element)
                   ? core.scalar(mask.getExtents()[axis]).atMost(size)
                   : core.constant(size);

  core.sweep(
      core.constants(result.shape), acrossLanes ? -1 : laneAxis, acrossLanes ? 1 : lanes, [&](const Point &first) {
        auto pointAt = [&](Number position) {
          Point point{first.at, laneAxis, lanes};
          point.at[axis] = position;
          return point;
        };
        auto add = [&](Value total, Value term) {
          auto product = term.getDefiningOp<arith::MulFOp>();
          return fuses && product ? Number(core.b, product.getLhs()).fma(product.getRhs(), total).get()
                                  : combine(total, term);
        };
        SmallVector<Value> totals(sums, identity);
        if (part)
          totals = core.loop(core.constant(0), wholeEnd, run * lanes, totals, [&](Number position, ValueRange sofar) {
            SmallVector<Value> next(sofar);
            for (int64_t member = 0; member < run; ++member) {
              Value term = reader.at(core.memberOf(pointAt(position), lanes, member, run), *part);
              next[member % sums] = add(next[member % sums], core.spread(term, lanes));
            }
            return next;
          });
        for (size_t next = 0; next + 1 < totals.size(); next += 2)
          totals.push_back(combine(totals[next], totals[next + 1]));
        Value total =
            core.loop(wholeEnd, end, acrossLanes ? lanes : 1, totals.back(), [&](Number position, ValueRange sofar) {
              Value term = core.spread(reader.at(pointAt(position)), lanes);
              if (acrossLanes && size % lanes != 0)
                term = identity.unless(core.lanesBelow(core.constant(size) - position, lanes), term);
              return SmallVector<Value>{add(sofar[0], term)};
            })[0];
        if (acrossLanes) {
          for (int64_t half = lanes / 2; half > 0; half /= 2) {
            auto part = [&](int64_t from) -> Value {
              return vector::ShuffleOp::create(core.b, total, total, llvm::to_vector(llvm::seq(from, from + half)));
            };
            total = combine(part(0), part(half));
          }
          total = vector::ExtractOp::create(core.b, total, 0);
        }
        core.write(total, result, first);
      });
}

} // namespace tilec::cpu
