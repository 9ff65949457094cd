#include "jit/TuningRecords.h"

#include "core/Files.h"
#include "jit/Context.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SHA256.h"

namespace tilec {
namespace {

constexpr int64_t kFormat = 1;

/// Empty if the user has no home.
std::string recordsFolder() {
  llvm::SmallString<128> path;
  if (const char *chosen = std::getenv("TILE_CACHE_DIR"); chosen && *chosen)
    path = chosen;
  else if (llvm::sys::path::cache_directory(path))
    llvm::sys::path::append(path, "tile");
  else
    return "";
  llvm::sys::path::append(path, "tuning");
  return std::string(path);
}

/// Rounds up to four significant bits.
uint64_t classOf(uint64_t size) { return llvm::alignTo(size, std::max<uint64_t>(llvm::bit_floor(size) / 8, 1)); }

std::string pathOf(const std::string &folder, const TuningSubject &subject) {
  std::string key = subject.programDigest + "\n" + subject.device.target() + "\n" + subject.device.description() +
                    "\n" + std::to_string(subject.device.cores());
  for (int64_t size : subject.sizes)
    key += "\n" + std::to_string(classOf(size));
  return folder + "/" + digestOf(key) + ".json";
}

tile::core::Schedule parseRecord(llvm::StringRef text) {
  llvm::Expected<llvm::json::Value> value = llvm::json::parse(text);
  if (!value)
    throw tile::Error("it is not JSON: " + llvm::toString(value.takeError()));
  const llvm::json::Object *record = value->getAsObject();
  std::optional<llvm::StringRef> schedule = record ? record->getString("schedule") : std::nullopt;
  if (!schedule || record->getInteger("format") != kFormat)
    throw tile::Error("it is not a record of format " + std::to_string(kFormat));
  return tile::core::Schedule::parse(*schedule);
}

} // namespace

std::string digestOf(std::string_view text) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(llvm::StringRef(text))), /*LowerCase=*/true)
      .substr(0, 32);
}

std::optional<tile::core::Schedule> findTuned(const TuningSubject &subject) {
  std::string folder = recordsFolder(), path = pathOf(folder, subject);
  auto file = llvm::MemoryBuffer::getFile(path);
  if (folder.empty() || !file)
    return std::nullopt;
  try {
    return parseRecord((*file)->getBuffer());
  } catch (const tile::Error &error) {
    report({tile::Diagnostic::Severity::warning,
            path + ": warning: this tuning record is ignored, since " + error.what() + "; tune again to replace it"});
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
