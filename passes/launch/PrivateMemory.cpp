#include "passes/launch/PrivateMemory.h"

#include "passes/analysis/IndexRange.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

constexpr int64_t kRowBytes = 16, kTooLarge = 1 << 24;

int64_t mostBytesOf(Value temporary) {
  int64_t bytes = storageBits(elementOf(temporary)) / 8;
  for (Value size : llvm::reverse(sizesOf(temporary))) {
    bytes *= static_cast<int64_t>(std::clamp<Wide>(rangeOf(size).greatest, 1, kTooLarge));
    bytes = std::min(static_cast<int64_t>(llvm::alignTo(bytes, kRowBytes)), kTooLarge);
  }
  return static_cast<int64_t>(llvm::alignTo(bytes, kRowBytes));
}

bool isOnlyLoadedAndStored(Value tensor) {
  return llvm::all_of(tensor.getUsers(), [](Operation *user) {
    auto store = dyn_cast<StoreOp>(user);
    return isa<ReshapeTensorOp>(user) ? isOnlyLoadedAndStored(user->getResult(0))
                                      : isa<LoadOp>(user) || (store && !store.getAdd());
  });
}

} // namespace

void placeOnChip(Operation *statement, int64_t room) {
  int64_t address = 0;
  statement->walk([&](TemporaryOp op) {
    if (storageBits(elementOf(op)) >= 8 && isOnlyLoadedAndStored(op) && address + mostBytesOf(op) <= room)
      op->setAttr(kOnChipAttr, Builder(op).getI64IntegerAttr(std::exchange(address, address + mostBytesOf(op))));
  });
}

llvm::SetVector<Value> temporariesOnChip(LaunchOp launch) {
  Footprint footprint(launch);
  llvm::SetVector<Value> found;
  for (Value tensor : llvm::concat<const Value>(footprint.writes, footprint.reads))
    if (tensor.getDefiningOp()->hasAttr(kOnChipAttr))
      found.insert(tensor);
  return found;
}

int64_t bytesOnChip(LaunchOp launch) {
  int64_t end = 0;
  for (Value tensor : temporariesOnChip(launch))
    end = std::max(end, tensor.getDefiningOp()->getAttrOfType<IntegerAttr>(kOnChipAttr).getInt() + mostBytesOf(tensor));
  return end;
}

} // namespace tilec
