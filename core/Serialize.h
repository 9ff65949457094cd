// Artifacts as bytes, for the disk cache and for objects that are compiled ahead of time.
#pragma once

#include "core/Artifact.h"

namespace tile::core {

/// Raise it with any change to what is written. CacheTest.cpp fails until then.
constexpr uint32_t kArtifactFormat = 4;

class ByteWriter {
public:
  void number(int64_t value);
  void text(std::string_view value);
  void variant(const Variant &value);
  void artifact(const Artifact &value);

  std::string bytes;
};

/// Reads what a ByteWriter wrote, in the same order. Throws tile::Error if the bytes end early. It takes their meaning
/// on trust, so whatever holds them checks that they are undamaged.
class ByteReader {
public:
  explicit ByteReader(std::string_view bytes) : rest(bytes) {}

  int64_t number();
  /// A number of things that follow, each of at least a byte.
  size_t count();
  std::string_view text();
  Artifact artifact();

private:
  std::string_view rest;
};

} // namespace tile::core
