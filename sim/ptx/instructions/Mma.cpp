// mma.sync, the matrix instruction of a single warp, in the m16n8 shapes whose K is 32 bytes.

#include "sim/ptx/instructions/Families.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

constexpr unsigned kRows = 16, kColumns = 8;

/// Calls `body(row, column, register, lane, shift)` for each element of a matrix whose rows are spread over quads of
/// lanes, `run` consecutive elements to a lane. Further registers go down the rows first, then along them.
template <class Body>
void forEachElement(const std::vector<Register> &registers, unsigned rows, unsigned bits, unsigned run, Body body) {
  unsigned perRegister = 32 / bits, rowGroups = rows / 8;
  for (unsigned i = 0; i < registers.size() * perRegister; ++i)
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      body(lane / 4 + i / run % rowGroups * 8, (i / run / rowGroups * 4 + lane % 4) * run + i % run,
           registers[i / perRegister], lane, i % perRegister * bits);
}

Action decodeMultiply(Decoder &d) {
  d.ignore({"sync", "aligned"});
  d.require("row");
  d.require("col");
  Type typeC = d.type({Type::F32, Type::F16, Type::S32});
  bool integers = typeC == Type::S32, saturates = integers && d.accept("satfinite");
  Type typeA = integers ? d.type({Type::S8, Type::U8}) : d.type({Type::F16, Type::BF16, Type::TF32});
  Type typeB = integers ? d.type({Type::S8, Type::U8}) : d.type({typeA});
  d.type({typeC});
  unsigned bits = bitsOf(typeA), bitsC = bitsOf(typeC), depth = 256 / bits;
  d.require(fmt::format("m16n8k{}", depth));

  std::vector<Register> results, a, b, c;
  for (const Operand &element : d.vector(bitsC / 8))
    results.push_back(d.destination(element, Type::B32));
  for (auto [registers, count] : {std::pair(&a, 4u), std::pair(&b, 2u), std::pair(&c, bitsC / 8)})
    for (const Operand &element : d.vector(count))
      registers->push_back(d.source(element, Type::B32));

  return [=](Warp &warp, LaneMask active) {
    if (warp.live != kAllLanes)
      warp.fail(Fault::Misuse, "the instruction needs all 32 lanes of the warp");
    if (!warp.align(active))
      return;
    MatrixProduct &product = *warp.launch.product;
    product.form = {kRows, kColumns, depth, typeA, typeB, typeC, false, saturates};
    forEachElement(a, kRows, bits, 32 / bits,
                   [&](unsigned row, unsigned k, Register reg, unsigned lane, unsigned shift) {
                     product.a[row][k] = warp.get(reg, lane) >> shift;
                   });
    forEachElement(b, kColumns, bits, 32 / bits,
                   [&](unsigned column, unsigned k, Register reg, unsigned lane, unsigned shift) {
                     product.b[k][column] = warp.get(reg, lane) >> shift;
                   });
    forEachElement(c, kRows, bitsC, 2, [&](unsigned row, unsigned column, Register reg, unsigned lane, unsigned shift) {
      product.c[row][column] = warp.get(reg, lane) >> shift;
    });
    product.run(warp.launch.counters);
    forEachElement(results, kRows, bitsC, 2,
                   [&](unsigned row, unsigned column, Register reg, unsigned lane, unsigned shift) {
                     warp.set(reg, lane, lowBits(warp.get(reg, lane), shift) | product.c[row][column] << shift);
                   });
  };
}

} // namespace

Family mmaInstructions() { return {{"mma", decodeMultiply}}; }

} // namespace tile::sim
