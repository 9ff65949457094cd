// The loop scheduler.
//
// A multiply becomes a start, which gives a token, and an await. Starts move up and awaits move down, so that whatever
// lies between them runs while the tensor cores do. In a plain matmul nothing needs the result until the loop ends, so
// the await crosses into the next iteration:
//
//     wait slot;  t = start(slot);  await t;  release slot
//  => wait slot;  t = start(slot);  await the t of the iteration before;  release the slot of the iteration before
//
// Waits keep their order, and so do the releases of each ring. The producer fills slots in that same order, so it can
// always fill the one that is being waited for, as long as the consumer does not hold all the others of that ring.
#include "codegen/common/Number.h"
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"
#include "passes/analysis/Instructions.h"

namespace tilec {
namespace {

/// The ring that an operand of a multiply comes through; null if it is in registers or in the role's own buffer.
Value ringOf(Value operand) {
  auto wait = isTile(operand) ? nullptr : BufferPart(operand).whole.getDefiningOp<WaitOp>();
  return wait ? wait.getRing() : Value();
}

/// The ops of its block that an op depends on, itself included.
llvm::SetVector<Operation *> sourcesOf(Operation *op) {
  llvm::SetVector<Operation *> sources;
  sources.insert(op);
  for (size_t i = 0; i < sources.size(); ++i)
    for (Value operand : sources[i]->getOperands())
      if (Operation *source = operand.getDefiningOp(); source && source->getBlock() == op->getBlock())
        sources.insert(source);
  return sources;
}

bool needsNoVectorWork(const llvm::SetVector<Operation *> &sources) {
  return llvm::all_of(llvm::drop_begin(sources), [](Operation *op) {
    return isa<WaitOp, FullOp>(op) || (isPure(op) && !op->getNumRegions() && llvm::none_of(op->getResults(), isTile));
  });
}

bool reads(StartMultiplyOp op, Value ring) { return ringOf(op.getA()) == ring || ringOf(op.getB()) == ring; }

/// Whether no multiply may be running across an op, whatever it reads. The assembler cannot follow one into a branch.
bool needsAllDone(Operation *op) { return op->getNumRegions() || isa<WriteOp, BarrierOp, StoreOp, ArriveOp>(op); }

/// Whether an op needs a result to be ready. A multiply can add to one that is not, if nothing else looks at it.
bool needsReady(Operation *op, Value result) {
  auto start = dyn_cast<StartMultiplyOp>(op);
  return llvm::is_contained(op->getOperands(), result) &&
         !(start && start.getAccumulator() == result && result.hasOneUse());
}

/// Has the ops from the builder's place on take results through an await.
void await(ImplicitLocOpBuilder &b, Value token, ArrayRef<Value> results) {
  Block *block = b.getBlock();
  auto isLater = [&](Operation *user) {
    return !block->findAncestorOpInBlock(*user)->isBeforeInBlock(&*b.getInsertionPoint());
  };
  auto wanted = llvm::filter_to_vector(results, [&](Value result) { return llvm::any_of(result.getUsers(), isLater); });
  auto op = AwaitOp::create(b, ValueRange(wanted).getTypes(), token, wanted);
  for (auto [result, ready] : llvm::zip(wanted, op.getResults()))
    result.replaceAllUsesExcept(ready, op);
}

/// Whether a product is at most scaled before it is reduced. Work on the way to that would be started by the assembler
/// while an earlier multiply still holds its operand's registers, and it serialises the multiplies if those run out.
bool isSoonReduced(AwaitOp await) {
  int64_t steps = 0;
  Operation *op = await->getNextNode();
  for (; op && !isa<ReduceOp>(op); op = op->getNextNode())
    steps += llvm::count_if(op->getResults(), [&](Value result) {
      return await->getNumResults() > 0 && result.getType() == await->getResult(0).getType();
    });
  return op && steps <= 1;
}

/// Whether large tiles that a loop does not carry are live across it.
bool keepsOtherTiles(RoleOp role, scf::ForOp loop) {
  constexpr int64_t fewRegisters = 16;
  int64_t live = 0;
  registerPressure().measure(*role.getBody(), [&](Operation *op, int64_t used) {
    live = op == loop.getBody()->getTerminator() ? used : live;
  });
  return live > llvm::sum_of(llvm::map_range(loop.getResults(), registersOf), fewRegisters);
}

class BlockScheduler {
public:
  BlockScheduler(RoleOp role, Block &block) : role(role), block(&block) {}

