#include "codegen/BackEnds.h"

#include "codegen/ascend/BackEnd.h"
#include "codegen/cpu/BackEnd.h"
#include "codegen/metal/BackEnd.h"
#include "codegen/nvidia/BackEnd.h"
#include "core/Text.h"
#include "tile/error.h"

namespace tilec {
namespace {

std::pair<const BackEnd &, const Target &> lookUp(std::string_view name) {
  // Never destroyed, since another thread may still be compiling when the process ends.
  static const auto *table = new std::array{cpuBackEnd(), nvidiaBackEnd(), metalBackEnd(), ascendBackEnd()};
  std::vector<std::string> names;
  for (const BackEnd &backEnd : *table)
    for (const Target &target : backEnd.targets) {
      if (target.name == name)
        return {backEnd, target};
      names.push_back(target.name);
    }
  throw tile::Error("there is no target '" + std::string(name) + "'" + tile::core::suggestion(name, names) +
                    "; the targets are " + llvm::join(llvm::drop_end(names), ", ") + " and " + names.back());
}

} // namespace

Target targetNamed(std::string_view name) { return lookUp(name).second; }

FailureOr<tile::core::Artifact> runBackEnd(KernelOp kernel, const Target &target, Output output) {
  return lookUp(target.name).first.compile(kernel, target, output);
}

} // namespace tilec
