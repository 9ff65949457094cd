#include "codegen/nvidia/PtxMachine.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <fmt/core.h>

namespace tilec::ptx {
namespace {

char constraintOf(Type type) {
  if (type.isF32())
    return 'f';
  unsigned bits = type.getIntOrFloatBitWidth();
  return bits == 1 ? 'b' : bits == 16 ? 'h' : bits == 32 ? 'r' : 'l';
}

/// The suffix and the registers of an access of so many bits.
struct Transfer {
  std::string suffix;
  SmallVector<Type> types;

  Transfer(Builder &b, int64_t bits)
      : suffix(bits > 32 ? fmt::format("v{0}.b32", bits / 32) : fmt::format("u{0}", bits)),
        types(std::max<int64_t>(bits / 32, 1), b.getIntegerType(bits <= 16 ? 16 : 32)) {}
  std::string registers(size_t first) const {
    return types.size() == 1 ? fmt::format("${0}", first) : operandList(first, types.size());
  }
};

/// Takes a constant off an address, and gives it as text. LLVM would turn the sum into an `or`, which the assembler
/// cannot fold into the access.
std::string takeOffset(Value &address) {
  auto sum = address.getDefiningOp<arith::AddIOp>();
  int64_t offset = sum ? getConstantIntValue(sum.getRhs()).value_or(0) : 0;
  if (offset <= 0 || offset >= 1 << 23)
    return "";
  address = sum.getLhs();
  return fmt::format("+{}", offset);
}

/// PTX has no such atomic for floats. Most values change nothing, and so leave the loop without a swap.
std::string textOfAtomicExtreme(std::string_view kind, Type element) {
  if (!element.isF32())
    return fmt::format("@$0 red.global.{}.s32 [$1], $2;", kind);
  return fmt::format(R"({{
.reg .pred again;
.reg .b32 seen, next, found;
@!$0 bra done;
ld.relaxed.gpu.global.b32 found, [$1];
retry:
mov.b32 seen, found;
{}.NaN.f32 next, seen, $2;
setp.ne.b32 again, next, seen;
@again atom.global.cas.b32 found, [$1], seen, next;
setp.ne.b32 again, found, seen;
@again bra retry;
done:
}})",
                     kind);
}

constexpr llvm::StringLiteral kAddBf16BySwapping = R"({
.reg .pred again;
.reg .b16 one, seen, next, found;
@!$0 bra done;
mov.b16 one, 0x3F80;
ld.relaxed.gpu.global.b16 found, [$1];
retry:
mov.b16 seen, found;
fma.rn.bf16 next, seen, one, $2;
atom.global.cas.b16 found, [$1], seen, next;
setp.ne.b16 again, found, seen;
@again bra retry;
done:
})";

} // namespace

std::string operandList(size_t first, size_t count) {
  std::string list = "{";
  for (size_t i = 0; i < count; ++i)
    list += fmt::format("{}${}", i ? ", " : "", first + i);
  return list + "}";
}

Value Entry::addTensorMap(ImplicitLocOpBuilder &b, tile::core::TensorMap map) {
  size_t number = llvm::find(plan.tensorMaps, map) - plan.tensorMaps.begin();
  if (number == plan.tensorMaps.size()) {
    plan.tensorMaps.push_back(std::move(map));
    function.front().addArgument(LLVM::LLVMPointerType::get(b.getContext()), b.getLoc());
  }
  Value parameter = function.front().getArgument(1 + number);
  return LLVM::PtrToIntOp::create(b, b.getI64Type(), parameter);
}

PtxMachine::PtxMachine(ImplicitLocOpBuilder &b, Entry &entry, int64_t firstThread, int64_t threads, int barrierId,
                       int64_t groups)
    : Machine(b, threads), entry(entry), groups(groups), barrierId(barrierId),
      ownThread(Number(b, entry.thread) - firstThread) {
  ownWarp = uniform(thread() >> 5);
  scratchLimit = entry.block.scratchBytes();
  if (groups == 1)
    return;
  int64_t warps = threads / Layout::kWarpSize;
  ownGroup = warp() >> llvm::Log2_64(warps);
  ownWarp = warp() & (warps - 1);
  ownThread = thread() & (threads - 1);
  scratchLimit /= static_cast<int64_t>(llvm::PowerOf2Ceil(groups));
}

SmallVector<Value> PtxMachine::assemble(const Twine &text, ValueRange operands, TypeRange results, size_t tied,
                                        bool hasEffects) {
  SmallVector<std::string> constraints;
  // Without `&`, LLVM gives a tied operand's register also to any other operand that has the same value.
  for (auto [number, type] : llvm::enumerate(results))
    constraints.push_back((number < tied ? "=&" : "=") + std::string(1, constraintOf(type)));
  // The tied operands go last, so that the others' numbers follow the results'.
  SmallVector<Value> ordered(operands.drop_front(tied));
  for (Value operand : ordered)
    constraints.push_back({constraintOf(operand.getType())});
  for (size_t i = 0; i < tied; ++i) {
    ordered.push_back(operands[i]);
    constraints.push_back(std::to_string(i));
  }
  if (hasEffects)
    constraints.push_back("~{memory}");
  SmallVector<Type> types(results);
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(b.getContext(), types)};
  auto op = LLVM::InlineAsmOp::create(b, types, ordered, text.str(), llvm::join(constraints, ","), hasEffects, false,
                                      LLVM::TailCallKind::None, nullptr, nullptr);
  if (results.size() <= 1)
    return op.getResults();
  SmallVector<Value> values;
  for (int64_t i = 0; i < std::ssize(results); ++i)
    values.push_back(LLVM::ExtractValueOp::create(b, op.getRes(), i));
  return values;
}

