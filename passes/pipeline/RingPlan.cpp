#include "passes/pipeline/RingPlan.h"

#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/matmul/SplitDepth.h"

namespace tilec {
namespace {

/// Each slot of a ring costs barriers, of which a target has only so many.
constexpr int kMaxSharedRings = 8, kMaxSlots = 62;
constexpr int64_t kLeastSlotsToShareCore = 3;
/// Enough for a block of a small launch to share the core.
constexpr int64_t kBytesBesideRings = 4096;

bool canPrecede(Value index, Operation *op) {
  Operation *source = index.getDefiningOp();
  return !source || source->getBlock() != op->getBlock() || source->isBeforeInBlock(op) ||
         (isPure(source) && source->getNumRegions() == 0 &&
          llvm::all_of(source->getOperands(), [&](Value operand) { return canPrecede(operand, op); }));
}

/// Whether a tile is a load that could be made before `op`, once the index arithmetic after that has moved too.
bool isPlainLoadFrom(Value tile, Operation *op) {
  auto load = tile.getDefiningOp<LoadOp>();
  return load && !load.getIndices() &&
         llvm::all_of(load->getOperands(), [&](Value index) { return canPrecede(index, op); });
}

/// Whether all that is done with a tile is to multiply a matmul's result by it, perhaps after widening it or
/// multiplying it by another scale.
bool scalesProductOf(Value tile, MatmulOp op) {
  auto isProduct = [&](Value value) {
    while (Operation *source = value.getDefiningOp()) {
      auto scaled = dyn_cast<BinaryOp>(source);
      if (source == op || !(isa<TransposeOp, CastOp>(source) || (scaled && scaled.getKind() == BinaryKind::Mul)))
        return source == op;
      value = source->getOperands().back();
    }
    return false;
  };
  Operation *user = tile.hasOneUse() ? *tile.user_begin() : nullptr;
  auto product = dyn_cast_or_null<BinaryOp>(user);
  if (!user || user->getBlock() != op->getBlock() ||
      !(isa<CastOp>(user) || (product && product.getKind() == BinaryKind::Mul)))
    return false;
  return llvm::any_of(user->getOperands(), isProduct) || scalesProductOf(user->getResult(0), op);
}

bool isPlainLeftOperand(const Operand &operand) {
  return operand.type.getElementBits() == 16 && llvm::all_of(operand.uses, [&](OpOperand *use) {
           return use->getOperandNumber() == 0 && use->get() == operand.tile &&
                  !cast<MatmulOp>(use->getOwner()).getATrans();
         });
}

} // namespace

int64_t Handover::bytes() const {
  return llvm::sum_of(llvm::map_range(operands, [](const Operand &operand) { return operand.type.getBytes(); })) +
         llvm::sum_of(llvm::map_range(sums, [](const Sum &sum) { return sum.bufferType().getBytes(); }));
}

RingPlan::RingPlan(LaunchOp launch, const Target &target)
    : schedule(scheduleOf(launch, target)), launch(launch), target(target), written(Footprint(launch).writes),
      groups(matrixGroupsOf(*launch.getBody(), target)) {
  launch.walk([&](ReadOp read) { canRunAhead &= !written.contains(rootOf(read.getSource())); });
  paired = canPair();
}

LogicalResult RingPlan::make() {
  findHandovers(/*sharesSlots=*/true);
  // With only two slots, the first multiply waits for half of the ring to fill.
  if (llvm::any_of(handovers, [&](const Handover &each) {
        return each.route.isLoaded() && 3 * each.bytes() > target.bufferBytes;
      }))
    findHandovers(/*sharesSlots=*/false);
  auto fits = [&](bool skews, bool besideSums) {
    placeHandovers(skews, besideSums);
    return assignRings();
  };
  if (!fits(true, true) && !fits(true, false) && !fits(false, true) && !fits(false, false)) {
    holdNothing = true;
    findHandovers(/*sharesSlots=*/true);
    if (!assignRings())
      return emitError(launch.getLoc()) << "the operands of a matmul need " << bytesUsed() << " bytes on chip; "
                                        << target.name << " has " << target.bufferBytes;
  }
  // Blocks share a core only if each can still load well ahead.
  int64_t blocks = blocksPerCoreOf(*launch.getBody(), target);
  if (blocks > 1 && deepen(target.bufferBytes / blocks) >= kLeastSlotsToShareCore)
    return success();
  // The results of a few columns need no room to be staged. With that room, more weights can be fetched early.
  bool streamsPastFewColumns =
      target.hasLoadRole && schedule.swap && schedule.stream && schedule.columns && schedule.columns <= kFewColumns;
  deepen(target.bufferBytes + (streamsPastFewColumns ? target.spareBufferBytes - kBytesBesideRings : 0));
  return success();
}

int64_t RingPlan::maxDepth() const {
  return schedule.stages ? std::min(schedule.stages, target.maxRingDepth) : target.maxRingDepth;
}

bool RingPlan::loadsAhead(Value tile, bool isIndex) const {
  Operation *op = tile.getDefiningOp();
  auto load = dyn_cast_or_null<LoadOp>(op);
  if (load ? written.contains(rootOf(load.getTensor())) || (!isIndex && !load.getRepeats().empty())
           : !isIndex || !op ||
                 !(op->hasTrait<Pointwise>() || isa<FullOp, SplatOp, IotaOp, MaskOp, ReshapeOp, TransposeOp>(op)))
    return false;
  return llvm::all_of(op->getOperands(), [&](Value operand) { return !isTile(operand) || loadsAhead(operand, true); });
}

bool RingPlan::decodesFor(Value tile, Operation *user) {
  Operation *op = tile.getDefiningOp();
  return op && op->getBlock() == user->getBlock() && (op->hasTrait<Pointwise>() || isa<MaskOp>(op));
}

bool RingPlan::keepsSum(MatmulOp op) const {
  const MatrixInstruction *instruction = instructionOf(op, target);
  return target.sumBytes > 0 && instruction && !instruction->sumsInRegisters;
}

/// A group takes whole rows of a left operand from its own registers, which is how it has those of an earlier product
/// only if that is neither transposed nor shared by columns.
bool RingPlan::staysInRegisters(MatmulOp op) const {
  const MatrixInstruction *instruction = instructionOf(op, target);
  if (op.getA().getDefiningOp<LoadOp>() || !instruction || !instruction->leftInRegisters)
    return false;
  if (!comesFromProduct(op.getA()))
    return target.fetchesTiles;
  return !target.groupRegisterBytes || (!op.getATrans() && shapeOf(op)[0] == groups * target.rowMultiple);
}

bool RingPlan::canPair() const {
  LaunchOp root = launch;
  auto check = [&](MatmulOp op) {
    return keepsSum(op) && loadsAhead(op.getB()) && op.getB().getDefiningOp()->hasAttr(kSharedAttr)
               ? WalkResult::advance()
               : WalkResult::interrupt();
  };
  return target.pairsCores && root.getCluster() == 2 && canLoadAhead() && !root.walk(check).wasInterrupted();
}

bool RingPlan::gathersWholeLines(LoadOp load) const {
  int64_t contiguous = Access(load).tileAxisOf(fastAxisOf(load.getTensor()));
  return contiguous >= 0 && shapeOf(load.getIndices()).size() == 2 && shapeOf(load.getIndices())[contiguous] == 1 &&
         loadsAhead(load);
}

/// A thread that loads its own scales waits for them behind all the bulk copies that are under way. So they go with
/// those, where a copy can take the 16 bytes of each row that hold them.
bool RingPlan::addNarrow(std::vector<Operand> &operands, OpOperand &use, LoadOp load) const {
  constexpr int64_t bulkBits = 128, mostLines = 256;
  auto argument = load.getTensor().getDefiningOp<ArgumentOp>();
  Access access(load);
  int64_t fast = fastAxisOf(load.getTensor()), along = access.tileAxisOf(fast), bits = storageBits(elementOf(load));
  if (!copiesNarrowScales(target) || !argument || !argument.getAligned() || argument.getStorage() != Storage::Plain ||
      written.contains(argument) || access.indices || access.hasStarts() || along < 0 || bits < 8 || bits > 32 ||
      access.axes[1 - along] < 0 || access.repeats[1 - along] != 1 || shapeOf(load)[along] % access.repeats[along] != 0)
    return false;
  int64_t length = shapeOf(load)[along] / access.repeats[along], lines = shapeOf(load)[1 - along];
  Value offset = access.offsets[fast];
  if (length * bits >= bulkBits || knownDivisor(offset) % length != 0 || lines % 8 != 0 || lines > mostLines ||
      !rangeOf(offset).isWithin(Wide(1) << 62) ||
      (access.isZeroed(fast) &&
       !provablyLeastAtMost(length, Linear(sizesOf(argument)[fast]) - offset, access.extents[fast])))
    return false;
  auto type = BufferType::get(load.getContext(), along ? lines : bulkBits / bits, along ? bulkBits / bits : lines,
                              elementOf(load), along);
  operands.push_back({load, type, Engine::Compute, {&use}, /*isFetched=*/true, length});
  return true;
}

/// Adds the scales by which a loop multiplies each of its products.
void RingPlan::addFactors(std::vector<Operand> &operands, MatmulOp op) const {
  if (!target.fetchesTiles || keepsSum(op) || !canLoadAhead() || holdNothing || !isa<scf::ForOp>(op->getParentOp()) ||
      op->getParentOp()->hasAttr(kParallelAttr) || !loadsAhead(op.getB()) ||
      op.getB().getParentBlock() != op->getBlock())
    return;
  for (LoadOp load : op->getBlock()->getOps<LoadOp>())
    if (shapeOf(load).size() == 2 && load.getRepeats().empty() && load->isBeforeInBlock(op) &&
        scalesProductOf(load, op) && addNarrow(operands, op.getBMutable(), load))
      operands.back().isFactor = true;
}

/// Adds the loads that a left operand in registers is decoded from.
void RingPlan::addSources(std::vector<Operand> &operands, OpOperand &use, Value tile) {
  if (decodesFor(tile, use.getOwner())) {
    for (Value source : llvm::make_filter_range(tile.getDefiningOp()->getOperands(), isTile))
      addSources(operands, use, source);
    return;
  }
  auto load = tile.getDefiningOp<LoadOp>();
  if (!load || load->getBlock() != use.getOwner()->getBlock() || shapeOf(tile) != shapeOf(use.get()) ||
      written.contains(rootOf(load.getTensor())) || (load.getIndices() && !gathersWholeLines(load)) ||
      storageBits(elementOf(tile)) > 32 || elementOf(tile).isInteger(1) ||
      llvm::any_of(operands,
                   [&](const Operand &each) { return each.isFetched && each.tile == tile && each.uses[0] == &use; }))
    return;
  if (addNarrow(operands, use, load))
    return;
  Access access(load);
  int64_t contiguous = access.tileAxisOf(fastAxisOf(load.getTensor())) == 0 ? 0 : 1;
  auto type = BufferType::get(tile.getContext(), shapeOf(tile)[0] / access.repeats[0],
                              shapeOf(tile)[1] / access.repeats[1], elementOf(tile), contiguous);
  // Lines are whole 16-byte pieces, and go in eights.
  if (type.getSize(contiguous) * storageBits(elementOf(tile)) % 128 == 0 && type.getSize(1 - contiguous) % 8 == 0 &&
      type.getRows() * access.repeats[0] == shapeOf(tile)[0] &&
      type.getColumns() * access.repeats[1] == shapeOf(tile)[1])
    operands.push_back({tile, type, Engine::Compute, {&use}, /*isFetched=*/true});
}

/// Adds the loads that a loop combines with a product element by element, as attention does its bias.
void RingPlan::addTerms(std::vector<Operand> &operands, MatmulOp op) {
  if (!target.fetchesTiles || !target.hasLoadRole || keepsSum(op) || !canLoadAhead() || holdNothing ||
      !isa<scf::ForOp>(op->getParentOp()) || op->getParentOp()->hasAttr(kParallelAttr))
    return;
  for (LoadOp load : op->getBlock()->getOps<LoadOp>()) {
    auto widened = load->hasOneUse() ? dyn_cast<CastOp>(*load->user_begin()) : nullptr;
    auto isCombined = [](Operation *user) {
      return user->hasTrait<Pointwise>() && comesFromProduct(user->getResult(0));
    };
    if (widened && widened->getBlock() == op->getBlock() && shapeOf(load) == shapeOf(op) && load.getRepeats().empty() &&
        storageBits(elementOf(load)) == 16 && llvm::all_of(widened->getUsers(), isCombined))
      addSources(operands, *load->use_begin(), load);
  }
}

void RingPlan::addOperand(std::vector<Operand> &operands, MatmulOp op, OpOperand &use, int64_t depthAxis) {
  auto slice = use.get().getDefiningOp<SliceOp>();
  Value tile = slice ? slice.getSource() : use.get();
  const MatrixInstruction *instruction = instructionOf(op, target);
  auto load = tile.getDefiningOp<LoadOp>();
  if (!slice && use.getOperandNumber() == 0 && staysInRegisters(op)) {
    if (target.fetchesTiles && canLoadAhead() && !holdNothing && !comesFromProduct(tile))
      addSources(operands, use, tile);
    return;
  }
  int64_t contiguous = load && Access(load).tileAxisOf(fastAxisOf(load.getTensor())) == 0 ? 0 : 1;
  int64_t paddedBits =
      instruction && instruction->paddedBits > storageBits(elementOf(tile)) ? instruction->paddedBits : 0;
  if (instruction && (!instruction->transposes || paddedBits))
    contiguous = depthAxis;
  SmallVector<int64_t, 2> shape(shapeOf(tile));
  if (paired && use.getOperandNumber() == 1)
    shape[1 - depthAxis] /= 2;
  addBuffer(operands, op, use, tile,
            BufferType::get(op.getContext(), shape[0], shape[1], elementOf(tile), contiguous, paddedBits));
}

void RingPlan::addBuffer(std::vector<Operand> &operands, MatmulOp op, OpOperand &use, Value tile,
                         BufferType type) const {
  Engine reader = keepsSum(op) ? Engine::Matrix : Engine::Compute;
  auto known = llvm::find_if(operands, [&](const Operand &each) {
    // A target may lay out scales in a way of their own.
    return !each.isFetched && each.tile == tile && each.type == type && each.reader == reader &&
           (each.uses[0]->getOperandNumber() > 1) == (use.getOperandNumber() > 1);
  });
  if (known == operands.end() || holdNothing)
    operands.push_back({tile, type, reader, {&use}});
  else
    known->uses.push_back(&use);
}

void RingPlan::findHandovers(bool sharesSlots) {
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
    addFactors(operands, op);
    addTerms(operands, op);
    for (OpOperand &use : op->getOpOperands().take_back(op.getScaleA() ? 2 : 0))
      addBuffer(
          operands, op, use, use.get(),
          BufferType::get(op.getContext(), shapeOf(use.get())[0], shapeOf(use.get())[1], elementOf(use.get()), 1));
  });

  handovers.clear();
  auto handoverFor = [&](Operation *first, Operation *last, Route route, Value earlyLoad) -> Handover & {
    auto known = llvm::find_if(handovers, [&](const Handover &each) {
      // Operands that are needed while a shared one is held anyway go in its slot, if they are known by then.
      bool isWithin = sharesSlots && isa<MatmulOp>(each.first) && isa<MatmulOp>(each.last) &&
                      first->getBlock() == each.first->getBlock() && each.begin <= spans[first].first &&
                      spans[last].second <= each.end && earlyLoad && isPlainLoadFrom(earlyLoad, each.first);
      return each.route == route && ((each.first == first && each.last == last) || isWithin);
    });
    return known != handovers.end()
               ? *known
               : handovers.emplace_back(Handover{first, last, route, spans[first].first, spans[last].second});
  };
  // Those that are held across several matmuls go first, so that others can join them.
  auto isShared = [](const Operand &operand) { return operand.uses.size() > 1; };
  SmallVector<Operand> ordered(llvm::make_filter_range(operands, isShared));
  llvm::copy_if(operands, std::back_inserter(ordered), std::not_fn(isShared));
  for (const Operand &operand : ordered) {
    Block *block = holdNothing ? operand.uses[0]->getOwner()->getBlock() : Value(operand.tile).getParentBlock();
    bool loaded = operand.isFetched || (canLoadAhead() && loadsAhead(operand.tile));
    handoverFor(block->findAncestorOpInBlock(*operand.uses.front()->getOwner()),
                block->findAncestorOpInBlock(*operand.uses.back()->getOwner()),
                {loaded ? Engine::Load : Engine::Compute, operand.reader}, loaded ? operand.tile : Value())
        .operands.push_back(operand);
  }
  for (const Sum &sum : findSums(launch, [&](MatmulOp op) { return keepsSum(op); }, /*chained=*/!holdNothing))
    handoverFor(sum.first, sum.last, {Engine::Matrix, Engine::Compute}, nullptr).sums.push_back(sum);
  llvm::sort(handovers, [](const Handover &lhs, const Handover &rhs) {
    return std::tuple(lhs.begin, rhs.end, rhs.route) < std::tuple(rhs.begin, lhs.end, lhs.route);
  });
}

