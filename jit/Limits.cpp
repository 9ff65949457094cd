#include "jit/Limits.h"

#include "core/Fork.h"
#include "core/Limits.h"
#include "core/Text.h"
#include "dialect/HostIndex.h"
#include "tile/error.h"

#include "llvm/ADT/StringExtras.h"

#include <pthread.h>

#include <fmt/core.h>

namespace tilec {
using namespace tile::core;

namespace {

constexpr llvm::StringLiteral kFormatPrefix = "// Tile program, format ";
constexpr uint64_t kProgramFormat = 1;

LogicalResult checkShape(Value value) {
  if (!isa<RankedTensorType, GlobalType>(value.getType()))
    return success();
  if (std::ssize(shapeOf(value)) > kMaxArrayRank)
    return emitError(value.getLoc()) << "this has rank " << shapeOf(value).size() << "; the limit is " << kMaxArrayRank;
  int64_t elements = 1, most = isTile(value) ? kMaxTileElements : kMaxElements;
  for (int64_t size : shapeOf(value))
    if (llvm::MulOverflow(elements, std::max<int64_t>(size, 1), elements) || elements > most)
      return emitError(value.getLoc()) << value.getType() << " has more than the limit of 2^" << llvm::Log2_64(most)
                                       << " elements";
  return success();
}

LogicalResult checkNesting(Operation *op) {
  int64_t loops = 0, levels = 0;
  for (Operation *around = op; !isa<KernelOp>(around); around = around->getParentOp()) {
    loops += isa<scf::ForOp>(around);
    ++levels;
  }
  if (loops > kMaxLoopNesting)
    return emitError(op->getLoc()) << "loops nest deeper than the limit of " << kMaxLoopNesting;
  if (levels > kMaxNesting)
    return emitError(op->getLoc()) << "loops and branches nest deeper than the limit of " << kMaxNesting;
  return success();
}

/// The first of MLIR's attributes that no program has a use for, or nothing. Their parsers take more on trust than
/// ours: `array<index: 1>` crashes one, and affine expressions recurse without brackets.
StringRef foreignAttributeIn(StringRef text) {
  auto isWord = [](char letter) { return llvm::isAlnum(letter) || StringRef("_%#!.$").contains(letter); };
  while (!text.empty()) {
    if (text.consume_front("\"")) {
      while (!text.empty() && !text.consume_front("\""))
        text = text.substr(text.front() == '\\' ? 2 : 1);
    } else if (text.starts_with("//")) {
      text = text.drop_until([](char letter) { return letter == '\n'; });
    } else {
      StringRef word = text.take_while(isWord);
      text = text.substr(std::max<size_t>(word.size(), 1));
      if (word == "array"
              ? !text.starts_with("<i64") && !text.starts_with("<i32")
              : llvm::is_contained<StringRef>({"affine_map", "affine_set", "dense_resource", "sparse"}, word))
        return word;
    }
  }
  return {};
}

/// The passes leave marks for each other that they take on trust, and a misspelt option would be ignored.
LogicalResult checkAttributes(Operation *op) {
  for (NamedAttribute attribute : op->getDiscardableAttrs()) {
    StringRef name = attribute.getName();
    bool isKnown = isa<scf::ForOp>(op) ? name == kParallelAttr || name == kLoopNameAttr
                   : isa<BinaryOp>(op) ? name == kApproximateAttr
                                       : isa<ArgumentOp>(op) && name == kNotesAttr;
    if (!isKnown)
      return emitError(op->getLoc()) << "in a program, " << op->getName() << " takes no attribute "
                                     << attribute.getName();
  }
  return success();
}

/// Proofs write sums out, and the host's expressions write out everything.
class IndexSizes {
public:
  LogicalResult add(Operation *op) {
    if (!isHostArithmetic(op))
      return success();
    Size size{.isOnHost = true};
    for (Value operand : op->getOperands()) {
      Size part = sizes.lookup(operand);
      size.isOnHost &= part.isOnHost || operand.getDefiningOp<ExtentOp>();
      size.whole += part.whole;
      size.ofSum += isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ? part.ofSum : 0;
    }
    size.whole = size.isOnHost ? size.whole : 1;
    sizes[op->getResult(0)] = size;
    if (std::max(size.whole, size.ofSum) > kMaxIndexTerms)
      return emitError(op->getLoc()) << "written out in full, this index has more than the limit of " << kMaxIndexTerms
                                     << " terms; compute it in a `loop` rather than a plain for";
    return success();
  }

private:
  struct Size {
    int64_t whole = 1, ofSum = 1;
    bool isOnHost = false;
  };
  DenseMap<Value, Size> sizes;
};

} // namespace

std::string formatLine() { return fmt::format("{}{}\n", kFormatPrefix.str(), kProgramFormat); }

void checkFormat(StringRef text, StringRef sourceName) {
  if (StringRef rest = text.ltrim(); rest.consume_front(kFormatPrefix)) {
    StringRef format = rest.take_until([](char letter) { return letter == '\n'; }).take_front(32).trim();
    if (uint64_t number = 0; format.getAsInteger(10, number) || number > kProgramFormat)
      throw tile::Error(
          fmt::format("{0}: this program has format {1}, and this Tile reads formats up to {2}; use a newer Tile",
                      sourceName, format, kProgramFormat));
  }
}

void checkText(StringRef text, StringRef sourceName) {
  auto refuse = [&](const std::string &reason) { throw tile::Error(fmt::format("{}: {}", sourceName.str(), reason)); };
  checkFormat(text, sourceName);
  if (text.starts_with("ML\xEFR"))
    refuse("this is MLIR bytecode, but a saved program is text");
  if (StringRef attribute = foreignAttributeIn(text); !attribute.empty())
    refuse(fmt::format("it has an attribute `{}` of a form that no program uses", attribute.str()));
  if (bracketDepthOf(text) > kMaxBracketDepth)
    refuse(fmt::format("its brackets nest deeper than the limit of {0}", kMaxBracketDepth));
}

LogicalResult checkLimits(KernelOp kernel) {
  int64_t operations = 0, arguments = 0;
  IndexSizes indices;
  WalkResult result = kernel.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (++operations > kMaxOperations)
      return emitError(op->getLoc()) << "the program has more than the limit of " << kMaxOperations << " operations";
    if (isa<ArgumentOp, ScalarOp>(op) && ++arguments > kMaxArguments)
      return emitError(op->getLoc()) << "the kernel has more than the limit of " << kMaxArguments << " arguments";
    if (failed(checkAttributes(op)) || (op->getNumRegions() > 0 && failed(checkNesting(op))))
      return failure();
    for (Value value : op->getResults())
      if (failed(checkShape(value)))
        return failure();
    return indices.add(op);
  });
  return failure(result.wasInterrupted());
}

void runOnLargeStack(llvm::function_ref<void()> work) {
  ForkDelay delay; // LLVM has locks of its own.
  struct Job {
    llvm::function_ref<void()> work;
    std::exception_ptr failure;
  } job{work};
  auto run = [](void *pointer) -> void * {
    shareForkDelay();
    try {
      static_cast<Job *>(pointer)->work();
    } catch (...) {
      static_cast<Job *>(pointer)->failure = std::current_exception();
    }
    return nullptr;
  };
  // Only the pages that are touched take memory.
  constexpr size_t kStackBytes = size_t{512} << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread;
  if (pthread_create(&thread, &attributes, run, &job) == 0)
    pthread_join(thread, nullptr);
  else
    work();
  pthread_attr_destroy(&attributes);
  if (job.failure)
    std::rethrow_exception(job.failure);
}

} // namespace tilec
