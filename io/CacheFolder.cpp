#include "io/CacheFolder.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SHA256.h"

namespace tilec {

std::string cacheFolder() {
  if (const char *chosen = std::getenv("TILE_CACHE_DIR"); chosen && *chosen)
    return chosen;
  llvm::SmallString<128> path;
  return llvm::sys::path::cache_directory(path) ? std::string(path) + "/tile" : "";
}

std::string digestOf(std::string_view bytes) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(llvm::StringRef(bytes))), /*LowerCase=*/true)
      .substr(0, 32);
}

} // namespace tilec
