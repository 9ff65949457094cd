#include "core/Files.h"

#include "tile/error.h"

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>

#include <unistd.h>

namespace tile::core {
namespace fs = std::filesystem;

void replaceFile(const std::string &path, const std::function<void(std::ostream &)> &write) {
  auto writeTo = [&](const fs::path &place) {
    std::ofstream stream(place, std::ios::binary);
    if (stream)
      write(stream);
    if (stream)
      stream.close();
    if (!stream)
      throw Error("cannot write " + path + ": " + std::strerror(errno));
  };
  std::error_code error;
  fs::file_status status = fs::status(path, error);
  // A pipe or a terminal cannot be swapped for a new file.
  if (fs::exists(status) && !fs::is_regular_file(status))
    return writeTo(path);

  static std::atomic<int> count = 0;
  fs::path target = fs::exists(status) ? fs::canonical(path, error) : fs::path(path);
  fs::path draft = target.string() + "." + std::to_string(getpid()) + "." + std::to_string(count++) + ".tmp";
  try {
    writeTo(draft);
    if (fs::exists(status))
      fs::permissions(draft, status.permissions(), error);
    fs::rename(draft, target, error);
    if (error)
      throw Error("cannot write " + path + ": " + error.message());
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
}

} // namespace tile::core
