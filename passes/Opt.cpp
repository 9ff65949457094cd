#include "passes/Opt.h"

#include "passes/Pipeline.h"

#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

namespace tilec {

int optMain(int argc, char **argv) {
  DialectRegistry registry;
  registry.insert<TileDialect, arith::ArithDialect, scf::SCFDialect, emitc::EmitCDialect, math::MathDialect,
                  vector::VectorDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>();
  registerPasses();
  registerCSEPass();
  return asMainReturnCode(MlirOptMain(argc, argv, "Runs Tile's passes on a file of IR\n", registry));
}

} // namespace tilec