void RingPlan::placeHandovers(bool skews, bool besideSums) {
  DenseMap<Block *, int> cuts;
  for (Handover &handover : handovers) {
    bool isChained = handover.route == Route{Engine::Compute, Engine::Matrix} && canRunAhead &&
                     llvm::all_of(handover.operands, [](const Operand &each) { return comesFromProduct(each.tile); });
    handover.isBesideSums = besideSums && isChained && !paired && llvm::all_of(handover.operands, isPlainLeftOperand);
    auto loop = dyn_cast<scf::ForOp>(handover.first->getParentOp());
    auto holdsCut = [&](const auto &entry) { return loop->isAncestor(entry.first->getParentOp()); };
    auto isInCut = [&](const auto &entry) { return entry.first->getParentOp()->isAncestor(loop); };
    handover.endsEarlyStage = skews && isChained && loop && maxDepth() > 1 && !loop->hasAttr(kParallelAttr) &&
                              llvm::none_of(cuts, holdsCut) && llvm::none_of(cuts, isInCut);
    if (handover.endsEarlyStage)
      cuts[loop.getBody()] = handover.begin;
  }
  for (Handover &handover : handovers) {
    handover.stage = Stage::Early;
    for (auto [body, cut] : cuts)
      if (body->findAncestorOpInBlock(*handover.first) && handover.end >= cut)
        handover.stage = handover.begin < cut || handover.endsEarlyStage ? Stage::Both : Stage::Late;
  }
}

