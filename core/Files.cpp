#include "core/Files.h"

#include "core/Overwrites.h"
#include "tile/error.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include <algorithm>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tile::core {
namespace fs = std::filesystem;

namespace {

[[noreturn]] void failToRead(const std::string &path, const std::string &reason) {
  throw Error(fmt::format("cannot read {}: {}", path, reason));
}

std::shared_ptr<const int> openToRead(const std::string &path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    failToRead(path, std::strerror(errno));
  noteRead(path);
  return {new int(descriptor), [](const int *opened) {
            close(*opened);
            delete opened;
          }};
}

std::string readAll(const std::string &path, int descriptor, int64_t mostBytes) {
  std::string bytes;
  std::array<char, 1 << 12> block;
  while (ssize_t count = read(descriptor, block.data(), block.size())) {
    if (count < 0 && errno != EINTR)
      failToRead(path, std::strerror(errno));
    if (std::ssize(bytes) + count > mostBytes)
      failToRead(path, fmt::format("it is longer than the limit of {} bytes", mostBytes));
    bytes.append(block.data(), std::max<ssize_t>(count, 0));
  }
  return bytes;
}

/// Not from the process's number, which is the same in every container that shares a folder.
std::string draftName() {
  std::random_device random;
  return fmt::format(".tile-{}-{}{}", random(), random(), kDraftSuffix);
}

} // namespace

bool hasExtension(std::string_view path, std::string_view extension) {
  auto lowered = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  return path.size() >= extension.size() &&
         std::ranges::equal(path.substr(path.size() - extension.size()), extension, {}, lowered);
}

void replaceFile(const std::string &path, const std::function<void(std::ostream &)> &write, Readers readers) {
  auto writeTo = [&](const fs::path &place) {
    std::ofstream stream(place, std::ios::binary);
    if (stream)
      write(stream);
    if (stream)
      stream.close();
    if (!stream)
      throw Error(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
  };
  std::error_code error;
  fs::file_status status = fs::status(path, error);
  // A pipe or a terminal cannot be swapped for a new file.
  if (fs::exists(status) && !fs::is_regular_file(status))
    return writeTo(path);

  fs::path target = fs::canonical(path, error);
  if (error)
    target = path;
  fs::path draft = target.parent_path() / draftName();
  try {
    writeTo(draft);
    if (readers == Readers::OwnerOnly)
      fs::permissions(draft, fs::perms::owner_read | fs::perms::owner_write, error);
    else if (fs::exists(status))
      fs::permissions(draft, status.permissions(), error);
    fs::rename(draft, target, error);
    if (error)
      throw Error(fmt::format("cannot write {}: {}", path, error.message()));
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
}

FileBytes FileBytes::mapAgain(size_t offset, size_t size) const {
  size_t lead = offset % sysconf(_SC_PAGESIZE), length = lead + size;
  void *address = descriptor ? mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, *descriptor,
                                    static_cast<off_t>(offset - lead))
                             : MAP_FAILED;
  if (address == MAP_FAILED)
    return {};
  return {{address, [length](void *mapped) { munmap(mapped, length); }}, {static_cast<char *>(address) + lead, size}};
}

FileBytes mapFile(const std::string &path) {
  constexpr int64_t mostUnmapped = int64_t{1} << 31;
  FileBytes file{.descriptor = openToRead(path)};
  if (struct stat status = {}; fstat(*file.descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    if (FileBytes whole = file.mapAgain(0, status.st_size); whole.owner)
      return {whole.owner, whole.bytes, file.descriptor};
    if (errno == ENOMEM)
      failToRead(path, fmt::format("there is no room to map its {} bytes", status.st_size));
  }
  auto copy = std::make_shared<std::string>(readAll(path, *file.descriptor, mostUnmapped));
  return {copy, *copy};
}

std::string readBytes(const std::string &path, int64_t mostBytes) {
  return readAll(path, *openToRead(path), mostBytes);
}

std::string readText(const std::string &path, int64_t mostBytes) {
  std::string bytes = readBytes(path, mostBytes), text;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    throw Error(fmt::format("cannot read {}: it is UTF-16; save it as UTF-8", path));
  for (size_t at = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < bytes.size(); ++at)
    if (bytes[at] != '\r' || bytes[at + 1] != '\n')
      text += bytes[at];
  return text;
}

} // namespace tile::core
