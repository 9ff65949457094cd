#include "cost/PlanCount.h"

#include "cost/Spreads.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Signature.h"
#include "passes/launch/Parts.h"

namespace tilec {
using tile::core::IntegerOp;
using tile::cost::CountPlan;
using tile::cost::Register;
using tile::cost::Step;

namespace {

using Kind = Step::Kind;

/// The matmul that a tile is an operand of, or is decoded for; or null.
MatmulOp multiplyOf(Value tile) {
  for (OpOperand &use : tile.getUses()) {
    Operation *user = use.getOwner();
    if (auto product = dyn_cast<MatmulOp>(user); product && product.getAccumulator() != tile)
      return product;
    if (user->getBlock() == tile.getParentBlock() && user->hasOneUse() && tile.hasOneUse() &&
        (user->hasTrait<Pointwise>() || isa<MaskOp>(user)))
      return multiplyOf(user->getResult(0));
  }
  return nullptr;
}

/// The first load behind a tile of indices that is not itself gathered; or null.
LoadOp chooserOf(Value indices) {
  llvm::SetVector<Value> sources;
  sources.insert(indices);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (auto load = dyn_cast_or_null<LoadOp>(op); load && !load.getIndices())
      return load;
    if (op)
      sources.insert_range(llvm::make_filter_range(op->getOperands(), isTile));
  }
  return nullptr;
}

bool isOnChip(Operation *access) {
  Value tensor = rootOf(access->getOperand(isa<StoreOp>(access) ? 1 : 0));
  return tensor.getDefiningOp()->hasAttr(kOnChipAttr);
}

class Planner {
public:
  Planner(const Target &target, const WrittenProgram &written)
      : target(target), program(*written.resolved), declared(written.temporaries) {
    plan.operationNames.emplace_back();
    if (program)
      spreads.emplace(program);
  }

  CountPlan run(KernelOp kernel) {
    for (LaunchOp op : kernel.getOps<LaunchOp>()) {
      launch = op;
      footprint.emplace(op);
      registers.clear();
      hostSteps.clear();
      multiplies = op.walk([](MatmulOp) { return WalkResult::interrupt(); }).wasInterrupted();
      Register share = define(op.getBody()->getArgument(0));
      std::vector<Step> steps = translate(*op.getBody()).steps;
      steps.insert(steps.begin(), hostSteps.begin(), hostSteps.end());
      constexpr double sharesUnderWay = 4;
      plan.launches.push_back({hostExprOf(op.getCores()), share, std::move(steps), multiplies ? 1 : sharesUnderWay,
                               multiplies ? tile::cost::kWaitsToFillPipeline : 0, siteOf(op.getLoc())});
    }
    if (program)
      planOwnWork();
    plan.registers = next;
    return std::move(plan);
  }

private:
  void planOwnWork() {
    IndexBuilder indices(program);
    SmallVector<Operation *> matmuls;
    program.walk([&](Operation *op) {
      if (isa<MatmulOp, ScaledMatmulOp>(op))
        matmuls.push_back(op);
    });
    for (Operation *op : matmuls) {
      MatmulAxes axes = isa<MatmulOp>(op) ? MatmulAxes(cast<MatmulOp>(op)) : MatmulAxes(cast<ScaledMatmulOp>(op));
      SmallVector<Value> sizes = allSizesOf(indices, op->getResult(0));
      sizes.insert(sizes.begin(), sizeOf(indices, op->getOperand(0), axes.aDepth));
      ownSizes[op] = sizes;
    }
    launch = nullptr;
    hostSteps.clear();
    if (!matmuls.empty())
      plan.ownWork = translate(*program.getBody()).steps;
    plan.ownWork.insert(plan.ownWork.begin(), hostSteps.begin(), hostSteps.end());
  }

  int siteOf(Location loc) {
    auto [site, isNew] = sites.try_emplace(describeLocation(loc), plan.sites.size());
    if (isNew)
      plan.sites.push_back({site->first().str()});
    return site->second;
  }

  Register define(Value value) { return registers[value] = next++; }

  Register host(const tile::core::Expr &value) {
    hostSteps.push_back({.kind = Kind::Host, .result = next++, .host = value});
    return hostSteps.back().result;
  }

