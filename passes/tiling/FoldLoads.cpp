#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Slices.h"

namespace tilec {
namespace {

/// The start of a reduction or of K is masked before tiling, and its end afterwards.
void mergeWithSource(IndexBuilder &indices, MaskOp outer) {
  auto inner = outer.getSource().getDefiningOp<MaskOp>();
  if (!inner || inner.getStarts().empty() || inner.getValue() != outer.getValue())
    return;
  SmallVector<Value> starts = inner.getStartsByAxis(), extents(inner.getExtents());
  for (auto [start, extent, otherStart, otherExtent] :
       llvm::zip(starts, extents, outer.getStartsByAxis(), outer.getExtents())) {
    start = laterOf(indices, start, otherStart);
    extent = indices.min(extent, otherExtent);
  }
  OpBuilder builder(outer);
  outer.replaceAllUsesWith(
      MaskOp::create(builder, outer.getLoc(), inner.getSource(), extents, outer.getValue(), starts).getResult());
  outer.erase();
  if (inner->use_empty())
    inner.erase();
}

std::optional<Access> masked(IndexBuilder &indices, LoadOp load, MaskOp mask) {
  // A second load costs more than a mask, unless the tile is going to a matmul's buffer anyway.
  if (!isZero(mask.getValue()) || !load.getRepeats().empty() ||
      !(load->hasOneUse() || llvm::all_of(mask->getUsers(), llvm::IsaPred<MatmulOp>)))
    return std::nullopt;
  Access access(load);
  SmallVector<Value> indexExtents(access.axes.size(), indices.unlimited());
  SmallVector<Value> starts = mask.getStartsByAxis(), indexStarts(starts.size());
  for (auto [position, along, start, extent] : llvm::enumerate(access.axes, starts, mask.getExtents())) {
    if (!start && extent == indices.unlimited())
      continue;
    if (along >= 0) {
      access.starts[along] = laterOf(indices, access.starts[along], start);
      access.extents[along] = indices.min(extent, access.extents[along]);
      if (!access.isZeroed(along))
        access.zeroedAxes.push_back(along);
    } else if (access.indices && shapeOf(access.indices)[position] == shapeOf(load)[position]) {
      indexStarts[position] = start;
      indexExtents[position] = extent;
    } else {
      return std::nullopt;
    }
  }
  if (ImplicitLocOpBuilder b(mask.getLoc(), mask); access.indices)
    access.indices = b.createOrFold<MaskOp>(access.indices, indexExtents, b.getI64IntegerAttr(-1), indexStarts);
  return access;
}

/// Positions along an axis of a tile, counted from `first`.
struct Ramp {
  int64_t axis;
  Value first;
};

std::optional<Ramp> rampOf(IndexBuilder &indices, Value tile) {
  if (auto iota = tile.getDefiningOp<IotaOp>())
    return Ramp{static_cast<int64_t>(iota.getAxis()), indices.constant(0)};
  // The positions in a hardware tile fit in 32 bits, where those that are shifted might not.
  if (auto narrowed = tile.getDefiningOp<CastOp>();
      narrowed && elementOf(tile).isSignlessInteger(32) && narrowed.getSource().getDefiningOp<IotaOp>())
    return rampOf(indices, narrowed.getSource());
  auto sum = elementOf(tile).isInteger(64) ? tile.getDefiningOp<BinaryOp>() : nullptr;
  auto shift = sum && (sum.getKind() == BinaryKind::Add || sum.getKind() == BinaryKind::Sub)
                   ? sum.getRhs().getDefiningOp<SplatOp>()
                   : nullptr;
  std::optional<Ramp> ramp = shift ? rampOf(indices, sum.getLhs()) : std::nullopt;
  if (ramp)
    ramp->first = sum.getKind() == BinaryKind::Add ? indices.add(ramp->first, shift->getOperand(0))
                                                   : indices.sub(ramp->first, shift->getOperand(0));
  return ramp;
}

/// A gather at `iota + first`, as each half of a `concat` is, as a plain load.
std::optional<Access> asShifted(IndexBuilder &indices, LoadOp load) {
  constexpr Wide farthest = Wide(1) << 48;
  Access access(load);
  std::optional<Ramp> ramp = rampOf(indices, access.indices);
  int64_t along = access.indexedAxis;
  if (!ramp || access.axes[ramp->axis] >= 0 || access.tileAxisOf(along) >= 0 || !load.getRepeats().empty() ||
      tileType(access.indices).getNumElements() != shapeOf(load)[ramp->axis] ||
      shapeOf(access.indices)[ramp->axis] != shapeOf(load)[ramp->axis] || access.starts[along] ||
      !llvm::all_of(std::array{ramp->first, access.offsets[along], access.extents[along]},
                    [](Value index) { return rangeOf(index).isWithin(farthest); }))
    return std::nullopt;
  access.indices = nullptr;
  access.indexedAxis = -1;
  access.axes[ramp->axis] = along;
  access.offsets[along] = indices.add(access.offsets[along], ramp->first);
  access.extents[along] = indices.sub(access.extents[along], ramp->first);
  if (!provablyAtMost(0, ramp->first))
    access.starts[along] = indices.sub(indices.constant(0), ramp->first);
  if (!access.isZeroed(along))
    access.zeroedAxes.push_back(along);
  return access;
}

/// A gather at `iota / block`, which is how a program spreads scales of its own, as a load that repeats its elements.
std::optional<Access> asRepeating(IndexBuilder &indices, LoadOp load) {
  Value positions = load.getIndices();
  SmallVector<Operation *> reshapes;
  for (Operation *op = positions.getDefiningOp(); isa_and_nonnull<CastOp, ReshapeOp>(op);
       op = positions.getDefiningOp()) {
    positions = op->getOperand(0);
    if (isa<ReshapeOp>(op))
      reshapes.push_back(op);
    else if (!elementOf(positions).isSignlessInteger(32))
      return std::nullopt;
  }
  auto quotient = positions.getDefiningOp<BinaryOp>();
  if (!quotient || quotient.getKind() != BinaryKind::Div || !isa<IntegerType>(elementOf(quotient)))
    return std::nullopt;
  auto divisor = quotient.getRhs().getDefiningOp<FullOp>();
  std::optional<Ramp> ramp = rampOf(indices, quotient.getLhs());
  if (!divisor || !ramp)
    return std::nullopt;
  int64_t length = shapeOf(quotient.getLhs())[ramp->axis];
  for (Operation *reshape : llvm::reverse(reshapes)) {
    SmallVector<int64_t> sourceAxes = sourceAxesOf(reshape);
    if (!llvm::is_contained(sourceAxes, ramp->axis))
      return std::nullopt;
    ramp->axis = llvm::find(sourceAxes, ramp->axis) - sourceAxes.begin();
  }
  Access access(load);
  int64_t block = cast<IntegerAttr>(divisor.getValue()).getInt(), size = shapeOf(load)[ramp->axis];
  int64_t repeats = std::min(block, size), along = access.indexedAxis;
  if (repeats < 2 || !llvm::isPowerOf2_64(block) || !llvm::isPowerOf2_64(repeats) || size % repeats != 0 ||
      length != size || access.axes[ramp->axis] >= 0 || access.tileAxisOf(along) >= 0 ||
      knownDivisor(ramp->first) % repeats != 0 || !provablyAtMost(0, ramp->first) ||
      !provablyAtMost(ramp->first, kUnlimited / 2))
    return std::nullopt;
  Value shift = indices.divide(Division::Floor, ramp->first, indices.constant(block));
  advance(indices, access, along, shift);
  access.axes[ramp->axis] = along;
  access.repeats[ramp->axis] = repeats;
  // An index that is out of range gives zero.
  if (!access.isZeroed(along))
    access.zeroedAxes.push_back(along);
  access.indices = nullptr;
  access.indexedAxis = -1;
  return access;
}

void foldGathers(KernelOp kernel, IndexBuilder &indices,
                 function_ref<std::optional<Access>(IndexBuilder &, LoadOp)> asPlain) {
  SmallVector<LoadOp> gathers;
  kernel.walk([&](LoadOp load) {
    if (load.getIndices())
      gathers.push_back(load);
  });
  for (LoadOp load : gathers)
    if (std::optional<Access> access = asPlain(indices, load)) {
      OpBuilder builder(load);
      load.replaceAllUsesWith(access->load(builder, load.getLoc(), shapeOf(load)).getResult());
      load.erase();
    }
}

/// A small integer is finite whatever its bits, so past the end of K the other operand's zeros are enough.
void dropMaskOfIntegers(MatmulOp op) {
  MatmulAxes axes(op);
  std::array<int64_t, 2> depthAxes{axes.aDepth, axes.bDepth};
  for (int side : {0, 1}) {
    auto mask = op->getOperand(side).getDefiningOp<MaskOp>(), other = op->getOperand(1 - side).getDefiningOp<MaskOp>();
    auto cast = mask && other ? mask.getSource().getDefiningOp<CastOp>() : nullptr;
    if (cast && isa<IntegerType>(elementOf(cast.getSource())) && storageBits(elementOf(cast.getSource())) <= 8 &&
        storageBits(elementOf(cast)) >= 16 && isZero(mask.getValue()) && isZero(other.getValue()) &&
        mask.getStarts().empty() && mask.getExtents()[depthAxes[side]] == other.getExtents()[depthAxes[1 - side]] &&
        isConstantIntValue(mask.getExtents()[1 - depthAxes[side]], kUnlimited))
      op->setOperand(side, cast);
  }
}

/// The load that a tile is, perhaps cast.
LoadOp uncast(Value tile) {
  auto cast = tile.getDefiningOp<CastOp>();
  return (cast ? cast.getSource() : tile).getDefiningOp<LoadOp>();
}

/// The scales of the blocks that a mask leaves any of, and zeros for the rest.
std::optional<Access> blocksWithin(IndexBuilder &indices, LoadOp scales, MaskOp mask) {
  Access blocks(scales);
  for (auto [along, repeats, extent] : llvm::zip(blocks.axes, blocks.repeats, mask.getExtents())) {
    if (extent == indices.unlimited())
      continue;
    if (along < 0)
      return std::nullopt;
    blocks.extents[along] =
        indices.min(blocks.extents[along], indices.divide(Division::Ceil, extent, indices.constant(repeats)));
    if (!blocks.isZeroed(along))
      blocks.zeroedAxes.push_back(along);
  }
  return blocks;
}

/// Small integers, less their offsets, are finite whatever their bits. So where a mask cuts between two blocks, zeros
/// for the offsets and the scales do its work.
bool foldIntoScales(IndexBuilder &indices, MaskOp mask) {
  auto narrowed = mask.getSource().getDefiningOp<CastOp>();
  auto product = (narrowed ? narrowed.getSource() : mask.getSource()).getDefiningOp<BinaryOp>();
  LoadOp scales = product && product.getKind() == BinaryKind::Mul ? uncast(product.getRhs()) : nullptr;
  auto isOfBlocks = [&](LoadOp load) {
    return !load.getRepeats().empty() && !isa<Float8E8M0FNUType>(elementOf(load)) &&
           blocksWithin(indices, load, mask) &&
           llvm::all_of(llvm::zip(load.getRepeats(), mask.getExtents()), [&](auto each) {
             auto [repeats, extent] = each;
             return extent == indices.unlimited() || knownDivisor(extent) % repeats == 0;
           });
  };
  auto staysFinite = [&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    auto binary = dyn_cast<BinaryOp>(op);
    Type element = elementOf(op->getResult(0));
    if (load)
      return shapeOf(load) == shapeOf(mask) && !load.getIndices() && !isWrittenBetween(load.getTensor(), load, mask) &&
             (isOfBlocks(load) || (isa<IntegerType>(element) && storageBits(element) <= 8));
    return op == product || (isa<CastOp>(op) && (isa<IntegerType>(element) || storageBits(element) >= 16)) ||
           (binary && (binary.getKind() == BinaryKind::Xor ||
                       (binary.getKind() == BinaryKind::Sub && isa<FloatType>(element) &&
                        !shapeOf(binary.getRhs()).empty() && !shapeOf(binary.getLhs()).empty())));
  };
  if (!scales || !isOfBlocks(scales) || !isZero(mask.getValue()) || !mask.getStarts().empty() ||
      !llvm::all_of(mask->getUsers(), llvm::IsaPred<MatmulOp>) ||
      !llvm::all_of(pointwiseSourcesOf(mask.getSource()), staysFinite))
    return false;
  OpBuilder builder(mask);
  mask.replaceAllUsesWith(computeSlice(builder, mask.getSource(), [&](LoadOp load) -> Value {
    return isOfBlocks(load) ? blocksWithin(indices, load, mask)->load(builder, load.getLoc(), shapeOf(load)) : load;
  }));
  mask.erase();
  return true;
}

/// Has an operand that is decoded for a matmul load zeros past the end of K, so that it needs no mask. A block that
/// straddles the end keeps its scale: if that is NaN, so are the block's valid elements, and the sum.
bool foldIntoDecoding(IndexBuilder &indices, MaskOp mask) {
  Operation *decoding = mask.getSource().getDefiningOp();
  auto product = dyn_cast_or_null<BinaryOp>(decoding);
  LoadOp elements = uncast(product ? product->getOperand(0) : mask.getSource());
  // E4M3 scales have their signs dropped.
  auto magnitudes = product ? product->getOperand(1).getDefiningOp<UnaryOp>() : nullptr;
  if (product && (product.getKind() != BinaryKind::Mul || (magnitudes && magnitudes.getKind() != UnaryKind::Abs)))
    return false;
  LoadOp scales = product ? uncast(magnitudes ? magnitudes->getOperand(0) : product->getOperand(1)) : nullptr;
  if (!elements || elements == decoding || !mask.getStarts().empty() || isa<Float8E8M0FNUType>(elementOf(elements)) ||
      elements.getIndices() || (product && (!scales || scales.getRepeats().empty())) ||
      !llvm::all_of(mask->getUsers(), llvm::IsaPred<MatmulOp>) ||
      isWrittenBetween(elements.getTensor(), elements, mask) ||
      (scales && isWrittenBetween(scales.getTensor(), scales, mask)))
    return false;
  std::optional<Access> access = masked(indices, elements, mask);
  if (!access)
    return false;
  ImplicitLocOpBuilder b(decoding->getLoc(), mask);
  auto load = [&](const Access &from) {
    return b.createOrFold<CastOp>(mask.getType(), from.load(b, b.getLoc(), shapeOf(mask)).getResult());
  };
  Value result;
  if (scales) {
    std::optional<Access> blocks = blocksWithin(indices, scales, mask);
    if (!blocks)
      return false;
    Value values = load(*access), factors = load(*blocks);
    if (magnitudes)
      factors = UnaryOp::create(b, mask.getType(), UnaryKind::Abs, factors);
    result = BinaryOp::create(b, mask.getType(), BinaryKind::Mul, values, factors);
  } else {
    result = b.createOrFold<CastOp>(mask.getType(), access->load(b, b.getLoc(), shapeOf(mask)).getResult(),
                                    cast<CastOp>(decoding).getRounding());
  }
  mask.replaceAllUsesWith(result);
  mask.erase();
  return true;
}

/// A tile that is wanted with zeros for padding both before and after a cast, as attention's weights are, is masked
/// once.
void shareMaskAcrossCast(MaskOp late) {
  auto cast = late.getSource().getDefiningOp<CastOp>();
  if (!cast || !isZero(late.getValue()) || storageBits(elementOf(cast)) < 16)
    return;
  for (auto early : llvm::map_range(cast.getSource().getUsers(), llvm::DynCastTo<MaskOp>))
    if (early && early->getBlock() == late->getBlock() && early->isBeforeInBlock(late) && isZero(early.getValue()) &&
        early.getExtents() == late.getExtents() && early.getStartsByAxis() == late.getStartsByAxis()) {
      OpBuilder builder(late);
      late.replaceAllUsesWith(
          CastOp::create(builder, cast.getLoc(), cast.getType(), early, cast.getRounding()).getResult());
      return;
    }
}

/// A matmul's result may have gained axes of size 1, such as those of its batch. A target's quick stores take matrices.
void storeAsMatrix(StoreOp store) {
  Value tile = store.getSource();
  SmallVector<int64_t> shape, axes;
  for (auto [size, axis] : llvm::zip(shapeOf(tile), store.getAxes()))
    if (size > 1) {
      shape.push_back(size);
      axes.push_back(axis);
    }
  if (shape.size() != 2 || shapeOf(tile).size() == 2 || store.getIndices() || store.getBefore() ||
      tile.getDefiningOp<StoreOp>() || !comesFromProduct(tile))
    return;
  OpBuilder builder(store);
  store.getSourceMutable().assign(ReshapeOp::create(builder, store.getLoc(), tileType(tile).clone(shape), tile));
  store.setAxes(axes);
}

/// The same tile without its batch axes, which have size 1, computed from loads that lack them too.
Value asMatrix(ImplicitLocOpBuilder &b, Value tile) {
  if (shapeOf(tile).size() <= 2)
    return tile;
  RankedTensorType type = tileType(tile).clone(shapeOf(tile).take_back(2));
  Operation *op = tile.getDefiningOp();
  if (!op->hasTrait<Pointwise>() || op->getBlock() != b.getBlock())
    return ReshapeOp::create(b, type, tile);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return asMatrix(b, operand); });
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  return copy->getResult(0);
}

