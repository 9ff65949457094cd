#include "schedule/TuningRecords.h"

#include "core/Diagnostics.h"
#include "core/Files.h"
#include "core/Text.h"
#include "io/CacheFolder.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <fmt/core.h>

namespace tilec {
namespace {

constexpr int64_t kFormat = 1;

/// Empty if the user has no home.
std::string recordsFolder() { return cacheFolder().empty() ? "" : cacheFolder() + "/tuning"; }

/// Rounds up to four significant bits.
uint64_t classOf(uint64_t size) { return llvm::alignTo(size, std::max<uint64_t>(llvm::bit_floor(size) / 8, 1)); }

std::string pathOf(const std::string &folder, const TuningSubject &subject) {
  std::string key = fmt::format("{}\n{}\n{}\n{}", subject.programDigest, subject.device.target(),
                                subject.device.description(), subject.device.cores());
  for (int64_t size : subject.sizes)
    key += fmt::format("\n{}", classOf(size));
  return folder + "/" + digestOf(key) + ".json";
}

tile::core::Schedule parseRecord(llvm::StringRef text) {
  llvm::Expected<llvm::json::Value> value = llvm::json::parse(tile::core::bracketDepthOf(text) < 32 ? text : "null");
  if (!value)
    throw tile::Error("it is not JSON: " + llvm::toString(value.takeError()));
  const llvm::json::Object *record = value->getAsObject();
  std::optional<llvm::StringRef> schedule = record ? record->getString("schedule") : std::nullopt;
  if (int64_t format = record ? record->getInteger("format").value_or(0) : 0; format > kFormat)
    throw tile::Error(fmt::format("it has format {}, and this Tile reads formats up to {}", format, kFormat));
  if (!schedule || record->getInteger("format") != kFormat)
    throw tile::Error(fmt::format("it is not a record of format {}", kFormat));
  return tile::core::Schedule::parse(*schedule);
}

} // namespace

std::optional<tile::core::Schedule> findTuned(const TuningSubject &subject) {
  std::string folder = recordsFolder(), path = pathOf(folder, subject);
  if (folder.empty() || !llvm::sys::fs::exists(path))
    return std::nullopt;
  try {
    return parseRecord(tile::core::readText(path));
  } catch (const tile::Error &error) {
    tile::core::report({tile::Diagnostic::Severity::warning, path + ": warning: this tuning record is ignored, since " +
                                                                 error.what() + "; tune again to replace it"});
    return std::nullopt;
  }
}

void recordTuned(const TuningSubject &subject, const tile::core::Schedule &schedule, double microseconds) {
  std::string folder = recordsFolder();
  if (folder.empty())
    throw tile::Error("there is no folder for tuning records; set TILE_CACHE_DIR");
  if (std::error_code error = llvm::sys::fs::create_directories(folder))
    throw tile::Error("cannot make " + folder + ": " + error.message() + "; set TILE_CACHE_DIR");
  llvm::json::Object sizes;
  for (auto [name, size] : llvm::zip(subject.signature.sizes, subject.sizes))
    sizes[llvm::json::fixUTF8(name)] = size;
  llvm::json::Value record = llvm::json::Object{{"format", kFormat},
                                                {"kernel", llvm::json::fixUTF8(subject.signature.kernel)},
                                                {"device", llvm::json::fixUTF8(subject.device.description())},
                                                {"sizes", std::move(sizes)},
                                                {"schedule", schedule.str()},
                                                {"time_us", microseconds}};
  tile::core::replaceFile(pathOf(folder, subject),
                          [&](std::ostream &stream) { stream << llvm::formatv("{0:2}\n", record).str(); });
}

} // namespace tilec
