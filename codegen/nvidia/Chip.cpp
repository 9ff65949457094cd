#include "codegen/nvidia/Chip.h"

#include <algorithm>
#include <array>

namespace tilec::ptx {
namespace {

using tile::DType;
constexpr int64_t kKiB = 1024;
/// Scales move in chunks of 128 rows by 4 blocks.
constexpr int64_t kChunkRows = 128, kChunkBlocks = 4;

void addScaledInstruction(Target &target, DType left, DType right, DType scale, bool transposes) {
  bool packed = left == DType::f4e2m1 && right == left;
  target.scaledInstructions.push_back({{.operand = left,
                                        .depthMultiple = kChunkBlocks * (scale == DType::f8e8m0 ? 32 : 16),
                                        .transposes = transposes && !packed,
                                        .columnMultiple = kChunkRows,
                                        .paddedBits = packed ? 0 : 8,
                                        .rowMultiple = kChunkRows},
                                       right,
                                       scale});
}

Chip sm80() {
  return {
      .target = {.name = "sm_80",
                 .cores = 108,
                 .matrixInstructions = {{DType::bf16, 16, 0, true, true},
                                        {DType::f16, 16, 0, true, true},
                                        {DType::i8, 32, 0, false}},
                 .tf32Instruction = MatrixInstruction{.operand = DType::f32, .depthMultiple = 8, .transposes = false},
                 .rowMultiple = 64,
                 .columnMultiple = 16,
                 .maxRows = 128,
                 .maxColumns = 256,
                 .accumulatorElements = 128 * 256,
                 // The rest of a thread's registers hold operands, and the addresses that those come from.
                 .groupRegisterBytes = 176 * 128 * 4,
                 .depthBytes = 128,
                 .vectorElements = 4096,
                 // 16 bytes of bf16 for each thread of a warpgroup.
                 .rowPadding = 1024,
                 .partSumElements = 256,
                 .decodesAhead = true,
                 // The back end keeps the rest for barriers and scratch memory.
                 .bufferBytes = 144 * kKiB,
                 .spareBufferBytes = 16 * kKiB,
                 .maxRingDepth = 16,
                 .hasLoadRole = false,
                 .vectorSharesPerCore = kManyShares,
                 .countsArrivals = true,
                 .tilesInRegisters = true,
                 .privateBytes = 40 * kKiB,
                 .sortedRun = 4096,
                 .fetchesTiles = true,
                 .profile = "a100"},
      .sharedBytes = 163 * kKiB};
}

Chip sm86() {
  Chip chip = sm80();
  chip.target.name = "sm_86";
  chip.target.cores = 82;
  chip.target.bufferBytes = 82 * kKiB;
  chip.target.spareBufferBytes = 14 * kKiB;
  chip.target.profile = "rtx4090";
  chip.sharedBytes = 99 * kKiB;
  return chip;
}

Chip sm89() {
  Chip chip = sm86();
  chip.target.name = "sm_89";
  chip.target.cores = 128;
  for (DType operand : {DType::f8e4m3, DType::f8e5m2})
    chip.target.matrixInstructions.push_back({operand, 32, 128, false});
  chip.convertsFp8 = true;
  return chip;
}

/// What Hopper brought, and all later chips have.
Chip withTma(Chip chip) {
  chip.target.hasLoadRole = true;
  chip.target.maxCoresOfItem = 8;
  chip.hasTma = chip.movesRegisters = chip.launchesEarly = chip.addsBf16 = chip.addsVectors = true;
  return chip;
}

Chip sm90a() {
  Chip chip = withTma(sm89());
  Target &target = chip.target;
  target.name = "sm_90a";
  target.cores = 132;
  // Of the 232 registers that a consumer's thread can have.
  target.groupRegisterBytes = 208 * 128 * 4;
  target.bufferBytes = 194 * kKiB;
  target.spareBufferBytes = 30 * kKiB;
  target.maxClusterSize = 2;
  target.profile = "h200";
  for (MatrixInstruction &instruction : target.matrixInstructions)
    instruction.fineColumnMultiple = tile::bit_width(instruction.operand) == 16 ? 8 : 0;
  chip.sharedBytes = 227 * kKiB;
  chip.hasWgmma = true;
  return chip;
}

/// Blackwell as it is without its tensor memory.
Chip sm100ByWarps(const char *name) {
  Chip chip = sm90a();
  Target &target = chip.target;
  target.name = name;
  target.cores = 148;
  target.groupRegisterBytes = sm80().target.groupRegisterBytes;
  target.maxClusterSize = 1;
  target.matrixSlowness = 4;
  target.matrixInstructions = sm89().target.matrixInstructions;
  target.profile = "b200";
  chip.hasWgmma = false;
  chip.convertsFp4 = true;
  return chip;
}

Chip sm100f() {
  Chip chip = sm100ByWarps("sm_100f");
  Target &target = chip.target;
  target.byWarps = std::make_shared<Target>(target);
  target.matrixSlowness = 1;
  // The family has no tcgen05.mma for integers.
  target.matrixInstructions = {
      {DType::bf16, 16},
      {DType::f16, 16},
      {DType::f8e4m3, 32},
      {DType::f8e5m2, 32},
      {.operand = DType::i8, .depthMultiple = 32, .transposes = false, .sumsInRegisters = true}};
  for (DType left : {DType::f8e4m3, DType::f8e5m2, DType::f4e2m1})
    for (DType right : {DType::f8e4m3, DType::f8e5m2, DType::f4e2m1})
      addScaledInstruction(target, left, right, DType::f8e8m0, /*transposes=*/true);
  addScaledInstruction(target, DType::f4e2m1, DType::f4e2m1, DType::f8e4m3, /*transposes=*/false);
  target.rowMultiple = 128;
  target.groupRegisterBytes = 0;
  target.registerBytes = 160 * 256 * 4;
  target.maxRingDepth = 8;
  target.maxClusterSize = 2;
  target.pairsCores = true;
  // Tensor memory has 512 columns of 128 words.
  target.sumBytes = 512 * 512;
  target.scaleBytes = 128 * 512;
  target.fetchesTiles = false;
  return chip;
}

Chip sm100a() {
  Chip chip = sm100f();
  chip.target.name = "sm_100a";
  chip.target.byWarps = std::make_shared<Target>(sm100ByWarps("sm_100a").target);
  chip.target.matrixInstructions.back() = {DType::i8, 32};
  chip.hasScaleVec = true;
  return chip;
}

Chip sm120f() {
  Chip chip = withTma(sm89());
  Target &target = chip.target;
  target.name = "sm_120f";
  target.cores = 170;
  for (MatrixInstruction &instruction : target.matrixInstructions)
    instruction.promoteEvery = 0;
  for (DType left : {DType::f8e4m3, DType::f8e5m2})
    for (DType right : {DType::f8e4m3, DType::f8e5m2})
      addScaledInstruction(target, left, right, DType::f8e8m0, /*transposes=*/false);
  for (DType scale : {DType::f8e8m0, DType::f8e4m3})
    addScaledInstruction(target, DType::f4e2m1, DType::f4e2m1, scale, /*transposes=*/false);
  target.profile = "rtx5090";
  chip.hasScaledMma = chip.convertsFp4 = true;
  return chip;
}

} // namespace

std::span<const Chip> chips() {
  // Never destroyed, since another thread may still be compiling when the process ends.
  static const auto *table = new std::array{sm80(), sm86(), sm89(), sm90a(), sm100a(), sm100f(), sm120f()};
  return *table;
}

const Chip &chipOf(const Target &target) {
  static const auto *byWarps = new std::array{sm100ByWarps("sm_100a"), sm100ByWarps("sm_100f")};
  std::span<const Chip> table = target.matrixSlowness > 1 ? *byWarps : chips();
  return *std::ranges::find(table, target.name, [](const Chip &chip) { return chip.target.name; });
}

} // namespace tilec::ptx
