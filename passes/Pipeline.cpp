#include "passes/Pipeline.h"

#include "passes/Milestone.h"
#include "passes/Passes.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Signature.h"
#include "tile/error.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tilec {
namespace {

/// Every shared pass, in order.
constexpr std::array steps{
    Step{"tile-retype-unsigned", retypeUnsigned, Level::Scheduled},
    Step{"tile-simplify-indices", simplifyIndices, Level::Scheduled},
    Step{"tile-mark-multiply-adds", markMultiplyAdds, Level::Scheduled},
    Step{"tile-expand-paged-gathers", expandPagedGathers, Level::Scheduled},
    Step{"tile-resolve-extents", resolveExtents, Level::Scheduled},
    Step{"tile-narrow-positions", narrowPositions, Level::Scheduled},
    Step{"tile-forward-stores", forwardStores, Level::Scheduled},
    Step{"tile-number-statements", numberStatements, Level::Scheduled},
    Step{"tile-hoist-operands", hoistOperands, Level::Scheduled},
    Step{"tile-split-depth", splitDepth, Level::Scheduled},
    Step{"tile-split-keys", splitKeys, Level::Scheduled},
    Step{"tile-legalize-matmuls", legalizeMatmuls, Level::Scheduled},
    Step{"tile-fold-fills", foldFills, Level::Scheduled},
    Step{"tile-isolate-snapshots", isolateSnapshots, Level::Scheduled},
    Step{"tile-find-parallel-loops", findParallelLoops, Level::Scheduled},
    Step{"tile-scatter-rows", scatterRows, Level::Scheduled},
    Step{"tile-merge-axes", mergeAxes, Level::Scheduled},
    Step{"tile-tile-and-fuse", tileAndFuse, Level::Scheduled},
    Step{"tile-fuse-sibling-loops", fuseSiblingLoops, Level::Scheduled},
    Step{"tile-fold-loads", foldLoads, Level::Scheduled},
    Step{"tile-share-loads", shareLoads, Level::Scheduled},
    Step{"tile-keep-loops-from-wrapping", keepLoopsFromWrapping, Level::Scheduled},
    Step{"tile-split-masked-loops", splitMaskedLoops, Level::Scheduled},
    Step{"tile-split-scans", splitScans, Level::Scheduled},
    Step{"tile-form-launches", formLaunches, Level::Scheduled},
    Step{"tile-split-reductions", splitReductions, Level::Scheduled},
    Step{"tile-share-sweeps", shareSweeps, Level::Scheduled},

    Step{"tile-form-roles", formRoles, Level::Buffers},
    Step{"tile-place-barriers", placeBarriers, Level::Buffers},
};

/// Runs one step, or a whole pipeline, on each kernel of a module.
class KernelPass : public PassWrapper<KernelPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(KernelPass)

  KernelPass(StringRef name, KernelAction action, TargetLookUp targetNamed)
      : name(name), action(std::move(action)), targetNamed(targetNamed) {}
  KernelPass(const KernelPass &other)
      : PassWrapper(other), name(other.name), action(other.action), targetNamed(other.targetNamed) {}

  StringRef getArgument() const override { return name; }
  StringRef getDescription() const override { return "See docs/architecture.md"; }

  void runOnOperation() override {
    Target target;
    try {
      target = targetNamed(targetName.getValue()).scheduled(tile::core::Schedule::parse(schedule.getValue()));
    } catch (const tile::Error &error) {
      getOperation().emitError() << error.what();
      return signalPassFailure();
    }
    for (KernelOp kernel : getOperation().getOps<KernelOp>())
      if (failed(action(kernel, target)))
        return signalPassFailure();
  }

private:
  StringRef name;
  KernelAction action;
  TargetLookUp targetNamed;
  Option<std::string> targetName{*this, "target", llvm::cl::desc("The target to describe"), llvm::cl::init("sm_90a")};
  Option<std::string> schedule{*this, "schedule", llvm::cl::desc("See core/Schedule.h")};
};

