#include "sim/common/Clang.h"

#include "tile/error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

using llvm::StringRef;

/// It must be the clang of the LLVM that reads its output.
std::string findClang(const std::string &device) {
  if (const char *chosen = std::getenv("TILE_CLANG"); chosen && *chosen) {
    if (!llvm::sys::fs::can_execute(chosen))
      throw Error(fmt::format("TILE_CLANG names '{}', which is not a program", chosen));
    return chosen;
  }
  if (llvm::sys::fs::can_execute(TILE_CLANG_OF_BUILD))
    return TILE_CLANG_OF_BUILD;
  if (llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName("clang-22"))
    return *found;
  throw Error(device + " needs clang 22: install clang-22, or give its path in TILE_CLANG");
}

void writeFile(const std::string &device, const std::string &path, StringRef text) {
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error);
  if (!error) {
    stream << text;
    stream.close();
    error = stream.error();
    stream.clear_error();
  }
  if (error)
    throw Error(fmt::format("{} cannot write {}: {}", device, path, error.message()));
}

} // namespace

std::unique_ptr<llvm::Module> runClang(const std::string &device, llvm::ArrayRef<SourceFile> files, StringRef flags,
                                       llvm::LLVMContext &context, llvm::function_ref<void(StringRef)> readLog) {
  std::string clang = findClang(device);
  llvm::SmallString<128> folder;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("tile-sim", folder))
    throw Error(fmt::format("{} cannot make a temporary folder: {}", device, error.message()));
  llvm::scope_exit cleanUp([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  std::string input, output = (folder + "/kernel.bc").str(), logPath = (folder + "/log").str();
  for (const SourceFile &file : files) {
    input = fmt::format("{}/{}", folder.str(), file.name);
    std::ignore = llvm::sys::fs::create_directories(llvm::sys::path::parent_path(input));
    writeFile(device, input, file.text);
  }

  llvm::SmallVector<StringRef> arguments{clang};
  llvm::append_range(arguments, llvm::split("-cc1 -nostdsysteminc -nobuiltininc -emit-llvm-bc -O0 -disable-O0-optnone "
                                            "-disable-llvm-passes -disable-free -discard-value-names -ffp-contract=off "
                                            "-debug-info-kind=line-tables-only -fno-caret-diagnostics",
                                            ' '));
  llvm::append_range(arguments, llvm::split(flags, ' '));
  arguments.append({"-isystem", folder, "-o", output, input});
  std::string failure;
  int status =
      llvm::sys::ExecuteAndWait(clang, arguments, std::nullopt, {StringRef(), logPath, logPath}, 0, 0, &failure);

  auto log = llvm::MemoryBuffer::getFile(logPath);
  readLog(log ? (*log)->getBuffer() : "");
  auto bitcode = llvm::MemoryBuffer::getFile(output);
  if (status != 0 || !bitcode)
    throw Error(fmt::format("{} cannot run {}: {}", device, clang,
                            failure.empty() ? fmt::format("it exited with {} and no code", status) : failure));
  auto module = llvm::parseBitcodeFile(**bitcode, context);
  if (!module)
    throw Error(fmt::format("{} cannot read what {} wrote: {}", device, clang, llvm::toString(module.takeError())));
  return std::move(*module);
}

} // namespace tile::sim
