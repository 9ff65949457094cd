#include "sim/metal/run/Memory.h"

#include "tile/error.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace tile::sim::metal {

void Memory::Region::keepHistory() {
  // The system supplies zeroed pages only as they are touched.
  history = {static_cast<History *>(std::calloc(bytes + 1, sizeof(History))), std::free};
  if (!history)
    throw Error("sim:metal has no memory to check " + name + ", of " + std::to_string(bytes) + " bytes, for races");
}

Memory::Memory(const Program &program, const Kernel &kernel, const Dispatch &dispatch, Counters &counters)
    : counters(counters), buffers(kernel.parameters.size()) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Parameter &parameter = kernel.parameters[i];
    if (parameter.input != Input::Buffer)
      continue;
    std::span<std::byte> bound = *dispatch.buffers[parameter.buffer];
    buffers[i] = {reinterpret_cast<uintptr_t>(bound.data()), bound.size(), "buffer " + std::to_string(parameter.buffer),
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
                  "at offset " + std::to_string(static_cast<intptr_t>(address)) + " of a variable of " +
                      std::to_string(site.origin) + " bytes");
  std::vector<Region> &regions = site.space == Space::Threadgroup ? variables : buffers;
  auto region = site.origin >= 0
                    ? regions.begin() + site.origin
                    : std::ranges::find_if(regions, [&](Region &each) { return each.holds(address, site.bytes); });
  if (region == regions.end())
    return refuse("out of bounds", site, "outside all that the kernel has there");
  auto place = [&] {
    return "at offset " + std::to_string(static_cast<intptr_t>(address - region->start)) + " of " + region->name;
  };
  if (!region->holds(address, site.bytes))
    return refuse("out of bounds", site, place() + ", which has " + std::to_string(region->bytes) + " bytes");
  if (address & (site.alignment - 1))
    return refuse("misaligned access", site, place() + " needs a multiple of " + std::to_string(site.alignment));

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
  fault = {std::string(kind) + ": this " + effects[static_cast<size_t>(site.effect)] + " of " +
               std::to_string(site.bytes) + " bytes of " + spaces[static_cast<size_t>(site.space)] + " memory " +
               detail,
           site.line};
  return false;
}

bool Memory::refuseRace(const Site &site, Touch earlier, const char *verb) {
  if (earlier.time < threadgroupStart) {
    refuse("race between threadgroups", site, std::string("touches what another threadgroup ") + verb);
    fault.other = "another threadgroup";
  } else {
    refuse("missing barrier", site,
           std::string("touches what another thread ") + verb + ", with no barrier for " +
               (site.space == Space::Device ? "mem_device" : "mem_threadgroup") + " between them");
    fault.other = earlier.thread < kSeveral ? "thread " + std::to_string(earlier.thread) : "several threads";
  }
  fault.otherLine = earlier.line;
  return false;
}

} // namespace tile::sim::metal
