// Addresses, and double buffers.
//
// A buffer that one pipe fills and another finishes with is a **handover**, together with all of its kind that are live
// beside it. Handovers that are never held at once share a **ring** of two slots. Each slot has a flag from the last
// pipe back to the first, set at the start: so the first pipe runs a slot ahead, for any iteration counts and across
// the ends of loops. Every other buffer shares addresses with those that are not live when it is, and
// an element-wise result may take the place of an operand that dies there.
#pragma once

#include "codegen/ascend/Core.h"

namespace tilec::ascend {

/// Where a handover starts or ends: a wait for its slot's flag, or a set of it.
struct SlotChange {
  Pipe pipe;
  bool acquires;
  SmallVector<Buffer *> buffers;
};

struct Placement {
  BySpace<int64_t> bytes{};
  /// Whether anything in the space is doubled.
  BySpace<bool> hasRing{};
  DenseMap<Operation *, SlotChange> slotChanges;
  /// How many times too large the fullest space would be. Above 1, nothing has been placed.
  double overflow = 0;
};

/// Erases the instructions whose results nothing reads.
void removeUnreadWork(Core &core);

/// Unless `mayUndouble`, it overflows rather than give up the rings of the innermost loops.
Placement placeBuffers(Core &core, bool mayUndouble);

} // namespace tilec::ascend