  Register use(Value value) {
    if (auto found = registers.find(value); found != registers.end())
      return found->second;
    // What the kernel computes ahead of its launches, from scalars and from data, each of them computes again.
    if (Operation *op = value.getDefiningOp();
        op && op->getNumOperands() && isa<KernelOp>(op->getParentOp()) && !op->getNumRegions() && !isHostIndex(value)) {
      index(op, hostSteps);
      if (auto found = registers.find(value); found != registers.end())
        return found->second;
    }
    APInt constant;
    auto scalar = value.getDefiningOp<ScalarOp>();
    Register result = matchPattern(value, m_ConstantInt(&constant))
                          ? host(constant.getBitWidth() == 1 ? constant.getBoolValue() : constant.getSExtValue())
                      : scalar             ? host(tile::core::Expr::slot(signatureSlotOf(scalar)))
                      : isHostIndex(value) ? host(hostExprOf(value))
                                           : host(0);
    return registers[value] = result;
  }

  static int signatureSlotOf(ScalarOp op) {
    tile::core::Signature signature = signatureOf(op->getParentOfType<KernelOp>());
    return signature.slotOf(
        std::ranges::find(signature.parameters, op.getArgumentName(), &tile::core::Parameter::name) -
        signature.parameters.begin());
  }

  std::vector<Register> useIndices(ValueRange values) {
    std::vector<Register> used;
    for (Value value : values)
      if (!isTile(value))
        used.push_back(use(value));
    return used;
  }

  int tensorOf(Value tensor) {
    Value root = rootOf(tensor);
    auto [place, isNew] = tensors.try_emplace(root, plan.tensors.size());
    if (isNew) {
      auto argument = root.getDefiningOp<ArgumentOp>();
      plan.tensors.push_back(
          {argument ? argument.getArgumentName().str() : "", {}, storageBits(elementOf(root)) / 8.0});
      // The program itself may read a tile, or a temporary whose size changes in a loop.
      if (isTile(root))
        for (int64_t size : shapeOf(root))
          plan.tensors.back().shape.emplace_back(ShapedType::isStatic(size) ? size : INT32_MAX);
      else
        for (Value size : sizesOf(root))
          plan.tensors.back().shape.push_back(isHostIndex(size) ? hostExprOf(size) : INT32_MAX);
    }
    return place->second;
  }

  int kindOf(const std::string &name) {
    auto found = std::ranges::find(plan.operationNames, name);
    if (found == plan.operationNames.end())
      found = plan.operationNames.insert(found, name);
    return static_cast<int>(found - plan.operationNames.begin());
  }

  Step::Block translate(Block &block) {
    Step::Block result;
    bool waits = false;
    for (Operation &op : block) {
      if (isa<scf::YieldOp>(op))
        result.yielded = useIndices(op.getOperands());
      else if (op.getNumRegions())
        result.steps.push_back(control(&op));
      else if (auto sizes = ownSizes.find(&op); sizes != ownSizes.end())
        result.steps.push_back(
            {.kind = Kind::Matmul, .operands = useIndices(sizes->second), .site = siteOf(op.getLoc())});
      else if (!launch && (op.getNumResults() != 1 || !op.getResult(0).getType().isInteger()))
        continue;
      else if (isa<LoadOp, StoreOp>(op) && isOnChip(&op))
        result.steps.push_back({.kind = Kind::Compute, .work = {.waits = isa<StoreOp>(op) ? 0.5 : 0}});
      else if (isa<LoadOp, StoreOp>(op))
        result.steps.push_back(transfer(&op));
      else if (op.getNumResults() > 0 && isTile(op.getResult(0)))
        compute(&op, result.steps);
      else if (op.getNumResults() == 1)
        index(&op, result.steps);
      auto load = dyn_cast<LoadOp>(op);
      waits |= load && isWaitedFor(load);
      if (isa<MeetOp>(op))
        result.steps.push_back({.kind = Kind::Compute, .work = {.waits = 1}});
      // Threads that combine their parts wait for each other.
      if (isa<ReduceOp, ScanOp>(op) && !multiplies && target.bufferBytes > 0)
        result.steps.push_back({.kind = Kind::Compute, .work = {.waits = 0.5}});
    }
    if (waits)
      result.steps.push_back({.kind = Kind::Compute, .work = {.waits = 1}});
    return result;
  }

