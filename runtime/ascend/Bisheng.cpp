#include "runtime/ascend/Bisheng.h"

#include "core/Files.h"
#include "tile/error.h"

#include <fmt/core.h>

#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <filesystem>
#include <map>
#include <set>
#include <spawn.h>
#include <sstream>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

namespace tile::runtime::ascend {
namespace {

namespace fs = std::filesystem;

constexpr const char *kUsualCommand =
    "bisheng -xcce -std=c++17 -O2 -fPIC -shared --cce-aicore-arch={arch} -I{pto}/include -I{home}/include "
    "-mllvm -cce-aicore-stack-size=0x8000 -mllvm -cce-aicore-function-stack-size=0x8000 "
    "-mllvm -cce-aicore-record-overflow=true -mllvm -cce-aicore-addr-transform "
    "-mllvm -cce-aicore-dcci-insert-for-scalar=false {source} -o {output} -L{home}/lib64 -lruntime -lascendcl";

std::string settingOr(const char *variable, const std::string &usual) {
  const char *chosen = std::getenv(variable);
  return chosen && *chosen ? chosen : usual;
}

/// It is cut at its spaces before anything is put in, so a path may hold any character.
std::vector<std::string> wordsOf(const std::string &command, const std::map<std::string, std::string> &values) {
  std::vector<std::string> words;
  std::istringstream stream(command);
  for (std::string word; stream >> word; words.push_back(word))
    for (size_t at = word.find('{'); at != std::string::npos; at = word.find('{', at)) {
      auto found = values.find(word.substr(at, word.find('}', at) + 1 - at));
      if (found == values.end())
        throw Error(fmt::format(
            "TILE_ASCEND_COMMAND has '{}', but knows only {{source}}, {{output}}, {{arch}}, {{home}} and {{pto}}",
            word));
      word.replace(at, found->first.size(), found->second);
      at += found->second.size();
    }
  if (command.find("{source}") == std::string::npos || command.find("{output}") == std::string::npos)
    throw Error("TILE_ASCEND_COMMAND must have {source} and {output}");
  return words;
}

std::string findProgram(const std::string &name, const std::string &home) {
  std::vector<fs::path> folders{home + "/bin", home + "/tools/bisheng_compiler/bin",
                                home + "/compiler/ccec_compiler/bin"};
  std::istringstream path(settingOr("PATH", ""));
  for (std::string folder; std::getline(path, folder, ':');)
    if (!folder.empty())
      folders.emplace_back(folder);
  for (const fs::path &folder : name.find('/') == std::string::npos ? folders : std::vector<fs::path>(1))
    if (access((folder / name).c_str(), X_OK) == 0)
      return folder / name;
  throw Error(
      fmt::format("there is no program '{}' in {} or on the PATH; TILE_ASCEND_COMMAND names another", name, home));
}

/// Tells one release of a file from another.
std::string stampOf(const fs::path &file) {
  std::error_code ignored;
  return fmt::format("{} {} {}\n", fs::canonical(file, ignored).string(), fs::file_size(file, ignored),
                     static_cast<int64_t>(fs::last_write_time(file, ignored).time_since_epoch().count()));
}

void run(std::vector<std::string> words, const std::string &log) {
  std::vector<char *> arguments;
  for (std::string &word : words)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  int problem = posix_spawn(&child, arguments[0], &files, nullptr, arguments.data(), environ), status = 0;
  posix_spawn_file_actions_destroy(&files);
  while (problem == 0 && waitpid(child, &status, 0) < 0)
    problem = errno == EINTR ? 0 : errno;
  if (problem != 0)
    throw Error(fmt::format("cannot run {}: {}", words[0], std::strerror(problem)));
  if (!WIFEXITED(status) || WEXITSTATUS(status) != 0)
    throw Error(fmt::format("{}{}; TILE_ASCEND_COMMAND changes its flags:\n{}", words[0],
                            WIFEXITED(status) ? fmt::format(" exited with {}", WEXITSTATUS(status)) : " was killed",
                            core::readText(log)));
}

/// Only this user can reach it.
struct TemporaryFolder {
  TemporaryFolder() {
    if (!mkdtemp(path.data()))
      throw Error(fmt::format("cannot make {}: {}", path, std::strerror(errno)));
  }
  TemporaryFolder(const TemporaryFolder &) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  std::string path = settingOr("TMPDIR", "/tmp") + "/tile-ascend-XXXXXX";
};

} // namespace

std::string (*throughCache)(std::string_view, const std::function<std::string()> &) = nullptr;

std::shared_ptr<void> compileAndOpen(const core::Artifact &artifact, const std::string &home) {
  TemporaryFolder folder;
  std::string command = settingOr("TILE_ASCEND_COMMAND", kUsualCommand), pto = settingOr("TILE_PTO_ISA", home);
  std::string source = folder.path + "/kernel.cpp", output = folder.path + "/kernel.so";
  std::vector<std::string> words =
      wordsOf(command, {{"{source}", source},
                        {"{output}", output},
                        {"{arch}", artifact.target == "ascend-a5" ? "dav-c310" : "dav-c220"},
                        {"{home}", home},
                        {"{pto}", pto}});
  words[0] = findProgram(words[0], home);
  auto write = [](const std::string &path, const std::string &bytes) {
    core::replaceFile(path, [&](std::ostream &stream) { stream << bytes; });
  };
  auto compile = [&] {
    write(source, artifact.code);
    run(words, folder.path + "/log");
    return core::readBytes(output, int64_t{1} << 30);
  };
  std::string inputs = fmt::format("{}\n{}\n{}{}", command, home, stampOf(words[0]), artifact.code);
  std::set<std::string> headers;
  std::error_code reportedByCompiler;
  for (const auto &entry : std::filesystem::recursive_directory_iterator(pto + "/include/pto", reportedByCompiler))
    headers.insert(entry.path().string());
  for (const std::string &header : headers)
    inputs += stampOf(header);
  write(output, throughCache ? throughCache(inputs, compile) : compile());
  void *library = dlopen(output.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(fmt::format("cannot open what {} made: {}", words[0], dlerror()));
  return {library, dlclose};
}

} // namespace tile::runtime::ascend
