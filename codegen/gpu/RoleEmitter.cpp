#include "codegen/gpu/RoleEmitter.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/gpu/AlignedRuns.h"
#include "codegen/gpu/Exchange.h"
#include "codegen/gpu/Scan.h"
#include "codegen/gpu/SortRuns.h"
#include "codegen/gpu/UniformDivision.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <map>

namespace tilec {
namespace {

Value emitRead(Machine &machine, ReadOp op, IRMapping &scalars, bool readOnly) {
  ImplicitLocOpBuilder &b = machine.b;
  auto readSlot = [&](int slot) { return machine.readSlot(slot); };
  TensorAddress tensor(op.getSource());
  auto coordinates = llvm::map_to_vector(op.getIndices(), [&](Value index) { return scalars.lookup(index); });
  Number inside = machine.boolean(true);
  for (auto [coordinate, size] : llvm::zip(coordinates, tensor.sizes()))
    inside = inside & (Number(b, coordinate) >= 0) & (Number(b, coordinate) < emitExpr(b, size, readSlot));
  Type element = elementOf(op.getSource());
  Value loaded = loadElements(machine, tensor.emitBase(readSlot),
                              Number(b, tensor.emitOffset(b, coordinates, readSlot)), element, 1, inside, readOnly)[0];
  return emitCast(b, loaded, element, b.getI64Type());
}

Fragment pick(const Fragment &fragment, const std::vector<int64_t> &numbers) {
  return llvm::map_to_vector<6>(numbers, [&](int64_t number) { return fragment[number]; });
}

/// Whether the signs and the zero that a division must allow for provably cannot occur.
bool isNatural(DivideOp op) {
  return op.getKind() != Division::Ceil && provablyAtMost(1, op.getRhs()) && provablyAtMost(0, op.getLhs());
}

bool followsMultiply(MaskOp op) {
  llvm::SetVector<Operation *> sources;
  sources.insert(op);
  for (size_t i = 0; i < sources.size(); ++i)
    for (Value operand : llvm::make_filter_range(sources[i]->getOperands(), isTile))
      if (Operation *source = operand.getDefiningOp(); source && source->getBlock() == op->getBlock())
        sources.insert(source);
  return llvm::any_of(sources, llvm::IsaPred<StartMultiplyOp>);
}

bool emitNativeDivision(Machine &machine, Operation *op, IRMapping &scalars) {
  auto divide = dyn_cast<DivideOp>(op);
  Value result = divide ? machine.nativeDivision(divide, {machine.b, scalars.lookup(divide.getLhs())},
                                                 {machine.b, scalars.lookup(divide.getRhs())})
                        : Value();
  if (result)
    scalars.map(divide.getResult(), result);
  return result != nullptr;
}

/// The product that an op is marked to fuse, unless something has come between the two; or null.
BinaryOp fusedProductOf(BinaryOp op) {
  auto number = op->getAttrOfType<IntegerAttr>(kFusesAttr);
  auto product = number ? op->getOperand(number.getInt()).getDefiningOp<BinaryOp>() : nullptr;
  return product && product.getKind() == BinaryKind::Mul && elementOf(op).isF32() ? product : nullptr;
}

/// For a load of block scales that a loop carries, the first register that has the same scale as each; or nothing.
/// LLVM cannot tell that such registers stay equal, and would decode a scale again for every element.
std::vector<int64_t> firstOfEachRepeat(BlockArgument carried, scf::ForOp loop, int64_t threads) {
  auto first = loop.getTiedLoopInit(carried)->get().getDefiningOp<LoadOp>();
  auto next = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp<LoadOp>();
  if (!first || !next || first.getRepeats().empty() || first.getRepeats() != next.getRepeats() || first.getIndices() ||
      next.getIndices())
    return {};
  Layout layout = layoutOf(carried);
  // A thread's own offset must not carry some of those registers into the next block.
  for (auto [axis, repeats] : llvm::enumerate(first.getRepeats())) {
    int64_t ofThread = 0, ofRegister = 0;
    for (int64_t thread = 0; thread < threads; ++thread)
      ofThread = std::max(ofThread, layout.ofThread(thread)[axis] % repeats);
    for (int64_t number = 0; number < layout.registerCount(); ++number)
      ofRegister = std::max(ofRegister, layout.ofRegister(number)[axis] % repeats);
    if (ofThread + ofRegister >= repeats)
      return {};
  }
  std::map<Layout::Point, int64_t> byBlock;
  std::vector<int64_t> firsts;
  for (int64_t number = 0; number < layout.registerCount(); ++number) {
    Layout::Point block = layout.ofRegister(number);
    for (auto [position, repeats] : llvm::zip(block, first.getRepeats()))
      position /= repeats;
    firsts.push_back(byBlock.try_emplace(block, number).first->second);
  }
  return firsts;
}

} // namespace

bool emitScalarOp(Machine &machine, Operation *op, IRMapping &scalars, bool readOnly) {
  ImplicitLocOpBuilder &b = machine.b;
  if (emitNativeDivision(machine, op, scalars))
    return true;
  Value result;
  if (isa<arith::ArithDialect>(op->getDialect())) {
    result = b.clone(*op, scalars)->getResult(0);
  } else if (auto divide = dyn_cast<DivideOp>(op); divide && isNatural(divide)) {
    Number lhs(b, scalars.lookup(divide.getLhs())), rhs(b, scalars.lookup(divide.getRhs()));
    result = divide.getKind() == Division::Remainder ? lhs.apply<arith::RemUIOp>(rhs) : lhs.apply<arith::DivUIOp>(rhs);
  } else if (isa<DivideOp, GuardOp>(op)) {
    result = emitIndexOp(b, op, scalars.lookup(op->getOperand(0)), scalars.lookup(op->getOperand(1)));
  } else if (auto read = dyn_cast<ReadOp>(op)) {
    result = emitRead(machine, read, scalars, readOnly);
  } else if (isa<SizeOp, ScalarOp>(op)) {
    Number slot(b, machine.readSlot(slotOf(op)));
    result = op->getResult(0).getType().isF32() ? slot.resize(32).asF32() : slot;
  } else {
    return false;
  }
  scalars.map(op->getResult(0), result);
  return true;
}

RoleEmitter::RoleEmitter(Machine &machine, RoleOp role, IRMapping scalars)
    : machine(machine), b(machine.b), role(role), scalars(std::move(scalars)),
      written(Footprint(role->getParentOfType<KernelOp>()).writes) {}

void RoleEmitter::emitBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    b.setLoc(op.getLoc());
    startOp(&op);
    if (emitNativeDivision(machine, &op, scalars) || (narrowIndices && narrowIndices->emit(b, &op, scalars)))
      continue;
    auto read = dyn_cast<ReadOp>(op);
    if (emitScalarOp(machine, &op, scalars, read && isReadOnly(read.getSource())) || emitTargetOp(&op))
      continue;
    if (isa<scf::ForOp, scf::IfOp>(op))
      emitControl(&op);
    else if (isa<BarrierOp>(op))
      machine.barrier();
    else if (auto store = dyn_cast<StoreOp>(op))
      emitStore(store);
    else if (auto scan = dyn_cast<ScanOp>(op))
      for (auto [result, fragment] :
           llvm::zip(op.getResults(), emitScan(machine, scan, [&](Value tile) { return fragmentOf(tile); })))
        define(result, fragment);
    else
      define(op.getResult(0), compute(&op));
  }
}