bool RingPlan::assignRings() {
  rings.clear();
  for (Handover &handover : handovers) {
    SlotRing fresh{handover.route, handover.stage, handover.route.holdsSums() || handover.isBesideSums};
    auto *free = llvm::find_if(rings, [&](const SlotRing &ring) {
      return ring.route == fresh.route && ring.stage == fresh.stage && ring.isInSumMemory == fresh.isInSumMemory &&
             ring.busyUntil < handover.begin;
    });
    SlotRing &ring = free != rings.end() ? *free : rings.emplace_back(fresh);
    ring.depth = ring.leastDepth();
    int loopDepth = 0;
    for (Operation *op = handover.first; op != launch; op = op->getParentOp())
      loopDepth += isa<scf::ForOp>(op->getParentOp());
    ring.slotBytes = std::max(ring.slotBytes, handover.bytes());
    ring.slotsOfIteration = loopDepth > ring.loopDepth ? 1 : ring.slotsOfIteration + (loopDepth == ring.loopDepth);
    ring.loopDepth = std::max(ring.loopDepth, loopDepth);
    ring.busyUntil = handover.end;
    ring.followsProduct |=
        llvm::any_of(handover.operands, [](const Operand &each) { return comesFromProduct(each.tile); });
    handover.ring = &ring - rings.begin();
  }
  auto countShared = [&](bool ofSums) {
    return llvm::count_if(
        rings, [&](const SlotRing &ring) { return ring.route.joinsRoles() && ring.route.holdsSums() == ofSums; });
  };
  return bytesUsed() <= target.bufferBytes + target.spareBufferBytes && bytesUsed(/*ofSums=*/true) <= sumBytes() &&
         std::max(countShared(false), countShared(true)) <= kMaxSharedRings;
}

