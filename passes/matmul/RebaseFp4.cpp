#include "passes/matmul/RebaseFp4.h"

#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"

namespace tilec {
namespace {

constexpr int64_t kBlock = 32, kBias = 127, kGreatestShift = 6, kWidestSpan = 14;
/// With each row's greatest scale code in this range, applying the two powers in turn neither overflows nor underflows.
constexpr int64_t kLeastTop = 64, kGreatestTop = 190;

bool isInputMatrix(LoadOp load) {
  auto argument = load ? load.getTensor().getDefiningOp<ArgumentOp>() : nullptr;
  return argument && argument.getRole() == Role::Input && !load.getIndices() && shapeOf(argument).size() == 2 &&
         load.getAxes() == ArrayRef<int64_t>{0, 1} &&
         llvm::none_of(shapeOf(load), [](int64_t size) { return size == 1; });
}

/// Whether an operand is rows of an MXFP4 argument, with the scales that go with those rows.
bool canRebase(Value operand, Value scale) {
  LoadOp elements = operand.getDefiningOp<LoadOp>(), scales = scale ? scale.getDefiningOp<LoadOp>() : nullptr;
  return isInputMatrix(elements) && isInputMatrix(scales) && isa<Float4E2M1FNType>(elementOf(operand)) &&
         isa<Float8E8M0FNUType>(elementOf(scale)) && provablyEqual(elements.getOffsets()[0], scales.getOffsets()[0]) &&
         provablyEqual(elements.getOffsets()[1], Linear(scales.getOffsets()[1]) * kBlock) &&
         provablyEqual(sizesOf(elements.getTensor())[0], sizesOf(scales.getTensor())[0]);
}

class Rebaser {
public:
  explicit Rebaser(ScaledMatmulOp op)
      : op(op), kernel(op->getParentOfType<KernelOp>()), indices(kernel),
        b(op.getLoc(), kernel.getBody()->findAncestorOpInBlock(*op)),
        sides{Side{op.getA().getDefiningOp<LoadOp>(), op.getScaleA().getDefiningOp<LoadOp>().getTensor()},
              Side{op.getB().getDefiningOp<LoadOp>(), op.getScaleB().getDefiningOp<LoadOp>().getTensor()}} {}

  void run() {
    for (Side &side : sides) {
      declare(side);
      fill(side.tops, findTops(side));
    }
    Value least = combine(BinaryKind::Min, leastOf(sides[0].tops), leastOf(sides[1].tops));
    Value verdict = temporaryFor(b, indices, least).tensor;
    fill(verdict, least);
    Value zero = indices.constant(0), lowest = ReadOp::create(b, verdict, ValueRange{zero, zero});
    for (Side &side : sides)
      decode(side, lowest);

    b.setInsertionPoint(op);
    Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, lowest, zero);
    auto branch = scf::IfOp::create(b, op.getType(), fits, true, true);
    b.setInsertionPointToEnd(branch.thenBlock());
    Value sums = multiply(&Side::narrow);
    for (int64_t axis : {0, 1})
      sums = combine(BinaryKind::Mul, sums, powersOf(sides[axis], axis));
    scf::YieldOp::create(b, sums);
    b.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(b, multiply(&Side::wide));
    op.replaceAllUsesWith(branch.getResult(0));
    op.erase();
  }

private:
  struct Side {
    LoadOp elements;
    /// Tensors. `tops` has each row's greatest scale code, or 0 if the row cannot be rebased.
    Value scales, tops, wide, narrow;
  };

  Value convert(Value tile, Type element) { return b.createOrFold<CastOp>(tileType(tile).clone(element), tile); }
  Value combine(BinaryKind kind, Value lhs, Value rhs) { return BinaryOp::create(b, lhs.getType(), kind, lhs, rhs); }
  Value number(int64_t value) {
    return FullOp::create(b, RankedTensorType::get({}, b.getI32Type()), b.getI32IntegerAttr(value), ValueRange());
  }
  Value reinterpret(Value tile, tile::DType type) {
    return BitcastOp::create(b, tileType(tile).clone(typeOf(b.getContext(), type)), tile);
  }
  Value codesOf(Value scales) { return convert(reinterpret(scales, tile::u8), b.getI32Type()); }
  Value scalesOf(Value codes) { return reinterpret(convert(codes, typeOf(b.getContext(), tile::u8)), tile::f8e8m0); }

  /// A tile with the shape of `like`, a tensor.
  Value load(const Access &access, Value like) {
    SmallVector<Value> sizes;
    for (auto [declared, size] : llvm::zip(shapeOf(like), sizesOf(like)))
      if (ShapedType::isDynamic(declared))
        sizes.push_back(size);
    return access.load(b, b.getLoc(), shapeOf(like), sizes);
  }
  Value loadWhole(Value tensor) { return load(wholeOf(indices, tensor), tensor); }

  /// FP8 fills half the memory of bf16, which leaves room for the tops. Those are not needed for bf16.
  void declare(Side &side) {
    auto temporary = [&](tile::DType type, ArrayRef<int64_t> shape, ValueRange sizes) {
      return TemporaryOp::create(b, GlobalType::get(b.getContext(), shape, typeOf(b.getContext(), type)), sizes);
    };
    Value tensor = side.elements.getTensor();
    side.wide = temporary(tile::bf16, shapeOf(tensor), sizesOf(tensor));
    side.narrow = temporary(tile::f8e4m3, shapeOf(tensor), sizesOf(tensor));
    side.tops = temporary(tile::i32, {shapeOf(side.scales)[0], 1}, {sizesOf(side.scales)[0], indices.constant(1)});
    Attribute pairing = b.getI64IntegerAttr(llvm::range_size(kernel.getBody()->getOps<TemporaryOp>()));
    side.wide.getDefiningOp()->setAttr(kHostAttr, pairing);
    for (Value overlaid : {side.narrow, side.tops})
      overlaid.getDefiningOp()->setAttr(kOverlaidAttr, pairing);
  }

