#include "codegen/common/TensorAddress.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/common/Number.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Signature.h"

namespace tilec {
using tile::core::Expr;
using tile::core::IntegerOp;

namespace {

constexpr int64_t kRowBytes = 16;

Expr paddedRowOf(const Expr &length, tile::DType type) {
  int64_t unit = kRowBytes * 8 / tile::bit_width(type);
  return Expr::combine(IntegerOp::CeilDiv, length, unit) * unit;
}

/// The bytes, up to 16, that a row of this length is a multiple of.
int64_t knownRowBytes(Value length, tile::DType type) {
  return std::min(std::min<int64_t>(knownDivisor(length), 256) * tile::bit_width(type) / 8, kRowBytes);
}

Expr bytesOfTemporary(TemporaryOp temporary) {
  tile::DType type = *dtypeOf(elementOf(temporary));
  SmallVector<Expr> sizes;
  for (Value size : temporary.getSizes())
    sizes.push_back(Expr::combine(IntegerOp::Max, hostExprOf(size), 0));
  Expr row = paddedRowOf(sizes.empty() ? Expr(1) : sizes.pop_back_val(), type);
  Expr bytes = Expr::combine(IntegerOp::Div, row * tile::bit_width(type), 8);
  for (const Expr &size : sizes)
    bytes = bytes * size;
  return bytes;
}

SmallVector<Number> toStored(Storage storage, tile::DType type, ArrayRef<Number> at,
                             llvm::function_ref<Number()> columns) {
  switch (storage) {
  case Storage::Nz: {
    int64_t width = tile::core::nzColumns(type);
    return {at[1] >> llvm::Log2_64(width), at[0] >> 4, at[0] & 15, at[1] & (width - 1)};
  }
  case Storage::Paired:
    return {at[0], at[1] >> 1, at[1] & 1};
  case Storage::PairedTransposed:
    return {at[1] >> 1, at[0], at[1] & 1};
  case Storage::Chunks128x4: {
    Number chunk = (at[0] >> 7) * ((columns() + 3) >> 2) + (at[1] >> 2);
    return {chunk * 512 + (at[0] & 31) * 16 + (at[0] >> 5 & 3) * 4 + (at[1] & 3)};
  }
  default:
    return llvm::to_vector(at);
  }
}

/// Adds the numbers of the launches that use a tensor, under any shape. Gives false if anything else uses it.
bool findLaunches(Value tensor, const DenseMap<Operation *, int> &numbers, SmallVectorImpl<int> &found) {
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    if (auto launch = user->getParentOfType<LaunchOp>()) {
      found.push_back(numbers.at(launch));
      return true;
    }
    return isa<ReshapeTensorOp>(user) && findLaunches(user->getResult(0), numbers, found);
  });
}

} // namespace

Value emitExpr(ImplicitLocOpBuilder &b, const Expr &expr, SlotReader readSlot) {
  auto combine = [&](IntegerOp op, Number lhs, Number rhs) -> Number {
    switch (op) {
    case IntegerOp::Add:
      return lhs + rhs;
    case IntegerOp::Sub:
      return lhs - rhs;
    case IntegerOp::Mul:
      return lhs * rhs;
    case IntegerOp::Min:
      return lhs.atMost(rhs);
    case IntegerOp::Max:
      return lhs.atLeast(rhs);
    default:
      static constexpr std::array kinds{Division::Truncate, Division::Remainder, Division::Floor, Division::Ceil};
      return {b, emitDivision(b, kinds[static_cast<size_t>(op) - static_cast<size_t>(IntegerOp::Div)], lhs, rhs)};
    }
  };
  return expr.fold<Number>([&](int64_t value) { return Number::index(b, value); },
                           [&](int slot) { return Number(b, readSlot(slot)); }, combine);
}

