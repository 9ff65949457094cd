#include "sim/ptx/machine/TensorMemory.h"

#include "sim/ptx/machine/Cluster.h"

#include <fmt/core.h>

namespace tile::sim {

void TensorMemory::reset() {
  allocations.clear();
  largestAllowed = kColumns;
}

bool TensorMemory::isAllocated(uint32_t first, uint32_t columns) const {
  uint32_t next = first;
  for (const auto &[start, allocation] : allocations)
    if (start <= next && next < start + allocation.columns)
      next = start + allocation.columns;
  return next >= first + columns;
}

uint32_t TensorMemory::allocate(const Warp &warp, uint32_t columns) {
  if (!std::has_single_bit(columns) || columns < 32 || columns > kColumns)
    warp.fail(Fault::Misuse,
              fmt::format("cannot allocate {} columns; it must be a power of two from 32 to 512", columns));
  if (columns > largestAllowed)
    warp.fail(Fault::Misuse, largestAllowed
                                 ? fmt::format("cannot allocate {} columns after {}", columns, largestAllowed)
                                 : "the block has relinquished its permit to allocate");
  // From the top, so that a kernel which assumes an address of 0 is caught.
  uint32_t first = kColumns - columns;
  for (; std::ranges::any_of(
           allocations,
           [&](const auto &each) { return each.first < first + columns && first < each.first + each.second.columns; });
       first -= columns)
    if (first == 0)
      warp.fail(Fault::Deadlock, fmt::format("the block waits for {} columns, but itself holds too many", columns));
  largestAllowed = columns;
  cells.resize(kLanes * kColumns);
  histories.resize(kLanes / kLaneGroup * kColumns);
  Access origin = Access::by(warp, Access::Write, Access::kWholeWarp);
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    std::fill_n(at(lane, first), columns, ~0u);
    if (lane % kLaneGroup == 0)
      std::fill_n(&histories[lane / kLaneGroup * kColumns + first], columns, History{origin});
  }
  allocations[first] = {columns, origin};
  return first;
}

void TensorMemory::deallocate(const Warp &warp, uint32_t address, uint32_t columns) {
  auto found = allocations.find(address);
  if (found == allocations.end() || found->second.columns != columns)
    warp.fail(Fault::Misuse, fmt::format("no allocation of {} columns is at tensor address {:#x}", columns, address));
  touch(warp, Access::by(warp, Access::Write, Access::kWholeWarp), Cell(address), kLanes, columns);
  allocations.erase(found);
}

void TensorMemory::checkFreed(const Warp &lastWarp) const {
  for (const auto &[first, allocation] : allocations)
    lastWarp.fail(
        Fault::Misuse,
        fmt::format("{} exits without deallocating {} columns of tensor memory", owner.name(), allocation.columns),
        owner.cluster.describe(allocation.origin));
}

void TensorMemory::checkOrder(const Warp &warp, const Access &earlier, const Access &access, Cell cell) const {
  bool needsFences = warp.launch.config.needsTensorFences;
  const Clock &known = needsFences ? warp.tensor.known : warp.clock;
  if (earlier.agent == access.agent || earlier.agent == warp.agent || known.seen(earlier.agent) >= earlier.time)
    return;
  std::string what = fmt::format("this {} of lane {}, column {} of tensor memory{}", access.writes() ? "write" : "read",
                                 cell.lane, cell.column, &owner == &warp.block ? "" : " in " + owner.name());
  std::string related = owner.cluster.describe(earlier);
  if (warp.clock.seen(earlier.agent) >= earlier.time)
    warp.fail(Fault::MissingFence, what + " needs a tcgen05.fence::after_thread_sync after the wait that orders it",
              related);
  const Warp &other = *owner.cluster.warps[earlier.warp];
  if (other.tensor.known.seen(earlier.agent) >= earlier.time && other.clock.seen(earlier.agent) < earlier.time)
    warp.fail(Fault::MissingFence, what + " follows an access with no tcgen05.fence::before_thread_sync after it",
              related);
  warp.fail(
      Fault::InFlight,
      fmt::format("{} comes before an earlier {} is known to be complete", what, earlier.writes() ? "write" : "read"),
      related);
}

void TensorMemory::touch(const Warp &warp, const Access &access, Cell first, uint32_t lanes, uint32_t columns) {
  if (first.lane + lanes > kLanes || !isAllocated(first.column, columns))
    warp.fail(Fault::OutOfBounds,
              fmt::format("lanes {} to {} of columns {} to {} are not allocated in the tensor memory of {}", first.lane,
                          first.lane + lanes - 1, first.column, first.column + columns - 1, owner.name()));
  for (uint32_t lane = first.lane; lane < first.lane + lanes; lane += kLaneGroup)
    for (uint32_t column = first.column; column < first.column + columns; ++column) {
      History &history = histories[lane / kLaneGroup * kColumns + column];
      checkOrder(warp, history.write, access, {lane, column});
      if (access.writes()) {
        for (const Access &read : history.reads)
          checkOrder(warp, read, access, {lane, column});
        history.reads.clear();
        history.write = access;
      } else if (auto own = std::ranges::find(history.reads, access.agent, &Access::agent);
                 own != history.reads.end()) {
        *own = access;
      } else {
        history.reads.push_back(access);
      }
    }
}

} // namespace tile::sim
