// An entry is a file that is named by the digest of its inputs. It holds kMagic, the format, the digest of the rest,
// and then its own name, the advice and the artifact. Entries are renamed into place, so processes need no lock.
#include "jit/CodeCache.h"

#include "core/Diagnostics.h"
#include "core/Files.h"
#include "core/Fork.h"
#include "core/Numbers.h"
#include "core/Serialize.h"
#include "io/CacheFolder.h"
#include "jit/ThisLibrary.h"
#include "tile/cache.h"

#include "llvm/Support/FormatVariadic.h"

#include <fmt/core.h>

#include <atomic>
#include <filesystem>
#include <ostream>

#include <sys/stat.h>
#include <unistd.h>

namespace tilec {
namespace {

namespace fs = std::filesystem;
using tile::Error;

constexpr std::string_view kMagic = "tilecode", kSuffix = ".code";

std::atomic<uint64_t> hits = 0, compilations = 0;

uint64_t limitBytes() {
  const char *setting = std::getenv("TILE_CACHE_LIMIT");
  std::optional<uint32_t> mebibytes = setting && *setting ? tile::core::parseNumber<uint32_t>(setting) : 1024;
  if (!mebibytes)
    throw Error(fmt::format("TILE_CACHE_LIMIT is '{}', but must be a whole number of MiB", setting));
  return uint64_t{*mebibytes} << 20;
}

fs::path codeFolder() { return fs::path(cacheFolder()) / "code"; }

/// Entries are machine code that this process will run, so nobody else may be able to plant one.
void requirePrivate(const fs::path &path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0 && (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH))))
    throw Error("other users can write to " + path.string());
}

void warn(const std::string &text) {
  tile::core::report({tile::Diagnostic::Severity::warning, "tile: warning: " + text});
}

void warnOnce(const std::string &reason) {
  static tile::core::Mutex mutex;
  static auto *folders = new std::set<std::string>;
  std::unique_lock lock(mutex);
  bool isNew = folders->insert(cacheFolder()).second;
  lock.unlock();
  if (isNew)
    warn(fmt::format("compiled code is not being kept: {}; set TILE_CACHE_DIR to another folder", reason));
}

std::string encode(const std::string &name, const CompiledCode &code) {
  tile::core::ByteWriter body, entry;
  body.text(name);
  body.number(std::ssize(code.advice));
  for (const tile::Diagnostic &diagnostic : code.advice) {
    body.number(static_cast<int64_t>(diagnostic.severity));
    body.text(diagnostic.text);
  }
  body.artifact(code.artifact);
  body.text(code.countPlan);
  entry.bytes = kMagic;
  entry.number(tile::core::kArtifactFormat);
  entry.text(digestOf(body.bytes));
  entry.text(body.bytes);
  return entry.bytes;
}

CompiledCode decode(const std::string &name, std::string_view bytes) {
  if (!bytes.starts_with(kMagic))
    throw Error("it is not an entry of Tile's");
  tile::core::ByteReader entry(bytes.substr(kMagic.size()));
  if (int64_t format = entry.number(); format != tile::core::kArtifactFormat)
    throw Error(fmt::format("it has format {0}, and this Tile reads format {1}", format, tile::core::kArtifactFormat));
  std::string_view digest = entry.text(), rest = entry.text();
  tile::core::ByteReader body(rest);
  if (digestOf(rest) != digest || body.text() != name)
    throw Error("its checksum is wrong");
  CompiledCode code;
  for (size_t left = body.count(); left > 0; --left)
    code.advice.push_back({static_cast<tile::Diagnostic::Severity>(body.number()), std::string(body.text())});
  code.artifact = body.artifact();
  code.countPlan = body.text();
  return code;
}

std::optional<CompiledCode> load(const fs::path &path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored))
    return std::nullopt;
  try {
    requirePrivate(path);
    // A copy, so that the bytes that were checked are the bytes that are used.
    CompiledCode code = decode(path.stem(), tile::core::readBytes(path, int64_t{1} << 30));
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return code;
  } catch (const Error &error) {
    // Another process may just have evicted it.
    if (fs::exists(path, ignored))
      warn(fmt::format("{} is compiled again, since {}", path.string(), error.what()));
    return std::nullopt;
  }
}

struct File {
  fs::file_time_type used;
  uint64_t bytes;
  fs::path path;
};

