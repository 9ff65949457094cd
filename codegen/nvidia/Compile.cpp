// Each launch becomes one kernel function, in which warps take their stage.
#include "codegen/common/Llvm.h"
#include "codegen/common/Report.h"
#include "codegen/nvidia/BackEnd.h"
#include "codegen/nvidia/Stages.h"
#include "codegen/nvidia/Teams.h"
#include "codegen/nvidia/Turns.h"
#include "passes/Pipeline.h"
#include "passes/analysis/Memory.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "passes/analysis/Signature.h"
#include "runtime/cuda/Capability.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Support/FormatVariadic.h"

namespace tilec {
namespace ptx {
namespace {

constexpr llvm::StringLiteral kSharedMemory = "shared_memory";

/// A warpgroup for each 64 rows of a multiply; with none, as many threads as have 16 elements each of the largest tile.
int64_t computeThreadsOf(StageOp stage) {
  int64_t rows = 0, elements = 1;
  stage.walk([&](Operation *op) {
    for (Value tile : llvm::make_filter_range(op->getResults(), isTile)) {
      elements = std::max(elements, tileType(tile).getNumElements());
      rows = std::max(rows, isa<MultiplyOp, CollectOp>(op) ? shapeOf(tile)[0] : 0);
    }
  });
  return rows ? rows / 64 * kWarpgroup : std::clamp<int64_t>(llvm::PowerOf2Ceil(elements) / 16, Layout::kWarpSize, 256);
}

/// Whether the results of a stage's multiplies take at most 64 registers, so that the loading stage may keep its own.
bool needsFewRegisters(StageOp stage, int64_t threads) {
  int64_t elements = 0;
  stage.walk([&](Operation *op) {
    elements += isa<MultiplyOp, CollectOp>(op) ? tileType(op->getResult(0)).getNumElements() : 0;
  });
  return elements <= 64 * threads;
}

/// Within a factor of two, by the sizes of its tiles; and it does nothing else that takes time.
bool writesAsMuchAsItReads(StageOp stage) {
  int64_t read = 0, written = 0;
  bool multiplies = false;
  auto bitsOf = [](Value tile) { return tileType(tile).getNumElements() * storageBits(elementOf(tile)); };
  stage.walk([&](Operation *op) {
    multiplies |= isa<MultiplyOp, CollectOp>(op);
    read += isa<LoadOp>(op) ? bitsOf(op->getResult(0)) : 0;
    written += isa<StoreOp>(op) ? bitsOf(op->getOperand(0)) : 0;
  });
  return !multiplies && 2 * written >= read;
}

class EntryEmitter {
public:
  EntryEmitter(ModuleOp module, LaunchOp launch, StringRef name, int frameSlots, bool isBlackwell)
      : launch(launch), b(ImplicitLocOpBuilder::atBlockEnd(launch.getLoc(), module.getBody())), frameSlots(frameSlots) {
    for (StageOp stage : launch.getOps<StageOp>())
      (stage.getEngine() == Engine::Load     ? loader
       : stage.getEngine() == Engine::Matrix ? multiplier
                                             : computer) = stage;
    entry.isBlackwell = isBlackwell;
    tensorColumns = TensorMemoryPlan(launch).allocatedColumns;
    computeThreads = computeThreadsOf(computer);
    teams = formTeams(computer);
    threaded = loadsWithThreads(launch);
    looksAhead = threaded && needsFewRegisters(computer, computeThreads);
    entry.plan = {.entry = name.str(),
                  .cores = hostExprOf(launch.getCores()),
                  .threads = static_cast<int>(teams * computeThreads + (runsAhead() ? kWarpgroup : 0)),
                  .clusterSize = static_cast<int>(loader ? launch.getCluster() : 1)};
    auto launches = launch->getBlock()->getOps<LaunchOp>();
    entry.plan.startsEarly = launch != *launches.begin();
    isLast = launch == llvm::to_vector(launches).back();
    launch.walk([&](Operation *op) {
      if (auto channel = dyn_cast<ChannelOp>(op); channel && channel.getProducer() != Engine::Matrix)
        entry.barrierOffset =
            std::max<int64_t>(entry.barrierOffset, channel.getAddress() + channel.getSlotBytes() * channel.getDepth());
      else if (auto buffer = dyn_cast<BufferOp>(op))
        entry.barrierOffset = std::max<int64_t>(entry.barrierOffset, buffer.getAddress() + buffer.getType().getBytes());
    });
    entry.scratchOffset = entry.barrierOffset + (hasChannels() ? BufferType::kAlignment : 0);
  }

