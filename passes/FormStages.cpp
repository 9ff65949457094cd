// Pipelining, by stages.
//
// Nothing here reorders a loop or peels its trips. The launch is copied: one copy keeps only the loads that feed
// matmuls, with the control flow and indices that they need, and the other keeps the rest. Both meet the same
// **handovers** in the same order, so a ring of slots between them is all the synchronisation there is, for any trip
// count and any nest. The loading stage runs as far ahead as the ring is deep, across the ends of loops too.
//
// Handovers that are never held at the same time share one ring, as the keys and values of attention do. One that is
// held across others, as the queries are, has its own.
#include "passes/Memory.h"
#include "passes/Passes.h"

namespace tilec {
namespace {

/// A tile that matmuls read from a buffer.
struct Operand {
  Value tile;
  BufferType type;
  SmallVector<OpOperand *, 2> uses;
  /// The matmul takes not this tile but one that is decoded from it, in registers.
  bool isFetched = false;
};

/// Operands of one block that are first needed, and last needed, by the same ops of it.
struct Handover {
  SmallVector<Operand, 2> operands;
  Operation *first, *last;
  bool loaded;
  /// Its place in the order of all ops.
  int begin = 0, end = 0;
  int loopDepth = 0;
  size_t ring = 0;

  int64_t bytes() const {
    return llvm::sum_of(llvm::map_range(operands, [](const Operand &operand) { return operand.type.getBytes(); }));
  }
};

/// On-chip memory that handovers use in turn: a channel, or one slot that the computing stage fills for itself.
struct SlotRing {
  bool loaded;
  int64_t slotBytes = 0, depth = 1, address = 0;
  int loopDepth = 0, busyUntil = -1;
};

class StageFormer {
public:
  StageFormer(LaunchOp launch, const Target &target)
      : launch(launch), target(target), written(Footprint(launch).writes) {
    // The loading stage runs ahead, so it cannot follow control flow that depends on what the launch writes.
    canLoadAhead = maxDepth() > 1;
    launch.walk([&](ReadOp read) { canLoadAhead &= !written.contains(rootOf(read.getSource())); });
  }

  LogicalResult run() {
    if (!plan()) {
      holdNothing = true;
      if (!plan())
        return emitError(launch.getLoc()) << "the operands of a matmul need " << bytesUsed() << " bytes on chip; "
                                          << target.name << " has " << target.bufferBytes;
    }
    deepen();
    rewrite();
    return success();
  }

private:
  int64_t maxDepth() const {
    return target.schedule.stages ? std::min(target.schedule.stages, target.maxChannelDepth) : target.maxChannelDepth;
  }

  bool loadsAhead(Value tile, bool isIndex = false) const {
    Operation *op = tile.getDefiningOp();
    auto load = dyn_cast_or_null<LoadOp>(op);
    if (load ? written.contains(rootOf(load.getTensor())) || (!isIndex && !load.getRepeats().empty())
             : !isIndex || !op ||
                   !(op->hasTrait<Pointwise>() || isa<FullOp, SplatOp, IotaOp, MaskOp, ReshapeOp, TransposeOp>(op)))
      return false;
    return llvm::all_of(op->getOperands(),
                        [&](Value operand) { return !isTile(operand) || loadsAhead(operand, true); });
  }

  static bool decodesFor(Value tile, Operation *user) {
    Operation *op = tile.getDefiningOp();
    return op && op->getBlock() == user->getBlock() && (op->hasTrait<Pointwise>() || isa<MaskOp>(op));
  }

  static bool comesFromProduct(Value tile) {
    llvm::SetVector<Value> sources;
    sources.insert(tile);
    for (size_t i = 0; i < sources.size(); ++i)
      if (Operation *op = sources[i].getDefiningOp(); op && op->getNumRegions() == 0 && !isa<MatmulOp>(op))
        sources.insert_range(llvm::make_filter_range(op->getOperands(), isTile));
      else
        return true; // Or from a loop or a branch, which may well carry one.
    return false;
  }