void RoleEmitter::emitStore(StoreOp op) {
  Access access(op);
  Layout layout = layoutOf(op.getSource());
  Fragment fragment = fragmentOf(op.getSource());
  Type element = elementOf(op.getSource());
  if (op.getBefore())
    return define(op.getBefore(), threadAccess(access, layout, /*isStore=*/true).fetchAndAdd(fragment));
  if (op.getCombiner() != ReduceKind::Sum)
    return threadAccess(access, layout, /*isStore=*/true).keepExtremes(fragment);
  // An accumulator has pairs, with which a warp would touch many lines for few bytes, or make many atomics.
  if (int64_t run = vectorRunOf(access, /*wholeRuns=*/true);
      run > 1 && comesFromProduct(op.getSource()) && (op.getAdd() ? element.isF32() : storageBits(element) < 32))
    lengthenRuns(machine, element, access.tileAxisOf(TensorAddress(access.tensor).contiguousAxis()), run, layout,
                 fragment);
  threadAccess(access, layout, /*isStore=*/true).store(fragment, op.getAdd());
}

void RoleEmitter::emitControl(Operation *op) {
  // A token is only for the compiler, so nothing carries it. A buffer is its address.
  auto typesOf = [](Value value) {
    return isTile(value) ? SmallVector<Type>(layoutOf(value).registerCount(), registerTypeOf(elementOf(value)))
           : isa<BufferType>(value.getType()) ? SmallVector<Type>{IntegerType::get(value.getContext(), 32)}
                                              : SmallVector<Type>(!isa<TokenType>(value.getType()), value.getType());
  };
  auto flatten = [&](ValueRange values) {
    Fragment flat;
    for (Value value : values)
      if (!isa<TokenType>(value.getType()))
        flat.append(isTile(value) ? fragmentOf(value) : Fragment{scalar(value)});
    return flat;
  };
  auto bind = [&](ValueRange values, ValueRange flat) {
    for (Value value : values) {
      size_t count = typesOf(value).size();
      if (isTile(value))
        define(value, flat.take_front(count));
      else if (count)
        scalars.map(value, flat.front());
      flat = flat.drop_front(count);
    }
  };

  SmallVector<Type> types;
  for (Value result : op->getResults())
    types.append(typesOf(result));
  auto loop = dyn_cast<scf::ForOp>(op);
  Operation *copy;
  bool isNarrow = loop && narrowIndices && narrowIndices->fits(loop);
  auto bound = [&](Value index) { return scalar(index).resize(isNarrow ? 32 : 64); };
  if (loop)
    copy = scf::ForOp::create(b, bound(loop.getLowerBound()), bound(loop.getUpperBound()), bound(loop.getStep()),
                              flatten(loop.getInitArgs()), [](OpBuilder &, Location, Value, ValueRange) {});
  else
    copy = scf::IfOp::create(b, types, scalar(op->getOperand(0)), true, !op->getRegion(1).empty());
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
    if (from.empty())
      continue;
    b.setInsertionPointToEnd(&to.front());
    if (loop) {
      scalars.map(loop.getInductionVar(), Number(b, to.getArgument(0)).resize(64).get());
      bind(loop.getRegionIterArgs(), to.getArguments().drop_front());
      for (BlockArgument carried : loop.getRegionIterArgs())
        if (std::vector<int64_t> firsts = firstOfEachRepeat(carried, loop, machine.threads); !firsts.empty())
          define(carried, pick(fragmentOf(carried), firsts));
      startIteration(loop);
    }
    emitBlock(from.front());
    scf::YieldOp::create(b, flatten(from.front().getTerminator()->getOperands()));
  }
  b.setInsertionPointAfter(copy);
  bind(op->getResults(), copy->getResults());
}

