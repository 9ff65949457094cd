#include "core/Overwrites.h"

#include "core/Fork.h"
#include "tile/error.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>

namespace tile::core {
namespace fs = std::filesystem;

namespace {

struct Reads {
  Mutex mutex;
  std::set<std::string> paths;
};
std::atomic<Reads *> reads = nullptr;

/// Where a file is or will be. A link may lead to one that another output is about to make.
fs::path placeOf(fs::path path) {
  constexpr int mostLinks = 40;
  std::error_code error;
  for (int links = 0; links < mostLinks && fs::is_symlink(path, error); ++links)
    path = path.parent_path() / fs::read_symlink(path, error);
  fs::path place = fs::weakly_canonical(fs::absolute(path), error);
  return error ? path : place;
}

bool areOneFile(const std::string &first, const std::string &second) {
  std::error_code absent;
  return fs::equivalent(first, second, absent) || placeOf(first) == placeOf(second);
}

} // namespace

void startNotingReads() {
  static auto *instance = new Reads;
  reads = instance;
}

void noteRead(const std::string &path) {
  if (Reads *noted = reads) {
    std::scoped_lock lock(noted->mutex);
    noted->paths.insert(path);
  }
}

void refuseOverwrites(const std::vector<std::string> &outputs) {
  startNotingReads();
  Reads &noted = *reads;
  std::scoped_lock lock(noted.mutex);
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    if (std::error_code absent; output->empty() || fs::is_other(*output, absent))
      continue;
    for (const std::string &input : noted.paths)
      if (areOneFile(input, *output))
        throw Error(fmt::format("{}{} is read by this command, and would be lost; write to another file", *output,
                                input == *output ? "" : fmt::format(", which is {},", input)));
    for (auto earlier = outputs.begin(); earlier != output; ++earlier)
      if (!earlier->empty() && areOneFile(*earlier, *output))
        throw Error(
            fmt::format("the outputs {} and {} are one file, so one of them would be lost; write each to its own",
                        *earlier, *output));
  }
}

} // namespace tile::core
