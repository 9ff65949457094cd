#include "sim/ptx/machine/Warp.h"

#include "sim/ptx/machine/Cluster.h"

#include <fmt/core.h>

#include <cstring>

namespace tile::sim {

void AsyncGroups::wait(LaneMask lanes, unsigned pending) {
  Lanes<unsigned> newer{};
  for (size_t i = groups.size(); i-- > 0;)
    for (unsigned lane : LanesOf(groups[i].lanes & lanes))
      if (++newer[lane] > pending) {
        completed = std::max(completed, groups[i].last);
        groups.erase(groups.begin(), groups.begin() + i);
        return;
      }
}

Warp::Warp(Block &block, unsigned index) : block(block), launch(block.cluster.launch), index(index) {
  const Kernel &kernel = launch.kernel;
  Lanes<uint32_t> narrowPoison;
  Lanes<uint64_t> widePoison;
  narrowPoison.fill(~0u);
  widePoison.fill(~0ull);
  narrow.assign(kernel.narrowCount, narrowPoison);
  wide.assign(kernel.wideCount, widePoison);
  predicates.assign(kernel.predicateCount, kAllLanes);
  for (auto [reg, value] : kernel.constants)
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      set(reg, lane, value);
}

void Warp::start() {
  const Kernel &kernel = launch.kernel;
  uint64_t threads = std::min<uint64_t>(launch.config.block.count() - index * kWarpSize, kWarpSize);
  live = lowBits(kAllLanes, threads);
  paths.assign(1, {.lanes = live});
  failedWait = {};
  pollsForLaunches = 0;
  recording = block.cluster.recording.get();
  local.assign(size_t(kernel.localBytes) * kWarpSize, kPoison);
  for (const Preset &preset : kernel.presets)
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      set(preset.target, lane, preset.value(*this, lane));

  agent = block.cluster.newAgent();
  clock.clear();
  tick();
  copies = bulkStores = multiplies = {};
  copies.agent = block.cluster.newAgent();
  bulkStores.agent = block.cluster.newAgent();
  bulkWriter = block.cluster.newAgent();
  fences = {};
  tensor = {.loader = block.cluster.newAgent()};
  tensor.stores.agent = block.cluster.newAgent();
  holds.clear();
  hasMultiplyFence = false;
  clusterArrival.reset();
  registerBudget = launch.registersPerThread;
}

bool Warp::canRun() const {
  return std::ranges::any_of(paths, [](const Path &path) { return !path.converging && !path.asleep(); });
}

void Warp::mergePaths() {
  for (size_t i = 0; i < paths.size(); ++i)
    for (size_t j = paths.size() - 1; j > i; --j)
      if (paths[i].pc == paths[j].pc && !paths[i].asleep() && !paths[j].asleep()) {
        paths[i] = {.pc = paths[i].pc, .lanes = paths[i].lanes | paths[j].lanes};
        paths.erase(paths.begin() + j);
      }
}

bool Warp::pickPath() {
  mergePaths();
  const std::vector<Instruction> &code = launch.kernel.code;
  bool found = false;
  for (size_t i = 0; i < paths.size(); ++i) {
    const Path &path = paths[i];
    if (path.converging || path.polled || path.asleep())
      continue;
    if (!found || code[path.pc].rank < code[paths[current].pc].rank)
      current = i;
    found = true;
  }
  return found;
}

template <bool kRecords> void Warp::runPath() {
  const Instruction *code = launch.kernel.code.data();
  LaneMask lanes = paths[current].lanes;
  bool diverged = paths.size() > 1;
  paths[current].event = nullptr;
  interrupted = false;
  nextPc = paths[current].pc;
  do {
    pc = nextPc++;
    ++executed;
    const Instruction &instruction = code[pc];
    LaneMask active = lanes & get(instruction.guard);
    if (kRecords)
      recording->begin(*this, lanes, active != 0);
    if (active) {
      if (instruction.touchesMatrixRegisters && multiplies.completed != multiplies.issued)
        checkHeldRegisters();
      instruction.action(*this, active);
    }
    if (kRecords && nextPc != pc)
      recording->end(*this);
  } while (!interrupted && !(diverged && code[nextPc].startsBlock));
  paths[current].pc = nextPc;
  if (!paths[current].lanes)
    paths.erase(paths.begin() + current);
}

Warp::Turn Warp::run(uint64_t budget) {
  uint64_t before = executed;
  turnEnd = executed + budget;
  while (executed < turnEnd && pickPath())
    recording ? runPath<true>() : runPath<false>();
  // The last lanes may have reached those that wait for them just as the turn ended.
  mergePaths();
  launch.counters.warpInstructions += executed - before;
  bool polled = false;
  for (Path &path : paths) {
    polled |= path.polled;
    path.polled = false;
  }
  if (executed == before)
    return Turn::Stuck;
  if (!live)
    block.retire(*this);
  // A short turn can end between two polls of one loop.
  constexpr uint64_t kLongestPollingLoop = 256;
  polled |= executed >= turnEnd && lastPoll && executed - lastPoll < kLongestPollingLoop;
  return polled && live ? Turn::Polled : Turn::Worked;
}

uint64_t Warp::uniform(Register reg, LaneMask active) const {
  uint64_t value = get(reg, firstLane(active));
  for (unsigned lane : LanesOf(active))
    if (get(reg, lane) != value)
      fail(Fault::Misuse,
           fmt::format("an operand must be the same in every lane, but is {:#x} in lane {} and {:#x} in lane {}", value,
                       firstLane(active), get(reg, lane), lane));
  return value;
}

void Warp::branch(uint32_t target, LaneMask taken) {
  if (taken == paths[current].lanes) {
    nextPc = target;
    interrupted |= executed >= turnEnd;
    return;
  }
  paths[current].lanes &= ~taken;
  paths.push_back({.pc = target, .lanes = taken});
  interrupted = true;
}

void Warp::exit(LaneMask exiting) {
  paths[current].lanes &= ~exiting;
  live &= ~exiting;
  for (Path &path : paths)
    path.converging = false;
  interrupted = true;
}

bool Warp::converge(LaneMask members) {
  Path &path = paths[current];
  if (!(members & live & ~path.lanes))
    return true;
  path.converging = interrupted = true;
  path.waitPc = nextPc = pc;
  return false;
}

bool Warp::align(LaneMask active) {
  if (!converge(kAllLanes))
    return false;
  if (active != live)
    fail(Fault::Misuse,
         fmt::format("the whole warp must execute this instruction, but lanes {:#x} skip it", live & ~active));
  tick();
  return true;
}

void Warp::sleep(const Waitable &event) {
  Path &path = paths[current];
  path.event = &event;
  path.generation = event.generation;
  path.waitPc = pc;
  interrupted = true;
}

void Warp::retryAfter(const Waitable &event) {
  sleep(event);
  nextPc = pc;
}

void Warp::poll() {
  lastPoll = executed;
  paths[current].polled = interrupted = true;
  paths[current].waitPc = pc;
}

bool Warp::isSpinningOn(const Waitable &event) {
  bool repeated = failedWait.event == &event && failedWait.pc == pc && executed - failedWait.executed <= kTightLoop;
  failedWait = {&event, executed, pc};
  return repeated;
}

void Warp::holdRegister(Register reg, bool isAccumulator) {
  holds.resize(narrow.size());
  holds[reg.index] = {multiplies.issued, pc, isAccumulator};
}

std::string_view Warp::missingWait() const {
  return launch.kernel.module->target.starts_with("sm_90") ? "a wgmma.wait_group has covered the wgmma"
                                                           : "a tcgen05.wait::ld has covered the tcgen05.ld";
}

void Warp::requireSettled(uint32_t narrowIndex) const {
  if (holds.empty())
    return;
  const Hold &hold = holds[narrowIndex];
  if (hold.isAccumulator && hold.until > multiplies.completed)
    fail(Fault::InFlight, fmt::format("an accumulator is read before {} that writes it", missingWait()),
         describe(hold.pc));
}

void Warp::checkHeldRegisters() {
  if (holds.empty())
    return;
  const RegisterUse &use = launch.kernel.uses[pc];
  // LLVM copies accumulators around loops and tied operands, and ptxas removes the copies: they rename, not touch.
  Hold moved;
  for (uint32_t reg : use.reads) {
    if (!use.isMove)
      requireSettled(reg);
    else if (holds[reg].isAccumulator && holds[reg].until > std::max(moved.until, multiplies.completed))
      moved = holds[reg];
  }
  for (uint32_t reg : use.writes) {
    if (!moved.until && holds[reg].until > multiplies.completed)
      fail(Fault::InFlight,
           fmt::format("{} is overwritten before {} that uses it",
                       holds[reg].isAccumulator ? "an accumulator" : "a register of the A operand", missingWait()),
           describe(holds[reg].pc));
    holds[reg] = moved;
  }
}

void Warp::flushStores(Time upTo) {
  for (; !deferredStores.empty() && deferredStores.front().time <= upTo; deferredStores.pop_front()) {
    const std::byte *data = deferredStores.front().data.data();
    for (auto [target, bytes] : deferredStores.front().rows) {
      if (const auto &combine = deferredStores.front().combine)
        combine(target, data, bytes);
      else
        std::memcpy(target, data, bytes);
      data += bytes;
    }
    ++launch.progress;
  }
}

uint16_t Warp::numberInCluster() const { return block.rank * block.warps.size() + index; }

std::string Warp::name() const { return fmt::format("{} warp {}", block.name(), index); }

std::string Warp::describe(uint32_t at) const {
  return fmt::format("\n  {} at {}", name(), launch.kernel.module->describe(launch.kernel.origins[at]));
}

std::vector<std::pair<uint32_t, std::string>> Warp::waits() const {
  std::vector<std::pair<uint32_t, std::string>> waits;
  for (const Path &path : paths) {
    std::string what = path.converging ? "the other lanes of the warp"
                       : path.asleep() ? path.event->describe()
                                       : "a change in memory that it polls";
    waits.emplace_back(path.waitPc, path.lanes == live ? what : fmt::format("{} (in lanes {:#x})", what, path.lanes));
  }
  return waits;
}

void Warp::fail(Fault fault, const std::string &message, const std::string &related) const {
  throw Report(fault, message + describe(pc) + related, launch.kernel.module->sourceLineOf(launch.kernel.origins[pc]));
}

} // namespace tile::sim
