#include "codegen/ascend/Lanes.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <fmt/core.h>

namespace tilec::ascend {
namespace {

/// A formula, written in a block of its own.
struct Steps {
  Steps(Location loc, TypeRange inputs, Formula formula) {
    for (Type type : inputs)
      block.addArgument(VectorType::get(2, type), loc);
    ImplicitLocOpBuilder b(loc, loc.getContext());
    b.setInsertionPointToEnd(&block);
    result = formula(b, block.getArguments());
  }

  Block block;
  Value result;
};

unsigned widthOf(Value value) { return getElementTypeOrSelf(value).getIntOrFloatBitWidth(); }

bool isSupported(Operation &op) {
  using namespace arith;
  using namespace math;
  unsigned width = widthOf(op.getResult(0));
  if (isa<AddIOp, SubIOp, MulIOp, MinSIOp, MaxSIOp, MinUIOp, MaxUIOp, ShLIOp, ShRSIOp, ShRUIOp, TruncIOp>(op))
    return width > 1 && width <= 32;
  return width <= 32 &&
         isa<arith::ConstantOp, AddFOp, SubFOp, MulFOp, DivFOp, MaximumFOp, MinimumFOp, FmaOp, NegFOp, AbsFOp, SqrtOp,
             ExpOp, LogOp, CopySignOp, RoundEvenOp, FloorOp, CeilOp, TruncOp, AndIOp, OrIOp, XOrIOp, CmpFOp, CmpIOp,
             SelectOp, ExtSIOp, ExtUIOp, arith::BitcastOp, SIToFPOp, FPToSIOp, ExtFOp, TruncFOp>(op);
}

StringRef roundingOf(Operation *op) {
  return isa_and_nonnull<math::RoundEvenOp>(op) ? "RoundMode::CAST_RINT"
         : isa_and_nonnull<math::FloorOp>(op)   ? "RoundMode::CAST_FLOOR"
         : isa_and_nonnull<math::CeilOp>(op)    ? "RoundMode::CAST_CEIL"
         : isa_and_nonnull<math::TruncOp>(op)   ? "RoundMode::CAST_TRUNC"
                                                : "";
}

/// An element type as PTO spells it, and its size.
struct Kind {
  StringRef name;
  int bytes;
  bool isFloat = false;
};
constexpr Kind kFloat{"float", 4, true}, kHalf{"half", 2, true}, kInt{"int32_t", 4}, kUnsigned{"uint32_t", 4},
    kShort{"int16_t", 2};

Kind kindOf(Type type) {
  return isa<FloatType>(type) ? Kind{spellingOf(*dtypeOf(type)), bytesOfElement(type), true} : kInt;
}

class Interpreter {
public:
  Interpreter(Core &core, int64_t count) : core(core), b(core.b), count(count) {}

  Lane run(Steps &steps, ArrayRef<Lane> inputs) {
    for (auto [argument, input] : llvm::zip(steps.block.getArguments(), inputs))
      laneOf(argument) = input;
    for (Operation &op : steps.block) {
      Lane lane = compute(&op);
      lane.type = getElementTypeOrSelf(op.getResult(0));
      laneOf(op.getResult(0)) = lane;
    }
    Lane &result = laneOf(steps.result);
    result.stored = stored(result);
    return result;
  }

private:
  Lane &laneOf(Value value) { return lanes[value.getAsOpaquePointer()]; }
  Lane &operand(Operation *op, int position) { return laneOf(op->getOperand(position)); }
  Value integer(int32_t constant) { return arith::ConstantIntOp::create(b, constant, 32); }

  // Instructions.

  Buffer *issue(const Twine &name, Kind kind, ArrayRef<Buffer *> sources, Value scalar = nullptr) {
    Buffer *result = allocateDense(core, count, kind.bytes);
    SmallVector<Argument> arguments{flatView(result, kind.name, count)};
    for (Buffer *source : sources)
      arguments.push_back(flatView(source, kind.name, count));
    if (scalar)
      arguments.push_back(scalar);
    core.elementwise(sources.empty() ? nullptr : sources[0], [&] { core.issue(Pipe::V, name.str(), arguments); });
    return result;
  }

