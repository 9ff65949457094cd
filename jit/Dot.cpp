// It goes by types and declared effects, so a new op is drawn with no change here.
#include "jit/Dot.h"

#include "passes/analysis/Signature.h"

#include "llvm/Support/Path.h"

#include "llvm/Support/JSON.h"

#include <fmt/core.h>

namespace tilec {
namespace {

struct MemoryLevel {
  StringRef name, style;
};
constexpr MemoryLevel kDevice{"device memory", "shape=cylinder, fillcolor=lightblue"},
    kWorkspace{"workspace", "shape=cylinder, fillcolor=lightsalmon"},
    kOnChip{"on-chip buffer", "shape=box3d, fillcolor=gold"}, kCore{"in the core", "shape=box, fillcolor=palegreen"};

/// Graphviz gives a backslash meanings of its own, so a name's are not passed on.
std::string quoted(StringRef label) {
  std::string plain = label.str();
  llvm::transform(plain, plain.begin(),
                  [](char c) { return c == '\\' || (static_cast<unsigned char>(c) < ' ' && c != '\n') ? '_' : c; });
  std::string text;
  llvm::raw_string_ostream(text) << llvm::json::Value(llvm::json::fixUTF8(plain));
  return text;
}

std::string describe(Value value) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (!isa<RankedTensorType, GlobalType>(value.getType()))
    return stream << value.getType(), text;
  stream << tile::name_of(*dtypeOf(elementOf(value))) << "[";
  llvm::interleaveComma(shapeOf(value), stream, [&](int64_t size) { size < 0 ? stream << "?" : stream << size; });
  return stream << "]", text;
}

bool holdsData(Value value) { return !value.getType().isIntOrIndexOrFloat(); }

class Drawing {
public:
  std::string draw(KernelOp kernel) {
    out << "digraph " << quoted(kernel.getKernelName()) << " {\nnode [style=filled, fontname=Helvetica];\n";
    drawBlock(*kernel.getBody());
    for (auto [from, to] : edges)
      out << "n" << from << " -> n" << to << ";\n";
    return text + "}\n";
  }

private:
  int addNode(const std::string &label, const MemoryLevel &level) {
    out << "n" << count << " [label=" << quoted(fmt::format("{}\n{}", label, level.name.str())) << ", " << level.style
        << "];\n";
    return count++;
  }

  void connect(Value from, int to) {
    if (auto found = nodes.find(from); found != nodes.end() && found->second != to)
      edges.insert({found->second, to});
  }

  void drawBlock(Block &block) {
    for (Operation &op : block)
      op.getNumRegions() > 0 ? drawRegions(&op) : drawOp(&op);
  }

  /// A carried tile is one node, which its first and its later values flow into.
  void drawRegions(Operation *op) {
    std::string name = op->getName().stripDialect().str();
    if (auto stage = dyn_cast<RoleOp>(op))
      name += " " + stringifyEngine(stage.getEngine()).str();
    out << "subgraph cluster" << count++ << " {\nlabel="
        << quoted(fmt::format("{}{} {}", op->hasAttr(kParallelAttr) ? "parallel " : "", name, placeOf(op))) << ";\n";
    for (OpResult result : llvm::make_filter_range(op->getResults(), holdsData)) {
      int node = nodes[result] = addNode("carried " + describe(result), kCore);
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        nodes[loop.getRegionIterArg(result.getResultNumber())] = node;
        connect(loop.getTiedLoopInit(result)->get(), node);
      }
    }
    for (Region &region : op->getRegions())
      for (Block &block : region)
        drawBlock(block);
    out << "}\n";
  }

  void drawOp(Operation *op) {
    if (isa<scf::YieldOp>(op)) {
      for (auto [value, result] : llvm::zip(op->getOperands(), op->getParentOp()->getResults()))
        if (holdsData(result))
          connect(value, nodes.lookup(result));
      return;
    }
    bool givesMemory = op->getNumResults() > 0 && holdsData(op->getResult(0)) && !isTile(op->getResult(0));
    if (givesMemory)
      return drawMemory(op);
    if (llvm::none_of(op->getOperands(), isTile) && llvm::none_of(op->getResults(), isTile))
      return;
    std::string label = op->getName().stripDialect().str();
    if (auto unary = dyn_cast<UnaryOp>(op))
      label = stringifyUnaryKind(unary.getKind());
    else if (auto binary = dyn_cast<BinaryOp>(op))
      label = stringifyBinaryKind(binary.getKind());
    int node = addNode(
        fmt::format("{}{}\n{}", label, op->getNumResults() ? " " + describe(op->getResult(0)) : "", placeOf(op)),
        kCore);
    for (Value operand : op->getOperands()) {
      if (nodes.contains(operand) && hasEffect<MemoryEffects::Write>(op, operand))
        edges.insert({node, nodes.lookup(operand)});
      else
        connect(operand, node);
    }
    for (Value result : llvm::make_filter_range(op->getResults(), holdsData))
      nodes[result] = node;
  }

  void drawMemory(Operation *op) {
    Value first = op->getResult(0);
    if (auto argument = dyn_cast<ArgumentOp>(op)) {
      nodes[first] = addNode(fmt::format("{} {}", argument.getArgumentName(), describe(first)), kDevice);
    } else if (isa<TemporaryOp>(op)) {
      nodes[first] = addNode(fmt::format("{}\n{}", describe(first), placeOf(op)), kWorkspace);
    } else if (auto channel = dyn_cast<RingOp>(op)) {
      nodes[first] =
          addNode(fmt::format("ring of {0} slots of {1} bytes", channel.getDepth(), channel.getSlotBytes()), kOnChip);
    } else {
      // A reshape, or a slot of a ring, is other memory under a new name.
      bool renames = op->getNumOperands() > 0 && nodes.contains(op->getOperand(0));
      int node = renames ? nodes.lookup(op->getOperand(0)) : addNode(describe(first), kOnChip);
      for (Value result : op->getResults())
        nodes[result] = node;
    }
  }

  static std::string placeOf(Operation *op) { return llvm::sys::path::filename(describeLocation(op->getLoc())).str(); }

  std::string text;
  llvm::raw_string_ostream out{text};
  int count = 0;
  DenseMap<Value, int> nodes;
  llvm::SetVector<std::pair<int, int>> edges;
};

} // namespace

std::string drawKernel(KernelOp lowered) { return Drawing().draw(lowered); }

} // namespace tilec
