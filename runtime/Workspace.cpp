#include "runtime/Workspace.h"

#include "tile/error.h"

namespace tile::runtime {

Workspaces::Lease Workspaces::acquire(StreamHandle stream, size_t bytes) {
  std::unique_lock lock(mutex);
  Block &block = blocks[backend.identityOf(stream)];
  if (!block.address || block.bytes < bytes) {
    // Growing waits for the device, so slowly rising sizes must not grow it each time.
    size_t wanted = std::max(bytes, block.bytes + block.bytes / 4);
    if (block.address)
      backend.release(std::exchange(block, {}).address);
    auto allocate = [&](size_t size) {
      size_t rounded = (size + 255) / 256 * 256;
      auto *address = static_cast<std::byte *>(backend.allocate(rounded + Counters::kBytes));
      return Block{address, size, {address + rounded}};
    };
    try {
      block = allocate(wanted);
    } catch (const Error &) {
      block = allocate(bytes);
    }
  }
  return {std::move(lock), block.address, &block.counters};
}

size_t Workspaces::release(StreamHandle stream) {
  std::scoped_lock lock(mutex);
  auto entry = blocks.extract(backend.identityOf(stream));
  if (!entry || !entry.mapped().address)
    return 0;
  backend.release(entry.mapped().address);
  return entry.mapped().bytes;
}

} // namespace tile::runtime