  Buffer *convert(Buffer *source, Kind from, Kind to, StringRef rounding = "RoundMode::CAST_RINT") {
    Buffer *result = allocateDense(core, count, to.bytes);
    bool isExact = from.bytes < to.bytes && (to.isFloat || !from.isFloat);
    core.issue(Pipe::V, "TCVT",
               {flatView(result, to.name, count), flatView(source, from.name, count),
                isExact ? "RoundMode::CAST_NONE" : rounding,
                StringRef(to.isFloat ? "SaturationMode::OFF" : "SaturationMode::ON")});
    return result;
  }

  int64_t maskBytes() const { return static_cast<int64_t>(llvm::alignTo(paddedCount(count) / 8, kBlockBytes)); }
  TileRef maskView(Buffer *mask) {
    return TileRef{"UbTile", "uint8_t", 1, maskBytes(), mask}.valid(core.index(1), core.index(paddedCount(count) / 8));
  }

  /// A2 has logic only on 16 bits, which serves for any width.
  Buffer *logic(StringRef name, int64_t bytes, ArrayRef<Buffer *> sources) {
    Buffer *result = core.allocate(Space::Ub, bytes);
    SmallVector<Argument> arguments;
    for (Buffer *buffer : llvm::concat<Buffer *const>(ArrayRef(result), sources))
      arguments.push_back(TileRef{"UbTile", "uint16_t", 1, bytes / 2, buffer});
    core.issue(Pipe::V, name, arguments);
    return result;
  }
  Buffer *maskLogic(StringRef name, ArrayRef<Buffer *> masks) { return logic(name, maskBytes(), masks); }
  Buffer *wordLogic(StringRef name, ArrayRef<Buffer *> words) { return logic(name, paddedCount(count) * 4, words); }

  Buffer *compare(StringRef mode, Kind kind, Buffer *lhs, Buffer *rhs, Value scalar = nullptr) {
    Buffer *mask = core.allocate(Space::Ub, maskBytes());
    std::string spelling = ("CmpMode::" + mode).str();
    core.issue(Pipe::V, scalar ? "TCMPS" : "TCMP",
               {maskView(mask), flatView(lhs, kind.name, count),
                scalar ? Argument(scalar) : Argument(flatView(rhs, kind.name, count)), StringRef(spelling)});
    return mask;
  }

  Buffer *select(Buffer *mask, Kind kind, Buffer *ifTrue, Buffer *ifFalse) {
    Buffer *result = allocateDense(core, count, kind.bytes), *scratch = core.allocate(Space::Ub, kBlockBytes);
    StringRef element = kind.bytes == 2 ? "half" : "float";
    core.group([&] {
      core.issue(Pipe::V, "TSEL",
                 {flatView(result, element, count), maskView(mask), flatView(ifTrue, element, count),
                  flatView(ifFalse, element, count), TileRef{"UbTile", "uint8_t", 1, kBlockBytes, scratch}});
      core.touch(scratch, Pipe::V, /*writes=*/true);
    });
    return result;
  }

  Buffer *filled(Value scalar) {
    Buffer *result = allocateDense(core, count, bytesOfElement(scalar.getType()));
    fillDense(core, result, count, scalar);
    return result;
  }

  // The forms of a lane.

  Buffer *stored(Lane &lane) {
    if (lane.stored)
      return lane.stored;
    if (lane.uniform)
      return filled(lane.uniform);
    if (lane.type.isInteger(16))
      return lane.stored = convert(word(lane, /*isSigned=*/true), kInt, kShort);
    bool isSigned = lane.signExtended;
    Buffer *halves = convert(convert(word(lane, isSigned), kInt, kFloat), kFloat, kHalf);
    return lane.stored = convert(halves, kHalf, {isSigned ? "int8_t" : "uint8_t", 1});
  }

  Value uniformWord(const Lane &lane, bool isSigned) {
    return !lane.uniform || isa<FloatType>(lane.type) ? lane.uniform : Number(b, lane.uniform).resize(32, isSigned);
  }

