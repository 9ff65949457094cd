#include "codegen/ascend/Addresses.h"

namespace tilec::ascend {
namespace {

/// Two ids each, after the one for adjacent sets and waits. CANN keeps the ids from 6 up.
constexpr int kRingsForEachPair = 2;

/// From one op of a block to another, and their places in the order of all ops.
struct Span {
  Operation *first = nullptr, *last = nullptr;
  int begin = 0, end = 0;

  bool meets(const Span &other) const { return begin <= other.end && other.begin <= end; }
  void cover(const Span &other) {
    if (!first || other.begin < begin)
      first = other.first, begin = other.begin;
    if (!last || other.end > end)
      last = other.last, end = other.end;
  }
};

struct Life {
  Buffer *buffer;
  Span span = {};
  Pipe firstPipe = Pipe::S, lastPipe = Pipe::S;
};

struct Handover {
  Span span;
  Pipe firstPipe, lastPipe;
  SmallVector<Buffer *> buffers;
  int loopDepth;
};

struct Ring {
  SmallVector<Handover> handovers;
  int firstId;
  bool isInnermost;
  BySpace<int64_t> slotBytes{}, address{};

  void add(const Handover &handover) {
    handovers.push_back(handover);
    BySpace<int64_t> bytes{};
    for (Buffer *buffer : handover.buffers)
      slotBytes[buffer->space] = std::max(slotBytes[buffer->space], bytes[buffer->space] += buffer->bytes);
  }

  /// Leaves out those in the fewest loops, such as an epilogue's, unless that is all. Gives whether it did.
  bool dropOuterHandovers() {
    int outermost = handovers.back().loopDepth;
    if (outermost == handovers.front().loopDepth)
      return false;
    slotBytes = {};
    for (const Handover &handover : std::exchange(handovers, {}))
      if (handover.loopDepth > outermost)
        add(handover);
    return true;
  }
};

bool isWorthDoubling(const Life &life) {
  using enum Pipe;
  std::pair pipes(life.firstPipe, life.lastPipe);
  return life.buffer->space != Space::Bias &&
         llvm::is_contained({std::pair(MTE2, V), {MTE2, MTE3}, {V, MTE3}, {MTE2, MTE1}, {MTE1, M}, {M, FIX}}, pipes);
}

bool joinsSmallLoads(const Handover &earlier, const Life &life) {
  constexpr int64_t mostBytes = 16 * 1024;
  int64_t bytes = life.buffer->bytes;
  for (Buffer *buffer : earlier.buffers)
    bytes += buffer->bytes;
  return earlier.buffers[0]->home == life.buffer->home && earlier.firstPipe == Pipe::MTE2 &&
         life.firstPipe == Pipe::MTE2 && earlier.lastPipe == Pipe::V && life.lastPipe == Pipe::V && bytes <= mostBytes;
}

class Placer {
public:
  explicit Placer(Core &core) : core(core), b(core.b) {}

  Placement run(bool mayUndouble) {
    measureLives();
    formRings();
    while (!fits()) {
      // A second accumulator is worth less than a large one.
      auto spare = llvm::find_if(llvm::reverse(rings), [&](const Ring &ring) {
        return ring.slotBytes[fullest] > 0 && (mayUndouble || !ring.isInnermost || fullest == Space::L0C);
      });
      if (spare != rings.rend())
        rings.erase(std::prev(spare.base()));
      else if (core.isCube || llvm::none_of(rings, std::mem_fn(&Ring::dropOuterHandovers)))
        return result;
    }
    for (const Ring &ring : rings)
      emitRing(ring);
    for (Buffer &buffer : core.buffers)
      if (buffer.address >= 0 && !buffer.mentions.empty()) {
        b.setInsertionPointToStart(&core.function.front());
        setAddress(buffer, core.index(buffer.address));
      }
    return result;
  }

private:
  void measureLives() {
    DenseMap<Operation *, std::pair<int, int>> places;
    SmallVector<Operation *> order;
    int position = 0;
    std::function<void(Block &)> number = [&](Block &block) {
      for (Operation &op : block) {
        int begin = position++;
        if (core.instructions.contains(&op))
          order.push_back(&op);
        else
          for (Region &region : op.getRegions())
            llvm::for_each(region, number);
        places[&op] = {begin, position++};
      }
    };
    number(core.function.front());
    for (Operation *op : order)
      for (const Touch &touch : core.instructions[op].touches) {
        if (touch.buffer->space == Space::Global)
          continue;
        Life &life = lives.try_emplace(touch.buffer, Life{touch.buffer, {}, touch.pipe}).first->second;
        Operation *outer = touch.buffer->home->findAncestorOpInBlock(*op);
        life.span.cover({outer, outer, places[outer].first, places[outer].second});
        life.lastPipe = touch.pipe;
      }
  }