/// Other processes add and remove files meanwhile.
std::vector<File> filesIn(const fs::path &folder, std::string_view suffix) {
  std::vector<File> files;
  std::error_code error, gone;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error))
    if (at->path().extension() == suffix)
      if (uint64_t bytes = at->file_size(gone); !gone)
        files.push_back({at->last_write_time(gone), bytes, at->path()});
  return files;
}

/// Removes the entries that were used longest ago, and what killed writers left.
void evict(const fs::path &folder, uint64_t room) {
  std::error_code ignored;
  for (const File &draft : filesIn(folder, tile::core::kDraftSuffix))
    if (fs::file_time_type::clock::now() - draft.used > std::chrono::hours(1))
      fs::remove(draft.path, ignored);
  std::vector<File> entries = filesIn(folder, kSuffix);
  std::ranges::sort(entries, std::greater(), &File::used);
  uint64_t total = 0;
  for (const File &entry : entries) {
    total += entry.bytes;
    if (total > room)
      fs::remove(entry.path, ignored);
  }
}

/// Listing a full cache takes as long as a compilation, so each listing frees a part that later entries use up.
void keepWithin(const fs::path &folder, uint64_t limit, uint64_t added) {
  static tile::core::Mutex mutex;
  static auto *spareIn = new std::map<std::pair<fs::path, uint64_t>, uint64_t>;
  std::scoped_lock lock(mutex);
  uint64_t &spare = (*spareIn)[{folder, limit}];
  if (added <= spare) {
    spare -= added;
    return;
  }
  spare = limit / 64;
  evict(folder, limit - spare);
}

void store(const fs::path &path, const CompiledCode &code, uint64_t limit) {
  std::error_code error;
  fs::path folder = path.parent_path();
  fs::create_directories(folder.parent_path(), error);
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    throw Error(fmt::format("cannot make {}: {}", folder.string(), error ? error.message() : std::strerror(errno)));
  std::string bytes = encode(path.stem(), code);
  tile::core::replaceFile(path, [&](std::ostream &stream) { stream << bytes; }, tile::core::Readers::OwnerOnly);
  keepWithin(folder, limit, bytes.size());
}

/// Whether the work had no fault.
bool attempt(llvm::function_ref<void()> work) {
  try {
    work();
    return true;
  } catch (const Error &error) {
    warnOnce(error.what());
    return false;
  }
}

} // namespace

CompiledCode cachedOrCompiled(std::string_view inputs, const std::function<CompiledCode()> &compile) {
  uint64_t limit = limitBytes();
  fs::path path;
  bool isUsable = limit > 0 && attempt([&] {
                    if (cacheFolder().empty() || buildIdentity().empty())
                      throw Error(cacheFolder().empty() ? "there is no home folder" : "libtile has no build ID");
                    requirePrivate(codeFolder());
                    path = codeFolder() / digestOf(buildIdentity() + std::string(inputs)).append(kSuffix);
                  });
  if (std::optional<CompiledCode> known = isUsable ? load(path) : std::nullopt) {
    ++hits;
    return std::move(*known);
  }
  CompiledCode code = compile();
  ++compilations;
  if (isUsable)
    attempt([&] { store(path, code, limit); });
  return code;
}

} // namespace tilec

tile::CacheStatus tile::cache_status() {
  CacheStatus status{.folder = tilec::cacheFolder(),
                     .limit_bytes = tilec::limitBytes(),
                     .hits = tilec::hits,
                     .compilations = tilec::compilations};
  if (status.folder.empty())
    return status;
  for (const tilec::File &entry : tilec::filesIn(tilec::codeFolder(), tilec::kSuffix)) {
    ++status.entries;
    status.bytes += entry.bytes;
  }
  status.tuning_records = tilec::filesIn(status.folder + "/tuning", ".json").size();
  return status;
}

void tile::clear_cache() {
  if (tilec::cacheFolder().empty())
    return;
  for (std::string_view suffix : {tilec::kSuffix, core::kDraftSuffix})
    for (const tilec::File &file : tilec::filesIn(tilec::codeFolder(), suffix))
      if (std::error_code error; !std::filesystem::remove(file.path, error) && error)
        throw Error(fmt::format("cannot remove {}: {}", file.path.string(), error.message()));
}