Fragment RoleEmitter::broadcastOf(Value tile, const Layout &layout) const {
  Layout own = layoutOf(tile);
  return own == layout ? fragmentOf(tile) : pick(fragmentOf(tile), layout.registersIn(own, shapeOf(tile)));
}

ThreadAccess RoleEmitter::threadAccess(const Access &access, const Layout &layout, bool isStore,
                                       ArrayRef<Number> shift) {
  return {machine,
          access,
          [&](Value value) { return scalars.lookup(value); },
          layout,
          access.indices ? broadcastOf(access.indices, layout) : Fragment(),
          isStore,
          shift};
}

Fragment RoleEmitter::compute(Operation *op) {
  Layout layout = layoutOf(op->getResult(0));
  if (auto full = dyn_cast<FullOp>(op))
    return Fragment(layout.registerCount(), emitConstant(b, full.getValue()));
  if (auto splat = dyn_cast<SplatOp>(op))
    return Fragment(layout.registerCount(), scalar(splat.getValue()));
  if (auto load = dyn_cast<LoadOp>(op))
    return threadAccess(Access(load), layout, /*isStore=*/false).load(isReadOnly(load.getTensor()));
  if (auto mask = dyn_cast<MaskOp>(op))
    return computeMask(mask, layout);
  if (isa<TransposeOp, ReshapeOp>(op))
    return fragmentOf(op->getOperand(0));
  if (auto slice = dyn_cast<SliceOp>(op))
    return pick(fragmentOf(slice.getSource()),
                layout.registersIn(layoutOf(slice.getSource()), shapeOf(slice.getSource()), slice.getOffsets()));
  if (isa<JoinOp>(op)) {
    Fragment all;
    for (Value part : op->getOperands())
      all.append(fragmentOf(part));
    return all;
  }
  if (auto convert = dyn_cast<ConvertLayoutOp>(op))
    return convertLayout(machine, convert.getType(), fragmentOf(convert.getSource()), layoutOf(convert.getSource()),
                         layout);
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return emitReduction(machine, reduce, fragmentOf(reduce.getSource()), layoutOf(reduce.getSource()));
  if (auto sort = dyn_cast<SortRunsOp>(op))
    return emitSortRuns(machine, sort, fragmentOf(sort.getSource()));
  if (auto iota = dyn_cast<IotaOp>(op)) {
    Number origin = threadCoordinates(machine, layout)[iota.getAxis()].resize(64, false);
    Fragment positions;
    for (int64_t number = 0; number < layout.registerCount(); ++number)
      positions.push_back(origin + layout.ofRegister(number)[iota.getAxis()]);
    return positions;
  }
  if (auto triangle = dyn_cast<TriangleOp>(op))
    return computeTriangle(triangle, layout);
  if (auto sum = dyn_cast<BinaryOp>(op))
    if (BinaryOp product = fusedProductOf(sum))
      return computeMultiplyAdd(sum, product, layout);
  return computePointwise(op, layout);
}