  tile::core::Launch emit() {
    open();
    PtxMachine all(b, entry, 0, entry.plan.threads, 0);
    if (!stagesHaveOwnScalars())
      emitKernelScalars(all, scalars);
    if (hasChannels())
      initializeBarriers(all);
    if (!isLast)
      all.execute("griddepcontrol.launch_dependents;");
    if (entry.plan.startsEarly)
      all.execute("griddepcontrol.wait;");
    if (runsAhead())
      emitIf(b, all.warp() < teams * computeThreads / Layout::kWarpSize, [&] { compute(); }, [&] { runAhead(all); });
    else
      compute();
    // No block may leave while another can still signal it.
    if (tensorColumns)
      freeTensorMemory(all, launch, [&] { meet(all); });
    else if (entry.plan.clusterSize > 1)
      meet(all);
    close();
    report();
    return std::move(entry.plan);
  }

private:
  void open() {
    auto pointer = LLVM::LLVMPointerType::get(b.getContext());
    entry.function = LLVM::LLVMFuncOp::create(
        b, entry.plan.entry, LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), pointer));
    b.setInsertionPointToEnd(entry.function.addEntryBlock(b));
    entry.thread = NVVM::ThreadIdXOp::create(b, b.getI32Type());
    Number block(b, NVVM::BlockIdXOp::create(b, b.getI32Type()));
    entry.clusterRank = block & (launch.getCluster() - 1);
    Value shared = LLVM::AddressOfOp::create(b, LLVM::LLVMPointerType::get(b.getContext(), 3), kSharedMemory);
    entry.shared = LLVM::PtrToIntOp::create(b, b.getI32Type(), shared);
    scalars.map(launch.getBody()->getArgument(0), block.resize(64, false).get());
  }

  bool hasChannels() { return !launch.getOps<ChannelOp>().empty(); }
  /// Whether the block has a last warpgroup for the other stages. Where there are two, the loading one has half of it.
  bool runsAhead() const { return loader || multiplier; }
  int64_t loaderThreads() const { return multiplier ? kWarpgroup / 2 : kWarpgroup; }

  /// A barrier of the whole cluster.
  void meet(PtxMachine &all) {
    if (launch.getCluster() > 1)
      all.execute("barrier.cluster.arrive;\nbarrier.cluster.wait;");
    else
      all.barrier();
  }

  /// As Channels.h says.
  int64_t arrivalsOf(Engine engine, bool frees) {
    if (engine == Engine::Compute)
      return computeThreads / Layout::kWarpSize * (frees ? launch.getCluster() : 1);
    return engine == Engine::Load && threaded ? 1 + loaderThreads() : 1;
  }

