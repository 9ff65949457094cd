#include "sim/ascend/run/Memory.h"

#include <fmt/core.h>

#include <algorithm>

namespace tile::sim::ascend {

int64_t Chip::bytesOf(TileType space) const {
  // The top of A2's UB is the library's scratch.
  static constexpr std::array<int64_t, kSpaces> a2{184, 512, 64, 64, 128, 1, 0, 0}, a5{248, 512, 64, 64, 256, 4, 4, 4};
  return (isA5 ? a5 : a2)[static_cast<size_t>(space)] * 1024;
}

std::string nameOf(TileType space) {
  static constexpr std::array names{
      "UB", "L1", "L0A", "L0B", "L0C", "the bias table", "the left scales", "the right scales"};
  return names[static_cast<size_t>(space)];
}

std::string nameOf(pipe_t pipe) {
  static constexpr std::array names{"S", "V", "MTE1", "MTE2", "MTE3", "M", "FIX", "S"};
  return names[pipe];
}

std::string nameOfCore(int block, int core) {
  return fmt::format("{} of block {}", core == 0 ? "the cube core" : fmt::format("vector core {}", core - 1), block);
}

bool Actor::follows(const Touch &earlier) const {
  if (earlier.time == 0)
    return true;
  return earlier.block == touch.block && (earlier.time <= (*clock)[earlier.lane] ||
                                          (earlier.lane == touch.lane && (inOrder || earlier.time == touch.time)));
}

namespace {

bool sharesCore(const Touch &first, const Touch &second) {
  return first.block == second.block && first.lane / kLanesPerCore == second.lane / kLanesPerCore;
}

[[noreturn]] void reportHazard(const Touch &now, const Touch &earlier, std::string_view memory) {
  auto pipe = static_cast<pipe_t>(earlier.lane % kLanesPerCore);
  std::string what = fmt::format("{}{} that {}{}", now.use == Use::Read ? "this reads " : "this writes ", memory,
                                 nameOf(pipe), earlier.use == Use::Read ? " reads" : " writes");
  what = now.block != earlier.block ? fmt::format("race between blocks: {} in another", what)
         : now.lane == earlier.lane ? fmt::format("hazard: {}, with no pipe_barrier between them", what)
                                    : fmt::format("hazard: {}, with no flag between them", what);
  throw Fault{what, fmt::format("{} of {}", nameOf(pipe), nameOfCore(earlier.block, earlier.lane / kLanesPerCore)),
              earlier.line};
}

} // namespace

void History::record(const Actor &actor, Use use, std::string_view memory) {
  Touch now = actor.touch;
  now.use = use;
  // Of the cores that scatter to one place, any may win.
  bool mayOverlap =
      use == Use::Add ? write.use == Use::Add : use == Use::Write && memory == "GM" && !sharesCore(now, write);
  if (!mayOverlap && !actor.follows(write))
    reportHazard(now, write, memory);
  if (use == Use::Read) {
    auto *known = std::ranges::find_if(reads, [&](const Touch &read) {
      return (read.lane == now.lane && read.block == now.block) || actor.follows(read);
    });
    (known == reads.end() ? reads.back() : *known) = now;
    return;
  }
  for (const Touch &read : reads)
    if (!actor.follows(read))
      reportHazard(now, read, memory);
  write = now;
  reads = {};
}

void OnChipMemory::reset(TileType kind, int64_t capacity) {
  name = nameOf(kind);
  std::fill_n(bytes.begin(), histories.size() * kBlockBytes, std::byte{0xFF});
  bytes.resize(capacity, std::byte{0xFF});
  histories.clear();
}

void OnChipMemory::touch(const Actor &actor, int64_t address, int64_t size, Use use) {
  if (address < 0 || address + size > std::ssize(bytes))
    throw Fault{
        fmt::format("over capacity: this reaches byte {} of {}, which has {}", address + size, name, bytes.size())};
  size_t end = (address + size + kBlockBytes - 1) / kBlockBytes;
  if (histories.size() < end)
    histories.resize(end);
  for (size_t block = address / kBlockBytes; block < end; ++block)
    histories[block].record(actor, use, name);
}

GlobalMemory::Allocation *GlobalMemory::holderOf(uintptr_t address, int64_t size) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin())
    return nullptr;
  --found;
  return address - found->first + size <= found->second.size ? &found->second : nullptr;
}

void GlobalMemory::startLaunch(const std::vector<uintptr_t> &written) {
  histories = {{0, {}}};
  for (auto &[address, allocation] : allocations)
    allocation.isWritten = false;
  for (uintptr_t address : written)
    if (Allocation *holder = holderOf(address, 0))
      holder->isWritten = true;
}

std::map<uintptr_t, History>::iterator GlobalMemory::splitAt(uintptr_t address) {
  auto after = histories.upper_bound(address), at = std::prev(after);
  return at->first == address ? at : histories.emplace_hint(after, address, at->second);
}

void GlobalMemory::touch(const Actor &actor, uintptr_t address, int64_t size, Use use, const Clock *cached) {
  Allocation *holder = holderOf(address, size);
  if (!holder)
    throw Fault{fmt::format("out of bounds: this {}{} bytes of GM that no one allocation holds",
                            use == Use::Read ? "reads " : "writes ", size)};
  if (!holder->isWritten && use == Use::Read)
    return;
  for (auto part = splitAt(address), end = splitAt(address + size); part != end; ++part) {
    part->second.record(actor, use, "GM");
    if (const Touch &write = part->second.write; cached && write.time > (*cached)[write.lane])
      throw Fault{"stale cache: this scalar read needs a dcci after the write that it is to see", "the write",
                  write.line};
  }
}

} // namespace tile::sim::ascend
