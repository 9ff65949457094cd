// Each thread is a fiber. The lanes of a SIMD group run one after another, each until it needs the others: at a
// shuffle, a multiply, a barrier or the kernel's end. They must all have stopped at the same site. The operation is
// then done for the whole group, which goes on, until it comes to a threadgroup barrier and the next group has its
// turn.
#pragma once

#include "sim/metal/run/Memory.h"

#include <boost/context/detail/fcontext.hpp>

namespace tile::sim::metal {

class Threadgroup {
public:
  Threadgroup(const Program &program, const Kernel &kernel, const Dispatch &dispatch, Counters &counters);

  /// Throws tile::Error at a fault.
  void run(uint32_t position);

  /// The one whose threads are running.
  static inline Threadgroup *current = nullptr;

  // What the hooks do, in the thread that is running.
  uint32_t lane() const { return running % kSimdWidth; }
  void access(uint32_t site, uintptr_t address);
  void barrier(uint32_t site, uint32_t flags, bool wholeThreadgroup);
  uint32_t shuffle(uint32_t site, uint32_t value, uint32_t sourceLane);
  /// Every lane must come here with the same arguments, but none needs to wait for the others.
  void agree(uint32_t site, uint64_t address, uint64_t stride);
  using Pair = std::array<float, 2>;
  Pair multiply(uint32_t site, Pair a, Pair b, Pair c);

private:
  using Context = boost::context::detail::fcontext_t;
  using Matrix = std::array<std::array<float, 8>, 8>;
  enum class Stop : uint8_t { End, ThreadgroupBarrier, SimdgroupBarrier, Shuffle, Multiply };
  static constexpr uint32_t kEndSite = UINT32_MAX;

  struct Thread {
    Context context = nullptr;
    Stop stop = Stop::End;
    uint32_t site = kEndSite, flags = 0, agreed = 0;
    /// Of a shuffle: what it gives, and then what it gets.
    uint32_t value = 0, sourceLane = 0;
  };
  struct Agreement {
    uint32_t site;
    uint64_t address, stride;
    bool operator==(const Agreement &) const = default;
  };

  static void start(boost::context::detail::transfer_t from);
  void bindInputs(uint32_t thread);
  /// Leaves this context in `saved`, and goes on in another.
  static void transfer(Context &saved, Context next);
  void stopAt(Stop stop, uint32_t site);
  /// Leaves the running thread for good, since `fault` has been set.
  void abandon();

  /// As far as a threadgroup barrier or the end.
  void runSimdgroup(uint32_t first);
  void requireTogether(uint32_t one, uint32_t other);
  void multiplyMatrices();
  [[noreturn]] void report(uint32_t thread) const;

  const Program &program;
  const Kernel &kernel;
  const Dispatch &dispatch;
  Counters &counters;
  Memory memory;
  std::vector<Thread> threads;
  std::vector<Argument> arguments;
  /// What the first lane has done since the group last stopped.
  std::vector<Agreement> agreements;
  Matrix left{}, right{}, addend{}, product{};
  Context scheduler = nullptr;
  uint32_t position = 0, running = 0;
  std::optional<Fault> fault;
};

} // namespace tile::sim::metal
