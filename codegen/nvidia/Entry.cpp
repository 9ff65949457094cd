#include "codegen/nvidia/Entry.h"

#include "codegen/gpu/Roles.h"
#include "codegen/nvidia/Reorder.h"
#include "codegen/nvidia/Roles.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Signature.h"
#include "passes/launch/PrivateMemory.h"

#include "mlir/Transforms/RegionUtils.h"

#include <fmt/core.h>

namespace tilec::ptx {
namespace {

/// Within a factor of two, by the sizes of its tiles; and it does nothing else that takes time.
bool writesAsMuchAsItReads(RoleOp role) {
  int64_t read = 0, written = 0;
  bool multiplies = false;
  auto bitsOf = [](Value tile) { return tileType(tile).getNumElements() * storageBits(elementOf(tile)); };
  role.walk([&](Operation *op) {
    multiplies |= isa<MultiplyOp, StartMultiplyOp, CollectOp>(op);
    read += isa<LoadOp>(op) ? bitsOf(op->getResult(0)) : 0;
    written += isa<StoreOp>(op) ? bitsOf(op->getOperand(0)) : 0;
  });
  return !multiplies && 2 * written >= read;
}

constexpr int64_t kRegistersToHoist = 48;

/// Whether a role makes its own copies or dequantises its operands, so that its arithmetic on addresses shows.
bool hasShortIterations(RoleOp role) {
  auto dequantizes = [](Operation *op) {
    return isa<MultiplyOp, StartMultiplyOp>(op) && isTile(op->getOperand(0)) && !comesFromProduct(op->getOperand(0))
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return holds<CopyOp>(role) || role.walk(dequantizes).wasInterrupted();
}

class EntryEmitter {
public:
  EntryEmitter(ModuleOp module, LaunchOp launch, StringRef name, const Target &target)
      : launch(launch), b(ImplicitLocOpBuilder::atBlockEnd(launch.getLoc(), module.getBody())),
        entry{.block = ThreadBlock(launch, target), .slots = DenseMap<int, Value>()},
        tensorColumns(TensorMemoryPlan(launch).allocatedColumns), threaded(loadsWithThreads(launch)) {
    auto launches = launch->getBlock()->getOps<LaunchOp>();
    isLast = launch == llvm::to_vector(launches).back();
    entry.plan = {.entry = name.str(),
                  .cores = hostExprOf(launch.getCores()),
                  .threads = static_cast<int>(block.threads()),
                  .clusterSize = static_cast<int>(block.producer || holds<MeetOp>(launch) ? launch.getCluster() : 1),
                  .startsEarly = chip.launchesEarly && launch != *launches.begin()};
  }

  tile::core::Launch emit() {
    open();
    PtxMachine all(b, entry, 0, entry.plan.threads, 0);
    if (!rolesHaveOwnScalars())
      emitKernelScalars(all, scalars);
    if (chip.hasTma && hasRings())
      initializeBarriers(all);
    if (chip.launchesEarly && !isLast)
      NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::launch_dependents);
    if (runsAhead())
      emitIf(b, all.warp() < block.consumerThreads() / Layout::kWarpSize, [&] { compute(); }, [&] { runAhead(all); });
    else
      compute();
    // No block may leave while another can still signal it.
    if (tensorColumns)
      freeTensorMemory(all, launch, [&] { meet(all); });
    else if (entry.plan.clusterSize > 1 && block.producer)
      meet(all);
    prefetchTensorMaps(all);
    close();
    entry.plan.report.memories = {{"shared", entry.plan.sharedBytes}};
    if (chip.hasTensorMemory())
      entry.plan.report.memories.push_back({"tensor", tensorColumns * kColumnBytes});
    return std::move(entry.plan);
  }

private:
  void open() {
    auto pointer = LLVM::LLVMPointerType::get(b.getContext());
    entry.function = LLVM::LLVMFuncOp::create(
        b, entry.plan.entry, LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), pointer));
    b.setInsertionPointToEnd(entry.function.addEntryBlock(b));
    entry.thread = NVVM::ThreadIdXOp::create(b, b.getI32Type());
    Number core(b, NVVM::BlockIdXOp::create(b, b.getI32Type()));
    entry.clusterRank = core & (launch.getCluster() - 1);
    Value shared = LLVM::AddressOfOp::create(b, LLVM::LLVMPointerType::get(b.getContext(), 3), kSharedMemory);
    entry.shared = LLVM::PtrToIntOp::create(b, b.getI32Type(), shared);
    scalars.map(launch.getBody()->getArgument(0), core.resize(64, false).get());
    for (Value tensor : temporariesOnChip(launch)) {
      int64_t address = tensor.getDefiningOp()->getAttrOfType<IntegerAttr>(kOnChipAttr).getInt();
      entry.slots[slotOf(tensor.getDefiningOp())] = (Number(b, entry.shared) + address).resize(64, false);
    }
  }

