#include "runtime/metal/Gpu.h"

#include "tile/error.h"

#include <fmt/core.h>

#include <algorithm>

namespace tile::runtime::metal {
namespace {

constexpr int64_t kFamilyApple7 = 1007;
constexpr uint64_t kSharedStorage = 0, kStatusCompleted = 4, kStatusError = 5;
constexpr size_t kAlignment = 256;

} // namespace

Gpu::Gpu(const Libraries &libraries) : objc(libraries) {
  ObjectiveC::Pool pool(objc);
  findDevice();
  chip = objc.textOf(objc.send<Id>(device.get(), "name"));
  if (!objc.send<bool>(device.get(), "supportsFamily:", kFamilyApple7))
    throw Error(fmt::format("the GPU is {}, but Tile needs an Apple M1 or later", chip));
  queue = objc.own(objc.send<Id>(device.get(), "newCommandQueue"));
  if (!queue)
    throw Error("Metal gave no command queue");
  placeholder = newBuffer(kAlignment);
}

void Gpu::findDevice() {
  // In a sandbox or a remote shell, either way alone may find nothing.
  Owned all = objc.own(objc.copyAllDevices());
  if (objc.send<uint64_t>(all.get(), "count") > 0)
    device = objc.own(objc.send<Id>(objc.send<Id>(all.get(), "objectAtIndex:", uint64_t{0}), "retain"));
  else
    device = objc.own(objc.createDefaultDevice());
  if (!device)
    throw Error("Metal lists no GPU");
}

Owned Gpu::newBuffer(size_t bytes) {
  auto limit = objc.send<uint64_t>(device.get(), "maxBufferLength");
  Owned buffer;
  if (bytes <= limit)
    buffer = objc.own(objc.send<Id>(device.get(), "newBufferWithLength:options:", uint64_t{bytes}, kSharedStorage));
  if (!buffer)
    throw Error(fmt::format("device metal cannot allocate {} bytes; its largest buffer has {}", bytes, limit));
  return buffer;
}

Buffer Gpu::allocate(size_t bytes) {
  // Half a byte is written by an atomic on the word around it, so a buffer ends on a whole one.
  size_t rounded = std::max(bytes, (std::max<size_t>(bytes, 1) + kAlignment - 1) / kAlignment * kAlignment);
  Owned object = newBuffer(rounded);
  Buffer buffer{objc.send<std::byte *>(object.get(), "contents"), rounded, object.get()};
  auto address = reinterpret_cast<uintptr_t>(buffer.contents);
  if (address == 0 || address % kAlignment != 0)
    throw Error(fmt::format("Metal gave a buffer that is not at a multiple of {} bytes", kAlignment));
  buffers[buffer.contents] = std::move(object);
  return allocations[address] = buffer;
}

void Gpu::release(void *contents) {
  // A command buffer that still uses it has a reference of its own.
  allocations.erase(reinterpret_cast<uintptr_t>(contents));
  buffers.erase(contents);
}

Id Gpu::newCommands() {
  while (!pending.empty() && objc.send<uint64_t>(pending.front().commands.get(), "status") >= kStatusCompleted)
    if (std::string failure = retire(); !failure.empty())
      throw Error(failure);
  Id commands = objc.send<Id>(queue.get(), "commandBuffer");
  if (!commands)
    throw Error("Metal gave no command buffer");
  return commands;
}

void Gpu::commit(Id commands, const std::string &kernel) {
  pending.push_back({objc.own(objc.send<Id>(commands, "retain")), kernel});
  objc.send(commands, "commit");
}

std::string Gpu::retire() {
  Pending oldest = std::move(pending.front());
  pending.pop_front();
  Id commands = oldest.commands.get();
  if (objc.send<uint64_t>(commands, "status") == kStatusError)
    return fmt::format("{}: failed on device metal: {}", oldest.kernel,
                       objc.describe(objc.send<Id>(commands, "error")));
  busySeconds += objc.send<double>(commands, "GPUEndTime") - objc.send<double>(commands, "GPUStartTime");
  return "";
}

void Gpu::finish() {
  std::string first;
  while (!pending.empty()) {
    objc.send(pending.front().commands.get(), "waitUntilCompleted");
    if (std::string failure = retire(); first.empty())
      first = failure;
  }
  if (!first.empty())
    throw Error(first);
}

} // namespace tile::runtime::metal
