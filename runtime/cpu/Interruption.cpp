#include "runtime/cpu/Interruption.h"

#include <csetjmp>
#include <csignal>
#include <memory>

namespace tile::runtime {
namespace {

/// It is ignored by default, so one that arrives late does no harm.
constexpr int kSignal = SIGURG;

struct Exit {
  sigjmp_buf place;
  const Interruption *interruption;
};

thread_local Interruption *watching = nullptr;
thread_local Exit *volatile wayOut = nullptr;

void leaveCompiledCode(int) {
  if (Exit *exit = wayOut; exit && exit->interruption->isRequested())
    siglongjmp(exit->place, 1);
}

} // namespace

void Interruption::watch(const std::function<void()> &work) {
  watching = this;
  std::unique_ptr<Interruption, void (*)(Interruption *)> scope(this, [](Interruption *) { watching = nullptr; });
  work();
}

Interruption *Interruption::current() { return watching; }

void Interruption::request() {
  static std::mutex handling;
  std::scoped_lock onlyHandler(handling);
  // With SA_NODEFER, the jump has no signal mask to restore.
  struct sigaction ours = {}, earlier = {};
  ours.sa_handler = leaveCompiledCode;
  ours.sa_flags = SA_NODEFER | SA_RESTART;
  sigaction(kSignal, &ours, &earlier);
  std::unique_lock lock(mutex);
  requested = true;
  for (pthread_t thread : inside)
    pthread_kill(thread, kSignal);
  threadLeft.wait(lock, [&] { return inside.empty(); });
  sigaction(kSignal, &earlier, nullptr);
}

void Interruption::enter(const std::function<void()> &code) {
  {
    std::scoped_lock lock(mutex);
    inside.push_back(pthread_self());
  }
  Exit exit{.interruption = this};
  if (sigsetjmp(exit.place, 0) == 0) {
    wayOut = &exit;
    if (!requested)
      code();
  }
  wayOut = nullptr;
  std::scoped_lock lock(mutex);
  std::erase(inside, pthread_self());
  threadLeft.notify_all();
}

} // namespace tile::runtime
