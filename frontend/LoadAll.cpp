// Kernels from a C++ file: it is built as a shared library, and loading that runs their constructors.
#include "frontend/LoadAll.h"

#include "core/Files.h"
#include "core/Fork.h"
#include "core/Overwrites.h"
#include "frontend/KernelInternals.h"
#include "jit/CodeCache.h"
#include "jit/ThisLibrary.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/StringSaver.h"
#include "llvm/Support/xxhash.h"

#include <filesystem>
#include <ostream>

#include <dlfcn.h>

namespace tile {
namespace {

namespace fs = std::filesystem;

/// `include` is beside `lib`, which may have a folder for the architecture.
std::string includeFolder() {
  fs::path folder = fs::path(tilec::libraryPath()).parent_path();
  for (const char *relative : {"../include", "../../include"})
    if (llvm::sys::fs::exists((folder / relative / "tile/tile.h").string()))
      return (folder / relative).lexically_normal();
  throw Error("Tile's headers are not installed beside " + tilec::libraryPath());
}

/// `rule` is a file in Make's language, in which a compiler has listed the headers that it read.
void noteHeaders(const std::string &rule) {
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver saver(memory);
  llvm::SmallVector<const char *> paths;
  llvm::cl::tokenizeConfigFile(core::readText(rule), saver, paths);
  llvm::for_each(paths, core::noteRead);
}

using Words = std::vector<std::string>;

/// $CXX, and the flags that every build has.
Words compilerCommand() {
  const char *chosen = std::getenv("CXX");
  llvm::SmallVector<llvm::StringRef> parts;
  llvm::SplitString(chosen ? chosen : "", parts);
  Words words = parts.empty() ? Words{"c++"} : Words(parts.begin(), parts.end());
  // Hidden, so that a file that is edited and loaded again does not meet its earlier self.
  llvm::append_values(words, "-std=c++20", "-fPIC", "-fvisibility=hidden");
  return words;
}

void runCompiler(const Words &words, const std::string &source, const std::string &log) {
  llvm::ErrorOr<std::string> compiler = llvm::sys::findProgramByName(words[0]);
  if (!compiler)
    throw Error("building " + source + " needs a C++20 compiler, but there is no " + words[0] + "; set CXX");
  std::array<std::optional<llvm::StringRef>, 3> redirects{"", log, log};
  std::string problem;
  if (llvm::sys::ExecuteAndWait(*compiler, llvm::to_vector_of<llvm::StringRef>(words), std::nullopt, redirects, 0, 0,
                                &problem) != 0)
    throw Error(words[0] + " cannot build " + source + ":\n" + (problem.empty() ? core::readText(log) : problem));
}

bool isForPreprocessor(const std::string &flag) {
  return flag.size() > 2 && (flag.starts_with("-I") || flag.starts_with("-D") || flag.starts_with("-U"));
}

/// Any other flag may name a file that the preprocessor does not read, such as a library, or ask for one more output.
bool isCacheable(const std::string &flag) {
  return isForPreprocessor(flag) || flag.starts_with("-O") || flag == "-g" || flag.starts_with("-std=") ||
         (flag.starts_with("-W") && flag.find(',') == std::string::npos);
}

/// The cache's key is the preprocessed text, which is also what is compiled. So no edit to a header can be missed, even
/// one that is made during the build.
void build(const std::string &source, const Words &flags, const std::string &library) {
  std::string log = library + ".log", rule = library + ".d", expanded = library + ".ii";
  bool isCached = llvm::all_of(flags, isCacheable);
  Words reading = compilerCommand();
  llvm::append_values(reading, "-I" + includeFolder(), isCached ? "-E" : "-shared", "-o",
                      isCached ? expanded : library);
  // A compiler knows few extensions in capitals.
  llvm::append_values(reading, "-x", "c++", source.starts_with('-') ? "./" + source : source);
  // A compiler writes one list of headers, and a build system that asks for it comes first.
  if (llvm::none_of(flags, [](const std::string &flag) { return flag.starts_with("-M"); }))
    llvm::append_values(reading, "-MMD", "-MF", rule);
  if (!isCached)
    llvm::append_values(reading, "-x", "none");
  llvm::append_range(reading, flags);
  if (!isCached)
    reading.push_back(tilec::libraryPath());
  runCompiler(reading, source, log);
  core::noteRead(source);
  if (fs::exists(rule))
    noteHeaders(rule);
  if (!isCached)
    return;

  constexpr int64_t kMostBytes = int64_t{1} << 30;
  Words compiling = compilerCommand();
  llvm::copy_if(flags, std::back_inserter(compiling), std::not_fn(isForPreprocessor));
  std::string inputs = llvm::join(compiling, "\n") + '\0' + core::readBytes(expanded, kMostBytes);
  llvm::append_values(compiling, "-shared", expanded, "-o", library, tilec::libraryPath());
  tilec::CompiledCode built = tilec::cachedOrCompiled(inputs, [&] {
    runCompiler(compiling, source, log);
    return tilec::CompiledCode{.artifact = {.code = core::readBytes(library, kMostBytes)}};
  });
  core::replaceFile(library, [&](std::ostream &stream) { stream << built.artifact.code; });
}

/// A library stays loaded, since its kernels' bodies are in it, and so its constructors run only once.
tilec::KernelFile open(const std::string &library, const std::string &shownAs) {
  struct Opened {
    uint64_t digest;
    std::vector<Kernel> kernels;
  };
  static core::RecursiveMutex mutex;
  static auto *opened = new std::map<void *, Opened>;
  std::scoped_lock lock(mutex);
  std::string path = fs::absolute(library);
  uint64_t digest = llvm::xxh3_64bits(core::mapFile(path).text());
  // For a library that was not linked with this one, in a process such as Python's that loaded this one privately.
  dlopen(tilec::libraryPath().c_str(), RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  std::vector<Kernel> made, *outer = std::exchange(detail::KernelInternals::collector(), &made);
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  detail::KernelInternals::collector() = outer;
  if (!handle)
    throw Error("cannot load " + shownAs + ": " + dlerror());
  const auto &[loadedDigest, kernels] = opened->try_emplace(handle, Opened{digest, std::move(made)}).first->second;
  if (loadedDigest != digest)
    throw Error(shownAs + " has changed since this process loaded it, and cannot be loaded again; give the new one "
                          "another name, or load its .cpp file");
  if (kernels.empty())
    throw Error(shownAs + " defines no Kernel at namespace scope; move its kernels out of their functions");
  return {kernels, llvm::utohexstr(digest)};
}

} // namespace

std::vector<Kernel> Kernel::load_all(const std::string &path, const std::vector<std::string> &flags) {
  return tilec::loadKernelFile(path, flags).kernels;
}

} // namespace tile

tilec::KernelFile tilec::loadKernelFile(const std::string &path, const std::vector<std::string> &flags) {
  using namespace tile;
  auto is = [&](auto... extensions) { return (core::hasExtension(path, extensions) || ...); };
  if (is(".mlir")) {
    Kernel kernel = Kernel::load(path);
    return {{kernel}, detail::KernelInternals::describe(kernel, {}).program->identity()};
  }
  if (std::error_code error = llvm::sys::fs::access(path, llvm::sys::fs::AccessMode::Exist))
    throw Error("cannot read " + path + ": " + error.message());
  if (is(".so", ".dylib"))
    return open(path, path);
  if (!is(".cpp", ".cc", ".cxx"))
    throw Error(path + " is not a .cpp, .mlir or shared library file");

  llvm::SmallString<128> folder;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("tile", folder))
    throw Error("cannot make a folder to build " + path + " in: " + error.message() + "; set TMPDIR");
  llvm::scope_exit removal([&] {
    std::error_code ignored;
    fs::remove_all(folder.str().str(), ignored);
  });
  std::string library = folder.str().str() + "/kernels.so";
  build(path, flags, library);
  return open(library, path);
}
