// A plug-in for clang-tidy that confines its checks to the project's own declarations. Findings in system headers are
// never shown, yet some checks walk all of them, and with MLIR's that takes ten times as long as the rest.
#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

namespace {

struct ScopeSetter : clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext &context) override {
    std::vector<clang::Decl *> own;
    // This leaves the precompiled header unread. It holds none of the project's headers.
    for (clang::Decl *declaration : context.getTranslationUnitDecl()->noload_decls())
      if (declaration->getLocation().isValid() &&
          !context.getSourceManager().isInSystemHeader(declaration->getLocation()))
        own.push_back(declaration);
    context.setTraversalScope(own);
  }
};

struct ProjectScope : clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance &, llvm::StringRef) override {
    return std::make_unique<ScopeSetter>();
  }
  bool ParseArgs(const clang::CompilerInstance &, const std::vector<std::string> &) override { return true; }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<ProjectScope> registration("project-scope", "Skips system headers");

} // namespace
