#include "codegen/nvidia/Tma.h"

#include "codegen/gpu/TensorAccess.h"
#include "passes/analysis/IndexAnalysis.h"

#include <fmt/core.h>

namespace tilec::ptx {
using tile::core::Expr;

bool isTmaAddressable(const Access &access, int64_t contiguousAxis) {
  TensorAddress tensor(access.tensor);
  int64_t bits = storageBits(elementOf(access.tensor));
  return !access.indices && tensor.isStrided() && access.offsets.size() <= 5 && bits <= 32 &&
         !llvm::is_contained(access.axes, -1) && access.axes[contiguousAxis] == tensor.contiguousAxis() &&
         vectorRunOf(access, /*wholeRuns=*/false) * bits == 128 &&
         (bits >= 8 || knownDivisor(sizesOf(access.tensor)[tensor.contiguousAxis()]) >= 2);
}

bool isCutOnlyByTensor(const Access &access, ArrayRef<int64_t> shape, int64_t axis) {
  // If an axis that the tile does not span is outside the tensor, so is the whole box, and any extent is right.
  SmallVector<Value> holding;
  for (auto [other, offset, extent, size] : llvm::enumerate(access.offsets, access.extents, sizesOf(access.tensor)))
    if (auto guard = extent.getDefiningOp<GuardOp>(); guard && guard.getPosition() == offset && guard.getSize() == size)
      holding.push_back(extent);
  int64_t tileAxis = access.tileAxisOf(axis);
  Value offset = access.offsets[axis], start = access.starts[axis];
  return (!start || provablyLeastAtMost(start, Linear(start) + offset, 0)) &&
         provablyLeastAtMost(tileAxis < 0 ? 1 : shape[tileAxis], Linear(sizesOf(access.tensor)[axis]) - offset,
                             access.extents[axis], holding);
}

Expr allowsPaddedFp4(const Access &access) {
  using tile::core::IntegerOp;
  constexpr int64_t alignment = 32;
  TensorAddress tensor(access.tensor);
  // Nothing here is negative.
  Expr largest = Expr::combine(IntegerOp::Rem, tensor.base(), alignment);
  for (auto [axis, size, stride] : llvm::enumerate(tensor.sizes(), tensor.strides()))
    largest = Expr::combine(IntegerOp::Max, largest,
                            static_cast<int64_t>(axis) == tensor.contiguousAxis()
                                ? Expr::combine(IntegerOp::Rem, size, kPaddedBox)
                                : Expr::combine(IntegerOp::Rem, stride, 2 * alignment));
  return Expr::combine(IntegerOp::Sub, 1, Expr::combine(IntegerOp::Min, largest, 1));
}

TmaAccess::TmaAccess(PtxMachine &machine, const Access &access, function_ref<Value(Value)> scalars,
                     const SharedMatrix &matrix, int64_t lines, bool addsF32)
    : packing(matrix.bits == 4 && !matrix.isPadded() ? 2 : 1) {
  TensorAddress tensor(access.tensor);
  // No map describes an empty tensor, so it gets one of some other size, and every box lies outside that.
  auto atLeast = [](const Expr &expr, int64_t least) { return Expr::combine(tile::core::IntegerOp::Max, expr, least); };
  Expr hasElements = 1;
  if (auto argument = access.tensor.getDefiningOp<ArgumentOp>(); !argument || !argument.getAligned())
    for (const Expr &size : tensor.sizes())
      hasElements = Expr::combine(tile::core::IntegerOp::Min, hasElements, atLeast(size, 0));
  Number isEmpty =
      Number(machine.b, emitExpr(machine.b, hasElements, [&](int slot) { return machine.readSlot(slot); })).equals(0);
  tile::core::TensorMap fields{.address = tensor.base() * hasElements,
                               .elementBytes = static_cast<int>(std::max<int64_t>(matrix.bits / 8, 1)),
                               .swizzleBytes = static_cast<int>(matrix.width > 16 ? matrix.width : 0),
                               .isF32 = addsF32};
  SmallVector<int64_t> order{tensor.contiguousAxis()};
  for (int64_t axis = std::ssize(access.offsets) - 1; axis >= 0; --axis)
    if (axis != order[0])
      order.push_back(axis);
  for (int64_t axis : order) {
    bool holdsLines = axis == access.axes[1 - matrix.contiguousAxis];
    lineAxis = holdsLines ? origin.size() : lineAxis;
    int64_t unit = origin.empty() ? packing : 1;
    fields.sizes.push_back(atLeast(Expr::combine(tile::core::IntegerOp::Div, tensor.sizes()[axis], unit), 1));
    fields.box.push_back(origin.empty() ? matrix.slabElements() / unit : holdsLines ? lines : 1);
    if (!origin.empty())
      fields.byteStrides.push_back(
          atLeast(Expr::combine(tile::core::IntegerOp::Div, tensor.strides()[axis] * matrix.bits, 8), 16));
    // Coordinates have 32 bits. One that is far outside the tensor must stay outside it.
    Number offset = Number(machine.b, scalars(access.offsets[axis])).shiftRightSigned(unit / 2);
    constexpr int64_t outside = tile::core::TensorMap::kMaxSize;
    origin.push_back(offset.atLeast(-outside).atMost(outside).resize(32).unless(isEmpty, outside));
  }
  if (matrix.isPadded()) {
    // A map that is never used must still be one that the driver accepts.
    Expr allowed = allowsPaddedFp4(access);
    fields.spreadsNibbles = true;
    fields.address = fields.address * allowed;
    fields.sizes[0] = atLeast(fields.sizes[0] * allowed, kPaddedBox);
    for (Expr &stride : fields.byteStrides)
      stride = atLeast(stride * allowed, 32);
  }
  map = machine.entry.addTensorMap(machine.b, std::move(fields));
}

std::string TmaAccess::appendBox(SmallVectorImpl<Value> &operands, Number line, int64_t along) const {
  return appendBox(operands, line, line.like(along));
}

std::string TmaAccess::appendBox(SmallVectorImpl<Value> &operands, Number line, Number along) const {
  size_t first = operands.size();
  operands.push_back(map);
  for (auto [axis, coordinate] : llvm::enumerate(origin))
    operands.push_back(axis == 0          ? coordinate + (along >> packing / 2)
                       : axis == lineAxis ? coordinate + line
                                          : coordinate);
  return fmt::format("[${}, {}]", first, operandList(first + 1, rank()));
}

std::string TmaAccess::appendRows(SmallVectorImpl<Value> &operands, ArrayRef<Value> rows, int64_t along) const {
  size_t first = operands.size();
  operands.append({map, origin[0] + along / packing});
  llvm::append_range(operands, rows);
  return fmt::format("[${}, {}]", first, operandList(first + 1, 1 + rows.size()));
}

} // namespace tilec::ptx
