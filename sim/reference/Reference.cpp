#include "sim/reference/Reference.h"

#include "core/Fork.h"
#include "sim/reference/Interpreter.h"

#include "mlir/Parser/Parser.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

using tilec::reference::Interpreter;

class InterpretedKernel : public runtime::Executable {
public:
  explicit InterpretedKernel(const std::string &text) : context(mlir::MLIRContext::Threading::DISABLED) {
    context.loadDialect<tilec::TileDialect>();
    module = mlir::parseSourceString<mlir::ModuleOp>(text, &context);
    if (!module || module->getOps<tilec::KernelOp>().empty())
      throw Error("the device ref runs only the text of a program");
  }

  void run(std::span<const int64_t> frame, runtime::StreamHandle) override { interpret(frame, Interpreter::Mode::Run); }

  /// Gives the matmuls' flops.
  double interpret(std::span<const int64_t> frame, Interpreter::Mode mode) {
    // Looking up a type may add it to the context.
    std::scoped_lock lock(mutex);
    tilec::KernelOp kernel = *module->getOps<tilec::KernelOp>().begin();
    Interpreter interpreter(frame, mode);
    try {
      interpreter.run(kernel);
    } catch (const Error &error) {
      throw Error(fmt::format("{}: on the device ref, {}", kernel.getKernelName(), error.what()));
    } catch (const std::exception &) {
      throw Error(kernel.getKernelName().str() + ": a tile or a temporary is too large for the device ref");
    }
    return interpreter.matmulFlops;
  }

private:
  core::Mutex mutex;
  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

class ReferenceDevice : public runtime::HostBackend {
public:
  std::string name() const override { return "ref"; }
  std::string description() const override { return "the reference interpreter"; }
  std::string target() const override { return std::string(kReferenceTarget); }
  int cores() const override { return 1; }

  std::unique_ptr<runtime::Executable> load(const core::Artifact &artifact) override {
    return std::make_unique<InterpretedKernel>(artifact.code);
  }
};

} // namespace

std::unique_ptr<runtime::Backend> makeReferenceDevice() { return std::make_unique<ReferenceDevice>(); }

double countMatmulFlops(const std::string &program, std::span<const int64_t> frame) {
  return InterpretedKernel(program).interpret(frame, Interpreter::Mode::Rehearse);
}

} // namespace tile::sim
