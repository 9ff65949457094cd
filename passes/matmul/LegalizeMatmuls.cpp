#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Slices.h"
#include "passes/matmul/RebaseFp4.h"
#include "passes/matmul/ThinMatmuls.h"
#include "passes/matmul/TinyScales.h"
#include "passes/matmul/TransposeAhead.h"

namespace tilec {
namespace {

int significantBits(Type type) {
  if (auto real = dyn_cast<FloatType>(type))
    return isa<Float8E8M0FNUType>(type) ? 0 : static_cast<int>(real.getFPMantissaWidth());
  return static_cast<int>(type.getIntOrFloatBitWidth());
}

/// Whether every value of `narrow` is one of `wide`.
bool holds(Type wide, Type narrow) {
  if (wide == narrow || isa<IntegerType>(wide))
    return wide == narrow || narrow.isInteger(4);
  if (wide.getIntOrFloatBitWidth() < 16)
    return false;
  return wide.isF32() || narrow.getIntOrFloatBitWidth() <= 8;
}

/// The narrowest type that holds an element times its scale, as far as `scaled_mm` promises.
Type decodedType(Value operand, Value scale) {
  Builder builder(operand.getContext());
  if (!scale)
    return elementOf(operand);
  return significantBits(elementOf(operand)) + significantBits(elementOf(scale)) <= 8 ? builder.getBF16Type()
                                                                                      : builder.getF32Type();
}

class MatmulLegalizer {
public:
  MatmulLegalizer(KernelOp kernel, const Target &target)
      : kernel(kernel), target(target), indices(kernel), b(kernel.getLoc(), kernel.getContext()) {}

  void run() {
    for (ScaledMatmulOp op : collect<ScaledMatmulOp>())
      if (!keepScales(op) && !rebaseFp4(op, target))
        expandScales(op);
    for (MatmulOp op : collect<MatmulOp>()) {
      if (op.getScaleA()) {
        widenUnitAxes(op);
        continue;
      }
      start(op);
      Type type = commonType(elementOf(op.getA()), elementOf(op.getB()));
      op.getAMutable().assign(decode(op, op.getA(), nullptr, false, type));
      op.getBMutable().assign(decode(op, op.getB(), nullptr, false, type, swaps(op)));
      if (!expandIfThin(op, target))
        widenUnitAxes(swaps(op) ? swapOperands(op) : op);
    }
    for (MatmulOp op : collect<MatmulOp>())
      if (const MatrixInstruction *instruction = instructionOf(op, target);
          instruction && target.decodesAhead && (op.getScaleA() || elementOf(op.getA()).isF32()))
        transposer.run(op, *instruction);
  }

private:
  template <typename OpType> SmallVector<OpType> collect() {
    SmallVector<OpType> ops;
    kernel.walk([&](OpType op) { ops.push_back(op); });
    return ops;
  }

  void start(Operation *op) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
  }

  bool swaps(Operation *op) const { return target.schedule.swap && shapeOf(op->getResult(0)).size() == 2; }

  MatmulOp swapOperands(MatmulOp op) {
    RankedTensorType type = op.getType();
    auto swapped = MatmulOp::create(b, type.clone({type.getDimSize(1), type.getDimSize(0)}), op.getB(), op.getA(),
                                    nullptr, op.getDepth(), !op.getBTrans(), !op.getATrans(), op.getTf32(), nullptr);
    op.replaceAllUsesWith(TransposeOp::create(b, type, swapped, ArrayRef<int64_t>{1, 0}).getResult());
    op.erase();
    return swapped;
  }

  Type commonType(Type lhs, Type rhs) {
    // Only integers sum integers exactly, so a target that has no instruction for them still multiplies them as such.
    if (holds(b.getI8Type(), lhs) && holds(b.getI8Type(), rhs))
      return b.getI8Type();
    if (lhs == rhs && target.instructionFor(*dtypeOf(lhs)))
      return lhs;
    for (const MatrixInstruction &instruction : target.matrixInstructions)
      if (Type type = typeOf(b.getContext(), instruction.operand); holds(type, lhs) && holds(type, rhs))
        return type;
    return b.getF32Type();
  }