int64_t RingPlan::bytesUsed(bool ofSums) const {
  return llvm::sum_of(llvm::map_range(
      rings, [&](const SlotRing &ring) { return ring.isInSumMemory == ofSums ? ring.slotBytes * ring.depth : 0; }));
}

int64_t RingPlan::sumBytes() const {
  LaunchOp root = launch;
  auto isScaled = [](MatmulOp op) { return op.getScaleA() ? WalkResult::interrupt() : WalkResult::advance(); };
  return target.sumBytes - (root.walk(isScaled).wasInterrupted() ? target.scaleBytes : 0);
}

/// Shares out the memory that is left. The loaded rings of the innermost loop come first; a second slot serves the
/// rest.
int64_t RingPlan::deepen(int64_t bytes) {
  for (SlotRing &ring : rings)
    ring.depth = ring.leastDepth();
  int innermost = 0;
  for (const SlotRing &ring : rings)
    innermost = std::max(innermost, ring.route.isLoaded() ? ring.loopDepth : 0);
  // A ring that an iteration takes more slots of grows faster, so that all reach as far ahead.
  int64_t fewest = kMaxSlots;
  for (const SlotRing &ring : rings)
    if (ring.route.isLoaded() && ring.loopDepth == innermost)
      fewest = std::min(fewest, ring.slotsOfIteration);
  auto growthOf = [&](const SlotRing &ring) {
    return ring.route.isLoaded() && ring.loopDepth == innermost ? ring.slotsOfIteration / fewest : 1;
  };
  auto wantsSlot = [&](const SlotRing &ring, int64_t round) {
    if (ring.route.isLoaded())
      return ring.loopDepth == innermost || round == 4;
    return round == 2 && ring.depth == 1 && canRunAhead && ring.route.joinsRoles() && !ring.followsProduct;
  };
  auto roomFor = [&](const SlotRing &ring) {
    bool mustOverlap = ring.route.isLoaded() && ring.loopDepth == innermost && ring.depth == 1;
    return ring.isInSumMemory ? sumBytes() : bytes + (mustOverlap ? target.spareBufferBytes : 0);
  };
  // An early sum is collected as soon as it is done, and a late one only after the next softmax.
  SmallVector<SlotRing *> byNeed;
  for (SlotRing &ring : rings)
    byNeed.insert(ring.route.holdsSums() && ring.stage == Stage::Late ? byNeed.begin() : byNeed.end(), &ring);
  for (int64_t round = 2; round <= maxDepth(); ++round)
    for (SlotRing &ring : llvm::make_pointee_range(byNeed))
      for (int64_t added = 0; added < growthOf(ring) && ring.depth < maxDepth(); ++added)
        if (wantsSlot(ring, round) && bytesUsed(ring.isInSumMemory) + ring.slotBytes <= roomFor(ring) &&
            llvm::sum_of(llvm::map_range(rings, [](const SlotRing &each) { return each.depth; })) < kMaxSlots)
          ++ring.depth;
  std::array<int64_t, 2> ends{};
  int64_t shallowest = kMaxSlots;
  for (SlotRing &ring : rings) {
    int64_t &end = ends[ring.isInSumMemory];
    ring.address = std::exchange(end, end + ring.slotBytes * ring.depth);
    if (ring.route.isLoaded() && ring.loopDepth == innermost)
      shallowest = std::min(shallowest, ring.depth);
  }
  return shallowest;
}

} // namespace tilec
