#include "sim/metal/compile/Clang.h"

#include "sim/metal/Program.h"
#include "sim/metal/compile/StandIn.h"
#include "tile/error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

namespace tile::sim::metal {
namespace {

using llvm::StringRef;

/// It must be the clang of the LLVM that reads its output.
std::string findClang() {
  if (const char *chosen = std::getenv("TILE_CLANG"); chosen && *chosen) {
    if (!llvm::sys::fs::can_execute(chosen))
      throw Error(std::string("TILE_CLANG names '") + chosen + "', which is not a program");
    return chosen;
  }
  if (llvm::sys::fs::can_execute(TILE_CLANG_OF_BUILD))
    return TILE_CLANG_OF_BUILD;
  if (llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName("clang-22"))
    return *found;
  throw Error("sim:metal needs clang 22: install clang-22, or give its path in TILE_CLANG");
}

void writeFile(const std::string &path, StringRef text) {
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error);
  if (!error) {
    stream << text;
    stream.close();
    error = stream.error();
    stream.clear_error();
  }
  if (error)
    throw Error("sim:metal cannot write " + path + ": " + error.message());
}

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
        problem = rule.str() + " (" + message.split("warning: ").second.str() + ")";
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
  std::string clang = findClang();
  llvm::SmallString<128> folder;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("tile-metal", folder))
    throw Error("sim:metal cannot make a temporary folder: " + error.message());
  llvm::scope_exit cleanUp([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  std::string input = (folder + "/" + kSourceName).str(), output = (folder + "/kernel.bc").str();
  std::string logPath = (folder + "/log").str();
  writeFile((folder + "/metal_stdlib").str(), kStandInHeader);
  writeFile(input, source);

  llvm::SmallVector<StringRef> arguments{clang};
  llvm::append_range(
      arguments,
      llvm::split("-cc1 -triple spir64 -x clcpp -cl-std=clc++2021 -nostdsysteminc -nobuiltininc -emit-llvm-bc "
                  "-cl-ext=-all,+cl_khr_fp16,+__opencl_c_generic_address_space,"
                  "+__cl_clang_non_portable_kernel_param_types -O0 -disable-O0-optnone -disable-llvm-passes "
                  "-disable-free -discard-value-names -ffp-contract=off "
                  "-debug-info-kind=line-tables-only -fno-caret-diagnostics -Werror=unknown-attributes "
                  "-Wc++98-compat-pedantic -Wimplicit-float-conversion",
                  ' '));
  arguments.append({"-isystem", folder, "-o", output, input});
  std::string failure;
  int status =
      llvm::sys::ExecuteAndWait(clang, arguments, std::nullopt, {StringRef(), logPath, logPath}, 0, 0, &failure);

  auto log = llvm::MemoryBuffer::getFile(logPath);
  if (std::string problems = problemsIn(log ? (*log)->getBuffer() : "", source); !problems.empty())
    throw Error("invalid MSL: " + problems);
  auto bitcode = llvm::MemoryBuffer::getFile(output);
  if (status != 0 || !bitcode)
    throw Error("sim:metal cannot run " + clang + ": " +
                (failure.empty() ? "it exited with " + std::to_string(status) + " and no code" : failure));
  auto module = llvm::parseBitcodeFile(**bitcode, context);
  if (!module)
    throw Error("sim:metal cannot read what " + clang + " wrote: " + llvm::toString(module.takeError()));
  return std::move(*module);
}

} // namespace tile::sim::metal