  /// Operands are fetched ahead, and so is what an item loads once. Teams, which 64 rows have, hide each other's loads.
  bool isWaitedFor(LoadOp load) const {
    if (!multiplies || multiplyOf(load) || load->getParentOp()->hasAttr(kParallelAttr))
      return !multiplies;
    bool onlySweeps = isa<scf::ForOp>(load->getParentOp()) && !tilec::multiplies(load->getParentOp());
    return load.getIndices() || onlySweeps ||
           llvm::any_of(load->getBlock()->getOps<MatmulOp>(), [](MatmulOp op) { return shapeOf(op)[0] > 64; });
  }

  Step control(Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    Step step{.kind = loop ? Kind::Loop : Kind::Branch, .operands = useIndices(op->getOperands())};
    for (OpResult result : op->getResults()) {
      if (isTile(result))
        continue;
      step.carried.push_back(define(result));
      if (loop)
        registers[loop.getTiedLoopRegionIterArg(loop.getTiedLoopInit(result))] = step.carried.back();
    }
    if (loop)
      step.result = define(loop.getInductionVar());
    for (Region &region : op->getRegions())
      step.blocks.push_back(region.empty() ? Step::Block() : translate(region.front()));
    // The innermost parallel loop of a launch of matmuls runs over its items.
    if (loop && launch && multiplies && op->hasAttr(kParallelAttr) &&
        llvm::none_of(*loop.getBody(), [](Operation &inner) { return inner.hasAttr(kParallelAttr); }))
      step.blocks[0].steps.push_back({.kind = Kind::Compute, .work = {.items = 1}});
    return step;
  }