  void run() {
    if (isa<scf::ForOp>(block->getParentOp()))
      for (StartMultiplyOp start : llvm::to_vector(block->getOps<StartMultiplyOp>()))
        startEarlier(start);
    spare = spareRegistersAt(role);
    roomForOperands = spareRegistersOf(role) / 2;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block->without_terminator())))
      place(op);
    if (running.empty())
      return;
    if (Operation *place = placeInNextIteration())
      return awaitInNextIteration(place);
    // A role's own block has no terminator to go before.
    Operation *end = block->mightHaveTerminator() ? block->getTerminator() : nullptr;
    auto b = ImplicitLocOpBuilder::atBlockEnd(running.back().getLoc(), block);
    Operation *marker = end ? end : NoTokenOp::create(b);
    awaitUpTo(running.back(), marker);
    if (!end)
      marker->erase();
  }

private:
  /// Moves a multiply whose operands are all in buffers up, over vector work, to follow an earlier one.
  void startEarlier(StartMultiplyOp start) {
    llvm::SetVector<Operation *> sources = sourcesOf(start);
    if (!needsNoVectorWork(sources))
      return;
    // It goes after the last of the multiplies that need no vector work either, so that those keep their order.
    Operation *after = nullptr;
    SmallVector<Value> awaitedRings;
    for (Operation *op = start->getPrevNode(); op && !after && !needsAllDone(op); op = op->getPrevNode()) {
      if (isa<WaitOp>(op) && sources.contains(op))
        awaitedRings.push_back(op->getOperand(0));
      else if (isa<WaitOp>(op) && !awaitedRings.empty())
        return;
      // The slot that this frees would still be held at the wait.
      if (isa<ReleaseOp>(op) && llvm::is_contained(awaitedRings, op->getOperand(0)) &&
          ++slotsCrossed[op->getOperand(0)] >= depthOfRing(op->getOperand(0)))
        return;
      if (isa<StartMultiplyOp>(op) && needsNoVectorWork(sourcesOf(op)))
        after = op;
    }
    if (!after)
      return;
    SmallVector<std::pair<Operation *, Operation *>> moved;
    for (Operation *op = after->getNextNode(), *end = start->getNextNode(); op != end; op = op->getNextNode())
      if (sources.contains(op))
        moved.emplace_back(op, op->getNextNode());
    for (auto [op, next] : llvm::reverse(moved))
      op->moveAfter(after);
    if (spareRegistersOf(role) < 0)
      for (auto [op, next] : llvm::reverse(moved))
        op->moveBefore(next);
  }

  void place(Operation *op) {
    if (auto release = dyn_cast<ReleaseOp>(op)) {
      --held[release.getRing()];
      for (StartMultiplyOp reader : llvm::reverse(running))
        if (reads(reader, release.getRing())) {
          deferred.emplace_back(release, reader);
          return;
        }
    }
    if (auto wait = dyn_cast<WaitOp>(op)) {
      while (deferredOn(wait.getRing()) > 0 &&
             held[wait.getRing()] + deferredOn(wait.getRing()) >= depthOfRing(wait.getRing()))
        awaitUpTo(deferred.front().second, op);
      ++held[wait.getRing()];
    }
    for (StartMultiplyOp start : llvm::reverse(running))
      if (needsAllDone(op) || needsReady(op, start.getResult())) {
        awaitUpTo(start, op);
        break;
      }
    while (!running.empty() && !hasRoomForRunning(op))
      awaitUpTo(running.front(), op);
    if (auto start = dyn_cast<StartMultiplyOp>(op)) {
      running.push_back(start);
      if (running.size() > 1 && overlapsSteps(start))
        awaitUpTo(running.end()[-2], op->getNextNode());
    } else if (isa<FetchOp>(op)) {
      makeRoomForOperand(op);
    }
  }

  /// Whether a multiply is one of a chain of wide pieces that a loop dequantises. Just one is kept running, round the
  /// loop's end too, so the operand of the next can always be computed.
  bool overlapsSteps(StartMultiplyOp start) const {
    return isa<scf::ForOp>(block->getParentOp()) && isTile(start.getA()) && !comesFromProduct(start.getA()) &&
           shapeOf(start.getResult())[1] >= kColumnsToOverlapSteps && start.getAccumulator() &&
           start.getAccumulator().getDefiningOp<StartMultiplyOp>() && start.getResult().hasOneUse() &&
           isa<StartMultiplyOp, scf::YieldOp>(*start.getResult().user_begin());
  }

  /// A left operand in registers holds them until its multiply is awaited. A chain of multiplies into one accumulator
  /// is left to `makeRoomForOperand`.
  bool hasRoomForRunning(Operation *op) const {
    auto start = dyn_cast<StartMultiplyOp>(op);
    if (!start || (start.getAccumulator() && start.getAccumulator().getDefiningOp<StartMultiplyOp>()))
      return true;
    int64_t operands =
        llvm::sum_of(llvm::map_range(running, [](StartMultiplyOp each) { return registersOf(each.getA()); }));
    return operands == 0 || operands <= spare.lookup(op);
  }

  /// One multiply goes on while the next one's operand is computed, and more if the registers allow.
  void makeRoomForOperand(Operation *fetch) {
    int64_t registers = 0;
    for (auto [later, start] : llvm::enumerate(llvm::reverse(running))) {
      registers += registersOf(start.getA());
      if (later > 0 && registers > roomForOperands)
        return awaitUpTo(start, fetch);
    }
  }

  int64_t deferredOn(Value ring) const {
    return llvm::count_if(deferred, [&](auto entry) { return entry.first.getRing() == ring; });
  }

  void awaitUpTo(StartMultiplyOp last, Operation *before) {
    auto *end = std::next(llvm::find(running, last));
    SmallVector<StartMultiplyOp> ended(running.begin(), end);
    running.erase(running.begin(), end);
    ImplicitLocOpBuilder b(last.getLoc(), before);
    await(b, last.getToken(), llvm::map_to_vector(ended, [](StartMultiplyOp op) -> Value { return op.getResult(); }));
    llvm::erase_if(deferred, [&](auto entry) {
      bool isFree = llvm::is_contained(ended, entry.second);
      if (isFree)
        entry.first->moveBefore(before);
      return isFree;
    });
  }

  /// What the loop carries of the results of the multiplies that are still running.
  SmallVector<BlockArgument> carriedResults() {
    SmallVector<BlockArgument> carried;
    for (OpOperand &use : block->getTerminator()->getOpOperands())
      if (llvm::is_contained(running, use.get().getDefiningOp<StartMultiplyOp>()))
        carried.push_back(cast<scf::ForOp>(block->getParentOp()).getRegionIterArg(use.getOperandNumber()));
    return carried;
  }

  /// Whether the next iteration sets no register of a multiply's accumulator before its own first await.
  bool keepsAccumulator(StartMultiplyOp start) const {
    Value first = start.getAccumulator(), last = start.getResult();
    while (auto earlier = first ? first.getDefiningOp<StartMultiplyOp>() : nullptr)
      first = earlier.getAccumulator();
    while (last.hasOneUse() && isa<StartMultiplyOp>(*last.user_begin()))
      last = cast<StartMultiplyOp>(*last.user_begin()).getResult();
    if (!first || first.getParentBlock() != block)
      return !first;
    if (auto carried = dyn_cast<BlockArgument>(first))
      return block->getTerminator()->getOperand(carried.getArgNumber() - 1) == last;
    return llvm::any_of(sourcesOf(first.getDefiningOp()), llvm::IsaPred<AwaitOp>);
  }

  /// The op before which the next iteration would await the multiplies that are still running; or null if it would
  /// have started none of its own by then.
  Operation *placeInNextIteration() {
    // The next iteration must not compute an operand or an accumulator into the registers that are still in use.
    auto mayRunOn = [&](StartMultiplyOp start) {
      Operation *left = isTile(start.getA()) ? start.getA().getDefiningOp() : nullptr;
      return start.getResult().hasOneUse() && !isa<BlockArgument>(start.getA()) && keepsAccumulator(start) &&
             (!left || left->getBlock() != block || overlapsSteps(start) ||
              llvm::any_of(sourcesOf(left), llvm::IsaPred<AwaitOp>));
    };
    if (!isa<scf::ForOp>(block->getParentOp()) || !llvm::all_of(running, mayRunOn))
      return nullptr;
    SmallVector<BlockArgument> carried = carriedResults();
    DenseMap<Value, int64_t> taken;
    Operation *lastStart = nullptr;
    auto isRead = [](Value result) {
      return llvm::any_of(result.getUsers(), [&](Operation *user) { return needsReady(user, result); });
    };
    // The assembler serialises the multiplies if two sums and their operands are still in use when a third multiply
    // starts.
    if (carried.size() > 1 && llvm::any_of(running, [](StartMultiplyOp start) { return isTile(start.getA()); }) &&
        llvm::sum_of(llvm::map_range(carried, registersOf), int64_t{0}) >= kManyCarriedRegisters)
      return nullptr;
    // So it does if a result is read in the next iteration while others are running. That is awaited along with them.
    bool awaitsAll = llvm::any_of(carried, isRead);
    if (awaitsAll && keepsOtherTiles(role, cast<scf::ForOp>(block->getParentOp())))
      return nullptr;
    for (Operation &op : block->without_terminator()) {
      if (awaitsAll && lastStart && isa<AwaitOp>(op))
        return cast<AwaitOp>(op).getToken().getDefiningOp() == lastStart && isSoonReduced(cast<AwaitOp>(op))
                   ? op.getNextNode()
                   : nullptr;
      if (awaitsAll &&
          llvm::any_of(carried, [&](Value result) { return llvm::is_contained(op.getOperands(), result); }))
        return nullptr;
      Value ring = isa<WaitOp, ReleaseOp>(op) ? op.getOperand(0) : Value();
      bool needsSlot =
          ring && deferredOn(ring) > 0 && (isa<ReleaseOp>(op) || deferredOn(ring) + taken[ring]++ >= depthOfRing(ring));
      if (isa<AwaitOp>(op) || needsAllDone(&op) || needsSlot || !hasRoomForRunning(&op))
        break;
      if (isa<StartMultiplyOp>(op))
        lastStart = &op;
      if (lastStart && overlapsSteps(running.back()))
        break;
    }
    return lastStart && !awaitsAll ? lastStart->getNextNode() : nullptr;
  }

  void awaitInNextIteration(Operation *place) {
    auto loop = cast<scf::ForOp>(block->getParentOp());
    // The assembler serialises the multiplies if any path joins between the last of them and the await after the loop.
    requireIteration(loop);
    auto numbers = llvm::map_to_vector(carriedResults(), [](BlockArgument each) { return each.getArgNumber() - 1; });
    ImplicitLocOpBuilder b(running.back().getLoc(), loop);
    IRRewriter rewriter(loop);
    DictionaryAttr attributes = loop->getDiscardableAttrDictionary();
    loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
        rewriter, NoTokenOp::create(b).getToken(), false,
        [&](OpBuilder &, Location, ArrayRef<BlockArgument>) { return SmallVector<Value>{running.back().getToken()}; }));
    loop->setDiscardableAttrs(attributes);

    auto finish = [&](ValueRange carried, Value condition) {
      await(b, carried.back(), llvm::map_to_vector(numbers, [&](unsigned number) { return carried[number]; }));
      for (auto [release, reader] : deferred)
        ReleaseOp::create(b, release.getLoc(), release.getRing(), condition);
    };
    b.setInsertionPoint(place);
    finish(loop.getRegionIterArgs(), Number(b, loop.getInductionVar()).differs(loop.getLowerBound()));
    b.setInsertionPointAfter(loop);
    finish(loop.getResults(), nullptr);
    for (auto [release, reader] : deferred)
      release.erase();
  }

  RoleOp role;
  Block *block;
  /// The registers for the left operands of multiplies that are running.
  int64_t roomForOperands = 0;
  DenseMap<Operation *, int64_t> spare;
  /// The multiplies that have started and have not been awaited, in order.
  SmallVector<StartMultiplyOp> running;
  /// Releases that must wait for a multiply.
  SmallVector<std::pair<ReleaseOp, StartMultiplyOp>> deferred;
  /// By ring: the slots that are held, not counting deferred ones.
  DenseMap<Value, int64_t> held;
  /// By ring: the releases that waits have been moved above, or were considered for.
  DenseMap<Value, int64_t> slotsCrossed;
};

