#include "codegen/gpu/Exchange.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/gpu/SpreadOverLanes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tilec {
namespace {

/// Each register's place in a row-major array of the tile.
SmallVector<Number> placesOf(Machine &machine, const Layout &layout, ArrayRef<int64_t> shape) {
  SmallVector<int64_t> strides = computeStrides(shape);
  Number origin = machine.i32(0);
  for (auto [coordinate, stride] : llvm::zip(threadCoordinates(machine, layout), strides))
    origin = origin + coordinate * stride;
  SmallVector<Number> places;
  for (int64_t number = 0; number < layout.registerCount(); ++number)
    places.push_back(origin + linearize(layout.ofRegister(number), strides));
  return places;
}

Value shuffleWords(ImplicitLocOpBuilder &b, Value value, function_ref<Value(Value)> shuffleWord) {
  Words words = pack(b, value, value.getType());
  for (Value &word : words)
    word = shuffleWord(Number(b, word).resize(32, false));
  return unpack(b, words, value.getType(), 1)[0];
}

Fragment collectFromLanes(Machine &machine, ArrayRef<Value> fragment, const LaneSources &sources) {
  Number first = machine.thread() & (Layout::kWarpSize - 1 - sources.laneBits);
  return llvm::map_to_vector<6>(sources.ofRegisters, [&](LaneSources::Source source) {
    return shuffleWords(machine.b, fragment[source.number],
                        [&](Value word) { return machine.shuffleFrom(word, first | source.lane); });
  });
}

} // namespace

Fragment exchange(Machine &machine, Type element, int64_t size, ArrayRef<Value> values, ArrayRef<Number> writes,
                  Number writer, ArrayRef<Number> reads, int64_t run) {
  ImplicitLocOpBuilder &b = machine.b;
  int64_t bytes = std::max(storageBits(element) / 8, 1), window = machine.scratchLimit / bytes;
  Number scratch = machine.scratch(std::min(size, window) * bytes);
  auto pass = [&](Number first, ValueRange earlier) {
    auto inWindow = [&](Number place) {
      return size <= window ? machine.boolean(true) : (place & -window).equals(first);
    };
    auto addressOf = [&](Number place) { return scratch + (size <= window ? place : place & (window - 1)) * bytes; };
    machine.barrier();
    for (auto [value, place] : llvm::zip(values, writes))
      machine.storeShared(addressOf(place), 8 * bytes, pack(b, value, element), writer & inWindow(place));
    machine.barrier();
    Fragment result;
    for (Number place : reads)
      for (Value value : unpack(b, machine.loadShared(addressOf(place), 8 * bytes * run), element, run))
        result.push_back(earlier.empty() ? value : Number(b, earlier[result.size()]).unless(inWindow(place), value));
    return result;
  };
  Fragment result = size <= window
                        ? pass(machine.i32(0), {})
                        : emitLoop(b, machine.i32(0), size, window, Fragment(reads.size() * run, values[0]), pass);
  machine.doneWithScratch();
  return result;
}

Value shuffle(Machine &machine, Value value, int64_t mask) {
  return shuffleWords(machine.b, value, [&](Value word) { return machine.shuffleXor(word, mask); });
}

Fragment convertLayout(Machine &machine, RankedTensorType type, ArrayRef<Value> fragment, const Layout &from,
                       const Layout &to) {
  if (std::vector<int64_t> numbers = to.registersIn(from, type.getShape()); !numbers.empty())
    return llvm::map_to_vector<6>(numbers, [&](int64_t number) { return fragment[number]; });
  if (std::optional<LaneSources> sources = laneSourcesOf(from, to))
    return collectFromLanes(machine, fragment, *sources);
  // With a word between rows, the elements of a column are in different banks.
  SmallVector<int64_t> padded(type.getShape());
  if (padded.size() > 1 && padded.back() > 1 && padded.back() < type.getNumElements())
    padded.back() += llvm::divideCeil(32, std::max(storageBits(type.getElementType()), 8));
  if (llvm::product_of(padded, int64_t{1}) * std::max(storageBits(type.getElementType()), 8) > 8 * machine.scratchLimit)
    padded.assign(type.getShape().begin(), type.getShape().end());
  return exchange(machine, type.getElementType(), llvm::product_of(padded, int64_t{1}), fragment,
                  placesOf(machine, from, padded), isFirstHolder(machine, from), placesOf(machine, to, padded));
}

Fragment convertSwizzled(Machine &machine, RankedTensorType type, ArrayRef<Value> fragment, const Layout &from,
                         const Layout &to) {
  constexpr int64_t line = 16;
  if (type.getNumElements() % line != 0 || !to.registersIn(from, type.getShape()).empty())
    return convertLayout(machine, type, fragment, from, to);
  auto swizzled = [&](const Layout &layout) {
    return llvm::map_to_vector(placesOf(machine, layout, type.getShape()),
                               [](Number place) { return place ^ ((place >> llvm::Log2_64(line)) & (line - 1)); });
  };
  return exchange(machine, type.getElementType(), type.getNumElements(), fragment, swizzled(from),
                  isFirstHolder(machine, from), swizzled(to));
}