  void index(Operation *op, std::vector<Step> &steps) {
    std::vector<Register> operands = useIndices(op->getOperands().drop_front(isa<ReadOp, ArriveOp>(op)));
    auto add = [&](Kind kind, std::vector<Register> inputs, IntegerOp how = IntegerOp::Add) {
      steps.push_back({.kind = kind, .result = next++, .operands = std::move(inputs), .op = how});
      return registers[op->getResult(0)] = steps.back().result;
    };
    auto arithmetic = [&](IntegerOp how) { return add(Kind::Arithmetic, operands, how); };
    auto negate = [&](Register truth) { return add(Kind::Equal, {truth, host(0)}); };
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](arith::AddIOp) { arithmetic(IntegerOp::Add); })
        .Case([&](arith::SubIOp) { arithmetic(IntegerOp::Sub); })
        .Case([&](arith::MulIOp) { arithmetic(IntegerOp::Mul); })
        // The bitwise ops are only ever on conditions.
        .Case<arith::MinSIOp, arith::AndIOp>([&](auto) { arithmetic(IntegerOp::Min); })
        .Case<arith::MaxSIOp, arith::OrIOp>([&](auto) { arithmetic(IntegerOp::Max); })
        .Case([&](arith::XOrIOp) { negate(add(Kind::Equal, operands)); })
        .Case([&](arith::SelectOp) { add(Kind::Select, operands); })
        .Case([&](arith::ExtUIOp) { registers[op->getResult(0)] = operands[0]; })
        .Case([&](GuardOp) { add(Kind::Guard, operands); })
        .Case([&](DivideOp divide) {
          arithmetic(divide.getKind() == Division::Floor       ? IntegerOp::FloorDiv
                     : divide.getKind() == Division::Ceil      ? IntegerOp::CeilDiv
                     : divide.getKind() == Division::Remainder ? IntegerOp::Rem
                                                               : IntegerOp::Div);
        })
        .Case([&](arith::CmpIOp compare) {
          using enum arith::CmpIPredicate;
          arith::CmpIPredicate relation = compare.getPredicate();
          if (llvm::is_contained({sgt, sle, ugt, ule}, relation))
            std::swap(operands[0], operands[1]);
          Register holds = add(relation == eq || relation == ne ? Kind::Equal : Kind::Less, operands);
          if (llvm::is_contained({ne, sle, sge, ule, uge}, relation))
            negate(holds);
        })
        // The busiest core is one that arrives last.
        .Case([&](ArriveOp) {
          steps.push_back({.kind = Kind::Compute, .work = {.waits = 2}});
          registers[op->getResult(0)] = host(1);
        })
        .Case([&](ReadOp read) {
          add(Kind::Read, operands);
          steps.back().spread = spreads ? spreads->of(read) : tile::cost::Spread();
          auto argument = read.getSource().getDefiningOp<ArgumentOp>();
          steps.back().tensor = tensorOf(read.getSource());
          steps.back().isReshaped =
              argument ? argument.getStorage() != Storage::Plain : rootOf(read.getSource()) != read.getSource();
        });
  }

  void compute(Operation *op, std::vector<Step> &steps) {
    Step step{.kind = Kind::Compute};
    auto elementsOf = [](Value tile) { return static_cast<double>(tileType(tile).getNumElements()); };
    if (auto product = dyn_cast<MatmulOp>(op)) {
      auto depth = static_cast<double>(shapeOf(product.getA())[MatmulAxes(product).aDepth]);
      size_t type = matrixTypeOf(product, target);
      step.operationKind = kindOf("matrix." + tile::cost::matrixTypeName(type));
      step.operations = 2 * elementsOf(product) * depth;
      step.site = siteOf(op->getLoc());
      CountPlan::Site &site = plan.sites[step.site];
      ArrayRef<int64_t> sides = shapeOf(product).take_back(2);
      site.tile = {std::max(site.tile[0], sides[0]), std::max(site.tile[1], sides[1]),
                   std::max(site.tile[2], static_cast<int64_t>(depth))};
      site.missesTensorCores |= !instructionOf(product, target);
      step.work.matrix[type] =
          target.matrixSlowness * tile::cost::matrixWorkOf(static_cast<double>(shapeOf(product)[0]),
                                                           static_cast<double>(shapeOf(product)[1]), depth,
                                                           instructionOf(product, target) ? target.rowMultiple : 1);
      for (Value operand : {product.getA(), product.getB()})
        step.bufferBytes += elementsOf(operand) * storageBits(elementOf(operand)) / 8;
    } else if (auto sort = dyn_cast<SortRunsOp>(op)) {
      constexpr double workOfStage = 8;
      double bits = llvm::Log2_64(sort.getRun());
      step.operationKind = kindOf("vector.i64");
      step.operations = elementsOf(sort) * (sort.getBitonic() ? bits : bits * (bits + 1) / 2);
      step.work.vector = workOfStage * step.operations;
    } else if (op->hasTrait<Pointwise>() || isa<ReduceOp, ScanOp>(op)) {
      Value tile = isa<ReduceOp, CompareOp>(op) ? op->getOperand(0) : op->getResult(0);
      step.operationKind = kindOf("vector." + std::string(tile::name_of(*dtypeOf(elementOf(tile)))));
      double elements = elementsOf(isa<ReduceOp>(op) ? tile : op->getResult(0));
      // What is computed from a block's scale alone is computed once for the block.
      Operation *source = op;
      while (source && source->hasTrait<Pointwise>() && source->getNumOperands() == 1)
        source = source->getOperand(0).getDefiningOp();
      if (auto load = dyn_cast_or_null<LoadOp>(source))
        for (int64_t repeats : load.getRepeats())
          elements /= static_cast<double>(repeats);
      step.work.vector = elements * workOf(op);
      // Lanes are combined by steps in which most have nothing new to add.
      if (auto reduce = dyn_cast<ReduceOp>(op); reduce && !multiplies)
        step.work.vector += elementsOf(reduce) * std::min(static_cast<double>(shapeOf(tile)[reduce.getAxis()]), 256.0);
      step.operations = step.work.vector > 0 ? elements : 0;
    } else {
      return;
    }
    steps.push_back(std::move(step));
  }

  Step transfer(Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    Access access = load ? Access(load) : Access(cast<StoreOp>(op));
    Value tile = load ? load.getResult() : op->getOperand(0);
    Step step{.kind = Kind::Transfer,
              .operands = useIndices(access.extents),
              .tensor = tensorOf(access.tensor),
              .elementBytes = storageBits(elementOf(tile)) / 8.0,
              .isStore = !load,
              .sharers = op->hasAttr(kSharedAttr) ? static_cast<double>(launch.getCluster()) : 1};
    for (int64_t axis = 0; axis < std::ssize(access.extents); ++axis) {
      int64_t along = access.tileAxisOf(axis);
      step.sides.push_back(along < 0 ? 1 : llvm::divideCeil(shapeOf(tile)[along], access.repeats[along]));
    }
    for (auto [axis, size] : llvm::zip(access.axes, shapeOf(tile)))
      step.rows *= axis < 0 && access.indices ? static_cast<double>(size) : 1;
    if (LoadOp chooser = load && access.indices ? chooserOf(access.indices) : nullptr;
        chooser && access.indexedAxis == 0 && access.extents.size() == 2 && rootOf(access.tensor) == access.tensor)
      step.chooser = tensorOf(chooser.getTensor());
    if (Value root = rootOf(access.tensor); isSpilled(root) && op->getParentOfType<scf::ForOp>())
      step.site = siteOf(root.getLoc());
    MatmulOp product = load ? multiplyOf(tile) : nullptr;
    // Each of a pair holds half of an operand. Cores that only share a copy each receive all of it.
    (product || !multiplies ? step.work.fetched : step.work.exchanged) =
        (product && isCopiedPiecemeal(load, product) ? kCostOfPiecemealCopy : 1) /
        (target.pairsCores ? step.sharers : 1);
    return step;
  }

  bool isSpilled(Value tensor) const {
    return program && tensor.getDefiningOp<TemporaryOp>() && !declared.contains(tensor.getLoc()) && footprint &&
           footprint->reads.contains(tensor) && footprint->writes.contains(tensor);
  }

  /// Whether an operand's rows cannot go to its buffer 16 bytes at a time.
  bool isCopiedPiecemeal(LoadOp load, MatmulOp product) const {
    auto argument = rootOf(load.getTensor()).getDefiningOp<ArgumentOp>();
    if (target.maxRingDepth == 1 || !load.getRepeats().empty())
      return false;
    const MatrixInstruction *instruction = instructionOf(product, target);
    MatmulAxes axes(product);
    int64_t depthAxis = product.getA() == load ? axes.aDepth : product.getB() == load ? axes.bDepth : -1;
    return (argument && !argument.getAligned()) || (instruction && !instruction->transposes && depthAxis >= 0 &&
                                                    Access(load).tileAxisOf(fastAxisOf(load.getTensor())) != depthAxis);
  }

  static constexpr double kCostOfPiecemealCopy = 16;

  const Target &target;
  KernelOp program;
  const DenseSet<Location> &declared;
  std::optional<Spreads> spreads;
  /// For each of the program's matmuls, the operands of its step.
  DenseMap<Operation *, SmallVector<Value>> ownSizes;
  CountPlan plan;
  llvm::StringMap<int> sites;
  DenseMap<Value, int> tensors;
  /// Register 0 takes the result of every step that has none.
  Register next = 1;

  /// Null while the program's own work is planned.
  LaunchOp launch;
  std::optional<Footprint> footprint;
  bool multiplies = false;
  DenseMap<Value, Register> registers;
  std::vector<Step> hostSteps;
};

} // namespace

