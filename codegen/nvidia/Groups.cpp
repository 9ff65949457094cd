// The ops by which the warpgroups of a consumer, or the blocks of a launch, share work.
#include "codegen/nvidia/Roles.h"

namespace tilec::ptx {

/// Each warpgroup has a named barrier, at which it waits and the other arrives.
constexpr int kFirstTurnBarrier = 12;

void Consumer::takeTurn(bool isAmidArithmetic) {
  Value barrier = gpu.warpgroup() ^ kFirstTurnBarrier, threads = gpu.i32(gpu.threads);
  // The assembler moves arithmetic across a barrier, but not across a loop, even one that never repeats.
  if (isAmidArithmetic)
    gpu.execute("{\n.reg .pred again;\nretry:\nbar.sync $0, $1;\nsetp.eq.u32 again, $0, 0;\n@again bra retry;\n}",
                {barrier, threads});
  else
    NVVM::BarrierOp::create(b, Type(), barrier, threads, nullptr, nullptr);
}

void Consumer::passTurn() {
  NVVM::BarrierArriveOp::create(b, gpu.warpgroup() ^ (kFirstTurnBarrier + 1), gpu.i32(gpu.threads));
}

void Consumer::deal(DealOp op) {
  Number ahead = gpu.valueOf(dealtAhead), dealt = scalar(op.getCount()).apply<arith::RemUIOp>(gpu.groups).resize(32);
  scalars.map(op.getResult(), ahead.resize(64, false).get());
  gpu.assign(dealtAhead, (ahead + gpu.groups - dealt).apply<arith::RemUIOp>(gpu.groups));
}

void Consumer::warpMax(WarpMaxOp op) {
  Number greatest = gpu.i32(0);
  for (Value element : llvm::SetVector<Value>(llvm::from_range, fragmentOf(op.getSource())))
    greatest = greatest.apply<arith::MaxUIOp>(Number(b, element).resize(32, /*isSigned=*/false));
  Value ofWarp = gpu.execute("redux.sync.max.u32 $0, $1, -1;", greatest.get(), b.getI32Type())[0];
  scalars.map(op.getResult(), Number(b, ofWarp).resize(64, /*isSigned=*/false).get());
}

void Consumer::sumGroups(SumGroupsOp op) {
  Fragment total = fragmentOf(op.getSource());
  int64_t pitch = gpu.threads * 4, window = gpu.scratchLimit / pitch;
  Number own = gpu.scratch(std::min<int64_t>(std::ssize(total), window) * pitch) + gpu.thread() * 4;
  Number first = own - gpu.group() * gpu.scratchLimit;
  gpu.barrier();
  for (int64_t done = 0; done < std::ssize(total); done += window) {
    MutableArrayRef<Value> values = MutableArrayRef(total).drop_front(done).take_front(window);
    for (auto [number, part] : llvm::enumerate(values))
      gpu.storeShared(own + number * pitch, 32, Number(b, part).bits().get(), gpu.boolean(true));
    gpu.barrierOfAllGroups();
    for (auto [number, value] : llvm::enumerate(values))
      for (int64_t group = 0; group < gpu.groups; ++group) {
        Number part = Number(b, gpu.loadShared(first + (group * gpu.scratchLimit + number * pitch), 32)[0]).asF32();
        value = group == 0 ? part : part + value;
      }
    gpu.barrierOfAllGroups();
  }
  define(op, total);
}

/// The barriers on both sides of one thread's atomic extend its release and its acquire to the whole role.
void Consumer::arrive(ArriveOp op) {
  Number counter = Number(b, TensorAddress(op.getCounters()).emitBase([&](int slot) { return gpu.readSlot(slot); })) +
                   scalar(op.getIndex()) * 4;
  Number last = scalar(op.getParts()).resize(32) - 1, counts = gpu.thread().equals(0);
  gpu.barrier();
  // It wraps to 0 after `last`.
  Number before(b, gpu.execute("@$1 atom.acq_rel.gpu.global.inc.u32 $0, [$2], $3;",
                               {gpu.i32(-1), counts, counter, last}, b.getI32Type(), 1)[0]);
  scalars.map(op.getIsLast(), gpu.barrierWithAny(before.equals(last)));
}

} // namespace tilec::ptx