SmallVector<Operation *> parametersOf(KernelOp kernel) {
  return llvm::filter_to_vector<6>(llvm::make_pointer_range(kernel.getOps()), llvm::IsaPred<ArgumentOp, ScalarOp>);
}

/// Whether a size is one of the last two, both named, of a tensor such as [N, C, H, W].
bool isSideOfImage(SizeOp size) {
  return llvm::any_of(size->getUsers(), [&](Operation *user) {
    auto argument = dyn_cast<ArgumentOp>(user);
    if (!argument || argument.getSizes().size() < 4)
      return false;
    ValueRange sides = argument.getSizes().take_back(2);
    return llvm::is_contained(sides, size.getResult()) &&
           llvm::all_of(sides, [](Value side) { return side.getDefiningOp<SizeOp>(); });
  });
}

/// See Signature::divisors.
std::vector<int> divisorsOf(KernelOp kernel) {
  constexpr int64_t least = 16, most = 1024;
  std::vector<int> divisors;
  for (SizeOp size : kernel.getOps<SizeOp>()) {
    int64_t greatest = least;
    for (auto divide : llvm::map_range(size->getUsers(), llvm::DynCastTo<DivideOp>))
      if (int64_t divisor = divide ? getConstantIntValue(divide.getRhs()).value_or(0) : 0;
          divisor > 0 && llvm::isPowerOf2_64(divisor) && divisor <= most &&
          (divide.getKind() != Division::Ceil || llvm::any_of(divide->getUsers(), llvm::IsaPred<ArgumentOp>)))
        greatest = std::max(greatest, divisor);
    divisors.push_back(greatest == least && isSideOfImage(size) ? 4 : static_cast<int>(greatest));
  }
  return divisors;
}

/// See Signature::loopScalars.
std::vector<int> loopScalarsOf(KernelOp kernel) {
  llvm::SetVector<Value> sources;
  kernel.walk([&](scf::ForOp loop) { sources.insert_range(loop->getOperands().take_front(3)); });
  for (size_t i = 0; i < sources.size(); ++i)
    if (Operation *op = sources[i].getDefiningOp(); op && IndexBuilder::isMovable(op) && !isa<ReadOp>(op))
      sources.insert_range(op->getOperands());
  std::vector<int> numbers;
  for (auto [number, op] : llvm::enumerate(parametersOf(kernel)))
    if (sources.contains(op->getResult(0)))
      numbers.push_back(static_cast<int>(number));
  return numbers;
}

} // namespace

LogicalResult resolveProgram(KernelOp kernel, const Target &target) {
  for (auto *pass : {retypeUnsigned, simplifyIndices, expandPagedGathers, resolveExtents, narrowPositions,
                     forwardStores, numberStatements})
    if (failed(pass(kernel, target)))
      return failure();
  return success();
}

FailureOr<tile::core::Signature> checkProgram(KernelOp kernel) {
  OwningOpRef<KernelOp> copy = kernel.clone();
  // What is true only of empty or huge tensors is not worth a warning. Each variant gives its own.
  ScopedDiagnosticHandler errorsOnly(kernel.getContext(), [](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() != DiagnosticSeverity::Error);
  });
  if (failed(resolveProgram(*copy)))
    return failure();
  tile::core::Signature signature = signatureOf(*copy);
  IndexBuilder indices(*copy);
  auto noteRowSize = [&](auto op) {
    if (op.getAxis() + 1 == shapeOf(op.getSource()).size())
      if (Value size = sizeOf(indices, op.getSource(), op.getAxis()); size.getDefiningOp<SizeOp>())
        signature.reducedSizes.push_back(*hostExprOf(size).asSlot());
  };
  copy->walk([&](Operation *op) { llvm::TypeSwitch<Operation *>(op).Case<ReduceOp, ScanOp>(noteRowSize); });
  // A sort has as many passes as the longest line needs.
  DenseSet<Location> sorts;
  kernel.walk([&](ArgsortOp op) { sorts.insert(op.getLoc()); });
  copy->walk([&](TemporaryOp op) {
    if (sorts.contains(op.getLoc()) && !op.getSizes().empty())
      llvm::append_range(signature.reducedSizes, hostExprOf(op.getSizes().back()).slots());
  });
  if (!kernel
           .walk([](Operation *op) {
             return isa<MatmulOp, ScaledMatmulOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
           })
           .wasInterrupted())
    for (const tile::core::Parameter &parameter : signature.parameters)
      for (auto [axis, size] : llvm::enumerate(parameter.shape))
        if (axis > 0 && size.asSlot())
          signature.innerSizes.push_back(*size.asSlot());
  signature.divisors = divisorsOf(*copy);
  signature.loopScalars = loopScalarsOf(kernel);
  return signature;
}