double workOf(Operation *op) {
  if (auto cast = dyn_cast<CastOp>(op))
    return tile::cost::castWorkOf(*dtypeOf(elementOf(cast.getSource())), *dtypeOf(elementOf(cast)));
  if (auto unary = dyn_cast<UnaryOp>(op)) {
    using enum UnaryKind;
    UnaryKind kind = unary.getKind();
    return llvm::is_contained({Exp, Exp2}, kind)              ? 3
           : llvm::is_contained({Sigmoid, Sqrt, Rsqrt}, kind) ? 8
           : llvm::is_contained({Log, Log2, Tanh, Erf}, kind) ? 24
           : llvm::is_contained({Sin, Cos}, kind)             ? 48
                                                              : 1;
  }
  auto binary = dyn_cast<BinaryOp>(op);
  if (binary && binary.getKind() == BinaryKind::Pow)
    return 64;
  if (binary && (binary.getKind() == BinaryKind::Div || binary.getKind() == BinaryKind::Rem))
    return 16;
  if (isa<BroadcastOp, BitcastOp>(op))
    return 0;
  // Those go two at a time.
  return binary && storageBits(elementOf(binary)) == 16 ? 0.5 : 1;
}

size_t matrixTypeOf(MatmulOp op, const Target &target) {
  if (target.tf32Instruction && instructionOf(op, target) == &*target.tf32Instruction)
    return tile::cost::kTf32;
  Type left = elementOf(op.getA()), right = elementOf(op.getB());
  return static_cast<size_t>(*dtypeOf(storageBits(left) >= storageBits(right) ? left : right));
}

CountPlan planCount(KernelOp kernel, const Target &target, const WrittenProgram &written) {
  return Planner(target, written).run(kernel);
}

} // namespace tilec
