// The checks on each access to memory.
//
// Time is a count of barriers and of threadgroups begun. Each byte remembers who wrote it last and who has read it
// since, and when. An access comes after an earlier one if one thread made both, or if a barrier between them took in
// both threads and named that memory. So a missing barrier is found even when the accesses come in the lucky order.
#pragma once

#include "sim/metal/run/Dispatch.h"

namespace tile::sim::metal {

/// The bits of `mem_flags`.
constexpr uint32_t kFenceDevice = 1, kFenceThreadgroup = 2;

struct Fault {
  std::string what;
  int line = 0;
  /// Who else took part, if anyone did.
  std::string other;
  int otherLine = 0;
};

class Memory {
public:
  /// Every buffer of the kernel is bound.
  Memory(const Program &program, const Kernel &kernel, const Dispatch &dispatch, Counters &counters);

  void beginThreadgroup();
  /// A barrier of one SIMD group, or of them all.
  void fence(uint32_t flags, std::optional<int> simdgroup);

  /// Returns false if the access is at fault. For a thread's own variable, `address` is the offset in it.
  bool check(const Site &site, uint32_t thread, uintptr_t address);
  Fault fault;

private:
  struct Touch {
    uint32_t time = 0; ///< 0 if there has been none.
    uint32_t line : 21 = 0;
    /// A thread; or kSeveral plus a SIMD group, for several threads of that; or kAny.
    uint32_t thread : 11 = 0;
  };
  static constexpr uint32_t kSeveral = kMaxThreads, kAny = 2 * kMaxThreads - 1;
  struct History {
    Touch write, read;
  };
  struct Region {
    uintptr_t start = 0;
    size_t bytes = 0;
    std::string name;
    int buffer = 0;
    /// One for each byte; null where there can be no race.
    std::unique_ptr<History[], void (*)(void *)> history{nullptr, nullptr};

    bool holds(uintptr_t address, size_t size) const { return size <= bytes && address - start <= bytes - size; }
    void keepHistory();
  };
  /// When a space was last fenced for the whole threadgroup, and for each SIMD group.
  struct Fences {
    uint32_t all = 0;
    std::array<uint32_t, kMaxThreads / kSimdWidth> bySimdgroup{};
  };

  bool precedes(Touch earlier, uint32_t thread, Space space) const;
  bool record(History *history, const Site &site, uint32_t thread);
  bool refuse(const char *kind, const Site &site, const std::string &detail);
  bool refuseRace(const Site &site, Touch earlier, const char *verb);

  Counters &counters;
  /// By parameter, and by threadgroup variable.
  std::vector<Region> buffers, variables;
  uint32_t now = 0, threadgroupStart = 0;
  Fences deviceFences, threadgroupFences;
};

} // namespace tile::sim::metal
