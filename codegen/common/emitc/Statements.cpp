#include "codegen/common/emitc/Statements.h"

#include "codegen/common/emitc/Expressions.h"
#include "passes/analysis/Signature.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Target/Cpp/CppEmitter.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/Support/Path.h"

#include <fmt/core.h>

namespace tilec::cxx {
namespace {

/// An expression takes in the values that only it uses, up to about a line of them.
constexpr int kOpsPerStatement = 5;

bool onlyComputes(Operation *op) {
  return op->hasAttr(kPureAttr) || (op->getNumRegions() == 0 && isMemoryEffectFree(op));
}

class StatementWriter {
public:
  StatementWriter(ImplicitLocOpBuilder &b, const Language &language) : b(b), expressions(b, language) {}

  Operation *unsupported() const { return expressions.unsupported; }

  void writeBlock(Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (isWrittenAtUse(&op))
        continue;
      b.setLoc(op.getLoc());
      if (isa<UnrealizedConversionCastOp>(op) && op.getNumResults() > 1) {
        bindLanes(&op);
        continue;
      }
      notePlace();
      if (auto loop = dyn_cast<scf::ForOp>(op))
        writeLoop(loop);
      else if (auto branch = dyn_cast<scf::IfOp>(op))
        writeBranch(branch);
      else if (auto text = dyn_cast<emitc::VerbatimOp>(op))
        writeText(text);
      else if (op.getNumResults() == 0)
        writeCall(cast<emitc::CallOpaqueOp>(op));
      else
        expressions.define(op.getResult(0));
    }
  }

private:
  bool isWrittenAtUse(Operation *op) {
    if (isa<arith::ConstantOp, emitc::LiteralOp>(op) || (onlyComputes(op) && op->use_empty()))
      return true;
    if (!onlyComputes(op) || op->getNumResults() != 1 || !op->hasOneUse())
      return false;
    // A loop's bound and step are evaluated on every iteration.
    Operation *user = *op->user_begin();
    int size = 1;
    for (Value operand : op->getOperands())
      size += sizes.lookup(operand);
    if (user->getBlock() != op->getBlock() || size >= kOpsPerStatement ||
        (isa<scf::ForOp>(user) && op->use_begin()->getOperandNumber() < 3))
      return false;
    sizes[op->getResult(0)] = size;
    return true;
  }

  /// Says which line of the user's program the next statements come from.
  void notePlace() {
    std::string place = llvm::sys::path::filename(describeLocation(b.getLoc())).str();
    llvm::erase_if(place, [](char letter) { return !llvm::isPrint(letter); });
    if (!place.empty() && place != std::exchange(lastPlace, place))
      emitc::VerbatimOp::create(b, "// " + place, ValueRange());
  }

  void bindLanes(Operation *op) {
    Value vector = expressions.keep(op->getOperand(0));
    for (OpResult lane : op->getResults())
      expressions.bind(lane,
                       emitc::SubscriptOp::create(b, emitc::LValueType::get(expressions.typeOf(lane.getType())), vector,
                                                  named(b, b.getI32Type(), std::to_string(lane.getResultNumber()))));
  }

  /// As text with holes, because EmitC gives a variable to each operand of a call that is not in an expression.
  void writeCall(emitc::CallOpaqueOp op) {
    auto operands = llvm::map_to_vector(op.getOperands(), [&](Value operand) { return expressions.use(operand); });
    std::string holes = llvm::join(SmallVector<StringRef>(operands.size(), "{}"), ", ");
    emitc::VerbatimOp::create(b, fmt::format("{}({});", op.getCallee(), holes), operands);
  }

  void writeText(emitc::VerbatimOp op) {
    auto operands =
        llvm::map_to_vector(op.getOperands(), [&](Value operand) { return expressions.use(operand, Sign::Signed); });
    emitc::VerbatimOp::create(b, op.getValue(), operands);
  }

  Value declare(Value like, Value initial = nullptr) {
    auto literal = initial ? initial.getDefiningOp<emitc::LiteralOp>() : nullptr;
    Value variable =
        emitc::VariableOp::create(b, emitc::LValueType::get(expressions.typeOf(like.getType())),
                                  emitc::OpaqueAttr::get(b.getContext(), literal ? literal.getValue() : ""));
    if (initial && !literal)
      emitc::AssignOp::create(b, variable, initial);
    return variable;
  }