void specialize(KernelOp kernel, const tile::core::Variant &variant) {
  for (auto [size, facts] : llvm::zip(kernel.getOps<SizeOp>(), variant.sizes)) {
    size.setBound(facts.bound ? std::optional<uint64_t>(facts.bound) : std::nullopt);
    size.setDivisor(facts.divisor);
    size.setPositive(facts.positive);
  }
  SmallVector<Operation *> parameters = parametersOf(kernel);
  for (auto [number, facts] : llvm::zip(loopScalarsOf(kernel), variant.scalars)) {
    auto scalar = cast<ScalarOp>(parameters[number]);
    scalar.setBound(facts.bound ? std::optional<uint64_t>(facts.bound) : std::nullopt);
    scalar.setPositive(facts.positive);
  }
  for (auto [op, facts] : llvm::zip(parameters, variant.parameters))
    if (auto argument = dyn_cast<ArgumentOp>(op)) {
      argument.setContiguousAxis(facts.contiguousAxis >= 0 ? std::optional<uint64_t>(facts.contiguousAxis)
                                                           : std::nullopt);
      argument.setAligned(facts.aligned);
      argument.setAlignedAddress(facts.alignedAddress);
      argument.setDense(facts.dense);
    }
}

LogicalResult lower(KernelOp kernel, const Target &target, Level level, function_ref<void(StringRef)> afterPass) {
  return runSteps(kernel, target, ArrayRef(steps).take_while([&](const Step &step) { return step.level <= level; }),
                  afterPass);
}

LogicalResult runSteps(KernelOp kernel, const Target &target, ArrayRef<Step> chosen,
                       function_ref<void(StringRef)> afterPass) {
  for (const Step &step : chosen) {
    if (failed(step.run(kernel, target)))
      return failure();
    // LLVM is built without assertions, so this is all that stands between a faulty pass and a wrong answer.
    if (failed(verify(kernel)))
      return emitError(kernel.getLoc()) << "internal error: " << step.name << " left the kernel invalid";
    if (step.run == resolveExtents || step.run == shareSweeps)
      kernel.getContext()->executeAction<Milestone>(
          [] {}, {kernel.getOperation()}, step.run == shareSweeps ? Milestone::Scheduled : Milestone::Resolved);
    if (afterPass)
      afterPass(step.name);
  }
  return success();
}

void registerKernelPass(StringRef name, const KernelAction &action, TargetLookUp targetNamed) {
  registerPass([=] { return std::make_unique<KernelPass>(name, action, targetNamed); });
}

void registerSharedPasses(TargetLookUp targetNamed) {
  for (const Step &step : steps)
    registerKernelPass(step.name, step.run, targetNamed);
  for (auto [name, level] :
       {std::pair("tile-lower-to-scheduled", Level::Scheduled), {"tile-lower-to-buffers", Level::Buffers}})
    registerKernelPass(
        name, [level = level](KernelOp kernel, const Target &target) { return lower(kernel, target, level); },
        targetNamed);
}

} // namespace tilec