SmallVector<Value> PtxMachine::execute(const Twine &text, ValueRange operands, TypeRange results, size_t tied) {
  return assemble(text, operands, results, tied, /*hasEffects=*/true);
}

SmallVector<Value> PtxMachine::evaluate(const Twine &text, ValueRange operands, TypeRange results) {
  return assemble(text, operands, results, 0, /*hasEffects=*/false);
}

Value PtxMachine::variable(Value initial) {
  // Only what is allocated in the first block goes to registers.
  auto top = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), &entry.function.front());
  Value variable = LLVM::AllocaOp::create(top, LLVM::LLVMPointerType::get(b.getContext()), b.getI32Type(),
                                          arith::ConstantIntOp::create(top, 1, 32));
  assign(variable, initial);
  return variable;
}

Number PtxMachine::uniform(Value word) {
  return {b, NVVM::ShflOp::create(b, word.getType(), i32(-1), word, i32(0), i32(31), NVVM::ShflKind::idx, nullptr)};
}

Number PtxMachine::elect() { return {b, NVVM::ElectSyncOp::create(b, b.getI1Type(), Value())}; }

void PtxMachine::syncWarp() { NVVM::SyncWarpOp::create(b, i32(-1)); }

void PtxMachine::fenceForAsyncReads() {
  if (chip.hasTma)
    NVVM::FenceProxyOp::create(b, NVVM::ProxyKind::async_shared,
                               NVVM::SharedSpaceAttr::get(b.getContext(), NVVM::SharedSpace::shared_cta));
}

void PtxMachine::awaitStoresRead(int pending) { NVVM::CpAsyncBulkWaitGroupOp::create(b, pending, b.getUnitAttr()); }

Value PtxMachine::readSlot(int slot) {
  Value &value = entry.slots[slot];
  return value = value ? value : fromHost({tile::core::Expr::slot(slot)}).get();
}

Number PtxMachine::fromHost(const tile::core::HostValue &value) {
  auto place = static_cast<int32_t>(llvm::find(entry.plan.values, value) - entry.plan.values.begin());
  if (place == std::ssize(entry.plan.values)) {
    entry.plan.values.push_back(value);
    auto top = ImplicitLocOpBuilder::atBlockBegin(entry.function.getLoc(), &entry.function.front());
    Value all = entry.function.front().getArgument(0);
    Value address = LLVM::GEPOp::create(top, all.getType(), b.getI64Type(), all, ArrayRef<LLVM::GEPArg>{place});
    entry.values.push_back(LLVM::LoadOp::create(top, b.getI64Type(), address, 8));
  }
  return {b, entry.values[place]};
}

Value PtxMachine::ownBarrier() { return groups == 1 ? i32(barrierId) : group() + kFirstGroupBarrier; }

void PtxMachine::barrier() { NVVM::BarrierOp::create(b, Type(), ownBarrier(), i32(threads), nullptr, nullptr); }

void PtxMachine::barrierOfAllGroups() {
  NVVM::BarrierOp::create(b, Type(), i32(barrierId), i32(threads * groups), nullptr, nullptr);
}

/// NVVM's op reduces only over a whole block.
Value PtxMachine::barrierWithAny(Value condition) {
  return execute(fmt::format("bar.red.or.pred $0, $1, {0}, $2;", threads), {ownBarrier(), condition}, b.getI1Type())[0];
}

Value PtxMachine::shuffleXor(Value word, int64_t mask) {
  return NVVM::ShflOp::create(b, word.getType(), i32(-1), word, i32(mask), i32(31), NVVM::ShflKind::bfly, nullptr);
}

Value PtxMachine::shuffleFrom(Value word, Value lane) {
  return NVVM::ShflOp::create(b, word.getType(), i32(-1), word, lane, i32(31), NVVM::ShflKind::idx, nullptr);
}

Words PtxMachine::loadGlobal(Value address, int64_t bits, Value wanted, bool readOnly) {
  Transfer transfer(b, bits);
  size_t count = transfer.types.size();
  SmallVector<Value> operands(count, arith::ConstantIntOp::create(b, transfer.types[0], 0));
  std::string offset = takeOffset(address);
  operands.append({wanted, address});
  std::string policy;
  if (holdsInputs && readOnly && bits == 128) {
    policy = fmt::format(", ${0}", operands.size());
    operands.append(evaluate("createpolicy.fractional.L2::evict_last.b64 $0, 1.0;", {}, b.getI64Type()));
  }
  bool mayMove = readOnly && !pinsLoads;
  return assemble(fmt::format("@${0} ld.global{1}{2}.{3} {4}, [${5}{6}]{7};", count, mayMove ? ".nc" : "",
                              policy.empty() ? "" : ".L2::cache_hint", transfer.suffix, transfer.registers(0),
                              count + 1, offset, policy),
                  operands, transfer.types, count, /*hasEffects=*/!mayMove);
}