  /// Whether a value, written where it is used, reads a variable of the loop other than `own`.
  bool readsOthers(Value value, BlockArgument own) const {
    if (auto argument = dyn_cast<BlockArgument>(value))
      return argument.getOwner() == own.getOwner() && argument != own && argument.getArgNumber() > 0;
    return !expressions.isBound(value) &&
           llvm::any_of(value.getDefiningOp()->getOperands(), [&](Value operand) { return readsOthers(operand, own); });
  }

  void writeLoop(scf::ForOp loop) {
    SmallVector<Value> variables;
    for (auto [initial, argument, result] :
         llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs(), loop.getResults())) {
      variables.push_back(declare(result, expressions.use(initial)));
      expressions.bind(argument, variables.back());
      expressions.bind(result, variables.back());
    }
    auto bounds = llvm::map_to_vector(loop->getOperands().take_front(3),
                                      [&](Value bound) { return expressions.use(bound, Sign::Signed); });
    auto copy = emitc::ForOp::create(b, bounds[0], bounds[1], bounds[2]);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(copy.getBody());
    expressions.bind(loop.getInductionVar(), copy.getInductionVar(), Sign::Signed);
    writeBlock(*loop.getBody());
    // The variables all change at once, so a value that needs the old state of another is computed first.
    SmallVector<Value> early;
    for (auto [next, argument] : llvm::zip(loop.getYieldedValues(), loop.getRegionIterArgs()))
      early.push_back(readsOthers(next, argument) ? expressions.keep(next) : Value());
    for (auto [variable, next, kept] : llvm::zip(variables, loop.getYieldedValues(), early))
      emitc::AssignOp::create(b, variable, kept ? kept : expressions.use(next));
  }

  void writeBranch(scf::IfOp branch) {
    auto variables = llvm::map_to_vector(branch.getResults(), [&](Value result) { return declare(result); });
    auto copy = emitc::IfOp::create(b, expressions.use(branch.getCondition()), !branch.getElseRegion().empty());
    OpBuilder::InsertionGuard guard(b);
    for (auto [from, to] : llvm::zip(branch->getRegions(), copy->getRegions())) {
      if (from.empty())
        continue;
      if (to.front().empty()) {
        b.setInsertionPointToEnd(&to.front());
        emitc::YieldOp::create(b, Value());
      }
      b.setInsertionPointToStart(&to.front());
      writeBlock(from.front());
      for (auto [variable, value] : llvm::zip(variables, from.front().getTerminator()->getOperands()))
        emitc::AssignOp::create(b, variable, expressions.use(value));
    }
    for (auto [result, variable] : llvm::zip(branch.getResults(), variables))
      expressions.bind(result, variable);
  }

  ImplicitLocOpBuilder &b;
  Expressions expressions;
  /// How many ops each value that is written at its use takes along.
  DenseMap<Value, int> sizes;
  std::string lastPlace;
};

} // namespace

void simplify(emitc::FuncOp function) {
  for (int round = 0; round < 2; ++round) {
    IRRewriter rewriter(function);
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
    if (round == 0)
      std::ignore = applyPatternsGreedily(function, FrozenRewritePatternSet(),
                                          GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
                                              GreedySimplifyRegionLevel::Disabled));
  }
}

FailureOr<std::string> printStatements(emitc::FuncOp function, const Language &language) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(function.getLoc());
  auto b = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), module->getBody());
  auto lowered = emitc::FuncOp::create(b, function.getName(), function.getFunctionType());
  b.setInsertionPointToEnd(lowered.addEntryBlock());
  StatementWriter writer(b, language);
  writer.writeBlock(function.front());
  emitc::ReturnOp::create(b, Value());
  if (Operation *op = writer.unsupported())
    return op->emitError() << "internal error: " << language.name << " has no form of " << op->getName() << " on "
                           << op->getOperandTypes();

  std::string text;
  llvm::raw_string_ostream stream(text);
  if (failed(verify(*module)) || failed(emitc::translateToCpp(lowered, stream)))
    return failure();
  // EmitC cannot write the attributes of a heading.
  return StringRef(text).split('\n').second.rtrim().str() + "\n";
}

} // namespace tilec::cxx
