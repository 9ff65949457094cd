// A forward analysis. For each two pipes, it keeps the buffers that the first has touched and the second does not know
// it to be done with. A flag between them empties that set, and passes on what the first knew of the others.
#include "codegen/ascend/Flags.h"

namespace tilec::ascend {
namespace {

/// A bit for the reads of each buffer, and then one for its writes.
using Accesses = llvm::BitVector;

struct Pending {
  std::array<Accesses, kPipes * kPipes> sets;

  Accesses &of(size_t pipe, size_t observer) { return sets[pipe * kPipes + observer]; }
  /// Gives whether that added anything.
  bool add(const Pending &other) {
    bool grows = false;
    for (auto [own, more] : llvm::zip(sets, other.sets))
      if (more.test(own))
        own |= more, grows = true;
    return grows;
  }
};

class FlagPlacer {
public:
  FlagPlacer(Core &core, const Placement &placement) : core(core), placement(placement) {}

  void run() {
    auto noteWork = [&](Operation *op, Pipe pipe) {
      while ((op = op->getParentOfType<scf::ForOp>()))
        busy.insert({op, pipe});
    };
    for (const auto &[op, instruction] : core.instructions)
      for (const Touch &touch : instruction.touches)
        noteWork(op, touch.pipe);
    for (const auto &[op, change] : placement.slotChanges)
      noteWork(op, change.pipe);
    Pending pending;
    follow(core.function.front(), pending);
    for (auto &[op, pairs] : flags) {
      core.b.setLoc(op->getLoc());
      core.b.setInsertionPoint(op);
      for (auto [from, to] : pairs)
        from == to ? core.barrier(from) : core.handOver(from, to);
    }
  }

private:
  void follow(Block &block, Pending &pending) {
    for (Operation &op : block) {
      if (auto found = core.instructions.find(&op); found != core.instructions.end()) {
        visit(&op, found->second.touches, pending);
      } else if (auto change = placement.slotChanges.find(&op); change != placement.slotChanges.end()) {
        visitSlotChange(&op, change->second, pending);
      } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
        followLoop(loop, pending);
      } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
        Pending other = pending;
        follow(*branch.thenBlock(), pending);
        if (branch.elseBlock())
          follow(*branch.elseBlock(), other);
        pending.add(other);
      }
    }
  }

  void followLoop(scf::ForOp loop, Pending &pending) {
    Pending before = pending;
    for (size_t known = SIZE_MAX; std::exchange(known, flagsBefore(loop).size()) != flagsBefore(loop).size();) {
      pending = before;
      order(loop, {}, pending);
      for (bool grows = true; grows;) {
        Pending after = pending;
        follow(*loop.getBody(), after);
        grows = pending.add(after);
      }
    }
  }

  ArrayRef<std::pair<Pipe, Pipe>> flagsBefore(Operation *op) const {
    const auto *known = flags.find(op);
    return known == flags.end() ? ArrayRef<std::pair<Pipe, Pipe>>() : known->second;
  }

  /// One flag before a loop serves all its iterations, if the loop gives the setting pipe no work.
  Operation *placeFor(Operation *op, Pipe from) const {
    for (Operation *loop = op; (loop = loop->getParentOfType<scf::ForOp>()) && !busy.contains({loop, from});)
      op = loop;
    return op;
  }

  /// A slot is freed only once every pipe is done with it, so its next user starts with nothing pending.
  void visitSlotChange(Operation *op, const SlotChange &change, Pending &pending) {
    auto touches =
        llvm::map_to_vector(change.buffers, [&](Buffer *buffer) { return Touch{buffer, change.pipe, true, true}; });
    if (!change.acquires)
      order(op, touches, pending);
    for (Accesses &set : pending.sets)
      for (Buffer *buffer : change.buffers)
        if (!set.empty())
          set.reset(2 * buffer->number, 2 * buffer->number + 2);
    // Only the pipe that waited knows that the slot is free.
    for (size_t observer = 0; change.acquires && observer < kPipes; ++observer)
      for (const Touch &touch : touches)
        if (observer != static_cast<size_t>(change.pipe))
          record(touch, observer, pending);
  }

  const Accesses &conflictsOf(const Touch &touch) {
    const Buffer &buffer = *touch.buffer;
    Accesses &set = conflicts[2 * buffer.number + touch.writes];
    if (!set.empty())
      return set;
    set.resize(2 * core.buffers.size());
    for (const Buffer &other : core.buffers)
      if (&other == &buffer ||
          (other.space == buffer.space && other.address >= 0 && buffer.address >= 0 &&
           other.address < buffer.address + buffer.bytes && buffer.address < other.address + other.bytes))
        set.set(2 * other.number + !touch.writes, 2 * other.number + 2);
    return set;
  }

  static void apply(Pipe from, Pipe to, Pending &pending) {
    auto setter = static_cast<size_t>(from), waiter = static_cast<size_t>(to);
    for (size_t pipe = 0; pipe < kPipes; ++pipe)
      if (pipe == setter)
        pending.of(pipe, waiter).reset();
      else
        pending.of(pipe, waiter) &= pending.of(pipe, setter);
  }

  void order(Operation *op, ArrayRef<Touch> touches, Pending &pending) {
    for (auto [from, to] : flagsBefore(op))
      apply(from, to, pending);
    for (const Touch &touch : touches) {
      auto own = static_cast<size_t>(touch.pipe);
      // Its own pipe comes last, since a flag from another often settles that too.
      for (size_t step = 1; step <= kPipes - touch.isInOrder; ++step)
        if (size_t pipe = (own + step) % kPipes; pending.of(pipe, own).anyCommon(conflictsOf(touch))) {
          std::pair flag(static_cast<Pipe>(pipe), touch.pipe);
          Operation *place = placeFor(op, flag.first);
          if (!llvm::is_contained(flagsBefore(place), flag))
            flags[place].push_back(flag);
          // What the setting pipe knows here, it may not know there.
          place == op ? apply(flag.first, flag.second, pending) : (void)pending.of(pipe, own).reset();
        }
    }
  }

  void record(const Touch &touch, size_t observer, Pending &pending) const {
    Accesses &set = pending.of(static_cast<size_t>(touch.pipe), observer);
    set.resize(2 * core.buffers.size());
    set.set(2 * touch.buffer->number + touch.writes);
  }

  void visit(Operation *op, ArrayRef<Touch> touches, Pending &pending) {
    order(op, touches, pending);
    for (const Touch &touch : touches) {
      // A scalar read of GM has ended before anything later is issued.
      if (touch.pipe == Pipe::S && touch.buffer->space == Space::Global)
        continue;
      for (size_t observer = 0; observer < kPipes; ++observer)
        record(touch, observer, pending);
    }
  }

  Core &core;
  const Placement &placement;
  std::set<std::pair<Operation *, Pipe>> busy;
  std::map<size_t, Accesses> conflicts;
  /// A flag that one pass over a loop asks for stays for the next, so the passes settle.
  llvm::MapVector<Operation *, SmallVector<std::pair<Pipe, Pipe>, 2>> flags;
};

} // namespace

void placeFlags(Core &core, const Placement &placement) { FlagPlacer(core, placement).run(); }

} // namespace tilec::ascend
