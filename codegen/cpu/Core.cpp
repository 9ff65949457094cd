#include "codegen/cpu/Core.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/common/TensorAddress.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tilec::cpu {
namespace {

Type vectorOf(Type type, int64_t lanes) { return lanes == 1 ? type : VectorType::get(lanes, type); }

} // namespace

Type heldTypeOf(Type element) {
  return storageBits(element) == 16 ? IntegerType::get(element.getContext(), 16) : registerTypeOf(element);
}

int64_t lastLongAxis(ArrayRef<int64_t> shape) {
  int64_t axis = std::ssize(shape) - 1;
  while (axis >= 0 && shape[axis] == 1)
    --axis;
  return axis;
}

Core::Core(ModuleOp module, LaunchOp launch, StringRef name, const VectorUnit &unit)
    : b(ImplicitLocOpBuilder::atBlockEnd(launch.getLoc(), module.getBody())), unit(unit), prologue(b) {
  auto pointer = b.getType<LLVM::LLVMPointerType>();
  auto function = LLVM::LLVMFuncOp::create(
      b, name, LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), {pointer, b.getI64Type(), pointer}));
  function.setNoUnwind(true);
  function.setArgAttr(2, LLVM::LLVMDialect::getNoAliasAttrName(), b.getUnitAttr());
  b.setInsertionPointToStart(function.addEntryBlock(b));
  frame = function.getArgument(0);
  define(launch.getBody()->getArgument(0), function.getArgument(1));
  scratch = function.getArgument(2);

  prologue.setInsertionPoint(LLVM::ZeroOp::create(b, pointer)); // Only a marker.
  b.setInsertionPoint(LLVM::ReturnOp::create(b, ValueRange()));
}

Number Core::constant(int64_t value) {
  Value &known = emittedConstants[value];
  if (!known)
    known = Number::index(prologue, value);
  return {b, known};
}

SmallVector<Value> Core::constants(ArrayRef<int64_t> values) {
  return llvm::map_to_vector(values, [&](int64_t value) { return constant(value).get(); });
}

Value Core::hidden(TypedAttr vector) {
  Value &known = hiddenConstants[vector];
  if (!known)
    known =
        LLVM::InlineAsmOp::create(prologue, vector.getType(), ValueRange(arith::ConstantOp::create(prologue, vector)),
                                  "", "=x,0", false, false, LLVM::TailCallKind::None, nullptr, nullptr)
            .getRes();
  return known;
}

Value Core::slot(int index) {
  Value &known = slots[index];
  if (!known) {
    Type i64 = b.getI64Type();
    known = LLVM::LoadOp::create(prologue, i64,
                                 LLVM::GEPOp::create(prologue, frame.getType(), i64, frame, LLVM::GEPArg(index)));
  }
  return known;
}

Number Core::scalar(Value original) {
  if (!scalars.contains(original))
    emitScalarOp(prologue, original.getDefiningOp());
  return {b, scalars.lookup(original)};
}

void Core::emitScalarOp(ImplicitLocOpBuilder &builder, Operation *op) {
  SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), [&](Value old) { return scalar(old).get(); });
  if (isa<SizeOp, ScalarOp>(op)) {
    Number bits(builder, slot(slotOf(op)));
    define(op->getResult(0), op->getResult(0).getType().isF32() ? bits.resize(32).asF32() : bits);
  } else if (isa<DivideOp, GuardOp>(op)) {
    define(op->getResult(0), emitIndexOp(builder, op, operands[0], operands[1]));
  } else {
    builder.clone(*op, scalars);
  }
}

SmallVector<Value> Core::loop(Value begin, Value end, int64_t step, ValueRange carried,
                              function_ref<SmallVector<Value>(Number, ValueRange)> body) {
  std::optional<int64_t> first = getConstantIntValue(begin), limit = getConstantIntValue(end);
  if (first && limit && *limit <= static_cast<__int128>(*first) + step)
    return *limit <= *first ? SmallVector<Value>(carried) : body({b, begin}, carried);
  auto op = scf::ForOp::create(b, begin, end, constant(step), carried, [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(op.getBody());
  scf::YieldOp::create(b, body({b, op.getInductionVar()}, op.getRegionIterArgs()));
  return op.getResults();
}

void Core::loop(Value begin, Value end, int64_t step, function_ref<void(Number)> body) {
  loop(begin, end, step, {}, [&](Number position, ValueRange) {
    body(position);
    return SmallVector<Value>();
  });
}

void Core::sweep(ValueRange ends, int64_t laneAxis, int64_t lanes, function_ref<void(const Point &)> body) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(ends.size()));
  if (laneAxis >= 0)
    std::rotate(order.begin() + laneAxis, order.begin() + laneAxis + 1, order.end());
  Point point{SmallVector<Value, kMaxTileRank>(ends.size()), laneAxis, lanes};
  std::function<void(ArrayRef<int64_t>)> nest = [&](ArrayRef<int64_t> axes) {
    if (axes.empty())
      return body(point);
    loop(constant(0), ends[axes.front()], axes.front() == laneAxis ? lanes : 1, [&](Number position) {
      point.at[axes.front()] = position;
      nest(axes.drop_front());
    });
  };
  nest(order);
}