Fragment RoleEmitter::computeMultiplyAdd(BinaryOp sum, BinaryOp product, const Layout &layout) {
  bool isFirst = sum.getLhs() == product, subtracts = sum.getKind() == BinaryKind::Sub;
  auto negatedIf = [&](bool condition, Value value) { return condition ? -Number(b, value) : Number(b, value); };
  Fragment result = broadcastOf(isFirst ? sum.getRhs() : sum.getLhs(), layout);
  for (auto [addend, left, right] :
       llvm::zip(result, broadcastOf(product.getLhs(), layout), broadcastOf(product.getRhs(), layout)))
    addend = negatedIf(subtracts && !isFirst, left).fma(right, negatedIf(subtracts && isFirst, addend));
  return result;
}

Fragment RoleEmitter::computeTriangle(TriangleOp op, const Layout &layout) {
  constexpr int64_t far = 1 << 30; // Beyond what the positions in a hardware tile can add up to.
  Number margin = scalar(op.getOffset()).atMost(far).atLeast(-far).resize(32);
  for (auto [origin, slope] : llvm::zip(threadCoordinates(machine, layout), op.getSlopes()))
    margin = margin + origin * slope;
  Fragment result;
  for (int64_t number = 0; number < layout.registerCount(); ++number) {
    int64_t rise = 0;
    for (auto [axis, slope] : llvm::enumerate(op.getSlopes()))
      rise += slope * layout.ofRegister(number)[axis];
    result.push_back(margin >= -rise);
  }
  return result;
}