void PtxMachine::store(StringRef space, Value address, int64_t bits, ValueRange words, Value wanted) {
  Transfer transfer(b, bits);
  std::string offset = takeOffset(address);
  SmallVector<Value> operands{wanted, address};
  llvm::append_range(operands, words);
  execute(fmt::format("@$0 st.{0}.{1} [$1{3}], {2};", space, transfer.suffix, transfer.registers(2), offset), operands);
}

void PtxMachine::storeGlobal(Value address, int64_t bits, ValueRange words, Value wanted) {
  store("global", address, bits, words, wanted);
}
void PtxMachine::storeShared(Value address, int64_t bits, ValueRange words, Value wanted) {
  store("shared", address, bits, words, wanted);
}

void PtxMachine::updateGlobal(BinaryKind kind, Value address, Value operand, Value wanted) {
  if (kind == BinaryKind::Max || kind == BinaryKind::Min) {
    execute(textOfAtomicExtreme(stringifyBinaryKind(kind), operand.getType()), {wanted, address, operand});
    return;
  }
  if (operand.getType().isBF16() && !chip.addsBf16) {
    execute(kAddBf16BySwapping, {wanted, address, Number(b, operand).bits()});
    return;
  }
  if (Type element = operand.getType(); element.isF16() || element.isBF16()) {
    execute(fmt::format("@$0 red.global.add.noftz.{} [$1], $2;", element.isF16() ? "f16" : "bf16"),
            {wanted, address, Number(b, operand).bits()});
    return;
  }
  char type = kind != BinaryKind::Add ? 'b' : operand.getType().isF32() ? 'f' : 'u';
  execute(fmt::format("@$0 red.global.{0}.{1}{2} [$1], $2;", stringifyBinaryKind(kind), type,
                      operand.getType().getIntOrFloatBitWidth()),
          {wanted, address, operand});
}

void PtxMachine::addGlobal(Value address, ValueRange elements, Value wanted) {
  if (elements.size() == 1 || !chip.addsVectors)
    return Machine::addGlobal(address, elements, wanted);
  entry.ptxVersion = std::max(entry.ptxVersion, 81);
  SmallVector<Value> operands{wanted, address};
  llvm::append_range(operands, elements);
  execute(fmt::format("@$0 red.global.add.v{}.f32 [$1], {};", elements.size(), operandList(2, std::ssize(elements))),
          operands);
}

Value PtxMachine::fetchAndAdd(Value address, Value operand, Value wanted) {
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(operand.getType()));
  return execute(fmt::format("@$1 atom.global.add.{}32 $0, [$2], $3;", operand.getType().isF32() ? 'f' : 'u'),
                 {zero, wanted, address, operand}, operand.getType(), /*tied=*/1)[0];
}

Words PtxMachine::loadShared(Value address, int64_t bits) {
  Transfer transfer(b, bits);
  std::string offset = takeOffset(address);
  return execute(fmt::format("ld.shared.{0} {1}, [${2}{3}];", transfer.suffix, transfer.registers(0),
                             transfer.types.size(), offset),
                 address, transfer.types);
}

Words PtxMachine::loadSharedIf(Value address, int64_t bits, Value wanted) {
  Transfer transfer(b, bits);
  size_t count = transfer.types.size();
  SmallVector<Value> operands(count, arith::ConstantIntOp::create(b, transfer.types[0], 0));
  std::string offset = takeOffset(address);
  operands.append({wanted, address});
  return execute(fmt::format("@${0} ld.shared.{1} {2}, [${3}{4}];", count, transfer.suffix, transfer.registers(0),
                             count + 1, offset),
                 operands, transfer.types, count);
}

Words PtxMachine::loadMatrices(Value address, bool transposes) {
  std::string offset = takeOffset(address);
  return execute(fmt::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {}, [$4{}];", transposes ? ".trans" : "",
                             operandList(0, 4), offset),
                 address, SmallVector<Type>(4, b.getI32Type()));
}

Number PtxMachine::scratch(int64_t bytes) {
  entry.scratchBytes = std::max(entry.scratchBytes, (groups - 1) * scratchLimit + bytes);
  if (entry.storesByTma)
    awaitStoresRead(0);
  return groups == 1 ? sharedAt(entry.block.scratchOffset)
                     : sharedAt(entry.block.scratchOffset) + group() * scratchLimit;
}

void PtxMachine::doneWithScratch() {
  // A warp stages its TMA stores there without asking the others.
  if (entry.storesByTma)
    barrier();
}

Number PtxMachine::firstRowOfWarp() {
  return chip.hasTensorMemory() ? (warp() & 3) * 32 + (warp() >> 2) * 16 : warp() * 16;
}

} // namespace tilec::ptx