/// An operand's loads can come through a ring only if they are matrices.
void computeAsMatrix(ReshapeOp op) {
  constexpr size_t mostOps = 16;
  Value source = op.getSource();
  if (shapeOf(source).size() <= 2 || shapeOf(op) != shapeOf(source).take_back(2) || comesFromProduct(source) ||
      !source.getDefiningOp()->hasTrait<Pointwise>() || tileSourcesOf(op).size() > mostOps ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<MatmulOp, MaskOp>))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  op.replaceAllUsesWith(asMatrix(b, source));
}

} // namespace

LogicalResult foldLoads(KernelOp kernel, const Target &target) {
  IndexBuilder indices(kernel);
  kernel.walk([&](MaskOp mask) { mergeWithSource(indices, mask); });
  if (target.fetchesTiles || target.profile.empty())
    foldGathers(kernel, indices, asRepeating);
  if (target.tilesInRegisters)
    foldGathers(kernel, indices, asShifted);
  if (target.fetchesTiles) {
    kernel.walk(computeAsMatrix);
    removeUnused(kernel.getRegion());
    kernel.walk(dropMaskOfIntegers);
    kernel.walk(shareMaskAcrossCast);
    kernel.walk(storeAsMatrix);
  }
  SmallVector<Operation *> candidates;
  kernel.walk([&](Operation *op) {
    if (isa<MaskOp, TransposeOp, ReshapeOp>(op))
      candidates.push_back(op);
  });
  for (Operation *op : candidates) {
    if (auto mask = dyn_cast<MaskOp>(op);
        mask && target.bufferBytes > 0 &&
        (foldIntoDecoding(indices, mask) || (target.fetchesTiles && foldIntoScales(indices, mask))))
      continue;
    auto load = op->getOperand(0).getDefiningOp<LoadOp>();
    if (!load || isWrittenBetween(load.getTensor(), load, op))
      continue;
    std::optional<Access> access;
    if (auto mask = dyn_cast<MaskOp>(op))
      access = masked(indices, load, mask);
    else if (!load.getIndices())
      access = rearranged(load, sourceAxesOf(op));
    if (!access)
      continue;
    OpBuilder builder(op);
    op->getResult(0).replaceAllUsesWith(access->load(builder, load.getLoc(), shapeOf(op->getResult(0))));
    op->erase();
    if (load->use_empty())
      load.erase();
  }
  removeRedundancy(kernel);
  return success();
}

} // namespace tilec