  /// Adds the loads that a left operand in registers is decoded from.
  void addSources(std::vector<Operand> &operands, OpOperand &use, Value tile) {
    if (decodesFor(tile, use.getOwner())) {
      for (Value source : llvm::make_filter_range(tile.getDefiningOp()->getOperands(), isTile))
        addSources(operands, use, source);
      return;
    }
    auto load = tile.getDefiningOp<LoadOp>();
    if (!load || load->getBlock() != use.getOwner()->getBlock() || shapeOf(tile) != shapeOf(use.get()) ||
        written.contains(rootOf(load.getTensor())) || load.getIndices() || storageBits(elementOf(tile)) > 32 ||
        elementOf(tile).isInteger(1) || llvm::any_of(operands, [&](const Operand &each) {
          return each.isFetched && each.tile == tile && each.uses[0] == &use;
        }))
      return;
    Access access(load);
    int64_t contiguous = access.tileAxisOf(fastAxisOf(load.getTensor())) == 0 ? 0 : 1;
    auto type = BufferType::get(tile.getContext(), shapeOf(tile)[0] / access.repeats[0],
                                shapeOf(tile)[1] / access.repeats[1], elementOf(tile), contiguous);
    // Lines are whole 16-byte pieces, and go in eights.
    if (type.getSize(contiguous) * storageBits(elementOf(tile)) % 128 == 0 && type.getSize(1 - contiguous) % 8 == 0 &&
        type.getRows() * access.repeats[0] == shapeOf(tile)[0] &&
        type.getColumns() * access.repeats[1] == shapeOf(tile)[1])
      operands.push_back({tile, type, {&use}, /*isFetched=*/true});
  }

  void addOperand(std::vector<Operand> &operands, MatmulOp op, OpOperand &use, int64_t depthAxis) {
    Value tile = use.get();
    const MatrixInstruction *instruction = target.instructionFor(*dtypeOf(elementOf(tile)));
    auto load = tile.getDefiningOp<LoadOp>();
    if (!load && use.getOperandNumber() == 0 && instruction && instruction->leftInRegisters &&
        (target.fetchesTiles || comesFromProduct(tile))) {
      if (target.fetchesTiles && canLoadAhead && !holdNothing)
        addSources(operands, use, tile);
      return;
    }
    int64_t contiguous = load && Access(load).tileAxisOf(fastAxisOf(load.getTensor())) == 0 ? 0 : 1;
    if (instruction && !instruction->transposes)
      contiguous = depthAxis;
    auto type = BufferType::get(op.getContext(), shapeOf(tile)[0], shapeOf(tile)[1], elementOf(tile), contiguous);
    auto known = llvm::find_if(
        operands, [&](const Operand &each) { return !each.isFetched && each.tile == tile && each.type == type; });
    if (known == operands.end() || holdNothing)
      operands.push_back({tile, type, {&use}});
    else
      known->uses.push_back(&use);
  }

  /// Whether a tile is a load that could be made before `op`, once the index arithmetic after that has moved too.
  static bool isPlainLoadFrom(Value tile, Operation *op) {
    auto load = tile.getDefiningOp<LoadOp>();
    return load && !load.getIndices() &&
           llvm::all_of(load->getOperands(), [&](Value index) { return canPrecede(index, op); });
  }

  static bool canPrecede(Value index, Operation *op) {
    Operation *source = index.getDefiningOp();
    return !source || source->getBlock() != op->getBlock() || source->isBeforeInBlock(op) ||
           (isPure(source) && source->getNumRegions() == 0 &&
            llvm::all_of(source->getOperands(), [&](Value operand) { return canPrecede(operand, op); }));
  }

  static void moveAhead(Value value, Operation *op) {
    Operation *source = value.getDefiningOp();
    if (!source || source->getBlock() != op->getBlock() || source->isBeforeInBlock(op))
      return;
    for (Value operand : source->getOperands())
      moveAhead(operand, op);
    source->moveBefore(op);
  }

