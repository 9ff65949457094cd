#include "cost/Workload.h"

#include "cost/PlanCount.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/analysis/Signature.h"
#include "passes/analysis/Slices.h"
#include "passes/matmul/HoistOperands.h"
#include "passes/matmul/RebaseFp4.h"
#include "passes/matmul/SplitDepth.h"

namespace tilec {
using tile::core::Expr;
using tile::core::IntegerOp;

namespace {

/// The simple operations that the load of one element from a table is worth.
constexpr double kWorkOfLookUp = 16;

llvm::SetVector<Operation *> derivedFrom(Operation *product) {
  llvm::SetVector<Operation *> derived(llvm::from_range, product->getUsers());
  for (size_t i = 0; i < derived.size(); ++i)
    derived.insert_range((isa<scf::YieldOp>(derived[i]) ? derived[i]->getParentOp() : derived[i])->getUsers());
  return derived;
}

/// Whether a product is reduced or multiplied again, which constrains its tile in ways that are not predicted here.
bool isCombinedFurther(Operation *product) {
  return llvm::any_of(derivedFrom(product), llvm::IsaPred<ReduceOp, ScanOp, MatmulOp>);
}

/// What computes an operand, short of the zeros that fill its padding.
llvm::SetVector<Operation *> opsOf(Value tile) {
  auto mask = tile.getDefiningOp<MaskOp>();
  return pointwiseSourcesOf(mask ? mask.getSource() : tile);
}

/// The loads that a tile is dequantised from. Plain ones leave any gather, or any load that repeats, to be of scales.
SmallVector<LoadOp> sourcesOf(Value tile) {
  SmallVector<LoadOp> plain, gathered, packed;
  for (Operation *op : opsOf(tile))
    if (auto load = dyn_cast<LoadOp>(op); load && shapeOf(load) == shapeOf(tile))
      (load.getIndices() ? gathered : load.getRepeats().empty() ? plain : packed).push_back(load);
  return !plain.empty() ? plain : !gathered.empty() ? gathered : packed;
}

int64_t repeatsOf(LoadOp load) { return llvm::product_of(load.getRepeats(), int64_t{1}); }

/// The product of a tensor's sizes, but for one axis if that is not -1.
Expr elementsOf(Value tensor, int64_t without = -1) {
  Expr elements = 1;
  for (auto [axis, size] : llvm::enumerate(sizesOf(tensor)))
    if (static_cast<int64_t>(axis) != without)
      elements = elements * hostExprOf(size);
  return elements;
}

int64_t depthOfScalesIn(LoadOp scales) {
  constexpr int64_t bulkBits = 128, usualBlock = 128;
  int64_t block = scales.getIndices()           ? usualBlock
                  : scales.getRepeats().empty() ? 0
                                                : *llvm::max_element(scales.getRepeats());
  return block * bulkBits / storageBits(elementOf(scales));
}

void measureOperand(Value tile, ProductOperand &operand) {
  SmallVector<LoadOp> sources = sourcesOf(tile);
  if (sources.empty())
    return;
  operand.stored = elementsOf(sources.front().getTensor()) * repeatsOf(sources.front());
  if (sources.front() == opsOf(tile).back() && repeatsOf(sources.front()) == 1)
    return;
  // What is computed from scales alone is computed once for a block.
  DenseSet<Operation *> ofElements;
  for (Operation *op : opsOf(tile)) {
    auto load = dyn_cast<LoadOp>(op);
    if (load && load.getIndices() && shapeOf(load.getIndices()) == shapeOf(tile))
      operand.decodingWork += kWorkOfLookUp;
    if (load && llvm::is_contained(sources, load)) {
      ofElements.insert(op);
      operand.encodedBits += llvm::divideCeilSigned(storageBits(elementOf(load)), repeatsOf(load));
    } else if (load && shapeOf(load) == shapeOf(tile)) {
      operand.depthOfScales = std::max(operand.depthOfScales, depthOfScalesIn(load));
    } else if (op->hasTrait<Pointwise>() &&
               llvm::any_of(op->getOperands(), [&](Value each) { return ofElements.contains(each.getDefiningOp()); })) {
      ofElements.insert(op);
      operand.decodingWork += workOf(op);
    }
  }
}

bool hasHostBounds(scf::ForOp loop) { return llvm::all_of(loop->getOperands().take_front(3), isHostIndex); }

Expr spanOf(scf::ForOp loop) {
  return Expr::combine(IntegerOp::Sub, hostExprOf(loop.getUpperBound()), hostExprOf(loop.getLowerBound()));
}

Expr tripsOf(scf::ForOp loop) { return Expr::combine(IntegerOp::CeilDiv, spanOf(loop), hostExprOf(loop.getStep())); }

std::optional<ProductOperand::Computation> computationOf(MatmulOp op, int side, const Target &target) {
  std::optional<Hoistable> hoistable = asHoistable(op, side, target);
  if (!hoistable)
    return std::nullopt;
  ProductOperand::Computation computation{.bits = static_cast<double>(hoistable->bits),
                                          .work = llvm::sum_of(llvm::map_range(hoistable->pointwise, workOf),
                                                               kWorkOfLookUp * static_cast<double>(hoistable->gathers)),
                                          .isSerial = hoistable->isSerial};
  IndexBuilder indices(op->getParentOfType<KernelOp>());
  for (Value size : allSizesOf(indices, op->getOperand(side)))
    computation.elements = computation.elements * hostExprOf(size);
  for (scf::ForOp loop : hoistable->loops)
    computation.elements = computation.elements * tripsOf(loop);
  return computation;
}

/// What legalising a kernel's products hides.
std::vector<Workload> factsOfProgram(KernelOp kernel, const Target &target) {
  std::vector<Workload> workloads;
  kernel.walk([&](Operation *op) {
    if (!op->hasAttr(kScheduleAttr))
      return;
    workloads.resize(std::max(workloads.size(), *statementOf(op) + 1));
    if (!isa<MatmulOp, ScaledMatmulOp>(op))
      return;
    Workload &workload = workloads[*statementOf(op)];
    workload.parts = canSplitDepth(*op) ? 0 : workload.parts;
    for (auto [operand, tile] : llvm::zip(std::array{&workload.left, &workload.right}, op->getOperands())) {
      auto load = tile.template getDefiningOp<LoadOp>();
      operand->isDecodedAhead = target.decodesAhead && load && !load.getIndices();
      if (auto matmul = dyn_cast<MatmulOp>(op))
        operand->computation = computationOf(matmul, operand == &workload.right, target);
    }
    workload.canRebase = isa<ScaledMatmulOp>(op) && canRebaseFp4(cast<ScaledMatmulOp>(op), target);
  });
  return workloads;
}

/// The tensor axis that a store's last tile axis, or the one before it, runs along; or -1.
int64_t axisOf(StoreOp store, int64_t fromEnd) {
  SmallVector<int64_t> axes(store ? store.getAxes() : ArrayRef<int64_t>());
  // An axis of size 1 between the two is one that the author dropped.
  for (int64_t position = std::ssize(axes) - 1; position > 0 && axes.size() > 2; --position)
    if (shapeOf(store.getSource())[position] == 1 && shapeOf(store.getSource())[position - 1] != 1)
      axes.erase(axes.begin() + position);
  return axes.size() < 2 ? -1 : axes[axes.size() - 1 - fromEnd];
}

scf::ForOp loopAlong(StoreOp store, int64_t fromEnd) {
  int64_t axis = axisOf(store, fromEnd);
  return axis < 0 ? nullptr : loopThatEnds(store, axis);
}

int64_t factorsOf(Operation *product) {
  int64_t factors = 0;
  for (Operation *op = product; op->hasOneUse(); ++factors) {
    auto next = dyn_cast<BinaryOp>(*op->user_begin());
    if (!next || next.getKind() != BinaryKind::Mul)
      break;
    op = next;
  }
  return factors;
}

/// Fails for a loop whose iterations cannot be foreseen. `store` is one of the product's results, or null.
LogicalResult measureLoops(MatmulOp op, StoreOp store, Workload &workload) {
  scf::ForOp alongRows = loopAlong(store, 1), alongColumns = loopAlong(store, 0);
  auto isAdded = [](Operation *user) {
    return isa<BinaryOp>(user) && cast<BinaryOp>(user).getKind() == BinaryKind::Add;
  };
  for (Operation *around = op->getParentOp(); !isa<KernelOp>(around); around = around->getParentOp()) {
    auto loop = dyn_cast<scf::ForOp>(around);
    if (!loop)
      return failure();
    if (!hasHostBounds(loop)) {
      if (loop != alongRows || axisOf(store, 0) < 0)
        return failure();
      workload.groups = 1;
      workload.rows.span = elementsOf(store.getTensor(), axisOf(store, 0));
    } else if (llvm::any_of(loop.getResults(), isTile)) {
      workload.depth = workload.depth * tripsOf(loop);
      if (!llvm::all_of(op->getUsers(), isAdded))
        workload.factorsOfSums = factorsOf(op);
    } else if (loop == alongRows || loop == alongColumns) {
      ProductAxis &axis = loop == alongRows ? workload.rows : workload.columns;
      axis.views = tripsOf(loop);
      axis.span = spanOf(loop);
    } else if (workload.groups && !loop.isDefinedOutsideOfLoop(alongRows.getUpperBound())) {
      workload.groups = *workload.groups * tripsOf(loop);
    } else {
      workload.repeats = workload.repeats * tripsOf(loop);
    }
  }
  return success();
}

/// Whether two products are summed one after the other, each by a loop of its own over the same K.
bool areInSiblingLoops(MatmulOp first, MatmulOp second) {
  auto one = dyn_cast<scf::ForOp>(first->getParentOp()), other = dyn_cast<scf::ForOp>(second->getParentOp());
  return one && other && one != other && one->getBlock() == other->getBlock() && !isStatement(one) &&
         !isStatement(other) && llvm::equal(one->getOperands().take_front(3), other->getOperands().take_front(3)) &&
         first.getType() == second.getType() && !isCombinedFurther(first) && !isCombinedFurther(second);
}

/// A transposed result leaves by TMA only if it has 16 bits, and a whole tile beside it would be loaded across its
/// rows.
bool isQuickSwapped(MatmulOp op, StoreOp store) {
  auto isView = [](Value tile) {
    auto load = tile.getDefiningOp<LoadOp>();
    return load && !load.getIndices() && load.getRepeats().empty();
  };
  if (!store || store.getAdd() || store.getIndices() || storageBits(elementOf(store.getSource())) != 16 ||
      op.getATrans() || !isView(op.getA()) || !isView(op.getB()) || store->getBlock() != op->getBlock())
    return false;
  return llvm::all_of(derivedFrom(op),
                      [&](Operation *later) { return later == store || later->hasTrait<Pointwise>(); }) &&
         llvm::none_of(pointwiseSourcesOf(store.getSource()), [&](Operation *source) {
           return isa<LoadOp>(source) && shapeOf(source->getResult(0)) == shapeOf(op);
         });
}

std::optional<Workload> measure(Workload workload, MutableArrayRef<MatmulOp> products, const Target &target,
                                IndexBuilder &indices) {
  // Such a pair costs what one product of twice the K does, but cannot be cut along it.
  bool isPair = products.size() == 2 && areInSiblingLoops(products[0], products[1]);
  products = products.drop_back(isPair);
  // Such a target prices nothing, and asks only how many rows there are.
  bool mayBeApart = target.profile.empty() && target.bufferBytes > 0;
  if (products.empty() || llvm::any_of(products, [&](MatmulOp op) {
        bool isApart = op->getBlock() != products[0]->getBlock() || op.getA() != products[0].getA();
        return (isApart && !mayBeApart) || op.getType() != products[0].getType() || isCombinedFurther(op);
      }))
    return std::nullopt;
  MatmulOp op = products[0];
  const MatrixInstruction *instruction = instructionOf(op, target);
  if (products.size() > 1 || isPair)
    workload.parts = 1;
  if (workload.parts == 0 && op.getHint())
    workload.parts = op.getHint()->back();
  if (!instruction)
    return std::nullopt;
  workload.forbidsParts = isPair || (op.getHint() && op.getHint()->back() == 1);
  workload.hintedRows = hintOf(op, 0);
  workload.hintedDepth = hintOf(op, 2);
  workload.hintedColumns = hintOf(op, 4);
  workload.products = std::ssize(products);
  workload.instruction = *instruction;
  workload.matrixType = matrixTypeOf(op, target);

  auto sizeAlong = [&](Value tile, int64_t axis) { return hostExprOf(sizeOf(indices, tile, axis)); };
  int64_t rank = op.getType().getRank();
  workload.rows.view = workload.rows.span = sizeAlong(op, rank - 2);
  workload.columns.view = workload.columns.span = sizeAlong(op, rank - 1);
  workload.depth = sizeAlong(op.getA(), MatmulAxes(op).aDepth) * (isPair ? 2 : 1);
  for (int64_t axis = 0; axis < rank - 2; ++axis)
    workload.repeats = workload.repeats * sizeAlong(op, axis);

  StoreOp store;
  for (Operation *later : derivedFrom(op)) {
    workload.resultWork += later->hasTrait<Pointwise>() ? workOf(later) : 0;
    if (auto result = dyn_cast<StoreOp>(later)) {
      store = result;
      workload.resultBytes += storageBits(elementOf(result.getSource())) / 8.0;
    }
  }
  if (failed(measureLoops(op, store, workload)))
    return std::nullopt;

  if (rank == 2) {
    measureOperand(op.getA(), workload.left);
    measureOperand(op.getB(), workload.right);
  }
  workload.canRebase &= !op.getScaleA();
  if (!sourcesOf(op.getB()).empty()) {
    workload.canSwap = rank == 2 && !op.getScaleA() && !workload.hasHints();
    // Copies of gathered rows are not shared, and their threads would wait on the other core for nothing.
    workload.canCluster = llvm::none_of(sourcesOf(op.getA()), [](LoadOp load) { return !!load.getIndices(); });
    workload.isQuickSwapped = isQuickSwapped(op, store);
    workload.columnsAreContiguous = !op.getBTrans() && instruction->transposes;
  }
  return workload;
}

} // namespace

Workloads workloadsOf(KernelOp kernel, Target target) {
  std::vector<Workload> facts = factsOfProgram(kernel, target);
  for (Workload &later : llvm::drop_begin(facts, std::min<size_t>(facts.size(), 1)))
    later.follows = true;
  Workloads workloads{std::vector<std::optional<Workload>>(facts.size()), keyLoopsOf(kernel)};
  target.decodesAhead = false;
  if (failed(legalizeMatmuls(kernel, target)))
    return workloads;
  removeRedundancy(kernel);
  std::vector<SmallVector<MatmulOp>> products(facts.size());
  kernel.walk([&](MatmulOp op) { products[*statementOf(op)].push_back(op); });
  IndexBuilder indices(kernel);
  for (auto [workload, known, own] : llvm::zip(workloads.matmuls, facts, products))
    workload = measure(known, own, target, indices);
  return workloads;
}

} // namespace tilec
