// What the kernel functions of one source take, and the names that the source gives it.
#pragma once

#include "core/Artifact.h"
#include "dialect/Dialect.h"

namespace tilec::metal {

/// Metal has 31 buffers, of which the frame takes one; and it carries 4 KiB by value.
constexpr size_t kMaxTensorBuffers = 30, kMaxFrameSlots = 4096 / sizeof(int64_t);

/// Each kernel function has these.
constexpr llvm::StringLiteral kThreadName = "thread_index", kThreadgroupName = "threadgroup_index",
                              kOnChipName = "on_chip";

/// Every name that comes from the user follows a prefix, so none is a word of MSL.
class Interface {
public:
  explicit Interface(const tile::core::Artifact &artifact);

  std::string entryName(size_t launch) const;
  /// Such as "frame.size_M".
  std::string slotName(int slot) const { return "frame." + fields[slot]; }
  /// For the slot of a tensor, the slot that stands for its buffer: the temporaries share one. Otherwise nothing.
  std::optional<int> bufferOf(int slot) const;
  std::string bufferName(int buffer) const { return buffers.at(buffer).name; }

  std::string frameStruct() const;
  /// A kernel function as far as its first statement.
  std::string heading(const tile::core::Launch &launch) const;

private:
  struct Buffer {
    std::string name;
    bool isWritten;
  };

  std::string kernel;
  int firstTemporary;
  std::vector<std::string> fields;
  std::map<int, Buffer> buffers;
};

} // namespace tilec::metal