  bool hasRings() { return !launch.getOps<RingOp>().empty(); }
  bool runsAhead() const { return block.producer || block.multiplier; }
  int64_t producerThreads() const { return block.producer ? block.producer.getThreads() : 0; }

  /// A barrier of the whole cluster.
  void meet(PtxMachine &all) {
    if (launch.getCluster() == 1)
      return all.barrier();
    NVVM::ClusterArriveOp::create(b, UnitAttr());
    NVVM::ClusterWaitOp::create(b, UnitAttr());
  }

  /// As Rings.h says.
  int64_t arrivalsOf(Engine engine, bool frees) {
    if (engine == Engine::Compute)
      return block.consumer.getThreads() / Layout::kWarpSize * (frees ? launch.getCluster() : 1);
    return engine == Engine::Load && threaded ? 1 + producerThreads() : 1;
  }

  void initializeBarriers(PtxMachine &all) {
    emitIf(b, all.thread().equals(0), [&] {
      for (RingOp ring : launch.getOps<RingOp>())
        for (int64_t slot = 0, depth = ring.getDepth(); slot < 2 * depth; ++slot) {
          bool frees = slot >= depth;
          int64_t arrivals = arrivalsOf(frees ? ring.getConsumer() : ring.getProducer(), frees);
          Number barrier = all.sharedAt(block.barrierOffset + barrierOffsetOf(ring) + slot * kBarrierBytes);
          Number count = all.i32(arrivals);
          if (!frees && ring.getConsumer() == Engine::Matrix && launch.getCluster() > 1)
            count = count + 1 - entry.clusterRank;
          NVVM::MBarrierInitOp::create(b, all.sharedPointer(barrier), count, /*predicate=*/nullptr);
        }
      if (mayCopyEarly(entry))
        NVVM::MBarrierInitOp::create(b, all.sharedPointer(endBarrierOf(all)), all.i32(1), /*predicate=*/nullptr);
      NVVM::FenceMbarrierInitOp::create(b);
    });
    // A pair allocates together, so each block must know that the other has started.
    if (tensorColumns && launch.getCluster() > 1)
      meet(all);
    if (tensorColumns)
      allocateTensorMemory(all, launch);
    meet(all);
    if (tensorColumns)
      findTensorMemory(all);
  }

  bool movesRegisters() const {
    RoleOp other = block.producer ? block.producer : block.multiplier;
    return other && other.getRegisters() != block.consumer.getRegisters();
  }

  void setRegisters(RoleOp role) {
    if (movesRegisters())
      NVVM::SetMaxRegisterOp::create(b, role.getRegisters(),
                                     role == block.consumer ? NVVM::SetMaxRegisterAction::increase
                                                            : NVVM::SetMaxRegisterAction::decrease);
  }

  void compute() {
    PtxMachine gpu(b, entry, 0, block.consumer.getThreads(), 1, block.consumer.getGroups());
    setRegisters(block.consumer);
    // An earlier launch's results are about to be read, so they should stay.
    gpu.holdsInputs = isLast && writesAsMuchAsItReads(block.consumer);
    Consumer role(gpu, block.consumer, scalarsFor(gpu));
    role.run();
    role.finish();
    if (hasShortIterations(block.consumer) && spareRegistersOf(block.consumer) >= kRegistersToHoist)
      hoistFromInnermostLoops(*b.getBlock());
    if (tensorColumns)
      interleaveSpecialFunctions(*b.getBlock());
  }

  void emitKernelScalars(PtxMachine &gpu, IRMapping &mapping) {
    llvm::SetVector<Value> needed;
    getUsedValuesDefinedAbove(launch->getRegions(), needed);
    needed.insert_range(launch->getOperands());
    for (size_t i = 0; i < needed.size(); ++i)
      needed.insert_range(needed[i].getDefiningOp()->getOperands());
    for (Operation &op : *launch->getBlock())
      if (op.getNumResults() == 1 && needed.contains(op.getResult(0)))
        emitScalarOp(gpu, &op, mapping, /*readOnly=*/true);
  }

  /// The assembler spills what is shared by three roles, or by two that trade registers.
  bool rolesHaveOwnScalars() const { return block.multiplier || movesRegisters(); }

  IRMapping scalarsFor(PtxMachine &gpu) {
    if (!rolesHaveOwnScalars())
      return scalars;
    IRMapping own;
    Number core(b, gpu.execute("mov.u32 $0, %ctaid.x;", {}, b.getI32Type())[0]);
    own.map(launch.getBody()->getArgument(0), core.resize(64, false).get());
    emitKernelScalars(gpu, own);
    return own;
  }

  void runAhead(PtxMachine &all) {
    if (!block.multiplier)
      return load();
    setRegisters(block.multiplier);
    int64_t first = block.consumerThreads() + producerThreads();
    emitIf(b, all.warp().equals(first / Layout::kWarpSize), [&] { multiply(first); });
    if (block.producer)
      emitIf(b, all.warp() < first / Layout::kWarpSize, [&] { load(); });
  }

