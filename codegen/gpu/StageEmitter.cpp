#include "codegen/gpu/StageEmitter.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/gpu/Exchange.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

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

/// Whether the signs and the zero that a division must allow for provably cannot occur.
bool isNatural(DivideOp op) {
  return op.getKind() != Division::Ceil && provablyAtMost(1, op.getRhs()) && provablyAtMost(0, op.getLhs());
}

} // namespace

bool emitScalarOp(Machine &machine, Operation *op, IRMapping &scalars, bool readOnly) {
  ImplicitLocOpBuilder &b = machine.b;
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

StageEmitter::StageEmitter(Machine &machine, StageOp stage, IRMapping scalars)
    : machine(machine), b(machine.b), stage(stage), scalars(std::move(scalars)), layouts(machine, stage),
      written(Footprint(stage->getParentOfType<KernelOp>()).writes) {}

void StageEmitter::run() {
  emitBlock(*stage.getBody());
  for (Operation *marker : markers)
    marker->erase();
}

void StageEmitter::mark(Value tile) {
  markers.push_back(UnrealizedConversionCastOp::create(b, b.getI1Type(), ValueRange()));
  tiles[tile.getAsOpaquePointer()] = {markers.back()};
}

void StageEmitter::define(Value tile, const Layout &layout, Fragment fragment) {
  mark(tile);
  TileState &state = tiles[tile.getAsOpaquePointer()];
  state.fixed = layout;
  state.fragments[layout] = std::move(fragment);
}

void StageEmitter::emitBlock(Block &block) {
  for (Operation &op : block) {
    b.setLoc(op.getLoc());
    auto read = dyn_cast<ReadOp>(op);
    if (isa<scf::YieldOp>(op) || emitScalarOp(machine, &op, scalars, read && isReadOnly(read.getSource())))
      continue;
    if (isa<scf::ForOp, scf::IfOp>(op)) {
      emitControl(&op);
    } else if (auto reduce = dyn_cast<ReduceOp>(op)) {
      Layout layout = layouts.naturalLayoutOf(reduce.getSource());
      define(reduce, layout.collapsedTo(shapeOf(reduce)),
             emitReduction(machine, reduce, get(reduce.getSource(), layout), layout));
    } else if (op.getNumResults() == 1 && isTile(op.getResult(0)) && !isa<MultiplyOp, CollectOp>(op)) {
      mark(op.getResult(0));
    } else if (isa<BarrierOp>(op)) {
      machine.barrier();
    } else if (!emitTargetOp(&op)) {
      emitStore(cast<StoreOp>(op));
    }
  }
}

void StageEmitter::emitStore(StoreOp op) {
  Layout layout = layoutOf(op);
  threadAccess(Access(op), layout, /*isStore=*/true).store(get(op.getSource(), layout), op.getAdd());
}

Layout StageEmitter::layoutOf(StoreOp op) {
  int64_t fast = Access(op).tileAxisOf(fastAxisOf(op.getTensor()));
  Layout layout = layouts.naturalLayoutOf(op.getSource(), fast);
  // Half a byte takes two atomics to store, which costs more than loads that are not coalesced.
  if (storageBits(elementOf(op.getSource())) == 4 && fast >= 0 && layout.runAlong(fast) == 1 &&
      !layouts.anchoredLayoutOf(op.getSource()))
    return Layout::blocked(shapeOf(op.getSource()), machine.threads, fast, 8);
  return layout;
}

void StageEmitter::emitControl(Operation *op) {
  std::vector<Layout> carried;
  SmallVector<Type> types;
  for (Value result : op->getResults()) {
    carried.push_back(isTile(result) ? layouts.naturalLayoutOf(result) : Layout());
    types.append(carried.back().registerCount(), isTile(result) ? registerTypeOf(elementOf(result)) : result.getType());
  }
  auto flatten = [&](ValueRange values) {
    Fragment flat;
    for (auto [value, layout] : llvm::zip(values, carried))
      flat.append(isTile(value) ? get(value, layout) : Fragment{scalar(value)});
    return flat;
  };
  auto bind = [&](ValueRange values, ValueRange flat) {
    for (auto [value, layout] : llvm::zip(values, carried)) {
      if (isTile(value))
        define(value, layout, flat.take_front(layout.registerCount()));
      else
        scalars.map(value, flat.front());
      flat = flat.drop_front(layout.registerCount());
    }
  };

  auto loop = dyn_cast<scf::ForOp>(op);
  Operation *copy;
  if (loop)
    copy = scf::ForOp::create(b, scalar(loop.getLowerBound()), scalar(loop.getUpperBound()), scalar(loop.getStep()),
                              flatten(loop.getInitArgs()), [](OpBuilder &, Location, Value, ValueRange) {});
  else
    copy = scf::IfOp::create(b, types, scalar(op->getOperand(0)), true, !op->getRegion(1).empty());
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
    if (from.empty())
      continue;
    b.setInsertionPointToEnd(&to.front());
    if (loop) {
      scalars.map(loop.getInductionVar(), to.getArgument(0));
      bind(loop.getRegionIterArgs(), to.getArguments().drop_front());
    }
    auto body = [&] {
      emitBlock(from.front());
      return flatten(from.front().getTerminator()->getOperands());
    };
    scf::YieldOp::create(b, loop ? emitTrip(loop, to.getArguments().drop_front(), body) : body());
  }
  b.setInsertionPointAfter(copy);
  bind(op->getResults(), copy->getResults());
}