  /// A float as it is, or an integer in 32 bits. Without `isSigned`, the upper bits of a narrower one may be anything.
  Buffer *word(Lane &lane, std::optional<bool> isSigned = std::nullopt) {
    if (lane.uniform)
      return filled(uniformWord(lane, isSigned.value_or(false)));
    int width = static_cast<int>(lane.type.getIntOrFloatBitWidth());
    if (isa<FloatType>(lane.type) || width == 32)
      return lane.stored;
    Buffer *any = lane.lowBits ? lane.lowBits : lane.zeroExtended ? lane.zeroExtended : lane.signExtended;
    Buffer *&wanted = isSigned.value_or(width == 16) ? lane.signExtended : lane.zeroExtended;
    if (!isSigned && any)
      return any;
    if (wanted)
      return wanted;
    bool extendsSign = &wanted == &lane.signExtended;
    if (width == 1)
      return wanted = select(mask(lane), kInt, filled(integer(extendsSign ? -1 : 1)), filled(integer(0)));
    if (lane.stored && width == 8)
      return wanted = convert(convert(lane.stored, {extendsSign ? "int8_t" : "uint8_t", 1}, kHalf), kHalf, kInt);
    if (!any)
      any = lane.signExtended = convert(convert(lane.stored, kShort, kFloat), kFloat, kInt);
    if (!wanted)
      wanted = issue("TSHRS", extendsSign ? kInt : kUnsigned, issue("TSHLS", kInt, any, integer(32 - width)),
                     integer(32 - width));
    return wanted;
  }

  Buffer *mask(Lane &lane) {
    if (!lane.mask && lane.uniform) {
      lane.mask = core.allocate(Space::Ub, maskBytes());
      Value bits = Number(b, lane.uniform).resize(16);
      core.issue(Pipe::V, "TEXPANDS", {TileRef{"UbTile", "int16_t", 1, maskBytes() / 2, lane.mask}, bits});
    } else if (!lane.mask) {
      Buffer *numbers = convert(convert(lane.stored, {"uint8_t", 1}, kHalf), kHalf, kFloat);
      lane.mask = compare("GT", kFloat, numbers, nullptr, arith::ConstantOp::create(b, b.getF32FloatAttr(0)));
    }
    return lane.mask;
  }

  /// A result that was computed in 32 bits, and how its upper bits stand if its type is narrower.
  static Lane fromWord(Operation *op, Buffer *words, std::optional<bool> isSigned = std::nullopt) {
    Lane lane;
    bool isWhole = isa<FloatType>(getElementTypeOrSelf(op->getResult(0))) || widthOf(op->getResult(0)) == 32;
    (isWhole ? lane.stored : !isSigned ? lane.lowBits : *isSigned ? lane.signExtended : lane.zeroExtended) = words;
    return lane;
  }

  // Steps.

  Buffer *arithmetic(StringRef name, Lane &first, Lane &second, std::optional<bool> isSigned = std::nullopt) {
    bool commutes = name != "SUB" && name != "DIV";
    bool swaps = commutes && (first.uniform || (first.line && !second.uniform));
    Lane &lhs = swaps ? second : first, &rhs = swaps ? first : second;
    Kind kind = kindOf(lhs.type);
    // The unit would divide by a scalar by multiplying with its reciprocal.
    if (Value scalar = uniformWord(rhs, isSigned.value_or(true)); scalar && name != "DIV")
      return issue(fmt::format("T{}S", commutes ? name : "ADD"), kind, word(lhs, isSigned),
                   commutes ? scalar : -Number(b, scalar));
    if (!rhs.line)
      return issue("T" + name, kind, {word(lhs, isSigned), word(rhs, isSigned)});
    TileRef left{"UbTile", kind.name, count / rhs.columns, rhs.columns, word(lhs)}, result = left;
    result.buffer = allocateDense(core, count, kind.bytes);
    core.elementwise(left.buffer, [&] {
      core.issue(Pipe::V, ((rhs.lineIsColumn ? "TROWEXPAND" : "TCOLEXPAND") + name).str(),
                 {result, left,
                  rhs.lineIsColumn ? columnView(core, rhs.line, kind.name, kind.bytes, left.rows)
                                   : TileRef{"UbTile", kind.name, 1, rhs.columns, rhs.line}});
    });
    return result.buffer;
  }