tile::core::Artifact planArtifact(KernelOp kernel) {
  tile::core::Artifact artifact{.signature = signatureOf(kernel)};
  DenseMap<Operation *, int> numbers;
  for (LaunchOp launch : kernel.getOps<LaunchOp>())
    numbers.try_emplace(launch, numbers.size());
  Attribute host;
  for (TemporaryOp temporary : kernel.getBody()->getOps<TemporaryOp>()) {
    // One whose host has been removed, or is no longer next to it, gets memory of its own.
    bool isOverlaid = host && temporary->getAttr(kOverlaidAttr) == host;
    if (!isOverlaid)
      host = temporary->getAttr(kHostAttr);
    bool holdsCounters = temporary->hasAttr(kCountersAttr);
    artifact.temporaries.push_back(
        {temporary->hasAttr(kOnChipAttr) ? 0 : bytesOfTemporary(temporary), isOverlaid, holdsCounters});
    // Counters are zeroed before the first launch, so no other temporary may have had their memory.
    if (SmallVector<int> users; !holdsCounters && findLaunches(temporary, numbers, users) && !users.empty()) {
      artifact.temporaries.back().firstLaunch = *llvm::min_element(users);
      artifact.temporaries.back().lastLaunch = *llvm::max_element(users);
    }
  }
  return artifact;
}

static int findSlot(Operation *declaration) {
  auto countBefore = [&](auto isCounted) {
    return std::count_if(declaration->getBlock()->begin(), declaration->getIterator(), isCounted);
  };
  if (isa<SizeOp>(declaration))
    return countBefore(llvm::IsaPred<SizeOp>);
  tile::core::Signature signature = signatureOf(cast<KernelOp>(declaration->getParentOp()));
  if (isa<TemporaryOp>(declaration))
    return signature.slotOf(signature.parameters.size()) + countBefore(llvm::IsaPred<TemporaryOp>);
  return signature.slotOf(countBefore(llvm::IsaPred<ArgumentOp, ScalarOp>));
}

// Every access asks, and finding out reads the whole kernel, so the answer is kept on the declaration.
int slotOf(Operation *declaration) {
  constexpr llvm::StringLiteral slotAttr = "tile.slot";
  if (!declaration->hasAttr(slotAttr))
    declaration->setAttr(slotAttr, Builder(declaration).getI64IntegerAttr(findSlot(declaration)));
  return static_cast<int>(declaration->getAttrOfType<IntegerAttr>(slotAttr).getInt());
}

TensorAddress::TensorAddress(Value tensor) : type(*dtypeOf(elementOf(tensor))) {
  Value root = rootOf(tensor);
  baseSlot = slotOf(root.getDefiningOp());
  logicalSizes = llvm::map_to_vector(sizesOf(root), hostExprOf);
  onChip = root.getDefiningOp()->hasAttr(kOnChipAttr);
  if (auto argument = root.getDefiningOp<ArgumentOp>())
    describeArgument(argument);
  else
    describeRowMajor(root, /*padded=*/true, kRowBytes);
  if (root != tensor)
    describeReshape(tensor, root);
}

void TensorAddress::describeRowMajor(Value tensor, bool padded, int64_t baseAlignment) {
  ValueRange sizes = sizesOf(tensor);
  contiguous = std::ssize(sizes) - 1;
  int64_t rowBytes = sizes.size() <= 1 ? kRowBytes : knownRowBytes(sizes.back(), type);
  dense = !padded || rowBytes == kRowBytes;
  alignment = std::min(baseAlignment, padded ? kRowBytes : rowBytes);
  storedStrides.assign(sizes.size(), 1);
  for (int64_t axis = contiguous - 1; axis >= 0; --axis) {
    Expr size = hostExprOf(sizes[axis + 1]);
    storedStrides[axis] = axis + 1 < contiguous ? storedStrides[axis + 1] * size
                          : dense               ? size
                                                : paddedRowOf(size, type);
  }
}