  Value convert(Value tile, Type element) { return b.createOrFold<CastOp>(tileType(tile).clone(element), tile); }

  Value load(const Access &access, Value like) {
    return access.load(b, b.getLoc(), shapeOf(like), dynamicSizesOf(indices, like));
  }

  /// `scales` has the axes of `elements`.
  Value multiplyOut(Value elements, const std::optional<Access> &scales, Type type) {
    if (!scales)
      return convert(elements, type);
    // bf16 has f32's range, and a GPU multiplies two of them at a time.
    Type product = type.isBF16() ? type : b.getF32Type();
    Value values = convert(elements, product), factors = convert(load(*scales, elements), product);
    if (isa<Float8E4M3FNType>(elementOf(scales->tensor)))
      factors = UnaryOp::create(b, factors.getType(), UnaryKind::Abs, factors);
    if (splitsScale(elementOf(scales->tensor), target))
      factors = scaleOfElements(b, factors);
    return convert(BinaryOp::create(b, values.getType(), BinaryKind::Mul, values, factors), type);
  }

  /// Block scales as a tile with the axes of their operand.
  static Access spread(Access scales, bool depthFirst) {
    scales.repeats[1] = scaleBlockOf(elementOf(scales.tensor));
    if (depthFirst) {
      std::swap(scales.axes[0], scales.axes[1]);
      std::swap(scales.repeats[0], scales.repeats[1]);
    }
    return scales;
  }

  /// Makes a scaled `matmul` of it, if the target has an instruction for that.
  bool keepScales(ScaledMatmulOp op) {
    if (!scaledInstructionFor(target, op.getA(), op.getB(), op.getScaleA(), op.getScaleB())) {
      remarkOnDecoding(op);
      return false;
    }
    start(op);
    auto loadSpread = [&](Value scale, Value operand, bool depthFirst) {
      // Tiling needs this to stay a load, so it must come from memory that no later store changes.
      auto source = scale.getDefiningOp<LoadOp>();
      Access access = source && !isInput(rootOf(source.getTensor())) ? Access(storeToTemporary(indices, scale))
                                                                     : addressable(indices, scale, op);
      return load(spread(access, depthFirst), operand);
    };
    Value scaleA = loadSpread(op.getScaleA(), op.getA(), op.getATrans());
    Value scaleB = loadSpread(op.getScaleB(), op.getB(), !op.getBTrans());
    op.replaceAllUsesWith(MatmulOp::create(b, op.getType(), op.getA(), op.getB(), nullptr, op.getDepth(), scaleA,
                                           scaleB, op.getATrans(), op.getBTrans(), /*tf32=*/false, op.getHintAttr())
                              .getResult());
    op.erase();
    return true;
  }

  void remarkOnDecoding(ScaledMatmulOp op) const {
    if (target.scaledInstructions.empty() || (!op.getScaleA() && !op.getScaleB()))
      return;
    auto describe = [](Value operand, Value scale) {
      std::string text(tile::name_of(*dtypeOf(elementOf(operand))));
      return scale ? text + " with " + std::string(tile::name_of(*dtypeOf(elementOf(scale)))) + " scales" : text;
    };
    emitRemark(op.getLoc()) << target.name << " has no block-scaled instruction for "
                            << describe(op.getA(), op.getScaleA()) << " times " << describe(op.getB(), op.getScaleB())
                            << ", so the scales are applied apart from the multiply";
  }

  /// An operand's values in `type`. `depthFirst` says that K is its first axis.
  Value decode(Operation *user, Value operand, Value scale, bool depthFirst, Type type, bool inRegisters = false) {
    if (!scale && elementOf(operand) == type)
      return operand;
    std::optional<Access> scales;
    if (scale)
      scales = spread(addressable(indices, scale, user), depthFirst);
    auto source = operand.getDefiningOp<LoadOp>();
    if (target.decodesAhead && source && !inRegisters)
      if (Value tensor = decodeAhead(Access(source), scales, type)) {
        Access access(source);
        access.tensor = tensor;
        return load(access, operand);
      }
    return multiplyOut(operand, scales, type);
  }