  /// Returns whether one slot of each ring fits.
  bool plan() {
    std::vector<Operand> operands;
    DenseMap<Operation *, std::pair<int, int>> spans;
    int position = 0;
    launch.walk([&](Operation *op, const WalkStage &stage) {
      if (stage.isBeforeAllRegions())
        spans[op].first = position++;
      spans[op].second = position++;
    });
    launch.walk([&](MatmulOp op) {
      addOperand(operands, op, op.getAMutable(), MatmulAxes(op).aDepth);
      addOperand(operands, op, op.getBMutable(), MatmulAxes(op).bDepth);
    });

    handovers.clear();
    for (const Operand &operand : operands) {
      Block *block = holdNothing ? operand.uses[0]->getOwner()->getBlock() : Value(operand.tile).getParentBlock();
      Operation *first = block->findAncestorOpInBlock(*operand.uses.front()->getOwner());
      Operation *last = block->findAncestorOpInBlock(*operand.uses.back()->getOwner());
      bool loaded = operand.isFetched || (canLoadAhead && loadsAhead(operand.tile));
      auto known = llvm::find_if(handovers, [&](const Handover &each) {
        // Operands that are needed while a shared one is held anyway go in its slot, if they are known by then.
        bool isWithin = isa<MatmulOp>(each.first) && isa<MatmulOp>(each.last) &&
                        first->getBlock() == each.first->getBlock() && each.begin <= spans[first].first &&
                        spans[last].second <= each.end && loaded && !operand.isFetched &&
                        isPlainLoadFrom(operand.tile, each.first);
        return each.loaded == loaded && ((each.first == first && each.last == last) || isWithin);
      });
      Handover &handover =
          known != handovers.end()
              ? *known
              : handovers.emplace_back(Handover{{}, first, last, loaded, spans[first].first, spans[last].second});
      handover.operands.push_back(operand);
      handover.loopDepth = 0;
      for (Operation *op = first; op != launch; op = op->getParentOp())
        handover.loopDepth += isa<scf::ForOp>(op->getParentOp());
    }
    llvm::sort(handovers, [](const Handover &lhs, const Handover &rhs) {
      return std::tuple(lhs.begin, rhs.end, lhs.loaded) < std::tuple(rhs.begin, lhs.end, rhs.loaded);
    });

    rings.clear();
    for (Handover &handover : handovers) {
      auto *free = llvm::find_if(rings, [&](const SlotRing &ring) {
        return ring.loaded == handover.loaded && ring.busyUntil < handover.begin;
      });
      SlotRing &ring = free != rings.end() ? *free : rings.emplace_back(SlotRing{handover.loaded});
      ring.slotBytes = std::max(ring.slotBytes, handover.bytes());
      ring.loopDepth = std::max(ring.loopDepth, handover.loopDepth);
      ring.busyUntil = handover.end;
      handover.ring = &ring - rings.begin();
    }
    return bytesUsed() <= target.bufferBytes &&
           llvm::count_if(rings, [](const SlotRing &ring) { return ring.loaded; }) <= kMaxChannels;
  }

  int64_t bytesUsed() const {
    return llvm::sum_of(llvm::map_range(rings, [](const SlotRing &ring) { return ring.slotBytes * ring.depth; }));
  }

  /// Shares out the memory that is left. The rings of the innermost loop come first; a second slot serves the others.
  void deepen() {
    int innermost = 0;
    for (const SlotRing &ring : rings)
      innermost = std::max(innermost, ring.loaded ? ring.loopDepth : 0);
    for (int64_t round = 2; round <= maxDepth(); ++round)
      for (SlotRing &ring : rings)
        if (ring.loaded && (ring.loopDepth == innermost || round == 4) &&
            bytesUsed() + ring.slotBytes <= target.bufferBytes &&
            llvm::sum_of(llvm::map_range(rings, [](const SlotRing &each) { return each.depth; })) < kMaxSlots)
          ++ring.depth;
    int64_t address = 0;
    for (SlotRing &ring : rings) {
      ring.address = address;
      address += ring.slotBytes * ring.depth;
    }
  }

  /// Both sides of each handover go into the one body, and each stage's copy then drops the other's.
  void insertHandover(const Handover &handover, Value channel) {
    for (const Operand &operand : handover.operands)
      moveAhead(operand.tile, handover.first);
    ImplicitLocOpBuilder b(handover.first->getLoc(), handover.first);
    auto types = llvm::map_to_vector(handover.operands, [](const Operand &operand) -> Type { return operand.type; });
    SmallVector<Value> buffers;
    if (channel) {
      buffers = AcquireOp::create(b, types, channel).getResults();
    } else {
      int64_t address = rings[handover.ring].address;
      for (const Operand &operand : handover.operands)
        buffers.push_back(BufferOp::create(b, operand.type, std::exchange(address, address + operand.type.getBytes())));
    }
    for (auto [operand, buffer] : llvm::zip(handover.operands, buffers)) {
      auto write =
          WriteOp::create(b, operand.tile.getLoc(), operand.isFetched ? unrepeated(b, operand) : operand.tile, buffer);
      if (target.schedule.stream == operand.uses[0]->getOperandNumber() + 1)
        write->setAttr(kStreamedAttr, b.getUnitAttr());
    }
    if (channel) {
      CommitOp::create(b, channel);
      buffers = WaitOp::create(b, types, channel).getResults();
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointAfter(handover.last);
      ReleaseOp::create(b, channel);
    }
    IRMapping fetched;
    OpOperand *decoded = nullptr;
    for (auto [operand, buffer] : llvm::zip(handover.operands, buffers)) {
      if (operand.isFetched) {
        fetched.map(operand.tile, FetchOp::create(b, operand.tile.getLoc(), operand.tile.getType(), buffer));
        decoded = operand.uses[0];
        continue;
      }
      for (OpOperand *use : operand.uses)
        use->set(buffer);
    }
    if (decoded)
      decoded->set(decodeAgain(b, decoded->get(), decoded->getOwner(), fetched));
  }