  /// The buffer that dies at the instruction that starts a life, if the new one may take its place; or null.
  Buffer *overwrittenBy(const Life &life) const {
    auto found = core.instructions.find(life.span.first);
    Buffer *source = found == core.instructions.end() ? nullptr : found->second.overwritable;
    return source && found->second.touches[0].buffer == life.buffer && source->bytes == life.buffer->bytes &&
                   lives.find(source)->second.span.last == life.span.first
               ? source
               : nullptr;
  }

  void formRings() {
    SmallVector<Handover> handovers;
    // Lives come in the order that they start, so one can only join the last handover of its kind.
    for (const Life &life : llvm::make_filter_range(llvm::make_second_range(lives), isWorthDoubling)) {
      auto *known = llvm::find_if(handovers, [&](const Handover &each) {
        return each.buffers[0]->home == life.buffer->home && each.firstPipe == life.firstPipe &&
               each.lastPipe == life.lastPipe && each.span.meets(life.span);
      });
      // Small loads in a row share a slot. With one each, the third would wait for the first one's reader.
      if (known == handovers.end() && !handovers.empty() && joinsSmallLoads(handovers.back(), life))
        known = &handovers.back();
      int depth = 0;
      for (Operation *op = life.span.first; (op = op->getParentOfType<scf::ForOp>());)
        ++depth;
      Handover &handover = known != handovers.end()
                               ? *known
                               : handovers.emplace_back(Handover{{}, life.firstPipe, life.lastPipe, {}, depth});
      handover.span.cover(life.span);
      handover.buffers.push_back(life.buffer);
    }
    llvm::sort(handovers, [](const Handover &lhs, const Handover &rhs) {
      return std::pair(rhs.loopDepth, lhs.buffers[0]->number) < std::pair(lhs.loopDepth, rhs.buffers[0]->number);
    });
    for (const Handover &handover : handovers) {
      int others = 0;
      Ring *ring = llvm::find_if(rings, [&](const Ring &each) {
        if (each.handovers[0].firstPipe != handover.firstPipe || each.handovers[0].lastPipe != handover.lastPipe)
          return false;
        ++others;
        return llvm::none_of(each.handovers, [&](const Handover &other) { return other.span.meets(handover.span); });
      });
      if (ring == rings.end() && others == kRingsForEachPair)
        continue;
      if (ring == rings.end())
        ring =
            &rings.emplace_back(Ring{{}, 1 + 2 * others, others == 0 && handover.loopDepth == handovers[0].loopDepth});
      // The cube's loads are a loop further out than its multiplies.
      ring->isInnermost |= core.isCube && others == 0;
      ring->add(handover);
    }
  }

  /// Puts the rings at the bottom, and then each other buffer, the largest first, as low as it can go.
  bool fits() {
    BySpace<int64_t> floor = core.reserved;
    DenseSet<Buffer *> doubled;
    for (Ring &ring : rings) {
      for (size_t space = 0; space < kSpaces; ++space)
        ring.address.at(space) = std::exchange(floor.at(space), floor.at(space) + 2 * ring.slotBytes.at(space));
      for (const Handover &handover : ring.handovers)
        doubled.insert_range(handover.buffers);
    }
    // A chain of buffers that overwrite each other is placed as one.
    std::vector<Life> chains;
    chains.reserve(lives.size());
    DenseMap<Buffer *, Life *> chainOf;
    std::vector<const Life *> others, placed;
    for (const auto &[buffer, life] : lives) {
      if (doubled.contains(buffer))
        continue;
      Life *chain = chainOf.lookup(overwrittenBy(life));
      if (!chain)
        others.push_back(chain = &chains.emplace_back(life));
      chain->span.cover(life.span);
      chainOf[buffer] = chain;
    }
    llvm::sort(others, [](const Life *lhs, const Life *rhs) {
      return std::pair(rhs->buffer->bytes, lhs) < std::pair(lhs->buffer->bytes, rhs);
    });
    result.bytes = floor;
    for (const Life *life : others) {
      Buffer &buffer = *life->buffer;
      buffer.address = floor[buffer.space];
      for (const Life *other : placed) // By address.
        if (other->span.meets(life->span) && other->buffer->space == buffer.space &&
            other->buffer->address < buffer.address + buffer.bytes)
          buffer.address = std::max(buffer.address, other->buffer->address + other->buffer->bytes);
      placed.insert(
          llvm::partition_point(placed, [&](const Life *other) { return other->buffer->address < buffer.address; }),
          life);
      result.bytes[buffer.space] = std::max(result.bytes[buffer.space], buffer.address + buffer.bytes);
    }
    for (auto [buffer, chain] : chainOf)
      buffer->address = chain->buffer->address;
    result.overflow = 0;
    for (size_t number = 0; number < kSpaces; ++number) {
      auto space = static_cast<Space>(number);
      if (double share = static_cast<double>(result.bytes[space]) / core.chip.bytesOf(space); share > result.overflow)
        result.overflow = share, fullest = space;
    }
    return result.overflow <= 1;
  }

