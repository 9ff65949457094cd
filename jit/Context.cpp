#include "jit/Context.h"

#include "jit/Limits.h"
#include "passes/analysis/Signature.h"

#include "mlir/Parser/Parser.h"

#include <fmt/core.h>

namespace tilec {
namespace {

std::string describe(const Diagnostic &diagnostic, StringRef label) {
  std::string place = describeLocation(diagnostic.getLocation());
  std::string text = (place.empty() ? "" : place + ": ") + label.str() + diagnostic.str();
  for (const Diagnostic &note : diagnostic.getNotes())
    text += "\n" + describe(note, "note: ");
  return text;
}

} // namespace

Context::Context() : mlir(MLIRContext::Threading::DISABLED) {
  mlir.loadDialect<TileDialect>();
  mlir.printOpOnDiagnostic(false);
  mlir.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    using Severity = tile::Diagnostic::Severity;
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      errors += (errors.empty() ? "" : "\n") + describe(diagnostic, "");
    else if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
      advice.push_back({Severity::warning, describe(diagnostic, "warning: ")});
    else
      advice.push_back({Severity::remark, describe(diagnostic, "remark: ")});
  });
}

KernelOp Context::parse(StringRef text, StringRef sourceName) {
  checkText(text, sourceName);
  module = parseSourceString<ModuleOp>(text, &mlir, sourceName);
  if (!module)
    throw tile::Error(errors.empty() ? sourceName.str() + ": cannot be parsed" : errors);
  if (!llvm::hasSingleElement(*module->getBody()) || !isa<KernelOp>(module->getBody()->front()))
    throw tile::Error(sourceName.str() + ": a program must hold exactly one tile.kernel, and nothing else");
  return cast<KernelOp>(module->getBody()->front());
}

void Context::check(LogicalResult result, StringRef kernelName) {
  if (failed(result) || !errors.empty())
    throw tile::Error(
        fmt::format("{}: {}", kernelName.str(), errors.empty() ? "the compiler failed, and gave no reason" : errors));
}

std::string printWithLocations(Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream, OpPrintingFlags().enableDebugInfo());
  return text;
}

} // namespace tilec
