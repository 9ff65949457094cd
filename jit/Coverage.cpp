#include "jit/Coverage.h"

#include "jit/Context.h"
#include "jit/Program.h"
#include "passes/Pipeline.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Signature.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {
namespace {

using tile::core::Expr;
using tile::core::IntegerOp;

/// Follows one store through its loops. Each loop must walk one axis of the tensor in steps that leave no gap.
class BoxFinder {
public:
  BoxFinder(IndexBuilder &indices, StoreOp store) : indices(indices), store(store), access(store) {}

  std::optional<Coverage::Box> find() {
    if (store.getAdd() || access.indices || access.hasStarts())
      return std::nullopt;
    for (Operation *parent = store->getParentOp(); !isa<KernelOp>(parent); parent = parent->getParentOp()) {
      auto loop = dyn_cast<scf::ForOp>(parent);
      if (!loop || !llvm::all_of(ValueRange{loop.getLowerBound(), loop.getUpperBound(), loop.getStep()}, isHostIndex) ||
          llvm::count(access.offsets, loop.getInductionVar()) != 1)
        return std::nullopt;
      loops[loop.getInductionVar()] = loop;
    }
    for (size_t axis = 0; axis < access.offsets.size(); ++axis)
      if (!addAxis(axis))
        return std::nullopt;
    return box;
  }

private:
  bool addAxis(size_t axis) {
    Value offset = access.offsets[axis];
    if (!loops.contains(offset) && !isHostIndex(offset))
      return false;
    box.shape.push_back(hostExprOf(sizesOf(access.tensor)[axis]));
    box.begins.push_back(leastOf(offset));
    box.ends.push_back(loops.contains(offset) ? hostExprOf(loops[offset].getUpperBound()) : box.shape.back());
    box.conditions.emplace_back(0, box.begins.back());
    int64_t tileAxis = access.tileAxisOf(axis);
    return cutBy(offset, tileAxis < 0 ? indices.constant(1) : sizeOf(indices, store.getSource(), tileAxis)) &&
           cutBy(offset, access.extents[axis]);
  }

  /// Limits the last axis of the box by an extent, or by one of the terms of which that is the minimum.
  bool cutBy(Value offset, Value term) {
    if (isHostIndex(term)) {
      if (loops.contains(offset))
        box.conditions.emplace_back(Expr::combine(IntegerOp::Max, hostExprOf(loops[offset].getStep()), 1),
                                    hostExprOf(term));
      else
        endBy(Expr::combine(IntegerOp::Add, hostExprOf(offset),
                            Expr::combine(IntegerOp::Min, hostExprOf(term), box.shape.back())));
      return true;
    }
    if (auto least = term.getDefiningOp<arith::MinSIOp>())
      return cutBy(offset, least.getLhs()) && cutBy(offset, least.getRhs());
    // Whichever is chosen is at least the lesser.
    if (auto choice = term.getDefiningOp<arith::SelectOp>())
      return cutBy(offset, choice.getTrueValue()) && cutBy(offset, choice.getFalseValue());
    if (auto clamped = term.getDefiningOp<arith::MaxSIOp>())
      return cutBy(offset, getConstantIntValue(clamped.getLhs()) ? clamped.getRhs() : clamped.getLhs());
    if (auto room = term.getDefiningOp<arith::SubIOp>();
        room && room.getRhs() == offset && isHostIndex(room.getLhs())) {
      endBy(hostExprOf(room.getLhs()));
      return true;
    }
    auto guard = term.getDefiningOp<GuardOp>();
    return guard && requireInside(guard.getPosition(), guard.getSize());
  }

  bool requireInside(Value position, Value size) {
    if (!isHostIndex(size) || (!loops.contains(position) && !isHostIndex(position)))
      return false;
    Expr greatest = loops.contains(position)
                        ? Expr::combine(IntegerOp::Sub, hostExprOf(loops[position].getUpperBound()), 1)
                        : hostExprOf(position);
    box.conditions.emplace_back(0, leastOf(position));
    box.conditions.emplace_back(1, hostExprOf(size));
    box.conditions.emplace_back(greatest, Expr::combine(IntegerOp::Sub, hostExprOf(size), 1));
    return true;
  }

  Expr leastOf(Value index) { return hostExprOf(loops.contains(index) ? loops[index].getLowerBound() : index); }
  void endBy(const Expr &end) { box.ends.back() = Expr::combine(IntegerOp::Min, box.ends.back(), end); }

  IndexBuilder &indices;
  StoreOp store;
  Access access;
  DenseMap<Value, scf::ForOp> loops; ///< By induction variable.
  Coverage::Box box;
};

/// A box for one call, inside its tensor.
struct Region {
  std::vector<int64_t> shape, begins, ends;

  Region(const Coverage::Box &box, std::span<const int64_t> sizes) {
    for (auto [size, begin, end] : llvm::zip(box.shape, box.begins, box.ends)) {
      shape.push_back(std::max<int64_t>(size.evaluate(sizes), 0));
      begins.push_back(std::min(begin.evaluate(sizes), shape.back()));
      ends.push_back(std::clamp(end.evaluate(sizes), begins.back(), shape.back()));
    }
  }

  int64_t elements() const {
    int64_t count = 1;
    for (auto [begin, end] : llvm::zip(begins, ends))
      count *= end - begin;
    return count;
  }

  bool isApartFrom(const Region &other) const {
    return shape == other.shape && llvm::any_of(llvm::seq(shape.size()), [&](size_t axis) {
             return ends[axis] <= other.begins[axis] || other.ends[axis] <= begins[axis];
           });
  }
};

} // namespace

Coverage::Coverage(const Program &program) {
  program.withKernel([&](Context &context, KernelOp kernel) {
    context.check(resolveProgram(kernel), kernel.getKernelName());
    IndexBuilder indices(kernel);
    Footprint footprint(kernel);
    SmallVector<StoreOp> stores;
    kernel.walk([&](StoreOp store) { stores.push_back(store); });
    for (ArgumentOp argument : kernel.getOps<ArgumentOp>()) {
      // The other layouts have padding, which is no part of the logical shape.
      if (argument.getStorage() != Storage::Plain || footprint.reads.contains(argument))
        continue;
      Output output;
      for (Value size : argument.getSizes())
        output.elements = output.elements * hostExprOf(size);
      auto own = llvm::filter_to_vector(stores, [&](StoreOp store) { return rootOf(store.getTensor()) == argument; });
      for (StoreOp store : own)
        if (std::optional<Box> box = BoxFinder(indices, store).find())
          output.boxes.push_back(std::move(*box));
      if (llvm::none_of(own, [](StoreOp store) { return store.getAdd(); }))
        outputs[argument.getArgumentName().str()] = std::move(output);
    }
  });
}

bool Coverage::fills(const std::string &argument, std::span<const int64_t> sizes) const {
  auto output = outputs.find(argument);
  if (output == outputs.end())
    return false;
  int64_t wanted = output->second.elements.evaluate(sizes), written = 0;
  std::vector<Region> counted;
  for (const Box &box : output->second.boxes) {
    if (llvm::any_of(box.conditions,
                     [&](auto &pair) { return pair.first.evaluate(sizes) > pair.second.evaluate(sizes); }))
      continue;
    Region region(box, sizes);
    if (region.elements() == wanted)
      return true;
    if (llvm::all_of(counted, [&](const Region &other) { return region.isApartFrom(other); }))
      written += counted.emplace_back(std::move(region)).elements();
  }
  return written == wanted;
}

} // namespace tilec