void lengthenRuns(Machine &machine, Type element, int64_t axis, int64_t wanted, Layout &layout, Fragment &fragment) {
  std::vector<Layout::Digit> registers = layout.registerDigits(), threads = layout.threadDigits();
  // Only an accumulator's lanes go in fours. The first digit becomes two of one bit.
  if (registers.empty() || threads.empty() || registers[0].axis != axis || registers[0].stride != 1 ||
      threads[0] != Layout::Digit{4, axis, registers[0].size} || registers[0].size * storageBits(element) % 16 != 0)
    return;
  threads[0].size = 2;
  threads.insert(threads.begin() + 1, {2, axis, 2 * threads[0].stride});
  for (int64_t bit = 0; bit < 2 && registers[0].size < wanted; ++bit) {
    int64_t run = registers[0].size, below = run;
    auto traded = registers.begin() + 1;
    for (; traded != registers.end() && (traded->axis != axis || traded->size % 2 != 0); ++traded)
      below *= traded->size;
    if (traded == registers.end())
      return;
    // Of each two runs that differ in that digit, the even lane keeps the first and the odd lane the second.
    Number isOdd = (machine.thread() & (1 << bit)).differs(0);
    Fragment longer;
    for (int64_t first = 0; first < std::ssize(fragment); first += run) {
      if (first / below % 2 != 0)
        continue;
      Words low = pack(machine.b, ArrayRef(fragment).slice(first, run), element),
            high = pack(machine.b, ArrayRef(fragment).slice(first + below, run), element);
      for (auto [lower, higher] : llvm::zip(low, high)) {
        Number got(machine.b, shuffle(machine, Number(machine.b, higher).unless(isOdd, lower), 1 << bit));
        lower = Number(machine.b, lower).unless(isOdd, got);
        higher = got.unless(isOdd, higher);
      }
      longer.append(unpack(machine.b, low, element, run));
      longer.append(unpack(machine.b, high, element, run));
    }
    threads[bit].stride = traded->stride;
    *traded = {traded->size / 2, axis, 2 * traded->stride};
    registers[0].size *= 2;
    layout = Layout(layout.rank(), registers, threads);
    fragment = longer;
  }
}

Fragment emitReduction(Machine &machine, ReduceOp op, ArrayRef<Value> source, const Layout &layout) {
  ImplicitLocOpBuilder &b = machine.b;
  Type element = elementOf(op);
  ArrayRef<int64_t> shape = shapeOf(op);
  // As a tree, which is both more accurate and a shorter chain than one after another.
  auto combine = [&](Fragment values) {
    for (size_t next = 0; next + 1 < values.size(); next += 2)
      values.push_back(emitBinary(b, combinerOf(op.getKind()), element, values[next], values[next + 1]));
    return values.back();
  };
  Layout collapsed = layout.collapsedTo(shape);
  std::vector<Fragment> groups(collapsed.registerCount());
  for (auto [number, value] : llvm::zip(layout.registersIn(collapsed, shape), source))
    groups[number].push_back(value);
  Fragment result = llvm::map_to_vector<6>(groups, combine);

  Number part = machine.i32(0);
  int64_t parts = 1, partBits = 0, copyBits = 0;
  SmallVector<int64_t> laneBits;
  auto combineLanes = [&](int64_t bit) {
    for (Value &value : result)
      value = combine({value, shuffle(machine, value, bit)});
  };
  auto numberBy = [&](int64_t bit) { return (machine.thread() & bit).differs(0).resize(32, false); };
  for (int64_t bit = 1; bit < machine.threads; bit *= 2) {
    Layout::Point move = layout.ofThread(bit);
    if (move[op.getAxis()] != 0 && bit >= Layout::kWarpSize) {
      part = part + numberBy(bit) * parts;
      parts *= 2;
      partBits |= bit;
    } else if (move[op.getAxis()] != 0) {
      combineLanes(bit);
      laneBits.push_back(bit);
    }
    if (collapsed.ofThread(bit) == collapsed.ofThread(0))
      copyBits |= bit;
  }
  if (parts == 1)
    return result;

  // Where each thread would read many parts, the lanes that want the same result share them, and shuffle once more.
  constexpr int64_t manyReads = 32;
  laneBits.truncate(std::ssize(result) * parts < manyReads ? 0
                                                           : std::min<size_t>(laneBits.size(), llvm::Log2_64(parts)));
  int64_t ownParts = parts >> laneBits.size();
  Number firstPart = machine.i32(0);
  for (auto [digit, bit] : llvm::enumerate(laneBits))
    firstPart = firstPart + numberBy(bit) * (ownParts << digit);
  // The parts of one result lie side by side, so that a load takes several.
  int64_t run = storageBits(element) < 32 ? 1 : std::min<int64_t>(ownParts, 128 / storageBits(element));
  SmallVector<Number> writes, reads;
  for (Number place : placesOf(machine, collapsed, shape)) {
    writes.push_back(place * parts + part);
    for (int64_t each = 0; each < ownParts; each += run)
      reads.push_back(place * parts + firstPart + each);
  }
  Fragment all = exchange(machine, element, op.getType().getNumElements() * parts, result, writes,
                          (machine.thread() & (copyBits & ~partBits)).equals(0), reads, run);
  for (auto [number, value] : llvm::enumerate(result))
    value = combine(Fragment(ArrayRef(all).slice(number * ownParts, ownParts)));
  llvm::for_each(laneBits, combineLanes);
  return result;
}

} // namespace tilec