  void initializeBarriers(PtxMachine &all) {
    emitIf(b, all.thread().equals(0), [&] {
      for (ChannelOp channel : launch.getOps<ChannelOp>())
        for (int64_t slot = 0, depth = channel.getDepth(); slot < 2 * depth; ++slot) {
          bool frees = slot >= depth;
          int64_t arrivals = arrivalsOf(frees ? channel.getConsumer() : channel.getProducer(), frees);
          Number barrier = all.sharedAt(entry.barrierOffset + barrierOffsetOf(channel) + slot * kBarrierBytes);
          if (!frees && channel.getConsumer() == Engine::Matrix && launch.getCluster() > 1)
            all.execute("mbarrier.init.shared::cta.b64 [$0], $1;",
                        {barrier, all.i32(arrivals + 1) - entry.clusterRank});
          else
            all.execute(llvm::formatv("mbarrier.init.shared::cta.b64 [$0], {0};", arrivals), barrier.get());
        }
      all.execute("fence.mbarrier_init.release.cluster;");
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

  /// Three warpgroups start with 168 registers each, so the one that loads gives most of its own away.
  bool movesRegisters() const { return runsAhead() && computeThreads == 2 * kWarpgroup && !looksAhead; }

  static constexpr int kRegistersOfThree = 3 * 168;
  int loaderRegisters() {
    // A matrix stage also holds descriptors and the places of two rings.
    bool needsMore = multiplier || loader.walk([](ReadOp) { return WalkResult::interrupt(); }).wasInterrupted();
    if (!threaded)
      return needsMore ? 56 : 40;
    auto findScales = [](WriteOp op) {
      return op->hasAttr(kScalesAttr) ? WalkResult::interrupt() : WalkResult::advance();
    };
    return loader.walk(findScales).wasInterrupted() ? 88 : 72;
  }

  void compute() {
    PtxMachine gpu(b, entry, 0, computeThreads, 1, teams);
    if (movesRegisters())
      gpu.execute(llvm::formatv("setmaxnreg.inc.sync.aligned.u32 {0};", (kRegistersOfThree - loaderRegisters()) / 2));
    // An earlier launch's results are about to be read, so they should stay.
    gpu.holdsInputs = isLast && writesAsMuchAsItReads(computer);
    ComputeStage stage(gpu, computer, scalarsFor(gpu));
    stage.run();
    takeTurns(gpu, computer);
    stage.finish();
  }

  void giveRegisters(PtxMachine &gpu) {
    if (movesRegisters())
      gpu.execute(llvm::formatv("setmaxnreg.dec.sync.aligned.u32 {0};", loaderRegisters()));
  }

  void emitKernelScalars(PtxMachine &gpu, IRMapping &mapping) {
    for (Operation &op : *launch->getBlock())
      if (op.isBeforeInBlock(launch))
        emitScalarOp(gpu, &op, mapping, /*readOnly=*/true);
  }

  /// The assembler spills what is shared by three stages, or by two that trade registers.
  bool stagesHaveOwnScalars() const { return multiplier || movesRegisters(); }

  IRMapping scalarsFor(PtxMachine &gpu) {
    if (!stagesHaveOwnScalars())
      return scalars;
    IRMapping own;
    Number block(b, gpu.execute("mov.u32 $0, %ctaid.x;", {}, b.getI32Type())[0]);
    own.map(launch.getBody()->getArgument(0), block.resize(64, false).get());
    emitKernelScalars(gpu, own);
    return own;
  }

  void runAhead(PtxMachine &all) {
    if (!multiplier)
      return load();
    giveRegisters(all);
    int64_t first = teams * computeThreads + loaderThreads();
    emitIf(b, all.warp().equals(first / Layout::kWarpSize), [&] { multiply(first); });
    if (loader)
      emitIf(b, all.warp() < first / Layout::kWarpSize, [&] { load(); });
  }

  void multiply(int64_t firstThread) {
    PtxMachine gpu(b, entry, firstThread, Layout::kWarpSize, 3);
    emitIf(b, gpu.elect(), [&] {
      MatrixStage stage(gpu, multiplier, scalarsFor(gpu));
      stage.run();
      stage.finish();
    });
  }

  void load() {
    PtxMachine gpu(b, entry, teams * computeThreads, loaderThreads(), 2);
    if (!multiplier)
      giveRegisters(gpu);
    auto run = [&] { LoadStage(gpu, loader, scalarsFor(gpu), looksAhead).run(); };
    if (!threaded)
      return emitIf(b, gpu.warp().equals(0), [&] { emitIf(b, gpu.elect(), run); });
    run();
    gpu.execute("cp.async.wait_all;");
  }

  void close() {
    LLVM::ReturnOp::create(b, ValueRange());
    LLVM::LLVMFuncOp function = entry.function;
    function.setFunctionType(LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                                         SmallVector<Type>(function.front().getArgumentTypes())));
    for (unsigned i = 0; i < function.getNumArguments(); ++i) {
      Type bytes = LLVM::LLVMArrayType::get(b.getI8Type(), i == 0 ? 8 * frameSlots : 128);
      function.setArgAttr(i, LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(bytes));
      function.setArgAttr(i, LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(i == 0 ? 8 : 64));
      function.setArgAttr(i, NVVM::NVVMDialect::getGridConstantAttrName(), b.getUnitAttr());
    }
    function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
    function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(), b.getDenseI32ArrayAttr({entry.plan.threads}));
    // Without this the assembler spills, to fit more blocks on a core.
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), b.getI32IntegerAttr(1));
    entry.plan.sharedBytes = static_cast<int>(entry.scratchOffset + entry.scratchBytes);
  }