  /// Stores nothing if `limit` is 0.
  void fill(Value temporary, Value tile, Value limit = nullptr) {
    Access access = wholeOf(indices, temporary);
    if (limit)
      access.extents[0] = indices.min(access.extents[0], limit);
    access.store(b, b.getLoc(), tile);
  }

  Value reduce(ReduceKind kind, Value tile, int64_t axis) {
    SmallVector<int64_t> shape(shapeOf(tile));
    shape[axis] = 1;
    return ReduceOp::create(b, tileType(tile).clone(shape), kind, tile, axis, sizeOf(indices, tile, axis));
  }
  Value leastOf(Value tops) { return reduce(ReduceKind::Min, loadWhole(tops), 0); }

  Value findTops(const Side &side) {
    Value codes = codesOf(loadWhole(side.scales)), top = reduce(ReduceKind::Max, codes, 1), result = top;
    Value span = combine(BinaryKind::Sub, top, reduce(ReduceKind::Min, codes, 1));
    for (auto [value, relation, bound] : {std::tuple(span, Relation::Le, kWidestSpan),
                                          {top, Relation::Ge, kLeastTop},
                                          {top, Relation::Le, kGreatestTop}}) {
      Value holds = CompareOp::create(b, tileType(top).clone(b.getI1Type()), relation, value, number(bound));
      result = WhereOp::create(b, top.getType(), holds, result, number(0));
    }
    return result;
  }

  /// Fills one of the two temporaries.
  void decode(Side &side, Value lowest) {
    Value tensor = side.elements.getTensor();
    auto values = [&](bool rebased) {
      Access blocks = wholeOf(indices, side.scales);
      blocks.repeats[1] = kBlock;
      Value scales = load(blocks, tensor);
      if (rebased)
        scales = scalesOf(combine(BinaryKind::Sub, codesOf(scales),
                                  combine(BinaryKind::Sub, loadWhole(side.tops), number(kBias + kGreatestShift))));
      Value elements = convert(loadWhole(tensor), b.getBF16Type());
      return combine(BinaryKind::Mul, elements, convert(scales, b.getBF16Type()));
    };
    Value one = indices.constant(1);
    fill(side.wide, values(false), indices.guard(lowest, one));
    fill(side.narrow, convert(values(true), typeOf(b.getContext(), tile::f8e4m3)),
         indices.guard(indices.sub(lowest, one), indices.unlimited()));
  }

  Value multiply(Value Side::*decoded) {
    auto operands = llvm::map_to_vector(sides, [&](Side &side) -> Value {
      Access access(side.elements);
      access.tensor = side.*decoded;
      return access.load(b, b.getLoc(), shapeOf(side.elements), side.elements.getSizes());
    });
    auto product =
        MatmulOp::create(b, op.getType(), operands[0], operands[1], nullptr, op.getDepth(), /*a_trans=*/false,
                         /*b_trans=*/true, /*tf32=*/false, op.getHintAttr());
    inheritStatement(op, product);
    return product;
  }

  /// What an operand's rows were divided by, along that axis of the product.
  Value powersOf(Side &side, int64_t axis) {
    Access access = wholeOf(indices, side.tops);
    access.offsets[0] = side.elements.getOffsets()[0];
    access.starts[0] = Access(side.elements).starts[0];
    access.extents[0] = side.elements.getExtents()[0];
    SmallVector<int64_t> shape{shapeOf(side.elements)[0], 1};
    SmallVector<Value> sizes(ShapedType::isDynamic(shape[0]), sizeOf(indices, side.elements, 0));
    if (axis == 1) {
      std::swap(shape[0], shape[1]);
      std::swap(access.axes[0], access.axes[1]);
    }
    Value exponents = combine(BinaryKind::Sub, access.load(b, b.getLoc(), shape, sizes), number(kGreatestShift));
    return reinterpret(combine(BinaryKind::Shl, exponents, number(23)), tile::f32);
  }

  ScaledMatmulOp op;
  KernelOp kernel;
  IndexBuilder indices;
  ImplicitLocOpBuilder b;
  std::array<Side, 2> sides;
};

} // namespace

bool canRebaseFp4(ScaledMatmulOp op, const Target &target) {
  return op.getFp8Sums() && target.instructionFor(tile::f8e4m3) && !op.getATrans() && op.getBTrans() &&
         canRebase(op.getA(), op.getScaleA()) && canRebase(op.getB(), op.getScaleB());
}

bool rebaseFp4(ScaledMatmulOp op, const Target &target) {
  tile::core::Schedule schedule = scheduleOf(op, target);
  if (schedule.rebase && !op.getFp8Sums())
    emitRemark(op.getLoc()) << "the schedule's rebase=1 has no effect, since this matmul does not allow fp8_sums";
  if (!schedule.rebase || schedule.swap || !canRebaseFp4(op, target))
    return false;
  Rebaser(op).run();
  return true;
}

} // namespace tilec