  Lane arithmetic(Operation *op, StringRef name, std::optional<bool> isSigned = std::nullopt) {
    return fromWord(op, arithmetic(name, operand(op, 0), operand(op, 1), isSigned), isSigned);
  }

  /// The unit has only signed integers, which are in the order of unsigned ones once their top bits are flipped.
  Buffer *flipped(Buffer *words) { return issue("TADDS", kInt, words, integer(INT32_MIN)); }

  Lane extreme(Operation *op, StringRef name, bool isSigned) {
    if (isSigned || widthOf(op->getResult(0)) < 32)
      return arithmetic(op, name, isSigned);
    return {.stored = flipped(issue("T" + name, kInt, {flipped(word(operand(op, 0))), flipped(word(operand(op, 1)))}))};
  }

  Buffer *withSignOf(Buffer *magnitudes, Buffer *signs) {
    return wordLogic("TOR", {magnitudes, wordLogic("TAND", {signs, filled(integer(INT32_MIN))})});
  }

  /// By way of integers, because PTO's CPU simulator does not round from f32 to f32. From 2^23 up, all are whole.
  Buffer *rounded(Buffer *numbers, StringRef rounding) {
    Buffer *whole = withSignOf(convert(convert(numbers, kFloat, kInt, rounding), kInt, kFloat), numbers);
    Value limit = Number(b, integer(1 << 23)).toF32();
    return select(compare("LT", kFloat, issue("TABS", kFloat, numbers), nullptr, limit), kFloat, whole, numbers);
  }

  Lane shift(Operation *op, StringRef name, std::optional<bool> isSigned) {
    Kind kind = isSigned == false ? kUnsigned : kInt;
    Buffer *source = word(operand(op, 0), isSigned);
    Value distance = uniformWord(operand(op, 1), false);
    return fromWord(op,
                    distance ? issue(name + "S", kind, source, distance)
                             : issue(name, kind, {source, word(operand(op, 1), false)}),
                    isSigned);
  }

  Lane bitwise(Operation *op) {
    bool isMask = widthOf(op->getResult(0)) == 1;
    // Bytes that have not been widened yet need not be.
    bool isOfBytes = widthOf(op->getResult(0)) == 8 && llvm::all_of(op->getOperands(), [&](Value each) {
                       return laneOf(each).stored || laneOf(each).uniform;
                     });
    auto formOf = [&](int position) {
      Lane &lane = operand(op, position);
      return isMask ? mask(lane) : isOfBytes ? stored(lane) : word(lane);
    };
    auto apply = [&](StringRef name, ArrayRef<Buffer *> sources) {
      if (isOfBytes)
        return logic(name, static_cast<int64_t>(llvm::alignTo(count, 128)), sources);
      return isMask ? maskLogic(name, sources) : wordLogic(name, sources);
    };
    Buffer *lhs = formOf(0), *result;
    if (!isa<arith::XOrIOp>(op))
      result = apply(isa<arith::AndIOp>(op) ? "TAND" : "TOR", {lhs, formOf(1)});
    else if (APInt constant; matchPattern(op->getOperand(1), m_ConstantInt(&constant)) && constant.isAllOnes())
      result = apply("TNOT", lhs);
    else
      result = apply("TAND", {apply("TOR", {lhs, formOf(1)}), apply("TNOT", apply("TAND", {lhs, formOf(1)}))});
    return isMask ? Lane{.mask = result} : isOfBytes ? Lane{.stored = result} : fromWord(op, result);
  }

