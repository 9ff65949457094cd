#pragma once

#include "dialect/Dialect.h"
#include "tile/kernel.h"

namespace tilec {

/// An MLIR context for one job on one thread. It collects diagnostics, since nothing may be thrown through MLIR.
class Context {
public:
  Context();

  /// Parses and verifies a module that holds one kernel. The context owns it. Throws tile::Error.
  KernelOp parse(StringRef text, StringRef sourceName);
  /// Throws the errors so far as a tile::Error if the result is a failure.
  void check(LogicalResult result, StringRef kernelName);

  MLIRContext mlir;
  /// Warnings and remarks.
  std::vector<tile::Diagnostic> advice;

private:
  std::string errors;
  OwningOpRef<ModuleOp> module;
};

std::string printWithLocations(Operation *op);

} // namespace tilec