  static bool isInput(Value tensor) {
    auto argument = tensor.getDefiningOp<ArgumentOp>();
    return argument && argument.getRole() == Role::Input;
  }

  /// The scales of a whole tensor, if those of this part of it are at the matching place in theirs.
  std::optional<Access> scalesOfWhole(const Access &elements, const Access &scales) {
    if (!isInput(scales.tensor) || scales.offsets.size() != elements.offsets.size())
      return std::nullopt;
    Access whole = wholeOf(indices, scales.tensor);
    for (size_t axis = 0; axis < elements.offsets.size(); ++axis) {
      if (int64_t tileAxis = elements.tileAxisOf(axis); tileAxis >= 0) {
        whole.axes[axis] = scales.axes[tileAxis];
        whole.repeats[axis] = scales.repeats[tileAxis];
      } else if (scales.tileAxisOf(axis) >= 0) {
        return std::nullopt;
      }
      if (!provablyEqual(elements.offsets[axis], Linear(scales.offsets[whole.axes[axis]]) * whole.repeats[axis]))
        return std::nullopt;
    }
    return whole;
  }

  /// A temporary that holds a whole argument decoded, filled before the statement at hand; or null.
  Value decodeAhead(const Access &elements, const std::optional<Access> &scales, Type type) {
    if (!isInput(elements.tensor) || elements.indices || llvm::is_contained(elements.axes, -1) ||
        elements.offsets.size() > kMaxTileRank || llvm::is_contained(shapeOf(elements.tensor), 0))
      return nullptr;
    std::optional<Access> wholeScales = scales ? scalesOfWhole(elements, *scales) : std::nullopt;
    if (scales && !wholeScales)
      return nullptr;
    for (const Decoded &known : decoded)
      if (known.source == elements.tensor && elementOf(known.result) == type &&
          known.scales.has_value() == scales.has_value() &&
          (!scales || (known.scales->tensor == wholeScales->tensor && known.scales->axes == wholeScales->axes &&
                       known.scales->repeats == wholeScales->repeats)))
        return known.result;

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(kernel.getBody()->findAncestorOpInBlock(*b.getInsertionPoint()));
    SmallVector<Value> sizes;
    for (auto [declared, size] : llvm::zip(shapeOf(elements.tensor), sizesOf(elements.tensor)))
      if (ShapedType::isDynamic(declared))
        sizes.push_back(size);
    Value whole = wholeOf(indices, elements.tensor).load(b, b.getLoc(), shapeOf(elements.tensor), sizes);
    Value values = multiplyOut(whole, wholeScales, type);
    Access result = temporaryFor(b, indices, values);
    result.store(b, b.getLoc(), values);
    decoded.push_back({elements.tensor, wholeScales, result.tensor});
    return result.tensor;
  }

  Value multiply(ScaledMatmulOp op, Value lhs, Value rhs, Value depth) {
    Type sum = isa<FloatType>(commonType(elementOf(lhs), elementOf(rhs))) ? Type(b.getF32Type()) : b.getI32Type();
    return convert(MatmulOp::create(b, op.getType().clone(sum), lhs, rhs, nullptr, depth, op.getATrans(),
                                    op.getBTrans(),
                                    /*tf32=*/false, op.getHintAttr()),
                   b.getF32Type());
  }

  static bool isOfSums(Value scale) { return scale && elementOf(scale).isF32(); }
  bool isSplit(Value scale) const { return scale && splitsScale(elementOf(scale), target); }

  /// The type in which the operands meet, once their elements have been scaled.
  Type operandType(ScaledMatmulOp op) {
    auto ofElements = [&](Value scale) { return isOfSums(scale) ? Value() : scale; };
    return commonType(decodedType(op.getA(), ofElements(op.getScaleA())),
                      decodedType(op.getB(), ofElements(op.getScaleB())));
  }

