#include "codegen/gpu/Machine.h"

#include "codegen/common/Arithmetic.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tilec {

std::pair<Value, int64_t> originOf(Value element) {
  if (auto cast = element.getDefiningOp<arith::BitcastOp>())
    element = cast.getIn();
  if (auto mask = element.getDefiningOp<arith::AndIOp>(); mask && getConstantIntValue(mask.getRhs()) == 15)
    element = mask.getLhs();
  if (auto narrowed = element.getDefiningOp<arith::TruncIOp>())
    element = narrowed.getIn();
  if (auto shift = element.getDefiningOp<arith::ShRUIOp>())
    if (std::optional<int64_t> count = getConstantIntValue(shift.getRhs()))
      return {shift.getLhs(), *count};
  return {element, 0};
}

namespace {

/// The word that these elements were unpacked from, if they fill whole bytes of one, side by side. LLVM does not see
/// that much, and packed arithmetic depends on it.
Value repacked(ImplicitLocOpBuilder &b, ValueRange elements, int64_t bits, int64_t wordBits) {
  auto [word, first] = originOf(elements[0]);
  if (elements.size() < 2 || !word.getType().isInteger())
    return nullptr;
  for (auto [position, element] : llvm::enumerate(elements))
    if (originOf(element) != std::pair<Value, int64_t>(word, first + position * bits) ||
        (bits != 4 && element.getDefiningOp<arith::AndIOp>()) || element.getType().isInteger(1))
      return nullptr;
  return (Number(b, word) >> first).resize(bits * elements.size()).resize(wordBits, /*isSigned=*/false);
}

} // namespace

void Machine::addGlobal(Value address, ValueRange elements, Value wanted) {
  for (auto [number, element] : llvm::enumerate(elements))
    updateGlobal(BinaryKind::Add, Number(b, address) + number * element.getType().getIntOrFloatBitWidth() / 8, element,
                 wanted);
}

Words pack(ImplicitLocOpBuilder &b, ValueRange elements, Type element) {
  int64_t bits = storageBits(element), total = bits * elements.size(), wordBits = total <= 16 ? 16 : 32;
  Words words;
  if (bits == 64) {
    for (Value each : elements)
      words.append({Number(b, each).resize(32), (Number(b, each) >> 32).resize(32)});
    return words;
  }
  size_t perWord = std::min<size_t>(wordBits / bits, elements.size());
  for (size_t first = 0; first < elements.size(); first += perWord) {
    ValueRange group = elements.slice(first, perWord);
    if (Value word = repacked(b, group, bits, wordBits)) {
      words.push_back(word);
      continue;
    }
    // As a vector, so that two conversions can become one that gives a pair.
    if (bits == 16 && perWord == 2) {
      Value pair = vector::FromElementsOp::create(b, VectorType::get(2, element), group);
      words.push_back(LLVM::BitcastOp::create(b, b.getI32Type(), pair));
      continue;
    }
    Value word;
    for (auto [position, each] : llvm::enumerate(group)) {
      Number part = isa<FloatType>(each.getType()) ? Number(b, each).bits() : Number(b, each);
      part = part.resize(wordBits, /*isSigned=*/false) << position * bits;
      word = word ? part | word : part;
    }
    words.push_back(word);
  }
  return words;
}

Fragment unpack(ImplicitLocOpBuilder &b, ValueRange words, Type element, int64_t count) {
  int64_t bits = storageBits(element);
  Type type = registerTypeOf(element);
  Fragment elements;
  for (int64_t i = 0; i < count; ++i) {
    Number word(b, words[i * bits / 32]);
    Number value = bits == 64 ? word.resize(64, false) | (Number(b, words[2 * i + 1]).resize(64, false) << 32)
                              : (word >> i * bits % 32).resize(std::max<int64_t>(bits, 8));
    if (bits == 4)
      value = value & 15;
    elements.push_back(type.isInteger(1) ? value.differs(0) : isa<FloatType>(type) ? value.asFloat(type) : value);
  }
  return elements;
}

SmallVector<Number> threadCoordinates(Machine &machine, const Layout &layout) {
  SmallVector<Number> coordinates(layout.rank(), machine.i32(0));
  int64_t shift = 0;
  for (const Layout::Digit &digit : layout.threadDigits()) {
    if (digit.axis != Layout::kNoAxis)
      coordinates[digit.axis] =
          coordinates[digit.axis] + ((machine.thread() >> shift) & (digit.size - 1)) * digit.stride;
    shift += llvm::Log2_64(digit.size);
  }
  return coordinates;
}

Words Machine::loadSharedIf(Value address, int64_t bits, Value wanted) {
  Words words = loadShared(Number(b, address).unless(Number(b, wanted) ^ 1, 0), bits);
  for (Value &word : words)
    word = Number(b, word).like(0).unless(Number(b, wanted), word);
  return words;
}

Number isFirstHolder(Machine &machine, const Layout &layout) {
  int64_t mask = 0, weight = 1;
  for (const Layout::Digit &digit : layout.threadDigits()) {
    mask |= digit.axis == Layout::kNoAxis ? (digit.size - 1) * weight : 0;
    weight *= digit.size;
  }
  return (machine.thread() & mask).equals(0);
}

Fragment emitLoop(ImplicitLocOpBuilder &b, Value begin, int64_t end, int64_t step, ValueRange initial,
                  function_ref<Fragment(Number, ValueRange)> body) {
  Number first(b, begin);
  auto loop = scf::ForOp::create(b, begin, first.like(end), first.like(step), initial,
                                 [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(b, body(Number(b, loop.getInductionVar()), loop.getRegionIterArgs()));
  return loop.getResults();
}

void emitIf(ImplicitLocOpBuilder &b, Value condition, function_ref<void()> then, function_ref<void()> otherwise) {
  auto branch = scf::IfOp::create(b, condition, static_cast<bool>(otherwise));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(branch.thenYield());
  then();
  if (otherwise) {
    b.setInsertionPoint(branch.elseYield());
    otherwise();
  }
}

} // namespace tilec
