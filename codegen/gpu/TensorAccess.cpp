#include "codegen/gpu/TensorAccess.h"

#include "codegen/gpu/NarrowIndices.h"
#include "passes/analysis/IndexAnalysis.h"

#include <map>

namespace tilec {

namespace {

Number byteAddress(Value base, Number offset, Type element) {
  int64_t bits = storageBits(element);
  return Number(offset.getBuilder(), base) + (bits == 4 ? offset.shiftRightSigned(1) : offset * (bits / 8));
}

} // namespace

Fragment loadElements(Machine &machine, Value base, Number offset, Type element, int64_t count, Value wanted,
                      bool readOnly) {
  int64_t bits = storageBits(element) * count;
  Words words = machine.loadGlobal(byteAddress(base, offset, element), std::max<int64_t>(bits, 8), wanted, readOnly);
  if (bits == 4)
    words[0] = Number(machine.b, words[0]) >> ((offset.resize(16) & 1) << 2);
  return unpack(machine.b, words, element, count);
}

int64_t vectorRunOf(const Access &access, bool wholeRuns) {
  TensorAddress tensor(access.tensor);
  int64_t axis = tensor.contiguousAxis(), tileAxis = axis < 0 ? -1 : access.tileAxisOf(axis);
  if (tileAxis < 0 || access.repeats[tileAxis] != 1 || (access.indices && shapeOf(access.indices)[tileAxis] != 1))
    return 1;
  int64_t aligned = tensor.rowAlignment() * 8 / storageBits(elementOf(access.tensor));
  return std::min({std::max<int64_t>(aligned, 1), tensor.runLength(), knownDivisor(access.offsets[axis]),
                   access.starts[axis] ? knownDivisor(access.starts[axis]) : kUnlimited,
                   wholeRuns ? knownDivisorOfExtent(access.extents[axis]) : kUnlimited});
}

ThreadAccess::ThreadAccess(Machine &machine, const Access &access, function_ref<Value(Value)> scalars,
                           const Layout &layout, Fragment indices, bool isStore, ArrayRef<Number> shift)
    : machine(machine), b(machine.b), access(access), tensor(access.tensor), layout(layout),
      indices(std::move(indices)), element(elementOf(access.tensor)),
      fast(tensor.contiguousAxis() < 0 ? -1 : access.tileAxisOf(tensor.contiguousAxis())),
      threadPart(threadCoordinates(machine, layout)) {
  for (auto [coordinate, by] : llvm::zip(threadPart, shift))
    coordinate = coordinate + by;
  auto readSlot = [&](int slot) { return machine.readSlot(slot); };
  Number everywhere = isStore ? isFirstHolder(machine, layout) : machine.boolean(true);
  Number total = Number::index(b, 0);
  // Positions within a tile are small, so they are compared in 32 bits.
  auto narrow = [](Number limit) { return limit.atLeast(0).atMost(1 << 30).resize(32); };
  for (size_t axis = 0; axis < access.offsets.size(); ++axis) {
    Number origin(b, scalars(access.offsets[axis])), high(b, scalars(access.extents[axis]));
    Value low;
    bool clipped = access.starts[axis] != nullptr;
    Number start = clipped ? Number(b, scalars(access.starts[axis])) : Number::index(b, 0);
    if (int64_t tileAxis = access.tileAxisOf(axis); tileAxis >= 0) {
      Number own = access.repeats[tileAxis] == 1 ? threadPart[tileAxis] : machine.i32(0);
      low = clipped ? (narrow(start) - own).get() : Value();
      high = narrow(high) - own;
      origin = origin + own.resize(64, false);
    } else if (static_cast<int64_t>(axis) == access.indexedAxis) {
      low = clipped ? start.atLeast(0).get() : Value();
      high = high.atLeast(0);
    } else {
      everywhere = everywhere & (high > 0) & (start <= 0);
    }
    origins.push_back(origin);
    lows.push_back(low);
    highs.push_back(high);
    if (tensor.isStrided()) {
      strides.push_back(emitExpr(b, tensor.strides()[axis], readSlot));
      total = total + origin * strides.back();
    }
  }
  always = everywhere;
  base = tensor.emitBase(readSlot);
  originOffset = total;
  // An origin that starts a byte has its address computed once, and each register adds a little to it.
  bool startsByte = storageBits(element) >= 8 ||
                    (shift.empty() && vectorRunOf(access, /*wholeRuns=*/false) > 1 && layout.runAlong(fast) > 1);
  if (tensor.isStrided() && startsByte) {
    base = access.indices ? machine.opaque(addressOf(total)) : addressOf(total).get();
    originOffset = Number::index(b, 0);
  }
}

Value ThreadAccess::varyingPosition(int64_t axis, const Layout::Point &point, int64_t number) const {
  if (axis == access.indexedAxis)
    return indices[number];
  int64_t tileAxis = access.tileAxisOf(axis);
  if (tileAxis < 0 || access.repeats[tileAxis] == 1)
    return Number::index(b, tileAxis < 0 ? 0 : point[tileAxis]);
  return ((threadPart[tileAxis] + point[tileAxis]) >> llvm::Log2_64(access.repeats[tileAxis])).resize(64, false);
}

Number ThreadAccess::exists(int64_t number) const {
  Layout::Point point = layout.ofRegister(number);
  Number result(b, always);
  for (int64_t axis = 0; axis < std::ssize(origins); ++axis) {
    if (axis != access.indexedAxis && access.tileAxisOf(axis) < 0)
      continue;
    Number position = Number(b, varyingPosition(axis, point, number)).resize(axis == access.indexedAxis ? 64 : 32);
    // Read as unsigned, a negative index is past the end.
    if (Value narrow = axis == access.indexedAxis ? narrowFormOf(position) : nullptr)
      result =
          result & Number(b, narrow).compare(Relation::Lt, Number(b, highs[axis]).atMost(int64_t{1} << 31).resize(32),
                                             /*isSigned=*/false);
    else
      result = result & position.compare(Relation::Lt, highs[axis], /*isSigned=*/axis != access.indexedAxis);
    if (lows[axis])
      result = result & (position >= lows[axis]);
  }
  return result;
}

Number ThreadAccess::remaining(int64_t number) const {
  return Number(b, highs[access.axes[fast]]) - layout.ofRegister(number)[fast];
}

Number ThreadAccess::offset(int64_t number) const {
  Layout::Point point = layout.ofRegister(number);
  Number total(b, originOffset);
  SmallVector<Value> coordinates;
  for (size_t axis = 0; axis < origins.size(); ++axis) {
    Number position(b, varyingPosition(axis, point, number));
    if (tensor.isStrided())
      total = total + position * strides[axis];
    else
      coordinates.push_back(position + origins[axis]);
  }
  return tensor.isStrided()
             ? total
             : Number(b, tensor.emitOffset(b, coordinates, [&](int slot) { return machine.readSlot(slot); }));
}

Number ThreadAccess::addressOf(Number offset) const { return byteAddress(base, offset, element); }

Fragment ThreadAccess::loadRun(int64_t first, int64_t count, bool readOnly) const {
  if (tensor.isOnChip())
    return unpack(b, machine.loadSharedIf(address(first).resize(32), storageBits(element) * count, exists(first)),
                  element, count);
  return loadElements(machine, base, offset(first), element, count, exists(first), readOnly);
}

void ThreadAccess::keepExtremes(ArrayRef<Value> elements) const {
  for (int64_t number = 0; number < std::ssize(elements); ++number)
    machine.updateGlobal(combinerOf(access.combiner), addressOf(offset(number)), elements[number], exists(number));
}

Fragment ThreadAccess::fetchAndAdd(ArrayRef<Value> elements) const {
  Fragment before;
  for (int64_t number = 0; number < std::ssize(elements); ++number)
    before.push_back(machine.fetchAndAdd(address(number), elements[number], exists(number)));
  return before;
}

Fragment ThreadAccess::load(bool readOnly) const {
  int64_t count = run(), alike = 1;
  for (auto [axis, repeats] : llvm::enumerate(access.repeats))
    alike = std::max(alike, std::min(repeats, layout.runAlong(axis)));
  Layout::Point lastRegister = layout.ofRegister(layout.registerCount() - 1),
                lastThread = layout.ofThread(machine.threads - 1);
  std::map<Layout::Point, Fragment> loaded;
  Fragment elements;
  while (std::ssize(elements) < layout.registerCount()) {
    // An element that is repeated along the whole of an axis is loaded once.
    Layout::Point point = layout.ofRegister(std::ssize(elements));
    for (auto [axis, repeats] : llvm::enumerate(access.repeats))
      point[axis] = !access.indices && lastRegister[axis] + lastThread[axis] < repeats ? 0 : point[axis];
    Fragment &run = loaded[point];
    if (run.empty())
      run = loadRun(std::ssize(elements), count, readOnly);
    elements.append(run);
    elements.append(alike - 1, Value(elements.back()));
  }
  return elements;
}

void ThreadAccess::store(ArrayRef<Value> elements, bool add) const {
  int64_t count = add && !element.isF32() ? 1 : run(), bits = storageBits(element) * count;
  for (int64_t first = 0; first < std::ssize(elements); first += count) {
    Number at = offset(first), address = addressOf(at), wanted = exists(first);
    if (add) {
      machine.addGlobal(address, elements.slice(first, count), wanted);
    } else if (tensor.isOnChip()) {
      machine.storeShared(address.resize(32), bits, pack(b, elements.slice(first, count), element), wanted);
    } else if (bits == 4) {
      // The other half of the byte may be another thread's.
      Number shift = ((address.resize(32) & 3) << 3) | ((at.resize(32) & 1) << 2);
      machine.updateGlobal(BinaryKind::And, address & -4, (machine.i32(15) << shift) ^ -1, wanted);
      machine.updateGlobal(BinaryKind::Or, address & -4, Number(b, elements[first]).resize(32, false) << shift, wanted);
    } else {
      machine.storeGlobal(address, bits, pack(b, elements.slice(first, count), element), wanted);
    }
  }
}

} // namespace tilec