Fragment RoleEmitter::computePointwise(Operation *op, const Layout &layout) {
  auto operands =
      llvm::map_to_vector<3>(op->getOperands(), [&](Value operand) { return broadcastOf(operand, layout); });
  Fragment result = machine.nativePointwise(op, operands);
  if (auto binary = dyn_cast<BinaryOp>(op); binary && result.empty())
    result = emitUniformDivision(b, binary, operands[0], operands[1], machine.hasF64());
  if (auto binary = dyn_cast<BinaryOp>(op); binary && result.empty())
    result = emitOnAlignedRuns(b, binary, operands[0], operands[1]);
  // Broadcasts and block scales put one value in many registers.
  std::map<SmallVector<void *, 3>, Value> computed;
  while (std::ssize(result) < layout.registerCount()) {
    auto elements = llvm::map_to_vector<3>(operands, [&](const Fragment &each) { return each[result.size()]; });
    Value &value = computed[llvm::map_to_vector<3>(elements, [](Value each) { return each.getAsOpaquePointer(); })];
    if (!value && narrowIndices)
      value = narrowIndices->emitElement(b, op, elements);
    value = value ? value : emitPointwise(b, op, elements);
    result.push_back(value);
  }
  return result;
}

Fragment RoleEmitter::computeMask(MaskOp op, const Layout &layout) {
  Fragment source = fragmentOf(op.getSource());
  Number whole = machine.boolean(true);
  SmallVector<std::pair<size_t, Number>> firsts, limits;
  for (auto [axis, start, extent, origin] :
       llvm::enumerate(op.getStartsByAxis(), op.getExtents(), threadCoordinates(machine, layout))) {
    int64_t size = shapeOf(op)[axis];
    if (start) {
      whole = whole & (scalar(start) <= 0);
      firsts.emplace_back(axis, scalar(start).atLeast(0).atMost(size).resize(32) - origin);
    }
    if (getConstantIntValue(extent).value_or(0) >= size)
      continue;
    whole = whole & (scalar(extent) >= size);
    limits.emplace_back(axis, scalar(extent).atLeast(0).atMost(size).resize(32) - origin);
  }
  auto replace = [&](Fragment result, Value filler) {
    for (auto [number, element] : llvm::enumerate(result)) {
      for (auto [axis, first] : firsts)
        element = Number(b, element).unless(first > layout.ofRegister(number)[axis], filler);
      for (auto [axis, limit] : limits)
        element = Number(b, element).unless(limit <= layout.ofRegister(number)[axis], filler);
    }
    return result;
  };
  Type element = elementOf(op);
  bool paired = storageBits(element) == 16 && source.size() % 2 == 0;
  auto cut = [&] {
    if (!paired || !isZero(op.getValue()))
      return replace(source, emitConstant(b, op.getValue()));
    // Apart, each of a pair would take a whole register.
    Fragment keeps = replace(Fragment(source.size(), machine.i32(0xFFFF)), machine.i32(0));
    Words words = pack(b, source, element);
    for (auto [number, word] : llvm::enumerate(words))
      word = Number(b, word) & (Number(b, keeps[2 * number]) | Number(b, keeps[2 * number + 1]) << 16);
    return unpack(b, words, element, std::ssize(source));
  };
  // A loop of chained multiplies has been split, so its masks are left only where they cut, and a branch would only
  // cost registers.
  if (source.size() < 16 || followsMultiply(op))
    return cut();
  // Nearly every tile is whole, and all the threads agree on that.
  // Pairs of 16 bits cross the branch as words, so that they stay packed.
  auto carry = [&](const Fragment &fragment) { return paired ? Fragment(pack(b, fragment, element)) : fragment; };
  Fragment uncut = carry(source);
  auto branch = scf::IfOp::create(b, ValueRange(uncut).getTypes(), whole, true, true);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, uncut);
  b.setInsertionPointToEnd(branch.elseBlock());
  if (paired)
    source = unpack(b, uncut, element, std::ssize(source));
  scf::YieldOp::create(b, carry(cut()));
  b.setInsertionPointAfter(branch);
  return paired ? unpack(b, branch.getResults(), element, std::ssize(source)) : Fragment(branch.getResults());
}

} // namespace tilec
