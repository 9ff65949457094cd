#include "codegen/common/Llvm.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

namespace tilec {
namespace {

void initializeTargets() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

LogicalResult convertToLlvmDialect(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  populateNVVMToLLVMConversionPatterns(patterns);

  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  // Some NVVM ops have no intrinsic, and become inline assembly.
  target.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
    auto assembly = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
    return !assembly || assembly.hasIntrinsic();
  });
  // Every pattern here ends in legal ops, and keeping the means to undo them takes time.
  return applyFullConversion(module, target, std::move(patterns), {.allowPatternRollback = false});
}

/// Without a handler, LLVM exits the process on an error.
struct ErrorCollector : llvm::DiagnosticHandler {
  std::string errors;

  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (info.getSeverity() == llvm::DS_Error) {
      llvm::raw_string_ostream stream(errors);
      llvm::DiagnosticPrinterRawOStream printer(stream);
      info.print(printer);
    }
    return true;
  }
};

/// Straight-line strength reduction compares each address with every earlier one, which takes a fifth of the time for
/// attention and minutes for a long unrolled program. ptxas gives the same loops without it.
class QuadraticPassGate : public llvm::OptPassGate {
public:
  explicit QuadraticPassGate(llvm::Module &module) : context(module.getContext()), usual(context.getOptPassGate()) {
    context.setOptPassGate(*this);
  }
  ~QuadraticPassGate() override { context.setOptPassGate(usual); }

  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef pass, StringRef) const override { return pass != "slsr"; }

private:
  llvm::LLVMContext &context;
  llvm::OptPassGate &usual;
};

/// ptxas ends a string at any quote, escaped or not, so the names of source files get theirs in octal.
std::string withPlainFileNames(StringRef ptx) {
  std::string result;
  for (StringRef line : llvm::split(ptx, '\n')) {
    bool namesFile = line.ltrim().starts_with(".file");
    for (size_t at = 0; namesFile && (at = line.find('\\')) != StringRef::npos;) {
      StringRef escape = line.substr(at, 2);
      result.append(line.take_front(at)).append(escape == "\\\"" ? "\\042" : escape == "\\\\" ? "\\134" : escape);
      line = line.substr(at + 2);
    }
    result.append(line) += '\n';
  }
  result.pop_back();
  return result;
}

/// The first translation fills a table in MLIR, behind a guard that ThreadSanitizer cannot see in a prebuilt archive.
/// The others wait for it, or they would seem to race with it.
std::unique_ptr<llvm::Module> translateFirstAlone(ModuleOp module, llvm::LLVMContext &context) {
  static std::once_flag once;
  std::optional<std::unique_ptr<llvm::Module>> first;
  std::call_once(once, [&] { first = translateModuleToLLVMIR(module, context); });
  return first ? std::move(*first) : translateModuleToLLVMIR(module, context);
}

} // namespace

void registerCodegenDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, scf::SCFDialect, cf::ControlFlowDialect, math::MathDialect, ub::UBDialect,
                  vector::VectorDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

std::unique_ptr<llvm::TargetMachine> createTargetMachine(Location loc, StringRef triple, StringRef processor,
                                                         StringRef features) {
  static std::once_flag once;
  std::call_once(once, initializeTargets);
  std::string problem;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), problem);
  if (!target) {
    emitError(loc) << "LLVM cannot compile for " << triple << ": " << problem;
    return nullptr;
  }
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(llvm::Triple(triple), processor, features, {}, llvm::Reloc::PIC_));
}

std::unique_ptr<llvm::Module> translateToLlvm(ModuleOp module, llvm::LLVMContext &context,
                                              llvm::TargetMachine &machine) {
  module.getContext()->loadDialect<cf::ControlFlowDialect, ub::UBDialect, LLVM::LLVMDialect>();
  // LLVM is built without assertions, so an emitter's mistake must be caught here.
  if (failed(verify(module)) || failed(convertToLlvmDialect(module)))
    return nullptr;
  module->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                  StringAttr::get(module.getContext(), machine.createDataLayout().getStringRepresentation()));
  std::unique_ptr<llvm::Module> result = translateFirstAlone(module, context);
  if (result)
    result->setTargetTriple(machine.getTargetTriple());
  return result;
}

LogicalResult optimizeLlvm(Location loc, llvm::Module &module, llvm::TargetMachine &machine, StringRef passes) {
  // The C interface, because the C++ one's headers take longer to compile than all of this folder.
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(llvm::wrap(&module), passes.str().c_str(),
                                     reinterpret_cast<LLVMTargetMachineRef>(&machine), options);
  LLVMDisposePassBuilderOptions(options);
  if (error)
    return emitError(loc) << "LLVM cannot optimise the kernel: " << llvm::toString(llvm::unwrap(error));
  return success();
}

FailureOr<std::string> emitMachineCode(Location loc, llvm::Module &module, llvm::TargetMachine &machine,
                                       llvm::CodeGenFileType kind) {
  auto handler = std::make_unique<ErrorCollector>();
  const std::string &errors = handler->errors;
  module.getContext().setDiagnosticHandler(std::move(handler));

  SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  {
    QuadraticPassGate gate(module);
    llvm::legacy::PassManager passes;
    if (machine.addPassesToEmitFile(passes, stream, nullptr, kind))
      return emitError(loc) << "LLVM cannot write that kind of file for " << machine.getTargetTriple().str();
    passes.run(module);
  }
  if (!errors.empty())
    return emitError(loc) << "LLVM cannot compile the kernel: " << errors;
  return machine.getTargetTriple().isNVPTX() ? withPlainFileNames(code) : std::string(code);
}

FailureOr<std::string> compileWithLlvm(ModuleOp module, llvm::TargetMachine &machine, llvm::CodeGenFileType kind,
                                       StringRef passes) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated = translateToLlvm(module, context, machine);
  if (!translated || failed(optimizeLlvm(module.getLoc(), *translated, machine, passes)))
    return failure();
  return emitMachineCode(module.getLoc(), *translated, machine, kind);
}

} // namespace tilec