  Lane compareFloats(arith::CmpFOp op) {
    using enum arith::CmpFPredicate;
    arith::CmpFPredicate predicate = op.getPredicate();
    StringRef mode = predicate == OLT   ? "LT"
                     : predicate == OLE ? "LE"
                     : predicate == OGT ? "GT"
                     : predicate == OGE ? "GE"
                                        : "EQ";
    Lane &rhs = operand(op, 1);
    Buffer *holds = compare(mode, kFloat, word(operand(op, 0)), rhs.uniform ? nullptr : word(rhs), rhs.uniform);
    return {.mask = predicate == UNE ? maskLogic("TNOT", holds) : holds};
  }

  /// A2 compares integers only for equality, so an order is found from which of the two is the least.
  Lane compareIntegers(arith::CmpIOp op) {
    // In the order of arith's predicates: eq, ne, then lt, le, gt and ge, signed and unsigned.
    auto number = static_cast<int>(op.getPredicate());
    int order = (number - 2) % 4;
    bool isSigned = number < 6, isUpsideDown = order == 0 || order == 3;
    auto ordered = [&](int position) {
      Buffer *words = word(operand(op, position), isSigned);
      return isSigned || widthOf(op.getLhs()) < 32 ? words : flipped(words);
    };
    Buffer *lhs = ordered(0), *rhs = ordered(1);
    if (core.chip.isA5)
      return {.mask = compare(std::array{"EQ", "NE", "LT", "LE", "GT", "GE"}[number < 2 ? number : order + 2], kInt,
                              lhs, rhs)};
    Buffer *holds = number < 2 ? compare("EQ", kInt, lhs, rhs)
                               : compare("EQ", kInt, issue("TMIN", kInt, {lhs, rhs}), isUpsideDown ? rhs : lhs);
    return {.mask = number == 1 || order == 0 || order == 2 ? maskLogic("TNOT", holds) : holds};
  }

  Lane choose(arith::SelectOp op) {
    Lane &ifTrue = operand(op, 1), &ifFalse = operand(op, 2);
    if (Value known = operand(op, 0).uniform; known && getConstantIntValue(known))
      return *getConstantIntValue(known) ? ifTrue : ifFalse;
    Buffer *condition = mask(operand(op, 0));
    if (!ifTrue.type.isInteger(1))
      return fromWord(op, select(condition, kindOf(ifTrue.type), word(ifTrue), word(ifFalse)));
    Buffer *chosen = maskLogic("TAND", {condition, mask(ifTrue)});
    return {.mask = maskLogic("TOR", {chosen, maskLogic("TAND", {maskLogic("TNOT", condition), mask(ifFalse)})})};
  }

  Lane onScalars(Operation *op) {
    Type type = getElementTypeOrSelf(op->getResult(0));
    if (DenseElementsAttr constant; matchPattern(op, m_Constant(&constant)))
      return {.uniform = arith::ConstantOp::create(b, cast<TypedAttr>(constant.getSplatValue<Attribute>()))};
    Operation *copy = b.insert(op->cloneWithoutRegions());
    copy->setOperands(llvm::map_to_vector(op->getOperands(), [&](Value each) { return laneOf(each).uniform; }));
    copy->getResult(0).setType(type);
    SmallVector<Value, 1> folded;
    return {.uniform = succeeded(b.tryFold(copy, folded)) && !folded.empty() ? folded[0] : copy->getResult(0)};
  }

