#include "sim/ptx/instructions/InstructionDescriptor.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

using Kind = MultiplyOpcode::Kind;

class Fields {
public:
  Fields(const Warp &warp, const MultiplyOpcode &opcode, uint32_t bits) : warp(warp), opcode(opcode), bits(bits) {}

  unsigned get(unsigned position, unsigned width = 1) const { return lowBits(bits >> position, width); }

  template <class... Args>
  void require(bool holds, fmt::format_string<const Args &...> problem, const Args &...args) const {
    if (!holds)
      warp.fail(Fault::Misuse, fmt::format("the instruction descriptor {:#x} {}", bits, fmt::format(problem, args...)));
  }

  Type operandType(unsigned position, bool &isFp4) const {
    unsigned code = get(position, 3);
    auto among = [&](unsigned first, std::initializer_list<Type> types) {
      require(code - first < types.size(), "has the type code {} at bit {}, which its kind lacks", code, position);
      return types.begin()[code - first];
    };
    if (opcode.kind == Kind::F16)
      return among(0, {Type::F16, Type::BF16});
    if (opcode.kind == Kind::TF32)
      return among(2, {Type::TF32});
    if (opcode.kind == Kind::I8)
      return among(0, {Type::U8, Type::S8});
    if (!opcode.isPacked() && (code == 3 || code == 4))
      warp.fail(Fault::InvalidPtx, "operands of 6 bits are not modelled");
    isFp4 = opcode.isPacked() || code == 5;
    return isFp4 ? among(opcode.isPacked() ? 1 : 5, {Type::E4M3}) : among(0, {Type::E4M3, Type::E5M2});
  }

  Type resultType(Type a) const {
    if (opcode.isScaled())
      return Type::F32;
    unsigned code = get(4, 2);
    bool mayBeHalf = a == Type::F16 || opcode.kind == Kind::F8F6F4;
    require(opcode.kind == Kind::I8 ? code == 2 : code == 1 || (code == 0 && mayBeHalf),
            "has the result type code {}, which its operands do not allow", code);
    return std::array{Type::F16, Type::F32, Type::S32}[code];
  }

  void checkShape(const InstructionDescriptor &form) const {
    unsigned rows = form.rows / opcode.group, step = 8 * opcode.group;
    require(form.rows % opcode.group == 0 && (rows == 128 || (rows == 64 && !opcode.isScaled())),
            "has M = {}, which this kind lacks for {}{}", form.rows, opcode.group,
            opcode.group == 1 ? " block" : " blocks");
    if ((opcode.kind == Kind::I8 && (opcode.group == 2 || form.columns > 32)) ||
        (form.operands[1].isTransposed && bitsOf(form.typeB) == 8))
      step *= 2;
    require(form.columns >= step && form.columns <= 256 && form.columns % step == 0,
            "has N = {}; it must be a multiple of {}, up to 256", form.columns, step);
  }

private:
  const Warp &warp;
  const MultiplyOpcode &opcode;
  uint32_t bits;
};

} // namespace

InstructionDescriptor::InstructionDescriptor(const Warp &warp, const MultiplyOpcode &opcode, uint32_t bits) {
  Fields fields(warp, opcode, bits);
  fields.require(!fields.get(0, 3), "is sparse, but the instruction is not");
  fields.require(!(bits & (opcode.isScaled() ? 0x80000048 : 0xE0800040)), "has reserved bits set");
  typeA = fields.operandType(7, operands[0].isFp4);
  typeB = fields.operandType(10, operands[1].isFp4);
  fields.require(opcode.kind != Kind::F16 || typeA == typeB, "mixes f16 and bf16");
  typeC = fields.resultType(typeA);
  saturates = fields.get(3);
  fields.require(opcode.kind == Kind::I8 ? !fields.get(13, 2) : !saturates,
                 "negates integers, or saturates what is not one");
  negates = fields.get(13) != fields.get(14);
  hasWideSums = true;

  columns = fields.get(17, 6) << 3;
  rows = fields.get(24, 5) << 4;
  depth = opcode.isPacked() ? 64 : 256 / bitsOf(typeA);
  scalesArePowers = fields.get(23);
  scaleBlock = opcode.block;
  fields.require(!opcode.isScaled() || scalesArePowers || scaleBlock == 16, "has E4M3 scales, which need blocks of 16");
  for (unsigned side = 0; side < 2; ++side) {
    Operand &operand = operands[side];
    operand.isTransposed = fields.get(15 + side);
    fields.require(!operand.isTransposed || !operand.isFp4, "has an FP4 operand whose K is not contiguous");
    fields.require(!operand.isTransposed || opcode.kind != Kind::TF32,
                   "has a TF32 operand whose K is not contiguous, which needs a swizzle that is not modelled");
    if (!opcode.isScaled())
      continue;
    operand.scaleByte = fields.get(side ? 4 : 29, 2);
    fields.require(operand.scaleByte % (depth / scaleBlock) == 0, "has the scale id {}; it must be a multiple of {}",
                   operand.scaleByte, depth / scaleBlock);
  }
  fields.checkShape(*this);
}

} // namespace tile::sim
