#include "sim/ptx/instructions/Families.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

Action decodeBranch(Decoder &d) {
  d.accept("uni");
  return [target = d.label()](Warp &warp, LaneMask active) { warp.branch(target, active); };
}

Action decodeIndexedBranch(Decoder &d) {
  d.accept("uni");
  Register index = d.source(Type::U32);
  return [index, targets = d.labelTable()](Warp &warp, LaneMask active) {
    while (active) {
      uint64_t choice = warp.get(index, firstLane(active));
      if (choice >= targets.size())
        warp.fail(Fault::OutOfBounds,
                  fmt::format("the branch has {} targets, and the index is {}", targets.size(), choice));
      LaneMask taken = 0;
      for (unsigned lane : LanesOf(active))
        taken |= LaneMask(warp.get(index, lane) == choice) << lane;
      warp.branch(targets[choice], taken);
      active &= ~taken;
    }
  };
}

Action decodeExit(Decoder &d) {
  d.accept("uni");
  return [](Warp &warp, LaneMask active) { warp.exit(active); };
}

Action decodeTrap(Decoder &) {
  return [](Warp &warp, LaneMask active) {
    warp.fail(Fault::Trap, fmt::format("lane {} stopped the kernel", firstLane(active)));
  };
}

Action decodeSleep(Decoder &d) {
  d.source(d.type({Type::U32}));
  return [](Warp &warp, LaneMask) { warp.poll(); };
}

/// Each launch ends before the next one starts. GlobalHistory reports what would have gone wrong otherwise. A wait
/// still takes longer in some blocks than in others, so that what other warps do meanwhile is run to every length.
Action decodeGridDependency(Decoder &d) {
  bool waits = d.requireOneOf({"wait", "launch_dependents"}) == 0;
  constexpr uint32_t longestWait = 24;
  return [waits](Warp &warp, LaneMask active) {
    if (waits && active && warp.launch.config.startsEarly &&
        warp.pollsForLaunches < warp.block.index.x * 7 % longestWait) {
      ++warp.pollsForLaunches;
      warp.poll();
      return warp.branch(warp.pc, active);
    }
    warp.hasAwaitedLaunches |= waits;
    warp.launch.hasAwaitedLaunches |= waits;
  };
}

Action decodeSetRegisterCount(Decoder &d) {
  bool grows = d.requireOneOf({"dec", "inc"});
  d.ignore({"sync", "aligned"});
  d.type({Type::U32});
  int64_t count = d.literal();
  if (count < 24 || count > 256 || count % 8)
    d.fail("the count must be a multiple of 8 from 24 to 256");
  return [=](Warp &warp, LaneMask active) {
    if (!warp.align(active))
      return;
    RegisterPool &pool = warp.block.registers;
    int64_t more = count - warp.registerBudget;
    if (more > pool.spare)
      return warp.retryAfter(pool);
    // What a warp starts with is only known to be at most its budget, so an increase may seem to release some.
    if (!grows && more > 0)
      warp.fail(Fault::Misuse, fmt::format("a thread has at most {} registers to start from", warp.registerBudget));
    pool.spare -= more;
    warp.registerBudget = count;
    ++pool.generation;
  };
}

} // namespace

Family controlInstructions() {
  return {{"bra", decodeBranch},
          {"brx.idx", decodeIndexedBranch},
          {"ret", decodeExit},
          {"exit", decodeExit},
          {"trap", decodeTrap},
          {"nanosleep", decodeSleep},
          {"griddepcontrol", decodeGridDependency},
          {"setmaxnreg", decodeSetRegisterCount}};
}

} // namespace tile::sim
