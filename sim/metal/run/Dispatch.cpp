#include "sim/metal/run/Dispatch.h"

#include "core/Fork.h"
#include "sim/metal/run/Threadgroup.h"
#include "tile/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tile::sim::metal {
namespace {

/// While it lives, this thread takes subnormal f32 operands and results as zero.
class FlushingSubnormals {
public:
  FlushingSubnormals() {
    std::fegetenv(&saved);
#if defined(__x86_64__)
    constexpr unsigned flushResults = 1 << 15, flushOperands = 1 << 6;
    _mm_setcsr(_mm_getcsr() | flushResults | flushOperands);
#elif defined(__aarch64__)
    constexpr uint64_t flush = 1 << 24;
    uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    asm volatile("msr fpcr, %0" : : "r"(control | flush));
#else
    throw Error("sim:metal needs an x86-64 or arm64 host");
#endif
  }
  FlushingSubnormals(const FlushingSubnormals &) = delete;
  FlushingSubnormals &operator=(const FlushingSubnormals &) = delete;
  ~FlushingSubnormals() { std::fesetenv(&saved); }

private:
  std::fenv_t saved{};
};

const Kernel &checkDispatch(const Program &program, std::string_view name, const Dispatch &dispatch) {
  auto refuse = [&](const std::string &problem) {
    throw Error(fmt::format("invalid dispatch of '{}': {}", name, problem));
  };
  auto kernel = std::ranges::find(program.kernels, name, &Kernel::name);
  if (kernel == program.kernels.end())
    refuse("the source has no such kernel");
  if (dispatch.threads > kernel->maxThreads)
    refuse(fmt::format("it allows {} threads in a threadgroup, not {}", kernel->maxThreads, dispatch.threads));
  if (dispatch.threads == 0 || dispatch.threads % kSimdWidth != 0)
    refuse(fmt::format("the simulator runs whole SIMD groups of 32, not {} threads", dispatch.threads));
  for (const Parameter &parameter : kernel->parameters)
    if (parameter.input == Input::Buffer && !dispatch.buffers[parameter.buffer])
      refuse(fmt::format("nothing is bound to buffer {}", parameter.buffer));
  return *kernel;
}

} // namespace

std::vector<std::pair<std::string, uint64_t>> Counters::named() const {
  std::vector<std::pair<std::string, uint64_t>> counts{{"dispatches", dispatches},
                                                       {"threadgroups", threadgroups},
                                                       {"barriers", barriers},
                                                       {"shuffles", shuffles},
                                                       {"matrix_multiplies", matrixMultiplies},
                                                       {"device_bytes_read", deviceBytesRead},
                                                       {"device_bytes_written", deviceBytesWritten},
                                                       {"threadgroup_bytes_read", threadgroupBytesRead},
                                                       {"threadgroup_bytes_written", threadgroupBytesWritten}};
  for (int buffer = 0; buffer < kBufferSlots; ++buffer)
    if (bytesReadByBuffer[buffer])
      counts.emplace_back(fmt::format("device_bytes_read_from_buffer_{}", buffer), bytesReadByBuffer[buffer]);
  return counts;
}

void dispatch(const Program &program, std::string_view name, const Dispatch &dispatch, Counters &counters) {
  const Kernel &kernel = checkDispatch(program, name, dispatch);
  static auto *turn = new core::Mutex;
  std::scoped_lock lock(*turn);
  Threadgroup threadgroup(program, kernel, dispatch, counters);
  // Each fiber starts with the mode that its maker has.
  FlushingSubnormals mode;
  ++counters.dispatches;
  for (uint32_t position = 0; position < dispatch.threadgroups; ++position)
    threadgroup.run(position);
}

} // namespace tile::sim::metal
