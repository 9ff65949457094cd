#pragma once

#include <cstddef>
#include <new>
#include <sys/mman.h>

namespace tile::sim {

/// Only the pages that are touched cost anything.
constexpr size_t kStackBytes = 4 << 20;

/// The top of a fiber's stack, which is never freed. Boost's own allocator uses static thread-local storage, with which
/// libtile could not be loaded after PyTorch.
inline std::byte *allocateStack() {
  constexpr size_t guardBytes = 64 << 10;
  void *base = mmap(nullptr, guardBytes + kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (base == MAP_FAILED || mprotect(base, guardBytes, PROT_NONE) != 0)
    throw std::bad_alloc();
  return static_cast<std::byte *>(base) + guardBytes + kStackBytes;
}

} // namespace tile::sim
