#include "sim/metal/run/Threadgroup.h"

#include "sim/common/Stack.h"
#include "sim/common/Vectorized.h"
#include "tile/error.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

namespace tile::sim::metal {
namespace {

namespace fibers = boost::context::detail;

/// Stacks are kept for the next dispatch.
void *stackTopOf(uint32_t thread) {
  static auto *tops = new std::vector<std::byte *>;
  while (tops->size() <= thread)
    tops->push_back(allocateStack());
  // Or else the same variable of every thread would compete for one set of the cache.
  return (*tops)[thread] - size_t{thread % 64} * 320;
}

TILE_SIM_VECTORIZED void multiplyAdd(const float *left, const float *right, const float *addend,
                                     float *__restrict product) {
  for (int row = 0; row < 8; ++row) {
    std::array<float, 8> sums;
    std::memcpy(sums.data(), addend + row * 8, sizeof(sums));
    for (int k = 0; k < 8; ++k)
      for (int column = 0; column < 8; ++column)
        sums[column] = std::fma(left[row * 8 + k], right[k * 8 + column], sums[column]);
    std::memcpy(product + row * 8, sums.data(), sizeof(sums));
  }
}

} // namespace

Threadgroup::Threadgroup(const Program &program, const Kernel &kernel, const Dispatch &dispatch, Counters &counters)
    : program(program), kernel(kernel), dispatch(dispatch), counters(counters),
      memory(program, kernel, dispatch, counters), threads(dispatch.threads), arguments(kernel.parameters.size()) {}

void Threadgroup::bindInputs(uint32_t thread) {
  // In the order of Input.
  const std::array<uint32_t, kInputNames.size()> numbers{0,
                                                         thread,
                                                         thread % kSimdWidth,
                                                         thread / kSimdWidth,
                                                         position,
                                                         position * dispatch.threads + thread,
                                                         thread,
                                                         dispatch.threads,
                                                         dispatch.threadgroups};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter &parameter = kernel.parameters[i];
    std::byte *bytes = arguments[i].bytes.data();
    if (parameter.input == Input::Buffer) {
      std::byte *address = dispatch.buffers[parameter.buffer]->data();
      std::memcpy(bytes, static_cast<const void *>(&address), sizeof(address));
      continue;
    }
    uint32_t otherAxes = parameter.input >= Input::ThreadsPerThreadgroup;
    for (int axis = 0; axis < 3; ++axis)
      std::memcpy(bytes + axis * parameter.laneBytes,
                  axis ? &otherAxes : &numbers[static_cast<size_t>(parameter.input)], parameter.laneBytes);
  }
}

inline void Threadgroup::transfer(Context &saved, Context next) {
  // A context is only known once it has been left, so whoever is resumed stores it.
  fibers::transfer_t from = fibers::jump_fcontext(next, static_cast<void *>(&saved));
  *static_cast<Context *>(from.data) = from.fctx;
}

void Threadgroup::start(fibers::transfer_t from) {
  *static_cast<Context *>(from.data) = from.fctx;
  // The entry has read its arguments by the time that another thread starts.
  current->bindInputs(current->running);
  current->kernel.entry(current->arguments.data());
  current->stopAt(Stop::End, kEndSite);
}

inline void Threadgroup::stopAt(Stop stop, uint32_t site) {
  Thread &thread = threads[running];
  thread.stop = stop;
  thread.site = site;
  transfer(thread.context, lane() == kSimdWidth - 1 ? scheduler : threads[++running].context);
}

void Threadgroup::abandon() { transfer(threads[running].context, scheduler); }

void Threadgroup::access(uint32_t site, uintptr_t address) {
  if (memory.check(program.sites[site], running, address))
    return;
  fault = memory.fault;
  abandon();
}

void Threadgroup::barrier(uint32_t site, uint32_t flags, bool wholeThreadgroup) {
  threads[running].flags = flags;
  stopAt(wholeThreadgroup ? Stop::ThreadgroupBarrier : Stop::SimdgroupBarrier, site);
}

uint32_t Threadgroup::shuffle(uint32_t site, uint32_t value, uint32_t sourceLane) {
  if (sourceLane >= kSimdWidth) {
    fault = {fmt::format("out of bounds: this shuffle reads lane {}", sourceLane), program.sites[site].line};
    abandon();
  }
  Thread &thread = threads[running];
  thread.value = value;
  thread.sourceLane = sourceLane;
  stopAt(Stop::Shuffle, site);
  return thread.value;
}

