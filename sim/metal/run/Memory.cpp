#include "sim/metal/run/Memory.h"

#include "tile/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace tile::sim::metal {

void Memory::Region::keepHistory() {
  // The system supplies zeroed pages only as they are touched.
  history = {static_cast<History *>(std::calloc(bytes + 1, sizeof(History))), std::free};
  if (!history)
    throw Error(fmt::format("sim:metal has no memory to check {}, of {} bytes, for races", name, bytes));
}

Memory::Memory(const Program &program, const Kernel &kernel, const Dispatch &dispatch, Counters &counters)
    : counters(counters), buffers(kernel.parameters.size()) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Parameter &parameter = kernel.parameters[i];
    if (parameter.input != Input::Buffer)
      continue;
    std::span<std::byte> bound = *dispatch.buffers[parameter.buffer];
    buffers[i] = {reinterpret_cast<uintptr_t>(bound.data()), bound.size(), fmt::format("buffer {}", parameter.buffer),
                  parameter.buffer};
    if (parameter.isRead && parameter.isWritten)
      buffers[i].keepHistory();
  }
  for (const Variable &variable : kernel.variables) {
    variables.push_back({reinterpret_cast<uintptr_t>(&program.threadgroupMemory->bytes[variable.offset]),
                         variable.bytes, "a threadgroup variable"});
    variables.back().keepHistory();
  }
}

void Memory::beginThreadgroup() {
  threadgroupStart = ++now;
  fence(kFenceDevice | kFenceThreadgroup, std::nullopt);
  // NaN in every float type.
  for (const Region &variable : variables)
    std::memset(reinterpret_cast<void *>(variable.start), 0xFF, variable.bytes);
}

void Memory::fence(uint32_t flags, std::optional<int> simdgroup) {
  ++now;
  for (auto [flag, fences] : {std::pair(kFenceDevice, &deviceFences), std::pair(kFenceThreadgroup, &threadgroupFences)})
    if (flags & flag)
      (simdgroup ? fences->bySimdgroup[*simdgroup] : fences->all) = now;
}

inline bool Memory::precedes(Touch earlier, uint32_t thread, Space space) const {
  if (earlier.time < threadgroupStart)
    return earlier.time == 0 || space == Space::Threadgroup;
  const Fences &fences = space == Space::Device ? deviceFences : threadgroupFences;
  if (earlier.time < fences.all || earlier.thread == thread)
    return true;
  uint32_t simdgroup = thread / kSimdWidth;
  return earlier.time < fences.bySimdgroup[simdgroup] &&
         (earlier.thread / kSimdWidth == simdgroup || earlier.thread == kSeveral + simdgroup);
}

inline bool Memory::record(History *history, const Site &site, uint32_t thread) {
  Touch touch{now, static_cast<uint32_t>(site.line), thread};
  uint32_t simdgroup = thread / kSimdWidth;
  for (History &byte : std::span(history, site.bytes)) {
    // A scatter may write one element of a tensor twice, and either may win.
    if ((site.effect == Effect::Read || site.space == Space::Threadgroup) && !precedes(byte.write, thread, site.space))
      return refuseRace(site, byte.write, "wrote");
    bool followsRead = precedes(byte.read, thread, site.space);
    if (site.effect == Effect::Write) {
      if (!followsRead)
        return refuseRace(site, byte.read, "read");
      byte.write = touch;
    } else if (followsRead) {
      byte.read = touch;
    } else if (byte.read.time >= threadgroupStart) {
      bool sameGroup = byte.read.thread / kSimdWidth == simdgroup || byte.read.thread == kSeveral + simdgroup;
      byte.read = {now, touch.line, sameGroup ? kSeveral + simdgroup : kAny};
    }
  }
  return true;
}

bool Memory::check(const Site &site, uint32_t thread, uintptr_t address) {
  if (site.space == Space::Thread)
    return (site.bytes <= site.origin && address <= static_cast<uintptr_t>(site.origin) - site.bytes) ||
           refuse("out of bounds", site,
                  fmt::format("at offset {} of a variable of {} bytes", static_cast<intptr_t>(address), site.origin));
  std::vector<Region> &regions = site.space == Space::Threadgroup ? variables : buffers;
  auto region = site.origin >= 0
                    ? regions.begin() + site.origin
                    : std::ranges::find_if(regions, [&](Region &each) { return each.holds(address, site.bytes); });
  if (region == regions.end())
    return refuse("out of bounds", site, "outside all that the kernel has there");
  auto place = [&] {
    return fmt::format("at offset {} of {}", static_cast<intptr_t>(address - region->start), region->name);
  };
  if (!region->holds(address, site.bytes))
    return refuse("out of bounds", site, fmt::format("{}, which has {} bytes", place(), region->bytes));
  if (address & (site.alignment - 1))
    return refuse("misaligned access", site, fmt::format("{} needs a multiple of {}", place(), site.alignment));

  bool reads = site.effect == Effect::Read;
  if (site.space == Space::Device && reads)
    counters.bytesReadByBuffer[region->buffer] += site.bytes;
  if (site.space == Space::Device)
    (reads ? counters.deviceBytesRead : counters.deviceBytesWritten) += site.bytes;
  else if (site.space == Space::Threadgroup)
    (reads ? counters.threadgroupBytesRead : counters.threadgroupBytesWritten) += site.bytes;
  return !region->history || site.effect == Effect::Atomic ||
         record(&region->history[address - region->start], site, thread);
}

bool Memory::refuse(const char *kind, const Site &site, const std::string &detail) {
  static constexpr std::array effects{"read", "write", "atomic update"};
  static constexpr std::array spaces{"thread", "device", "constant", "threadgroup"};
  fault = {fmt::format("{}: this {} of {} bytes of {} memory {}", kind, effects[static_cast<size_t>(site.effect)],
                       site.bytes, spaces[static_cast<size_t>(site.space)], detail),
           site.line};
  return false;
}

bool Memory::refuseRace(const Site &site, Touch earlier, const char *verb) {
  if (earlier.time < threadgroupStart) {
    refuse("race between threadgroups", site, std::string("touches what another threadgroup ") + verb);
    fault.other = "another threadgroup";
  } else {
    refuse("missing barrier", site,
           fmt::format("touches what another thread {}, with no barrier for {} between them", verb,
                       site.space == Space::Device ? "mem_device" : "mem_threadgroup"));
    fault.other = earlier.thread < kSeveral ? fmt::format("thread {}", +earlier.thread) : "several threads";
  }
  fault.otherLine = earlier.line;
  return false;
}

} // namespace tile::sim::metal
