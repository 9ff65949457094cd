#include "dialect/Target.h"

namespace tilec {
using tile::DType;

const MatrixInstruction *Target::instructionFor(DType operand) const {
  for (const MatrixInstruction &instruction : matrixInstructions)
    if (instruction.operand == operand)
      return &instruction;
  return nullptr;
}

namespace {

Target cpu() {
  return {.matrixInstructions = {{DType::f32}, {DType::i8}},
          .rowMultiple = 1,
          .columnMultiple = 16,
          .maxRows = 256,
          .maxColumns = 256,
          .accumulatorElements = 256 * 256,
          .depthBytes = 512,
          .vectorElements = 4096,
          .vectorMultiple = 1,
          .vectorRows = 2,
          .vectorSharesPerCore = 4,
          .matrixSharesPerCore = 16};
}

Target hopper() {
  return {.cores = 132,
          .matrixInstructions = {{DType::bf16, 16, 0, true, true},
                                 {DType::f16, 16, 0, true, true},
                                 {DType::f8e4m3, 32, 128, false},
                                 {DType::f8e5m2, 32, 128, false},
                                 {DType::i8, 32, 0, false}},
          .rowMultiple = 64,
          .columnMultiple = 16,
          .maxRows = 128,
          .maxColumns = 256,
          .accumulatorElements = 128 * 256,
          .depthBytes = 128,
          .vectorElements = 4096,
          .partSumElements = 256,
          .decodesAhead = true,
          // Of 227 KiB. The back end keeps the rest for barriers and for staging stores.
          .bufferBytes = 194 * 1024,
          .maxChannelDepth = 16,
          .maxClusterSize = 2,
          .vectorSharesPerCore = kManyShares,
          .fetchesTiles = true,
          .profile = "h200"};
}

Target blackwell() {
  Target target = hopper();
  target.cores = 148;
  target.matrixInstructions = {
      {DType::bf16, 16}, {DType::f16, 16}, {DType::f8e4m3, 32}, {DType::f8e5m2, 32}, {DType::i8, 32}};
  target.tf32Instruction = {.operand = DType::f32, .depthMultiple = 8, .transposes = false};
  // Scales move in chunks of 128 rows by 4 blocks.
  for (DType left : {DType::f8e4m3, DType::f8e5m2, DType::f4e2m1})
    for (DType right : {DType::f8e4m3, DType::f8e5m2, DType::f4e2m1}) {
      bool packed = left == DType::f4e2m1 && right == left;
      target.scaledInstructions.push_back({{.operand = left,
                                            .depthMultiple = 4 * 32,
                                            .transposes = !packed,
                                            .columnMultiple = 128,
                                            .paddedBits = packed ? 0 : 8},
                                           right,
                                           DType::f8e8m0});
    }
  target.scaledInstructions.push_back(
      {{.operand = DType::f4e2m1, .depthMultiple = 4 * 16, .transposes = false, .columnMultiple = 128},
       DType::f4e2m1,
       DType::f8e4m3});
  target.rowMultiple = 128;
  target.maxChannelDepth = 8;
  target.pairsCores = true;
  // Tensor memory has 512 columns of 128 words.
  target.sumBytes = 512 * 512;
  target.scaleBytes = 128 * 512;
  target.fetchesTiles = false;
  target.profile = "b200";
  return target;
}

Target metal() {
  return {.cores = 40,
          // The back end multiplies i8 as floats, a block at a time.
          .matrixInstructions = {{DType::bf16, 8, 0, true, true},
                                 {DType::f16, 8, 0, true, true},
                                 {DType::f32, 8, 0, true, true},
                                 {DType::i8, 8, 0, true, true}},
          .rowMultiple = 8,
          .columnMultiple = 8,
          .maxRows = 32,
          .maxColumns = 128,
          .accumulatorElements = 2 * 32 * 128,
          .depthBytes = 64,
          .vectorElements = 2048,
          .vectorRows = 4,
          // Of 32 KiB. The back end keeps the rest for exchanges between threads.
          .bufferBytes = 28 * 1024,
          .vectorSharesPerCore = kManyShares,
          .matrixSharesPerCore = kManyShares};
}

/// These are the largest tiles. The back end takes smaller ones where a kernel would not fit.
Target ascendA2() {
  return {.cores = 24,
          .matrixInstructions = {{DType::bf16, 16}, {DType::f16, 16}, {DType::f32, 16}, {DType::i8, 32}},
          .rowMultiple = 16,
          .columnMultiple = 16,
          .maxRows = 128,
          .maxColumns = 256,
          .accumulatorElements = 128 * 512,
          .depthBytes = 256,
          .vectorElements = 4096,
          .decodesAhead = true,
          .bufferBytes = 512 * 1024,
          .maxChannelDepth = 2,
          // Each cube core has two vector cores.
          .vectorSharesPerCore = 2};
}

Target ascendA5() {
  Target target = ascendA2();
  target.cores = 32;
  for (DType left : {DType::f8e4m3, DType::f8e5m2}) {
    target.matrixInstructions.push_back({left, 32});
    for (DType right : {DType::f8e4m3, DType::f8e5m2})
      target.scaledInstructions.push_back({{left, 64}, right, DType::f8e8m0});
  }
  target.scaledInstructions.push_back({{DType::f4e2m1, 64}, DType::f4e2m1, DType::f8e8m0});
  return target;
}

} // namespace

std::optional<Target> describeTarget(std::string_view name) {
  std::optional<Target> target;
  if (name == "cpu")
    target = cpu();
  else if (name == "sm_90a")
    target = hopper();
  else if (name == "sm_100a")
    target = blackwell();
  else if (name == "metal")
    target = metal();
  else if (name == "ascend-a2")
    target = ascendA2();
  else if (name == "ascend-a5")
    target = ascendA5();
  if (target)
    target->name = name;
  return target;
}

} // namespace tilec