Fragment StageEmitter::get(Value tile, const Layout &layout) {
  TileState &state = tiles.at(tile.getAsOpaquePointer());
  if (auto found = state.fragments.find(layout); found != state.fragments.end())
    return found->second;
  OpBuilder::InsertionGuard guard(b);
  Location user = b.getLoc();
  b.setInsertionPoint(state.marker);
  b.setLoc(tile.getLoc());
  // An anchored tile is converted as late as can be, when it is usually narrowest.
  std::optional<Layout> own = state.fixed ? state.fixed : layouts.anchoredLayoutOf(tile);
  Fragment fragment = own && *own != layout ? convertLayout(machine, tileType(tile), get(tile, *own), *own, layout)
                                            : compute(tile.getDefiningOp(), layout);
  b.setLoc(user);
  return state.fragments[layout] = std::move(fragment);
}

Fragment StageEmitter::getBroadcast(Value tile, const Layout &layout) {
  Layout collapsed = layout.collapsedTo(shapeOf(tile));
  Fragment fragment = get(tile, collapsed);
  if (collapsed == layout)
    return fragment;
  return llvm::map_to_vector<6>(layout.registersIn(collapsed, shapeOf(tile)),
                                [&](int64_t number) { return fragment[number]; });
}

ThreadAccess StageEmitter::threadAccess(const Access &access, const Layout &layout, bool isStore,
                                        ArrayRef<Number> shift) {
  return {machine,
          access,
          [&](Value value) { return scalars.lookup(value); },
          layout,
          access.indices ? getBroadcast(access.indices, layout) : Fragment(),
          isStore,
          shift};
}

Fragment StageEmitter::compute(Operation *op, const Layout &layout) {
  if (auto full = dyn_cast<FullOp>(op))
    return Fragment(layout.registerCount(), emitConstant(b, full.getValue()));
  if (auto splat = dyn_cast<SplatOp>(op))
    return Fragment(layout.registerCount(), scalar(splat.getValue()));
  if (auto load = dyn_cast<LoadOp>(op))
    return threadAccess(Access(load), layout, /*isStore=*/false).load(isReadOnly(load.getTensor()));
  if (auto mask = dyn_cast<MaskOp>(op))
    return computeMask(mask, layout);
  if (isa<TransposeOp, ReshapeOp>(op))
    return get(op->getOperand(0), sourceLayoutOf(op, layout));
  if (auto iota = dyn_cast<IotaOp>(op)) {
    Number origin = threadCoordinates(machine, layout)[iota.getAxis()].resize(64, false);
    Fragment positions;
    for (int64_t number = 0; number < layout.registerCount(); ++number)
      positions.push_back(origin + layout.ofRegister(number)[iota.getAxis()]);
    return positions;
  }
  return computePointwise(op, layout);
}

Fragment StageEmitter::computePointwise(Operation *op, const Layout &layout) {
  auto operands =
      llvm::map_to_vector<3>(op->getOperands(), [&](Value operand) { return getBroadcast(operand, layout); });
  Fragment result = machine.nativePointwise(op, operands);
  // Broadcasts and block scales put one value in many registers.
  std::map<SmallVector<void *, 3>, Value> computed;
  while (std::ssize(result) < layout.registerCount()) {
    auto elements = llvm::map_to_vector<3>(operands, [&](const Fragment &each) { return each[result.size()]; });
    Value &value = computed[llvm::map_to_vector<3>(elements, [](Value each) { return each.getAsOpaquePointer(); })];
    value = value ? value : emitPointwise(b, op, elements);
    result.push_back(value);
  }
  return result;
}

Fragment StageEmitter::computeMask(MaskOp op, const Layout &layout) {
  Fragment source = get(op.getSource(), layout);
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
  auto cut = [&] {
    Value filler = emitConstant(b, op.getValue());
    Fragment result = source;
    for (auto [number, element] : llvm::enumerate(result)) {
      for (auto [axis, first] : firsts)
        element = Number(b, element).unless(first > layout.ofRegister(number)[axis], filler);
      for (auto [axis, limit] : limits)
        element = Number(b, element).unless(limit <= layout.ofRegister(number)[axis], filler);
    }
    return result;
  };
  if (source.size() < 16)
    return cut();
  // Nearly every tile is whole, and all the threads agree on that.
  // Pairs of 16 bits cross the branch as words, so that they stay packed.
  Type element = elementOf(op);
  bool paired = storageBits(element) == 16 && source.size() % 2 == 0;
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