  void report() {
    entry.plan.report = reportOn(launch, [](Operation *op) {
      return isa<AccumulateOp>(op) ? instructionOf(cast<AccumulateOp>(op)) : instructionOf(cast<MultiplyOp>(op));
    });
    entry.plan.report.memories = {{"shared", entry.plan.sharedBytes}};
    if (entry.isBlackwell)
      entry.plan.report.memories.push_back({"tensor", tensorColumns * kColumnBytes});
  }

  LaunchOp launch;
  ImplicitLocOpBuilder b;
  int frameSlots;
  StageOp loader, multiplier, computer;
  int64_t computeThreads, teams, tensorColumns;
  bool threaded, looksAhead, isLast;
  Entry entry;
  IRMapping scalars;
};

/// Any name that a user gives becomes an identifier.
std::string entryName(StringRef kernel, size_t number) {
  std::string name = "tile_";
  for (char letter : kernel.take_front(64))
    name += llvm::isAlnum(letter) ? letter : '_';
  return name + "_" + std::to_string(number);
}

/// Hoisting out of loops is left to the assembler, which knows how many registers there are.
constexpr llvm::StringLiteral kPasses =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,loop(loop-rotate),adce)";

FailureOr<std::string> assemble(ModuleOp module, StringRef chip) {
  PassManager lines(module.getContext());
  lines.enableVerifier(false);
  lines.addPass(LLVM::createDIScopeForLLVMFuncOpPass({LLVM::DIEmissionKind::DebugDirectivesOnly}));
  std::string features = "+ptx" + std::to_string(tile::runtime::cuda::ptxVersionOf(chip).ptx);
  auto machine = createTargetMachine(module.getLoc(), "nvptx64-nvidia-cuda", chip, features);
  if (!machine || failed(lines.run(module)))
    return failure();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated = translateToLlvm(module, context, *machine);
  if (!translated)
    return failure();
  // Barriers, shuffles and multiplies need whole warps, so LLVM must not copy them into the arms of a branch.
  for (llvm::Function &function : *translated)
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = dyn_cast<llvm::CallInst>(&instruction); call && call->isInlineAsm()) {
        auto *assembly = cast<llvm::InlineAsm>(call->getCalledOperand());
        call->setDoesNotThrow();
        if (assembly->hasSideEffects() || assembly->getAsmString().contains(".sync"))
          call->setConvergent();
        if (!assembly->hasSideEffects()) {
          call->setDoesNotAccessMemory();
          call->addFnAttr(llvm::Attribute::WillReturn);
        }
      }
  if (failed(optimizeLlvm(module.getLoc(), *translated, *machine, kPasses)))
    return failure();
  return emitMachineCode(module.getLoc(), *translated, *machine, llvm::CodeGenFileType::AssemblyFile);
}

} // namespace
} // namespace ptx

FailureOr<tile::core::Artifact> compileForPtx(KernelOp kernel, const Target &target, Output output) {
  if (failed(lower(kernel, target, Level::Buffers)))
    return failure();
  kernel.getContext()->loadDialect<LLVM::LLVMDialect, NVVM::NVVMDialect, math::MathDialect, vector::VectorDialect>();
  tile::core::Artifact artifact = planArtifact(kernel);
  artifact.target = target.name;
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
  auto b = ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), module->getBody());
  LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), false, LLVM::Linkage::External,
                         ptx::kSharedMemory, nullptr, BufferType::kAlignment, 3);
  bool isBlackwell = target.name == "sm_100a";
  for (LaunchOp launch : kernel.getOps<LaunchOp>())
    artifact.launches.push_back(ptx::EntryEmitter(*module, launch,
                                                  ptx::entryName(kernel.getKernelName(), artifact.launches.size()),
                                                  artifact.frameSlots(), isBlackwell)
                                    .emit());
  if (output == Output::Threads) {
    llvm::raw_string_ostream stream(artifact.code);
    module->print(stream);
    return artifact;
  }
  FailureOr<std::string> code = ptx::assemble(*module, target.name);
  if (failed(code))
    return failure();
  artifact.code = std::move(*code);
  return artifact;
}

} // namespace tilec