  Lane compute(Operation *op) {
    if (llvm::all_of(op->getOperands(), [&](Value each) { return laneOf(each).uniform; }))
      return onScalars(op);
    Lane &first = operand(op, 0);
    Kind kind = kindOf(getElementTypeOrSelf(op->getResult(0)));
    auto unary = [&](StringRef name) { return Lane{.stored = issue(name, kFloat, first.stored)}; };
    return llvm::TypeSwitch<Operation *, Lane>(op)
        .Case<arith::AddFOp, arith::AddIOp>([&](Operation *) { return arithmetic(op, "ADD"); })
        .Case<arith::SubFOp, arith::SubIOp>([&](Operation *) { return arithmetic(op, "SUB"); })
        .Case<arith::MulFOp, arith::MulIOp>([&](Operation *) { return arithmetic(op, "MUL"); })
        .Case([&](arith::DivFOp) { return arithmetic(op, "DIV"); })
        .Case<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(
            [&](Operation *) { return extreme(op, "MAX", !isa<arith::MaxUIOp>(op)); })
        .Case<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(
            [&](Operation *) { return extreme(op, "MIN", !isa<arith::MinUIOp>(op)); })
        .Case([&](math::FmaOp) {
          Lane product{.type = first.type};
          if (first.uniform && operand(op, 1).uniform)
            product.uniform = Number(b, first.uniform) * operand(op, 1).uniform;
          else
            product.stored = arithmetic("MUL", first, operand(op, 1));
          return Lane{.stored = arithmetic("ADD", product, operand(op, 2))};
        })
        .Case([&](arith::NegFOp) {
          return Lane{.stored = issue("TMULS", kFloat, first.stored, Number(b, integer(-1)).toF32())};
        })
        .Case([&](math::AbsFOp) { return unary("TABS"); })
        .Case([&](math::SqrtOp) { return unary("TSQRT"); })
        .Case([&](math::ExpOp) { return unary("TEXP"); })
        .Case([&](math::LogOp) { return unary("TLOG"); })
        .Case([&](math::CopySignOp) {
          return Lane{.stored = withSignOf(issue("TABS", kFloat, word(first)), word(operand(op, 1)))};
        })
        .Case([&](arith::ShLIOp) { return shift(op, "TSHL", std::nullopt); })
        .Case<arith::ShRSIOp, arith::ShRUIOp>([&](Operation *) { return shift(op, "TSHR", isa<arith::ShRSIOp>(op)); })
        .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>([&](Operation *) { return bitwise(op); })
        .Case([&](arith::CmpFOp compare) { return compareFloats(compare); })
        .Case([&](arith::CmpIOp compare) { return compareIntegers(compare); })
        .Case([&](arith::SelectOp select) { return choose(select); })
        .Case<arith::ExtSIOp, arith::ExtUIOp>(
            [&](Operation *) { return fromWord(op, word(first, isa<arith::ExtSIOp>(op)), isa<arith::ExtSIOp>(op)); })
        .Case([&](arith::TruncIOp) { return fromWord(op, word(first)); })
        .Case([&](arith::BitcastOp) { return Lane{.stored = stored(first)}; })
        .Case([&](arith::SIToFPOp) {
          return Lane{.stored = kind.bytes == 2 && first.type.isInteger(8)
                                    ? convert(stored(first), {"int8_t", 1}, kHalf)
                                    : convert(word(first, true), kInt, kFloat)};
        })
        .Case([&](arith::FPToSIOp) {
          Operation *rounding = op->getOperand(0).getDefiningOp();
          bool rounds = !roundingOf(rounding).empty();
          return Lane{.stored = convert((rounds ? operand(rounding, 0) : first).stored, kFloat, kInt,
                                        rounds ? roundingOf(rounding) : "RoundMode::CAST_TRUNC")};
        })
        .Case<arith::ExtFOp, arith::TruncFOp>(
            [&](Operation *) { return Lane{.stored = convert(first.stored, kindOf(first.type), kind)}; })
        .Default([&](Operation *) { return Lane{.stored = rounded(first.stored, roundingOf(op))}; });
  }

  Core &core;
  ImplicitLocOpBuilder &b;
  int64_t count;
  std::map<const void *, Lane> lanes;
};

} // namespace

bool suitsVectors(Location loc, TypeRange inputs, Formula formula) {
  return llvm::none_of(inputs, [](Type type) { return type.isInteger(64); }) &&
         llvm::all_of(Steps(loc, inputs, formula).block, isSupported);
}

Lane applyFormula(Core &core, int64_t count, ArrayRef<Lane> inputs, Formula formula) {
  Steps steps(core.b.getLoc(), llvm::map_to_vector(inputs, [](const Lane &lane) { return lane.type; }), formula);
  return Interpreter(core, count).run(steps, inputs);
}

} // namespace tilec::ascend
