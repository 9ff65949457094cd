#include "runtime/Backend.h"

#include "core/Memory.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>

namespace tile::runtime {

void Backend::fillWithZeros(void *destination, size_t bytes) {
  std::vector<std::byte> zeros = core::hostBuffer(bytes);
  copyToDevice(destination, zeros.data(), bytes);
}

std::vector<double> Backend::time(const std::function<void()> &work, int runs) {
  std::vector<double> microseconds;
  for (int run = 0; run < runs; ++run) {
    auto start = std::chrono::steady_clock::now();
    work();
    microseconds.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  return microseconds;
}

void *HostBackend::allocate(size_t bytes) {
  // A tile's rows lie on different small pages, so large arrays ask for huge ones.
  constexpr size_t hugePage = size_t{2} << 20;
  bool large = bytes >= 2 * hugePage;
  void *address = nullptr;
  if (posix_memalign(&address, large ? hugePage : 256, std::max<size_t>(bytes, 1)) != 0)
    throw Error(fmt::format("device {} cannot allocate {} bytes", name(), bytes));
#ifdef MADV_HUGEPAGE
  if (large)
    madvise(address, bytes, MADV_HUGEPAGE);
#endif
  return address;
}

void HostBackend::release(void *address) noexcept { std::free(address); }

void HostBackend::copyToDevice(void *destination, const void *source, size_t bytes) {
  std::memcpy(destination, source, bytes);
}

void HostBackend::copyToHost(void *destination, const void *source, size_t bytes) {
  std::memcpy(destination, source, bytes);
}

void HostBackend::fillWithZeros(void *destination, size_t bytes) { std::memset(destination, 0, bytes); }

} // namespace tile::runtime