void TensorAddress::describeArgument(ArgumentOp argument) {
  storage = argument.getStorage();
  int64_t elementBytes = tile::bit_width(type) / 8, storedAxis = argument.getContiguousAxis().value_or(-1);
  int64_t baseAlignment = argument.getAlignedAddress() ? kRowBytes : std::max<int64_t>(elementBytes, 1);
  tile::core::Parameter parameter{.shape = {logicalSizes.begin(), logicalSizes.end()},
                                  .storage = static_cast<tile::core::Storage>(storage)};
  int64_t last = parameter.storedRank() - 1;
  for (int axis = 0; axis <= last; ++axis)
    storedStrides.push_back(axis == storedAxis ? Expr(1) : Expr::slot(baseSlot + 1 + axis));
  alignment = argument.getAligned() ? kRowBytes : elementBytes;

  if (storage == Storage::Plain) {
    contiguous = storedAxis;
    dense = argument.getDense();
    if (dense && contiguous >= 0) // Any axes after the contiguous one have length 1.
      alignment = std::max(
          alignment, contiguous == 0 ? baseAlignment
                                     : std::min(baseAlignment, knownRowBytes(argument.getSizes()[contiguous], type)));
    return;
  }
  if (storage == Storage::Paired && argument.getDense()) {
    storage = Storage::Plain;
    storedStrides = {storedStrides[0], 1};
    contiguous = 1;
    alignment = std::min(baseAlignment, tile::bit_width(type) / int64_t{4});
    return;
  }
  strided = false;
  contiguous = storedAxis == last ? 1 : -1;
  run = storage == Storage::Nz ? tile::core::nzColumns(type) : storage == Storage::Chunks128x4 ? 4 : 2;
  alignment = contiguous < 0 ? elementBytes : std::min(alignment, run * tile::bit_width(type) / 8);
}

void TensorAddress::describeReshape(Value tensor, Value root) {
  SmallVector<Expr> sizes = llvm::map_to_vector(sizesOf(tensor), hostExprOf);
  if (dense) {
    auto argument = root.getDefiningOp<ArgumentOp>();
    logicalSizes = sizes;
    describeRowMajor(tensor, /*padded=*/false,
                     !argument || argument.getAlignedAddress() ? kRowBytes : std::max(tile::bit_width(type) / 8, 1));
    return;
  }
  rootSizes = std::exchange(logicalSizes, sizes);
  strided = false;
  for (ValueRange own = sizesOf(tensor), roots = sizesOf(root);
       !own.empty() && !roots.empty() && isEqualConstantIntOrValue(own.back(), roots.back());
       own = own.drop_back(), roots = roots.drop_back())
    ++sharedAxes;
  if (int64_t fromEnd = std::ssize(rootSizes) - contiguous; contiguous >= 0 && fromEnd <= sharedAxes) {
    contiguous = std::ssize(sizes) - fromEnd;
  } else {
    contiguous = -1;
    alignment = tile::bit_width(type) / 8;
  }
  if (rootSizes.empty()) { // One element, whose only coordinates are zeros.
    storedStrides.assign(sizes.size(), 0);
    strided = true;
  }
}

Value TensorAddress::emitOffset(ImplicitLocOpBuilder &b, ValueRange coordinates, SlotReader readSlot) const {
  auto emit = [&](const Expr &expr) { return Number(b, emitExpr(b, expr, readSlot)); };
  SmallVector<Number> at = llvm::map_to_vector(coordinates, [&](Value value) { return Number(b, value); });
  if (!rootSizes.empty()) {
    Number position = Number::index(b, 0);
    for (size_t axis = 0; axis + sharedAxes < at.size(); ++axis)
      position = position * emit(logicalSizes[axis]) + at[axis];
    at.erase(at.begin(), at.end() - sharedAxes);
    for (size_t axis = rootSizes.size() - sharedAxes; axis-- > 0;) {
      Number size = emit(rootSizes[axis]).atLeast(1);
      at.insert(at.begin(), axis == 0 ? position : position.apply<arith::RemUIOp>(size));
      position = position.apply<arith::DivUIOp>(size);
    }
  }
  auto columns = [&] { return emit((rootSizes.empty() ? logicalSizes : rootSizes)[1]); };
  Number offset = Number::index(b, 0);
  for (auto [coordinate, stride] : llvm::zip_equal(toStored(storage, type, at, columns), storedStrides))
    offset = offset + coordinate * emit(stride);
  return offset;
}

} // namespace tilec
