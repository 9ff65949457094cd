#include "sim/metal/compile/Rules.h"

#include "sim/metal/compile/Clang.h"
#include "tile/error.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/Regex.h"

#include <fmt/core.h>

namespace tile::sim::metal {
namespace {

using namespace llvm;

bool lacksSpace(const Type *type) { return type->isPointerTy() && !spaceOf(type); }

void checkSpaces(const Program &program, Function &function) {
  DISubprogram *description = function.getSubprogram();
  // A method's `this` has no space in MSL's text either.
  if (!description || !description->getFilename().ends_with(kSourceName) ||
      function.getName().starts_with("_ZNU3AS4") || function.getName().starts_with("_ZNKU3AS4"))
    return;
  for (Instruction &instruction : instructions(function)) {
    auto *store = dyn_cast<StoreInst>(&instruction);
    const Value *pointer = getLoadStorePointerOperand(&instruction);
    if ((store && lacksSpace(store->getValueOperand()->getType())) || (pointer && lacksSpace(pointer->getType())))
      refuse(program, lineOf(instruction) ? lineOf(instruction) : static_cast<int>(description->getLine()),
             "a pointer or a reference must name its address space");
  }
}

/// What `clang::annotate` was given: a name, and perhaps a number.
struct Annotation {
  StringRef name;
  /// -1 unless it is a literal.
  int64_t number = -1;

  explicit Annotation(Value *text) {
    StringRef whole;
    getConstantStringInfo(text, whole);
    name = whole.split(' ').first;
    whole.split(' ').second.getAsInteger(0, number);
  }
};

std::optional<Annotation> annotationOfVariable(Value *variable) {
  for (User *user : variable->users())
    if (auto *call = dyn_cast<IntrinsicInst>(user); call && call->getIntrinsicID() == Intrinsic::var_annotation)
      return Annotation(call->getArgOperand(1));
  return std::nullopt;
}

/// Clang stores each parameter but a structure in a variable, and annotates that.
std::optional<Annotation> annotationOf(llvm::Argument &argument) {
  for (User *user : argument.users())
    // A vector of three is padded on the way.
    if (auto *store = dyn_cast<StoreInst>(isa<ShuffleVectorInst>(user) ? user->user_back() : user))
      return annotationOfVariable(store->getPointerOperand());
  return annotationOfVariable(&argument);
}

int64_t maxThreadsOf(Function &function) {
  if (GlobalVariable *all = function.getParent()->getGlobalVariable("llvm.global.annotations"))
    for (Value *entry : all->getInitializer()->operands()) {
      auto *fields = cast<ConstantStruct>(entry);
      Annotation annotation(fields->getOperand(1));
      if (fields->getOperand(0)->stripPointerCasts() == &function &&
          annotation.name == "max_total_threads_per_threadgroup")
        return annotation.number;
    }
  return kMaxThreads;
}

} // namespace

void refuse(const Program &program, int line, const Twine &problem) {
  throw Error(fmt::format("invalid MSL: {}{}", problem.str(), line ? "\n  at " + quoteLine(program.source, line) : ""));
}

int lineOf(const Instruction &instruction) {
  const DILocation *location = instruction.getDebugLoc();
  int line = 0;
  for (; location; location = location->getInlinedAt())
    line = location->getLine() ? static_cast<int>(location->getLine()) : line;
  return line;
}

std::optional<Space> spaceOf(const Type *pointer) {
  // Space has the order of SPIR's numbers.
  unsigned number = pointer->getPointerAddressSpace();
  return number <= static_cast<unsigned>(Space::Threadgroup) ? std::optional(static_cast<Space>(number)) : std::nullopt;
}

void checkLanguage(const Program &program, Module &module) {
  Regex derived("(^|[;{}] *)(struct|class) +[A-Za-z0-9_]+ *(final *)?:[^:]");
  int line = 0;
  for (StringRef text : split(program.source, '\n')) {
    ++line;
    if (text.contains(':') && (text.contains("struct") || text.contains("class")) && derived.match(text.ltrim()))
      refuse(program, line, "MSL has no derived classes");
  }
  for (Function &function : module)
    checkSpaces(program, function);
}

Kernel readInterface(const Program &program, Function &function) {
  Kernel kernel{.name = function.getName().str()};
  int line = function.getSubprogram() ? static_cast<int>(function.getSubprogram()->getLine()) : 0;
  auto require = [&](bool holds, const Twine &problem) {
    if (!holds)
      refuse(program, line, fmt::format("in '{}', {}", kernel.name, problem.str()));
  };
  int64_t threads = maxThreadsOf(function);
  require(threads > 0 && threads <= kMaxThreads, fmt::format("a threadgroup has 1 to 1024 threads, not {}", threads));
  kernel.maxThreads = static_cast<int>(threads);

  std::array<bool, kBufferSlots> taken{};
  unsigned positionLanes = 0;
  for (llvm::Argument &argument : function.args()) {
    std::string name = fmt::format("parameter {}", argument.getArgNo() + 1);
    std::optional<Annotation> annotation = annotationOf(argument);
    const auto *known = annotation ? find(kInputNames, std::string_view(annotation->name)) : kInputNames.end();
    require(known != kInputNames.end(), name + " has no attribute that says what it is given");
    Parameter &parameter = kernel.parameters.emplace_back(Parameter{static_cast<Input>(known - kInputNames.begin())});
    Type *type = argument.getType();
    if (parameter.input == Input::Buffer) {
      require(type->isPointerTy() && (spaceOf(type) == Space::Device || spaceOf(type) == Space::Constant),
              name + " is a buffer, so it must be a device or constant pointer or reference");
      require(annotation->number >= 0 && annotation->number < kBufferSlots,
              fmt::format("buffers are numbered from 0 to 30, not {}", annotation->number));
      parameter.buffer = static_cast<int>(annotation->number);
      require(!std::exchange(taken[parameter.buffer], true),
              fmt::format("two parameters are buffer {}", parameter.buffer));
      continue;
    }
    unsigned lanes = type->isVectorTy() ? cast<FixedVectorType>(type)->getNumElements() : 1;
    bool isPosition = parameter.input >= Input::ThreadgroupPositionInGrid;
    require((type->isIntOrIntVectorTy(16) || type->isIntOrIntVectorTy(32)) && lanes <= (isPosition ? 3 : 1),
            fmt::format("{} cannot have the type of {}", annotation->name, name));
    parameter.laneBytes = static_cast<int>(type->getScalarSizeInBits() / 8);
    require(!isPosition || positionLanes == 0 || positionLanes == lanes,
            "positions and sizes must be all scalars, or all vectors of one width");
    positionLanes = isPosition ? lanes : positionLanes;
  }
  return kernel;
}

} // namespace tile::sim::metal