  void expandScales(ScaledMatmulOp op) {
    start(op);
    Value scaleA = op.getScaleA(), scaleB = op.getScaleB();
    bool scalesSums = isOfSums(scaleA) || isOfSums(scaleB), splits = isSplit(scaleA) || isSplit(scaleB);
    if (splits && (scalesSums || !isThin(op, target))) {
      op.replaceAllUsesWith(sumScaledBlocks(op, op.getA(), op.getB(), /*decodesBlocks=*/true));
      op.erase();
      return;
    }
    Type type = operandType(op);
    // An operand with no such scale is converted along with those of the plain matmuls.
    Value lhs = scaleA && !isOfSums(scaleA) ? decode(op, op.getA(), scaleA, op.getATrans(), type) : op.getA();
    Value rhs =
        scaleB && !isOfSums(scaleB) ? decode(op, op.getB(), scaleB, !op.getBTrans(), type, swaps(op)) : op.getB();
    auto restOf = [&](Value scale, Value operand, bool depthFirst) {
      return isSplit(scale) ? scaleOfProducts(b, load(spread(addressable(indices, scale, op), depthFirst), operand))
                            : Value();
    };
    Value restA = splits ? restOf(scaleA, op.getA(), op.getATrans()) : Value();
    Value restB = splits ? restOf(scaleB, op.getB(), !op.getBTrans()) : Value();
    Value product =
        scalesSums ? sumScaledBlocks(op, lhs, rhs, /*decodesBlocks=*/false) : multiply(op, lhs, rhs, op.getDepth());
    op.replaceAllUsesWith(product);
    op.erase();
    if (splits)
      expandIfThin(product.getDefiningOp<MatmulOp>(), target, restA, restB);
  }

  /// `count` elements of a tile along an axis, from `offset`; then transposed, if asked.
  Value slice(Access access, Value tile, int64_t axis, Value offset, int64_t count, bool transposed = false) {
    int64_t along = access.axes[axis];
    advance(indices, access, along, offset);
    access.extents[along] = indices.min(access.extents[along], indices.constant(count));
    SmallVector<int64_t> shape(shapeOf(tile));
    shape[axis] = count;
    SmallVector<Value> sizes(ShapedType::isDynamic(shape[1 - axis]), sizeOf(indices, tile, 1 - axis));
    if (transposed) {
      std::swap(shape[0], shape[1]);
      std::swap(access.axes[0], access.axes[1]);
    }
    return access.load(b, b.getLoc(), shape, sizes);
  }

  /// A loop over blocks of K, whose sums are each multiplied by the `f32` scales, and by the rest of split ones. With
  /// `decodesBlocks` the operands are as stored, and the blocks are those of E8M0.
  Value sumScaledBlocks(ScaledMatmulOp op, Value lhs, Value rhs, bool decodesBlocks) {
    MatmulAxes axes(op);
    int64_t block = scaleBlockOf(typeOf(b.getContext(), decodesBlocks ? tile::f8e8m0 : tile::f32));
    Value blockSize = indices.constant(block), depth = op.getDepth();
    for (Value *operand : {&lhs, &rhs})
      if (!isSliceable(*operand, op))
        *operand = load(addressable(indices, *operand, op), *operand);
    Value zeros = FullOp::create(b, op.getType(), b.getF32FloatAttr(0), dynamicSizesOf(indices, op));
    auto loop = scf::ForOp::create(b, indices.constant(0), depth, blockSize, zeros);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(loop.getBody());
    Value first = loop.getInductionVar();
    auto firstBlockOf = [&](Value scale) {
      return indices.divide(Division::Floor, first, indices.constant(scaleBlockOf(elementOf(scale))));
    };
    SmallVector<Value, 2> factors;
    for (auto [scale, ofColumns] : {std::pair<Value, bool>(op.getScaleA(), false), {op.getScaleB(), true}}) {
      if (!isOfSums(scale) && !isSplit(scale))
        continue;
      Access scales = addressable(indices, scale, op);
      // A thread wants the scales of many columns at each trip, which as stored are each in a cache line of its own.
      if (ofColumns && target.decodesAhead && !swaps(op))
        scales = transposer.contiguousAlong(scales, 0, loop);
      Value factor = slice(scales, scale, 1, firstBlockOf(scale), 1, ofColumns);
      factors.push_back(isSplit(scale) ? scaleOfProducts(b, factor) : factor);
    }
    auto blockOf = [&](Value tile, Value scale, int64_t axis) {
      Value part = computeSlice(b, tile, [&](LoadOp whole) { return slice(Access(whole), whole, axis, first, block); });
      if (!decodesBlocks || !scale || isOfSums(scale))
        return part;
      Access scales = addressable(indices, scale, op);
      int64_t along = scales.axes[1];
      scales.offsets[along] = indices.add(scales.offsets[along], firstBlockOf(scale));
      scales.extents[along] = indices.sub(scales.extents[along], firstBlockOf(scale));
      return multiplyOut(part, spread(scales, /*depthFirst=*/axis == 0), operandType(op));
    };
    Value left = blockOf(lhs, op.getScaleA(), axes.aDepth), right = blockOf(rhs, op.getScaleB(), axes.bDepth);
    Value part = multiply(op, left, right, indices.min(indices.sub(depth, first), blockSize));
    // Left operands are computed first, so the scales arrive during the multiply.
    for (Value factor : factors)
      part = BinaryOp::create(b, op.getType(), BinaryKind::Mul, factor, part);
    Value sum = BinaryOp::create(b, op.getType(), BinaryKind::Add, loop.getRegionIterArg(0), part);
    scf::YieldOp::create(b, sum);
    return loop.getResult(0);
  }

