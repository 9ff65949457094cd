// Hopper's multiplies, whose sums are in the registers of the warps that make them.
//
// They are inline PTX, since NVVM's op takes no left operand from registers, and LLVM would be free to use an
// accumulator before NVVM's wait.
#include "codegen/nvidia/Layouts.h"
#include "codegen/nvidia/Roles.h"
#include "passes/analysis/Instructions.h"

#include <fmt/core.h>

namespace tilec::ptx {
namespace {

/// Those of the sum and of the two operands, as wgmma spells them.
std::string typesOf(Type operand) {
  static const std::map<tile::DType, StringRef> names{{tile::f16, "f16"},     {tile::bf16, "bf16"},
                                                      {tile::f32, "tf32"},    {tile::f8e4m3, "e4m3"},
                                                      {tile::f8e5m2, "e5m2"}, {tile::i8, "s8"}};
  return fmt::format("{0}.{1}.{1}", isa<FloatType>(operand) ? "f32" : "s32", names.at(*dtypeOf(operand)));
}

/// An operand in shared memory.
struct Matrix {
  Matrix(Value buffer, int64_t depthAxis) : part(buffer), shared(part.whole.getType()), depthAxis(depthAxis) {}

  /// That of the whole buffer, moved along M or N by `size` for each warpgroup.
  Number descriptor(Number address, Number warpgroup, int64_t size) const {
    int64_t first = shared.bytesTo(1 - depthAxis, part.offsets[1 - depthAxis]);
    int64_t each = shared.bytesTo(1 - depthAxis, part.offsets[1 - depthAxis] + size) - first;
    return descriptorAt(address + warpgroup * each + first, shared.atoms(depthAxis).wgmmaFields());
  }
  /// What to add to that for a place along K.
  int64_t stepTo(int64_t k) const { return addressField(shared.bytesTo(depthAxis, part.offsets[depthAxis] + k)); }
  StringRef transposeFlag() const { return shared.contiguousAxis == depthAxis ? ", 0" : ", 1"; }

  BufferPart part;
  SharedMatrix shared;
  int64_t depthAxis;
};

} // namespace

std::string instructionOf(MultiplyOp op, const Target &target) {
  if (!tilec::instructionOf(op, target))
    return "fma.rn.f32";
  const Chip &chip = chipOf(target);
  return chip.hasWgmma && !hasFewColumns(op->getParentOfType<RoleOp>(), target)
             ? "wgmma.mma_async." + typesOf(op.getB().getType().getElementType())
             : mmaSyncOf(op, chip);
}

/// From the fence to the commit is one piece of PTX, so that LLVM can put nothing inside it.
void Consumer::startMultiply(StartMultiplyOp op) {
  Type element = op.getB().getType().getElementType();
  Layout layout = layoutOf(op.getResult());
  Matrix right(op.getB(), op.getBTrans() ? 1 : 0);
  int64_t registers = layout.registerCount(), step = 256 / right.shared.bits;
  Layout::Point ofNextWarpgroup = layout.ofThread(kWarpgroup);

  SmallVector<Value> operands = op.getAccumulator() ? fragmentOf(op.getAccumulator()) : Fragment();
  size_t tied = operands.size();
  operands.push_back(right.descriptor(addressOf(op.getB()), gpu.warpgroup(), ofNextWarpgroup[1]));
  std::optional<Matrix> left;
  if (isTile(op.getA())) {
    operands.append(pack(b, fragmentOf(op.getA()), element));
  } else {
    left.emplace(op.getA(), op.getATrans() ? 0 : 1);
    operands.push_back(left->descriptor(addressOf(op.getA()), gpu.warpgroup(), ofNextWarpgroup[0]));
  }

  std::string modifiers = isa<FloatType>(element) ? ", 1, 1" : "";
  if (right.shared.bits == 16)
    modifiers += ((left ? left->transposeFlag() : "") + right.transposeFlag()).str();
  std::string text = "{\n.reg .b64 left, right;\n.reg .pred keep, drop;\nsetp.eq.u32 keep, 0, 0;\n"
                     "setp.ne.u32 drop, 0, 0;\nwgmma.fence.sync.aligned;\n";
  for (int64_t k = 0; k < op.getB().getType().getSize(right.depthAxis); k += step) {
    text += fmt::format("add.s64 right, ${0}, {1};\n", registers, right.stepTo(k));
    if (left)
      text += fmt::format("add.s64 left, ${0}, {1};\n", registers + 1, left->stepTo(k));
    text += fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2} {3}, {4}, right, {5}{6};\n", 2 * registers, step,
                        typesOf(element), operandList(0, registers),
                        left ? "left" : operandList(registers + 1 + k / 4, 4), tied || k ? "keep" : "drop", modifiers);
  }
  if (!op.getToken().use_empty())
    text += "wgmma.commit_group.sync.aligned;\n";
  define(op.getResult(),
         gpu.execute(text + "}", operands, SmallVector<Type>(registers, elementOf(op.getResult())), tied));
}

void Consumer::passThrough(const Twine &text, ValueRange tiles, ValueRange results) {
  Fragment before;
  for (Value tile : tiles)
    before.append(fragmentOf(tile));
  Fragment after = gpu.execute(text, before, ValueRange(before).getTypes(), before.size());
  ArrayRef<Value> rest = after;
  for (Value result : results) {
    size_t count = layoutOf(result).registerCount();
    define(result, Fragment(rest.take_front(count)));
    rest = rest.drop_front(count);
  }
}

} // namespace tilec::ptx