void Threadgroup::agree(uint32_t site, uint64_t address, uint64_t stride) {
  uint32_t number = threads[running].agreed++;
  Agreement own{site, address, stride};
  if (lane() == 0) {
    agreements.push_back(own);
  } else if (number >= agreements.size() || agreements[number] != own) {
    fault = {"divergent SIMD-group operation: every lane must make this load, from the same matrix",
             program.sites[site].line};
    abandon();
  }
}

Threadgroup::Pair Threadgroup::multiply(uint32_t site, Pair a, Pair b, Pair c) {
  uint32_t own = lane(), row = (own >> 2 & 4) | (own >> 1 & 3), column = (own >> 1 & 4) | (own & 1) << 1;
  for (uint32_t i : {0, 1}) {
    left[row][column + i] = a[i];
    right[row][column + i] = b[i];
    addend[row][column + i] = c[i];
  }
  stopAt(Stop::Multiply, site);
  return {product[row][column], product[row][column + 1]};
}

void Threadgroup::multiplyMatrices() {
  multiplyAdd(left[0].data(), right[0].data(), addend[0].data(), product[0].data());
  ++counters.matrixMultiplies;
}

void Threadgroup::requireTogether(uint32_t one, uint32_t other) {
  if (threads[one].site == threads[other].site)
    return;
  if (threads[one].stop == Stop::End)
    std::swap(one, other);
  bool ended = threads[other].stop == Stop::End;
  bool isBarrier = threads[one].stop == Stop::ThreadgroupBarrier || threads[one].stop == Stop::SimdgroupBarrier;
  fault = {std::string(isBarrier ? "divergent barrier" : "divergent SIMD-group operation") +
               ": not every thread comes here",
           program.sites[threads[one].site].line, fmt::format("thread {}{}", other, ended ? " has finished" : ""),
           ended ? 0 : program.sites[threads[other].site].line};
  report(one);
}

void Threadgroup::runSimdgroup(uint32_t first) {
  std::span<Thread> lanes(&threads[first], kSimdWidth);
  while (true) {
    agreements.clear();
    running = first;
    transfer(scheduler, lanes[0].context);
    if (fault)
      report(running);
    for (uint32_t each = 0; each < kSimdWidth; ++each) {
      requireTogether(first, first + each);
      if (uint32_t agreed = std::exchange(lanes[each].agreed, 0); agreed < agreements.size()) {
        fault = {"divergent SIMD-group operation: not every lane makes this load",
                 program.sites[agreements[agreed].site].line};
        report(first);
      }
    }
    if (lanes[0].stop == Stop::Multiply) {
      multiplyMatrices();
    } else if (lanes[0].stop == Stop::Shuffle) {
      std::array<uint32_t, kSimdWidth> given;
      for (int each = 0; each < kSimdWidth; ++each)
        given[each] = lanes[each].value;
      for (Thread &thread : lanes)
        thread.value = given[thread.sourceLane];
      ++counters.shuffles;
    } else if (lanes[0].stop == Stop::SimdgroupBarrier) {
      memory.fence(lanes[0].flags, first / kSimdWidth);
    } else {
      return;
    }
  }
}

void Threadgroup::run(uint32_t positionInGrid) {
  current = this;
  position = positionInGrid;
  memory.beginThreadgroup();
  ++counters.threadgroups;
  // No frame of a thread has anything to destroy, so one that is abandoned needs no unwinding.
  for (uint32_t thread = 0; thread < threads.size(); ++thread)
    threads[thread] = {fibers::make_fcontext(stackTopOf(thread), kStackBytes / 2, start)};
  while (true) {
    for (uint32_t first = 0; first < threads.size(); first += kSimdWidth) {
      runSimdgroup(first);
      requireTogether(0, first);
    }
    if (threads[0].stop == Stop::End)
      return;
    memory.fence(threads[0].flags, std::nullopt);
    ++counters.barriers;
  }
}

void Threadgroup::report(uint32_t thread) const {
  std::string text = fmt::format("{}{}\n  thread {} at {}", placeInUserProgram(program.source, fault->line),
                                 fault->what, thread, quoteLine(program.source, fault->line));
  if (!fault->other.empty())
    text += fmt::format("\n  {}{}", fault->other,
                        fault->otherLine ? " at " + quoteLine(program.source, fault->otherLine) : "");
  throw Error(fmt::format("{}\n  in threadgroup {} of '{}' on sim:metal", text, position, kernel.name));
}

} // namespace tile::sim::metal