  static Value unrepeated(OpBuilder &builder, const Operand &operand) {
    auto load = operand.tile.getDefiningOp<LoadOp>();
    Access access(load);
    access.repeats = {1, 1};
    LoadOp copy = access.load(builder, load.getLoc(), {operand.type.getRows(), operand.type.getColumns()});
    copy->setDiscardableAttrs(load->getDiscardableAttrDictionary());
    return copy;
  }

  static Value decodeAgain(OpBuilder &builder, Value tile, Operation *user, IRMapping &fetched) {
    if (!fetched.contains(tile) && decodesFor(tile, user)) {
      for (Value source : llvm::make_filter_range(tile.getDefiningOp()->getOperands(), isTile))
        decodeAgain(builder, source, user, fetched);
      builder.clone(*tile.getDefiningOp(), fetched);
    }
    return fetched.lookupOrDefault(tile);
  }

  static bool isLoading(Operation *op) {
    auto write = dyn_cast<WriteOp>(op);
    return isa<AcquireOp, CommitOp>(op) || (write && write.getBuffer().getDefiningOp<AcquireOp>());
  }

  void rewrite() {
    Block *body = launch.getBody();
    SmallVector<Operation *> original(llvm::make_pointer_range(*body));
    auto b = ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(), body);
    SmallVector<Value> channels;
    for (const SlotRing &ring : rings)
      channels.push_back(ring.loaded ? ChannelOp::create(b, ring.address, ring.slotBytes, ring.depth) : Value());
    StageOp loader = llvm::count(channels, nullptr) < std::ssize(channels) ? StageOp::create(b, Engine::Load) : nullptr;
    auto computer = StageOp::create(b, Engine::Compute);
    Block &computing = computer.getRegion().emplaceBlock();
    for (Operation *op : original)
      op->moveBefore(&computing, computing.end());

    for (const Handover &handover : handovers)
      insertHandover(handover, channels[handover.ring]);
    computer.walk([](MatmulOp op) {
      OpBuilder builder(op);
      op.replaceAllUsesWith(MultiplyOp::create(builder, op.getLoc(), op.getType(), op->getOperand(0), op->getOperand(1),
                                               op.getAccumulator(), op.getATrans(), op.getBTrans())
                                .getResult());
      op.erase();
    });
    if (loader) {
      IRMapping mapping;
      computer.getRegion().cloneInto(&loader.getRegion(), mapping);
      keepOnly(loader.getRegion(), isLoading);
    }
    keepOnly(computer.getRegion(), [](Operation *op) { return !isLoading(op) && !wouldOpBeTriviallyDead(op); });
  }

  /// Each slot of a channel costs barriers, of which a target has only so many.
  static constexpr int kMaxChannels = 6, kMaxSlots = 64;

  LaunchOp launch;
  const Target &target;
  llvm::SmallSetVector<Value, 4> written;
  bool canLoadAhead;
  /// Each matmul's operands are put in buffers just before it, and not kept for another.
  bool holdNothing = false;
  std::vector<Handover> handovers;
  SmallVector<SlotRing> rings;
};

} // namespace

LogicalResult formStages(KernelOp kernel, const Target &target) {
  if (target.bufferBytes == 0)
    return emitError(kernel.getLoc()) << target.name << " has no buffer level; its last shared level is 'scheduled'";
  for (LaunchOp launch : kernel.getOps<LaunchOp>())
    if (failed(StageFormer(launch, target).run()))
      return failure();
  return success();
}

} // namespace tilec
