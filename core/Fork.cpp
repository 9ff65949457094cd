#include "core/Fork.h"

#include <chrono>
#include <thread>

#include <pthread.h>

namespace tile::core {
namespace {

// Atomics rather than a lock, which the child could not release. Forks are rare, so both sides wait by polling.
std::atomic<int> delayingThreads = 0, waitingForks = 0;
std::atomic<uint64_t> generation = 0;
thread_local int delaysOfThisThread = 0;

void waitBriefly() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

/// A kernel's body or a diagnostic handler may itself fork.
int ownShare() { return delaysOfThisThread > 0 ? 1 : 0; }

void beforeFork() {
  ++waitingForks;
  while (delayingThreads > ownShare())
    waitBriefly();
}

void inParent() { --waitingForks; }

void inChild() {
  waitingForks = 0;
  delayingThreads = ownShare();
  ++generation;
}

[[maybe_unused]] const int registration = pthread_atfork(beforeFork, inParent, inChild);

} // namespace

uint64_t forkGeneration() { return generation; }

void delayForks() {
  if (delaysOfThisThread++ > 0)
    return;
  // A waiting fork goes first, or busy threads could keep it waiting for ever.
  for (++delayingThreads; waitingForks > 0; ++delayingThreads) {
    --delayingThreads;
    while (waitingForks > 0)
      waitBriefly();
  }
}

void allowForks() {
  if (--delaysOfThisThread == 0)
    --delayingThreads;
}

void shareForkDelay() { ++delaysOfThisThread; }

} // namespace tile::core
