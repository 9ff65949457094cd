#include "sim/metal/compile/Clang.h"

#include "sim/common/Clang.h"
#include "sim/metal/Program.h"
#include "sim/metal/compile/StandIn.h"
#include "tile/error.h"

#include <fmt/core.h>

namespace tile::sim::metal {
namespace {

using llvm::StringRef;

/// What MSL 3.1 forbids and clang only remarks on: the words of the remark, and the rule.
constexpr std::array<std::pair<llvm::StringLiteral, llvm::StringLiteral>, 5> kForbidden{{
    {"'long long' is incompatible", "MSL has no 'long long'"},
    {"lambda expressions are incompatible", "MSL 3.1 has no lambdas"},
    {"before C++17", "MSL 3.1 is C++14"},
    {"to 'bfloat' (aka '__bf16')", "nothing converts to bfloat implicitly"},
    {"to '__private bfloat'", "nothing converts to bfloat implicitly"},
}};

/// Clang's errors and the remarks that are errors in MSL, each with the line that it is about.
std::string problemsIn(StringRef log, StringRef source) {
  std::string problems;
  int count = 0;
  for (StringRef message : llvm::split(log, '\n')) {
    std::string problem = message.contains("error: ") ? message.split("error: ").second.str() : "";
    for (auto [words, rule] : kForbidden)
      if (message.contains("warning: ") && message.contains(words))
        problem = fmt::format("{} ({})", rule.str(), message.split("warning: ").second.str());
    if (problem.empty() || ++count > 5)
      continue;
    problems += (problems.empty() ? "" : "\n") + problem;
    int line = 0;
    if (!message.split(kSourceName.str() + ":").second.split(':').first.getAsInteger(10, line))
      problems += "\n  at " + quoteLine(source, line);
  }
  return problems;
}

} // namespace

std::unique_ptr<llvm::Module> compileWithClang(const std::string &source, llvm::LLVMContext &context) {
  constexpr llvm::StringLiteral flags =
      "-triple spir64 -x clcpp -cl-std=clc++2021 -cl-ext=-all,+cl_khr_fp16,+__opencl_c_generic_address_space,"
      "+__cl_clang_non_portable_kernel_param_types -Werror=unknown-attributes -Wc++98-compat-pedantic "
      "-Wimplicit-float-conversion";
  return runClang("sim:metal", {{"metal_stdlib", kStandInHeader}, {kSourceName, source}}, flags, context,
                  [&](StringRef log) {
                    if (std::string problems = problemsIn(log, source); !problems.empty())
                      throw Error("invalid MSL: " + problems);
                  });
}

} // namespace tile::sim::metal
