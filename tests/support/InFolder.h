// A fixture for tests of files and of tilec.
#pragma once

#include "tests/support/OnDevice.h"

#include <filesystem>
#include <fstream>

namespace tile::test {

namespace fs = std::filesystem;

/// Sets a variable of the environment for a scope.
class ScopedVariable {
public:
  ScopedVariable(const char *name, const std::string &value) : name(name) {
    if (const char *found = std::getenv(name))
      before = found;
    setenv(name, value.c_str(), /*overwrite=*/1);
  }
  ScopedVariable(const ScopedVariable &) = delete;
  ScopedVariable &operator=(const ScopedVariable &) = delete;
  ~ScopedVariable() { before ? setenv(name, before->c_str(), /*overwrite=*/1) : unsetenv(name); }

private:
  const char *name;
  std::optional<std::string> before;
};

inline testing::AssertionResult has(const std::string &text, const std::string &part) {
  if (text.find(part) == std::string::npos)
    return testing::AssertionFailure() << "'" << part << "' is not in: " << text;
  return testing::AssertionSuccess();
}

class InFolder : public testing::Test {
protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "tile tést XXXXXX";
    ASSERT_TRUE(mkdtemp(pattern.data()));
    folder = pattern;
  }
  void TearDown() override {
    set_diagnostic_handler({});
    fs::remove_all(folder);
  }

  std::string write(const fs::path &name, const std::string &content) const {
    std::ofstream(folder / name, std::ios::binary) << content;
    return folder / name;
  }
  std::string read(const fs::path &name) const {
    std::ifstream stream(folder / name, std::ios::binary);
    return {std::istreambuf_iterator(stream), {}};
  }
  static Array array(DType type, const Sizes &shape, const Values &values, const char *device = "ref") {
    Array result(Device(device), type, shape);
    result.copy_from(values);
    return result;
  }

  /// Runs a shell command in the folder, with tilec on the path and its output in the file `log`. Gives its status.
  int shell(const std::string &command) const {
    fs::path programs = fs::absolute(testing::internal::GetArgvs()[0]).parent_path();
    std::string whole =
        "cd '" + folder.string() + "' && PATH='" + programs.string() + "':$PATH && {\n" + command + "\n} >log 2>&1";
    int status = std::system(whole.c_str()); // NOLINT(bugprone-command-processor)
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
  int tilec(const std::string &arguments) const { return shell("tilec " + arguments); }

  fs::path folder;
};

} // namespace tile::test