/// The hardware counts groups of multiplies rather than naming them, and a group ends at each token that is used.
void countPending(AwaitOp await) {
  int64_t pending = 0;
  for (Operation *op = await->getPrevNode(); op && op != await.getToken().getDefiningOp(); op = op->getPrevNode())
    if (auto start = dyn_cast<StartMultiplyOp>(op))
      pending += !start.getToken().use_empty();
  await.setPending(pending);
}

} // namespace

LogicalResult scheduleLoops(KernelOp kernel, const Target &target) {
  for (RoleOp role : rolesOf(kernel, Engine::Compute)) {
    llvm::SetVector<Block *> blocks;
    role.walk([&](MultiplyOp op) {
      if (!instructionOf(op, target) || role->hasAttr(kFewColumnsAttr))
        return;
      ImplicitLocOpBuilder b(op.getLoc(), op);
      op.replaceAllUsesWith(StartMultiplyOp::create(b, op.getType(), b.getType<TokenType>(), op.getA(), op.getB(),
                                                    op.getAccumulator(), op.getATrans(), op.getBTrans(), op.getTf32())
                                .getResult());
      blocks.insert(op->getBlock());
      op.erase();
    });
    // Inner loops go first, since a loop is replaced when it comes to carry a token.
    SmallVector<Block *> ordered;
    role.walk([&](Block *block) {
      if (blocks.contains(block))
        ordered.push_back(block);
    });
    for (Block *block : ordered)
      BlockScheduler(role, *block).run();
    role.walk(countPending);
  }
  return success();
}

} // namespace tilec
