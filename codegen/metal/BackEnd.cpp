#include "codegen/metal/BackEnd.h"

namespace tilec {
namespace {

using tile::DType;

Target metalTarget() {
  return {.name = "metal",
          .cores = 40,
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
          .flushesSubnormals = true,
          // Of 32 KiB. The back end keeps the rest for exchanges between threads.
          .bufferBytes = 28 * 1024,
          .vectorSharesPerCore = kManyShares,
          .matrixSharesPerCore = kManyShares};
}

} // namespace

BackEnd metalBackEnd() { return {{metalTarget()}, compileForMetal}; }

} // namespace tilec
