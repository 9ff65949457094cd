// MSL source, compiled for the host with a check before each access to memory.
//
// `compile/` makes a Program with clang and LLVM. `run/` dispatches its kernels, and uses neither. The two meet here,
// and at the hooks: the functions of `run/` that the compiled code calls.
#pragma once

#include "runtime/cpu/ObjectLoader.h"
#include "sim/common/Source.h"

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace tile::sim::metal {

constexpr int kSimdWidth = 32, kBufferSlots = 31, kMaxThreads = 1024, kThreadgroupBytes = 32 * 1024;

/// The attributes that a kernel's parameter may have, as MSL spells them.
enum class Input : uint8_t {
  Buffer,
  ThreadIndexInThreadgroup,
  ThreadIndexInSimdgroup,
  SimdgroupIndexInThreadgroup,
  // These are scalars or vectors.
  ThreadgroupPositionInGrid,
  ThreadPositionInGrid,
  ThreadPositionInThreadgroup,
  ThreadsPerThreadgroup,
  ThreadgroupsPerGrid,
};
constexpr std::array<std::string_view, 9> kInputNames{"buffer",
                                                      "thread_index_in_threadgroup",
                                                      "thread_index_in_simdgroup",
                                                      "simdgroup_index_in_threadgroup",
                                                      "threadgroup_position_in_grid",
                                                      "thread_position_in_grid",
                                                      "thread_position_in_threadgroup",
                                                      "threads_per_threadgroup",
                                                      "threadgroups_per_grid"};

struct Parameter {
  Input input = Input::Buffer;
  int buffer = 0;
  /// Of an input that is a number: the bytes in each of its lanes.
  int laneBytes = 4;
  /// Of a buffer: what the kernel's text may do with it.
  bool isRead = false, isWritten = false;
};

/// What a kernel's entry takes for each parameter: a pointer, or up to three numbers.
struct alignas(16) Argument {
  std::array<std::byte, 16> bytes{};
};

struct Variable {
  size_t offset, bytes;
};

struct alignas(256) ThreadgroupMemory {
  std::array<std::byte, kThreadgroupBytes> bytes;
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  int maxThreads = kMaxThreads;
  /// Its threadgroup variables, within the program's `threadgroupMemory`.
  std::vector<Variable> variables;
  void (*entry)(const Argument *) = nullptr;
};

enum class Space : uint8_t { Thread, Device, Constant, Threadgroup };
enum class Effect : uint8_t { Read, Write, Atomic };

/// A place in a kernel that calls a hook. A function that is called twice has two of each of its own.
struct Site {
  int line = 0;
  // The rest is for an access to memory.
  Space space = Space::Thread;
  Effect effect = Effect::Read;
  uint32_t bytes = 0, alignment = 1;
  /// The parameter or the threadgroup variable that the pointer comes from, or -1 if that varies. For a thread's own
  /// variable, its size.
  int64_t origin = -1;
};

struct Program {
  /// Throws tile::Error if the source is not MSL 3.1, as far as the simulator can tell.
  explicit Program(std::string source);

  std::string source;
  std::vector<Kernel> kernels;
  std::vector<Site> sites;
  std::unique_ptr<ThreadgroupMemory> threadgroupMemory = std::make_unique<ThreadgroupMemory>();
  std::unique_ptr<runtime::LoadedObject> code;
};

struct Hook {
  void *function = nullptr;
  /// Whether its first argument is to be the number of the call's site.
  bool takesSite = false;
};
/// Has no function if there is no such hook.
Hook hookNamed(std::string_view name);

} // namespace tile::sim::metal