Point Core::memberOf(const Point &first, int64_t lanes, int64_t member, int64_t count) {
  Value start = first.at[first.laneAxis];
  Point point{first.at, first.laneAxis, lanes, count % kGroupVectors == 0 ? start : Value(), member};
  point.at[first.laneAxis] = Number(b, start) + member * lanes;
  return point;
}

Value Core::branch(Value condition, function_ref<Value()> then, function_ref<Value()> otherwise) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? then() : otherwise ? otherwise() : Value();
  auto fill = [&](function_ref<Value()> arm) {
    return [this, arm](OpBuilder &builder, Location) {
      OpBuilder::InsertionGuard guard(b);
      b.restoreInsertionPoint(builder.saveInsertionPoint());
      Value result = arm ? arm() : Value();
      scf::YieldOp::create(b, result ? ValueRange(result) : ValueRange());
    };
  };
  auto op = scf::IfOp::create(b, condition, fill(then), fill(otherwise));
  return op.getNumResults() ? op.getResult(0) : Value();
}

int64_t Core::lanesAlong(ArrayRef<int64_t> shape, int64_t axis) const {
  return axis < 0 ? 1 : std::min<int64_t>(unit.lanes, llvm::PowerOf2Ceil(shape[axis]));
}

Value Core::spread(Value value, int64_t lanes) {
  if (lanes == 1 || isa<VectorType>(value.getType()))
    return value;
  return b.createOrFold<vector::BroadcastOp>(VectorType::get(lanes, value.getType()), value);
}

Value Core::zeros(Type type, int64_t lanes) {
  return arith::ConstantOp::create(b, b.getZeroAttr(vectorOf(type, lanes)));
}

Number Core::laneNumbers(int64_t lanes) {
  if (lanes == 1)
    return {b, zeros(b.getI32Type(), 1)};
  return {b, arith::ConstantOp::create(b, b.getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(lanes))))};
}

Number Core::lanesBelow(Number count, int64_t lanes) {
  return laneNumbers(lanes) < count.atLeast(0).atMost(lanes).resize(32);
}

Value Core::advance(Value pointer, Type type, Value elements) {
  return LLVM::GEPOp::create(b, pointer.getType(), type, pointer, ValueRange(elements));
}

Type Core::memoryTypeOf(Type element) {
  return element.isInteger(1) ? IntegerType::get(element.getContext(), 8) : heldTypeOf(element);
}

Value Core::fromMemory(Value value, Type element) {
  return element.isInteger(1) ? Number(b, value).differs(0).get() : value;
}

Value Core::toMemory(Value value) {
  return getElementTypeOrSelf(value).isInteger(1) ? Number(b, value).resize(8, false).get() : value;
}

Value Core::load(Value pointer, Type element, int64_t lanes) {
  return fromMemory(LLVM::LoadOp::create(b, vectorOf(memoryTypeOf(element), lanes), pointer, /*alignment=*/1), element);
}

Value Core::table(const Twine &name, function_ref<std::string()> contents) {
  auto module = frame.getParentRegion()->getParentOfType<ModuleOp>();
  auto global = module.lookupSymbol<LLVM::GlobalOp>(name.str());
  if (!global) {
    std::string bytes = contents();
    auto top = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), module.getBody());
    global = LLVM::GlobalOp::create(top, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()), /*isConstant=*/true,
                                    LLVM::Linkage::Private, name.str(), b.getStringAttr(bytes), kCacheLine);
  }
  return LLVM::AddressOfOp::create(b, global);
}

void Core::store(Value value, Value pointer) { LLVM::StoreOp::create(b, toMemory(value), pointer, /*alignment=*/1); }

Buffer Core::allocate(Type element, ArrayRef<int64_t> shape, int64_t minorAxis) {
  Buffer buffer{scratchTop, element, {shape.begin(), shape.end()}, {}, minorAxis};
  if (minorAxis < 0 || shape[minorAxis] == 1)
    buffer.minorAxis = lastLongAxis(shape);
  int64_t bytes = memoryTypeOf(element).getIntOrFloatBitWidth() / 8, count = 1;
  if (buffer.minorAxis >= 0)
    count = llvm::alignTo(shape[buffer.minorAxis], lanesAlong(shape, buffer.minorAxis));
  // Rows a large power of two apart would all fall in a few sets of the cache.
  if (count * bytes % (4 * kCacheLine) == 0)
    count += kCacheLine / bytes;
  buffer.strides.assign(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis)
    if (axis != buffer.minorAxis)
      buffer.strides[axis] = std::exchange(count, count * shape[axis]);
  scratchTop += llvm::alignTo(count * bytes, kCacheLine);
  scratchPeak = std::max(scratchPeak, scratchTop);
  return buffer;
}

Value Core::addressOf(const Buffer &buffer, ValueRange at) {
  Type type = memoryTypeOf(buffer.element);
  Value pointer = advance(scratch, b.getI8Type(), constant(buffer.start));
  for (auto [position, stride] : llvm::zip_equal(at, buffer.strides))
    if (!isZeroInteger(position))
      pointer = advance(pointer, type, Number(b, position) * constant(stride));
  return pointer;
}

Value Core::read(const Buffer &buffer, const Point &point) {
  return load(addressOf(buffer, point.at), buffer.element, point.lanes);
}

void Core::write(Value value, const Buffer &buffer, const Point &point) {
  store(spread(value, point.lanes), addressOf(buffer, point.at));
}

} // namespace tilec::cpu