  Value widen(Value tile, int64_t axis) {
    SmallVector<int64_t> shape(shapeOf(tile));
    shape[axis] = 2;
    auto source = tile.getDefiningOp<LoadOp>();
    if (!source || source.getAxes()[axis] < 0 || source.getIndices())
      return BroadcastOp::create(b, tileType(tile).clone(shape), tile);
    // The load's own extent keeps it from reading the second element.
    OpBuilder beside(source);
    return Access(source).load(beside, source.getLoc(), shape, source.getSizes());
  }

  /// The left (0) or right (1) operand, and its scale with it.
  void widenOperand(MatmulOp op, int side, int64_t axis) {
    op->setOperand(side, widen(op->getOperand(side), axis));
    if (Value scale = scaleOf(op, side))
      (side ? op.getScaleBMutable() : op.getScaleAMutable()).assign(widen(scale, axis));
  }

  /// Tiling pads an axis to what the instruction needs, but leaves alone one of size 1, which may broadcast. So such an
  /// axis is given a second element here, which a reduction then drops.
  void widenUnitAxes(MatmulOp op) {
    start(op);
    MatmulAxes axes(op);
    if (shapeOf(op.getA())[axes.aDepth] == 1)
      widenOperand(op, 0, axes.aDepth);
    if (shapeOf(op.getB())[axes.bDepth] == 1)
      widenOperand(op, 1, axes.bDepth);
    for (int side : {0, 1}) {
      RankedTensorType type = op.getType();
      int64_t axis = type.getRank() - 2 + side;
      if (type.getDimSize(axis) != 1 || (side ? target.columnMultiple : target.rowMultiple) == 1)
        continue;
      b.setInsertionPoint(op);
      widenOperand(op, side, side ? axes.bColumn : axes.aRow);
      SmallVector<int64_t> shape(type.getShape());
      shape[axis] = 2;
      op.getResult().setType(type.clone(shape));
      b.setInsertionPointAfter(op);
      auto narrowed = ReduceOp::create(b, type, ReduceKind::Sum, op, axis, indices.constant(1));
      op.getResult().replaceAllUsesExcept(narrowed, narrowed);
    }
  }

  struct Decoded {
    Value source;
    std::optional<Access> scales;
    Value result;
  };

  KernelOp kernel;
  const Target &target;
  IndexBuilder indices;
  AheadTransposer transposer{kernel, indices};
  ImplicitLocOpBuilder b;
  SmallVector<Decoded, 2> decoded;
};

} // namespace

LogicalResult legalizeMatmuls(KernelOp kernel, const Target &target) {
  MatmulLegalizer(kernel, target).run();
  return success();
}

} // namespace tilec
