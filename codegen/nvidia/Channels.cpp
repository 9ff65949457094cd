#include "codegen/nvidia/Channels.h"

#include "codegen/nvidia/Tcgen05.h"

namespace tilec::ptx {

int64_t barrierOffsetOf(ChannelOp channel) {
  int64_t offset = 0;
  for (ChannelOp earlier : channel->getBlock()->getOps<ChannelOp>())
    offset += earlier->isBeforeInBlock(channel) ? 2 * earlier.getDepth() * kBarrierBytes : 0;
  return offset;
}

Cursor::Cursor(PtxMachine &machine, ChannelOp channel) : machine(&machine), channel(channel) {
  ImplicitLocOpBuilder &b = machine.b;
  for (Value *variable : {&slot, &phase}) {
    *variable = machine.variable(b.getI32Type());
    LLVM::StoreOp::create(b, machine.i32(0), *variable);
  }
}

Number Cursor::load(Value variable) const {
  return {machine->b, LLVM::LoadOp::create(machine->b, machine->b.getI32Type(), variable)};
}

Number Cursor::fullBarrier() const {
  return machine->sharedAt(machine->entry.barrierOffset + barrierOffsetOf(channel)) + load(slot) * kBarrierBytes;
}

Number Cursor::emptyBarrier() const { return fullBarrier() + channel.getDepth() * kBarrierBytes; }

void awaitPhase(PtxMachine &gpu, Number barrier, Number parity) {
  gpu.execute(
      "{\n.reg .pred done;\nretry:\nmbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;\n@!done bra retry;\n}",
      {barrier, parity});
}

void arriveInBlock(PtxMachine &gpu, Number barrier, Number rank, Number condition) {
  gpu.execute("{\n.reg .b32 remote;\nmapa.shared::cluster.u32 remote, $1, $2;\n@$0 "
              "mbarrier.arrive.shared::cluster.b64 _, [remote];\n}",
              {condition, barrier, rank});
}

void Cursor::advance(Number condition) const {
  Number next = load(slot) + condition.resize(32, false), wraps = next.equals(channel.getDepth());
  LLVM::StoreOp::create(machine->b, next.unless(wraps, 0), slot);
  LLVM::StoreOp::create(machine->b, load(phase) ^ wraps.resize(32, false), phase);
}

void Cursor::placeBuffers(Operation *op, IRMapping &scalars) const {
  bool holdsSums = channel.getProducer() == Engine::Matrix;
  int64_t unit = holdsSums ? kColumnBytes : 1;
  Number memory(machine->b, holdsSums ? machine->entry.tensorMemory : machine->entry.shared);
  Number address = memory + channel.getAddress() / unit + load(slot) * (channel.getSlotBytes() / unit);
  for (Value buffer : op->getResults()) {
    scalars.map(buffer, address.get());
    address = address + cast<BufferType>(buffer.getType()).getBytes() / unit;
  }
}

Cursors makeCursors(PtxMachine &machine, LaunchOp launch) {
  Cursors made;
  for (ChannelOp channel : launch.getOps<ChannelOp>())
    made.try_emplace(channel, machine, channel);
  return made;
}

} // namespace tilec::ptx