  static void setAddress(Buffer &buffer, Value address) {
    for (Operation *mention : std::exchange(buffer.mentions, {})) {
      mention->getResult(0).replaceAllUsesWith(address);
      mention->erase();
    }
  }

  Operation *emitFlag(const char *verb, const Handover &handover, Value id) {
    Text text;
    text << verb << "_flag(" << nameOf(handover.lastPipe) << ", " << nameOf(handover.firstPipe) << ", tile_event(" << id
         << "));";
    text.emit(b);
    return &*std::prev(b.getInsertionPoint());
  }

  void emitRing(const Ring &ring) {
    std::string turn = core.declareTurn();
    b.setLoc(core.function.getLoc());
    for (int id : {ring.firstId, ring.firstId + 1}) {
      b.setInsertionPointToStart(&core.function.front());
      emitFlag("set", ring.handovers[0], core.index(id));
      b.setInsertionPoint(core.function.front().getTerminator());
      emitFlag("wait", ring.handovers[0], core.index(id));
    }
    for (const Handover &handover : ring.handovers) {
      b.setLoc(handover.span.first->getLoc());
      b.setInsertionPoint(handover.span.first);
      Number slot = core.takeTurn(turn), id = slot + ring.firstId;
      BySpace<int64_t> address = ring.address;
      for (Buffer *buffer : handover.buffers) {
        setAddress(*buffer, slot * ring.slotBytes[buffer->space] + address[buffer->space]);
        address[buffer->space] += buffer->bytes;
        result.hasRing[buffer->space] = true;
      }
      result.slotChanges[emitFlag("wait", handover, id)] = {handover.firstPipe, true, handover.buffers};
      b.setLoc(handover.span.last->getLoc());
      b.setInsertionPointAfter(handover.span.last);
      result.slotChanges[emitFlag("set", handover, id)] = {handover.lastPipe, false, handover.buffers};
    }
  }

  Core &core;
  ImplicitLocOpBuilder &b;
  llvm::MapVector<Buffer *, Life> lives;
  SmallVector<Ring> rings;
  Placement result;
  Space fullest = Space::Ub;
};

} // namespace

void removeUnreadWork(Core &core) {
  std::vector<int> readers(core.buffers.size());
  auto count = [&](const Instruction &instruction, int step) {
    for (const Touch &touch : instruction.touches)
      readers[touch.buffer->number] += touch.writes ? 0 : step;
  };
  for (const Instruction &instruction : llvm::make_second_range(core.instructions))
    count(instruction, 1);
  // Readers come after writers, but for what a loop carries, which is all used.
  std::function<void(Block &)> sweep = [&](Block &block) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
      auto found = core.instructions.find(&op);
      if (found == core.instructions.end()) {
        for (Region &region : op.getRegions())
          llvm::for_each(region, sweep);
        if (op.getNumRegions() == 0 && isOpTriviallyDead(&op))
          op.erase();
        continue;
      }
      // Reading its own scratch does not keep it.
      const Instruction &instruction = found->second;
      count(instruction, -1);
      if (instruction.isNeeded || !op.use_empty() || llvm::any_of(instruction.touches, [&](const Touch &touch) {
            return touch.writes && readers[touch.buffer->number] > 0;
          })) {
        count(instruction, 1);
        continue;
      }
      for (const Touch &touch : instruction.touches)
        llvm::erase_if(touch.buffer->mentions, [&](Operation *mention) { return op.isAncestor(mention); });
      core.instructions.erase(found);
      op.erase();
    }
  };
  sweep(core.function.front());
}

Placement placeBuffers(Core &core, bool mayUndouble) { return Placer(core).run(mayUndouble); }

} // namespace tilec::ascend
