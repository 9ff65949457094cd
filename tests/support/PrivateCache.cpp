// Linked into every test program, so that one that is run by hand also leaves the user's own cache alone.
#include <cstdlib>
#include <filesystem>

#include <unistd.h>

namespace {

[[maybe_unused]] const bool isSet = [] {
  std::filesystem::path folder = std::filesystem::temp_directory_path() / ("tile-tests-" + std::to_string(getpid()));
  setenv("TILE_CACHE_DIR", folder.c_str(), /*overwrite=*/1);
  setenv("TILE_CACHE_LIMIT", "0", /*overwrite=*/1);
  return true;
}();

} // namespace
