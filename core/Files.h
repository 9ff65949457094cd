// Failures are thrown as tile::Error, and name the file.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>

namespace tile::core {

/// In any case of letters. `extension` is in lower case, with its dot.
bool hasExtension(std::string_view path, std::string_view extension);

enum class Readers : uint8_t { AsBefore, OwnerOnly };

/// Replaces a file with what `write` gives, or leaves it as it was. No reader ever sees a part of it. A writer that is
/// killed leaves a file whose name ends in kDraftSuffix.
void replaceFile(const std::string &path, const std::function<void(std::ostream &)> &write,
                 Readers readers = Readers::AsBefore);
constexpr std::string_view kDraftSuffix = ".tmp";

/// A file's bytes, which last as long as `owner`. Writing to them changes nothing else.
struct FileBytes {
  std::shared_ptr<void> owner;
  std::span<char> bytes;
  std::shared_ptr<const int> descriptor; ///< Null unless they are mapped.

  std::string_view text() const { return {bytes.data(), bytes.size()}; }
  /// A mapping of its own for a part of a whole file; empty if there can be none.
  FileBytes mapAgain(size_t offset, size_t size) const;
};
/// Maps a file, or reads one that cannot be mapped, such as a pipe.
FileBytes mapFile(const std::string &path);

std::string readBytes(const std::string &path, int64_t mostBytes);
/// A text file as any editor may have saved it: without its byte-order mark, and with plain line ends.
std::string readText(const std::string &path, int64_t mostBytes = int64_t{1} << 25);

} // namespace tile::core
