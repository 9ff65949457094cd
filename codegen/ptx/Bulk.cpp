#include "codegen/ptx/Bulk.h"

#include "codegen/threads/TensorAccess.h"
#include "passes/IndexAnalysis.h"

namespace tilec::ptx {

bool isBulkAddressable(const Access &access, int64_t contiguousAxis) {
  TensorAddress tensor(access.tensor);
  int64_t bits = storageBits(elementOf(access.tensor));
  return !access.indices && tensor.isStrided() && access.offsets.size() <= 5 && bits >= 8 && bits <= 32 &&
         !llvm::is_contained(access.axes, -1) && access.axes[contiguousAxis] == tensor.contiguousAxis() &&
         vectorRunOf(access, /*wholeRuns=*/false) * bits == 128;
}

bool isCutOnlyByTensor(const Access &access, ArrayRef<int64_t> shape, int64_t axis) {
  // If an axis that the tile does not span is outside the tensor, so is the whole box, and any extent is right.
  SmallVector<Value> holding;
  for (auto [other, offset, extent, size] : llvm::enumerate(access.offsets, access.extents, sizesOf(access.tensor)))
    if (auto guard = extent.getDefiningOp<GuardOp>(); guard && guard.getPosition() == offset && guard.getSize() == size)
      holding.push_back(extent);
  int64_t tileAxis = access.tileAxisOf(axis);
  Value offset = access.offsets[axis];
  return provablyAtMost(0, offset) &&
         provablyLeastAtMost(tileAxis < 0 ? 1 : shape[tileAxis], Linear(sizesOf(access.tensor)[axis]) - offset,
                             access.extents[axis], holding);
}

BulkAccess::BulkAccess(PtxMachine &machine, const Access &access, function_ref<Value(Value)> scalars,
                       const SharedMatrix &matrix, int64_t lines)
    : slabElements(matrix.slabElements()) {
  TensorAddress tensor(access.tensor);
  tile::core::TensorMap fields{.address = tensor.base(),
                               .elementBytes = static_cast<int>(matrix.elementBytes),
                               .swizzleBytes = static_cast<int>(matrix.width)};
  SmallVector<int64_t> order{tensor.contiguousAxis()};
  for (int64_t axis = std::ssize(access.offsets) - 1; axis >= 0; --axis)
    if (axis != order[0])
      order.push_back(axis);
  for (int64_t axis : order) {
    bool holdsLines = axis == access.axes[1 - matrix.contiguousAxis];
    lineAxis = holdsLines ? origin.size() : lineAxis;
    fields.sizes.push_back(tensor.sizes()[axis]);
    fields.box.push_back(origin.empty() ? slabElements : holdsLines ? lines : 1);
    if (!origin.empty())
      fields.byteStrides.push_back(tensor.strides()[axis] * matrix.elementBytes);
    // Coordinates have 32 bits. One that is far outside the tensor must stay outside it.
    Number offset(machine.b, scalars(access.offsets[axis]));
    origin.push_back(offset.atLeast(-1024).atMost((1LL << 31) - 1024).resize(32));
  }
  map = machine.entry.addTensorMap(machine.b, std::move(fields));
}

std::string BulkAccess::appendBox(SmallVectorImpl<Value> &operands, Number line, int64_t slab) const {
  size_t first = operands.size();
  operands.push_back(map);
  for (auto [axis, coordinate] : llvm::enumerate(origin))
    operands.push_back(axis == 0          ? coordinate + slab * slabElements
                       : axis == lineAxis ? coordinate + line
                                          : coordinate);
  return "[$" + std::to_string(first) + ", " + operandList(first + 1, rank()) + "]";
}

} // namespace tilec::ptx
