#include "jit/Opt.h"

#include "codegen/BackEnds.h"
#include "core/Files.h"
#include "core/Overwrites.h"
#include "jit/Limits.h"
#include "passes/Pipeline.h"
#include "tile/error.h"

#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/MemoryBuffer.h"

#include <ostream>

namespace tilec {

int optMain(int argc, char **argv) try {
  DialectRegistry registry;
  registry.insert<TileDialect, arith::ArithDialect, scf::SCFDialect, emitc::EmitCDialect, math::MathDialect,
                  vector::VectorDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>();
  registerPasses();
  registerCSEPass();
  auto [input, output] = registerAndParseCLIOptions(argc, argv, "Runs Tile's passes on a file of IR\n", registry);
  std::string text = tile::core::readText(input == "-" ? "/dev/stdin" : input), result;
  checkFormat(text, input);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  std::vector outputs{output, config.getReproducerFilename().str()};
  std::erase(outputs, "-");
  tile::core::refuseOverwrites(outputs);
  llvm::raw_string_ostream stream(result);
  if (failed(MlirOptMain(stream, llvm::MemoryBuffer::getMemBuffer(text, input), registry, config)))
    return 1;
  if (output == "-")
    llvm::outs() << result;
  else
    tile::core::replaceFile(output, [&](std::ostream &file) { file << result; });
  return 0;
} catch (const tile::Error &error) {
  llvm::errs() << "tilec: error: " << error.what() << "\n";
  return 1;
}

} // namespace tilec