  void multiply(int64_t firstThread) {
    PtxMachine gpu(b, entry, firstThread, Layout::kWarpSize, 3);
    emitIf(b, gpu.elect(), [&] {
      MatrixRole role(gpu, block.multiplier, scalarsFor(gpu));
      role.run();
      role.finish();
    });
  }

  void load() {
    PtxMachine gpu(b, entry, block.consumerThreads(), producerThreads(), 2);
    if (!block.multiplier)
      setRegisters(block.producer);
    auto run = [&] { Producer(gpu, block.producer, scalarsFor(gpu)).run(); };
    if (mayCopyEarly(entry))
      emitIf(b, gpu.warp().equals(1), [&] { emitIf(b, gpu.elect(), [&] { signalEnd(gpu); }); });
    if (!threaded)
      return emitIf(b, gpu.warp().equals(0), [&] { emitIf(b, gpu.elect(), run); });
    run();
    gpu.execute("cp.async.wait_all;");
  }

  /// The first copy through a map would otherwise have to wait for that to come from memory.
  void prefetchTensorMaps(PtxMachine &all) {
    if (entry.plan.tensorMaps.empty())
      return;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(entry.thread);
    emitIf(b, Number(b, entry.thread).equals(block.threads() - 1), [&] {
      for (Value map : entry.function.front().getArguments().drop_front())
        all.execute("prefetch.tensormap [$0];", LLVM::PtrToIntOp::create(b, b.getI64Type(), map).getResult());
    });
  }

  void close() {
    LLVM::ReturnOp::create(b, ValueRange());
    if (entry.plan.values.empty()) // A parameter cannot be empty.
      entry.plan.values.emplace_back();
    // Before PTX 8.1, parameters had 4 KiB. A tensor map may need padding to its alignment.
    if (8 * entry.plan.values.size() + 128 * entry.plan.tensorMaps.size() + 64 > 4096)
      entry.ptxVersion = std::max(entry.ptxVersion, 81);
    LLVM::LLVMFuncOp function = entry.function;
    function.setFunctionType(LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                                         SmallVector<Type>(function.front().getArgumentTypes())));
    for (unsigned i = 0; i < function.getNumArguments(); ++i) {
      Type bytes = LLVM::LLVMArrayType::get(b.getI8Type(), i == 0 ? 8 * entry.plan.values.size() : 128);
      function.setArgAttr(i, LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(bytes));
      function.setArgAttr(i, LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(i == 0 ? 8 : 64));
      function.setArgAttr(i, NVVM::NVVMDialect::getGridConstantAttrName(), b.getUnitAttr());
    }
    function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
    function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(), b.getDenseI32ArrayAttr({entry.plan.threads}));
    // This sets the assembler's budget of registers. Without it, it spills to fit more blocks on an SM.
    int64_t registers = 0;
    for (RoleOp role : launch.getOps<RoleOp>())
      registers += static_cast<int64_t>(role.getRegisters() * role.getThreads() * role.getGroups());
    int64_t blocks = kRegistersOfSm / registers;
    // With a budget it also uses more registers than it needs, so a block of small tiles gets none.
    // The loads on both sides of a reduction are all under way at once, and so are those that were hoisted.
    constexpr int64_t kFewRegisters = 32;
    auto loads = block.consumer.getOps<LoadOp>();
    bool loadsMany = (!block.consumer.getOps<ReduceOp>().empty() &&
                      llvm::count_if(loads, [](LoadOp load) { return registersOf(load) >= 8; }) > 2) ||
                     llvm::count_if(loads, [](LoadOp load) { return load->hasAttr(kPinnedAttr); }) > 4;
    if (block.producer || loadsMany || holds<MultiplyOp, AccumulateOp>(launch) ||
        peakRegistersOf(block.consumer) >= kFewRegisters)
      function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                        b.getI32IntegerAttr(static_cast<int32_t>(std::max<int64_t>(blocks, 1))));
    if (entry.ptxVersion)
      function->getParentOp()->setAttr(kPtxVersionAttr, b.getI32IntegerAttr(entry.ptxVersion));
    entry.plan.sharedBytes = static_cast<int>(block.scratchOffset + entry.scratchBytes);
  }

  LaunchOp launch;
  ImplicitLocOpBuilder b;
  Entry entry;
  ThreadBlock &block = entry.block;
  const Chip &chip = block.chip;
  int64_t tensorColumns;
  bool threaded, isLast;
  IRMapping scalars;
};

} // namespace

tile::core::Launch emitEntry(ModuleOp module, LaunchOp launch, StringRef name, const Target &target) {
  return EntryEmitter(module, launch, name, target).emit();
}

} // namespace tilec::ptx
