#include "codegen/cpu/BackEnd.h"

namespace tilec {
namespace {

using tile::DType;

Target cpuTarget() {
  return {.name = "cpu",
          .matrixInstructions = {{DType::f32}, {DType::i8}},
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

} // namespace

BackEnd cpuBackEnd() { return {{cpuTarget()}, compileForCpu}; }

} // namespace tilec
