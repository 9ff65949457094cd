#include "runtime/Placement.h"

#include "tile/error.h"

#include <algorithm>

namespace tile::runtime {
namespace {

/// Where launches start early, reusing memory costs a microsecond or two, which smaller temporaries are not worth.
constexpr int64_t kLeastBytesWorthWaiting = int64_t{16} << 20;

/// A temporary, with those that are overlaid on it.
struct Block {
  size_t firstSlot, endSlot;
  int firstLaunch, lastLaunch;
  int64_t bytes = 0, offset = 0;

  bool isLiveWith(const Block &other) const {
    return firstLaunch <= other.lastLaunch && other.firstLaunch <= lastLaunch;
  }
};

/// Appends to the frame each temporary's offset in its block.
std::vector<Block> formBlocks(const core::Artifact &artifact, std::vector<int64_t> &frame) {
  constexpr int64_t alignment = 256, limit = int64_t{1} << 56;
  std::vector<Block> blocks;
  blocks.reserve(artifact.temporaries.size());
  int64_t total = 0, nextOverlaid = 0;
  for (const auto &[size, isOverlaid, holdsCounters, firstLaunch, lastLaunch] : artifact.temporaries) {
    int64_t bytes = std::max<int64_t>(size.evaluate(frame), 1);
    // A size that wrapped would look small, and the kernel would write past it.
    if (bytes > limit - total || size.wraps(frame))
      throw Error(artifact.signature.kernel + ": for these sizes, its temporaries need more than 2^56 bytes");
    bytes = (bytes + alignment - 1) / alignment * alignment;
    total += bytes;
    if (!isOverlaid || blocks.empty()) {
      blocks.push_back({frame.size(), frame.size(), firstLaunch, lastLaunch});
      nextOverlaid = 0;
    }
    Block &block = blocks.back();
    frame.push_back(nextOverlaid);
    block.endSlot = frame.size();
    block.firstLaunch = std::min(block.firstLaunch, firstLaunch);
    block.lastLaunch = std::max(block.lastLaunch, lastLaunch);
    block.bytes = std::max(block.bytes, nextOverlaid + bytes);
    nextOverlaid += isOverlaid ? bytes : 0;
  }
  return blocks;
}

} // namespace

int64_t placeTemporaries(const core::Artifact &artifact, std::vector<int64_t> &frame) {
  std::vector<Block> blocks = formBlocks(artifact, frame);
  if (std::ranges::any_of(artifact.launches, &core::Launch::startsEarly))
    for (Block &block : blocks)
      if (block.bytes < kLeastBytesWorthWaiting) {
        block.firstLaunch = 0;
        block.lastLaunch = core::Temporary::kNoEnd;
      }
  // The largest go first, each into the lowest gap that is free for its whole life. Those with no end go on top.
  std::ranges::sort(blocks, {}, [](const Block &block) {
    return std::pair(block.lastLaunch == core::Temporary::kNoEnd ? 0 : -block.bytes, block.firstSlot);
  });
  int64_t total = 0;
  for (auto block = blocks.begin(); block != blocks.end(); ++block) {
    // Those before it are kept in the order of their offsets.
    for (auto placed = blocks.begin(); placed != block; ++placed)
      if (placed->isLiveWith(*block) && placed->offset < block->offset + block->bytes)
        block->offset = std::max(block->offset, placed->offset + placed->bytes);
    total = std::max(total, block->offset + block->bytes);
    for (size_t slot = block->firstSlot; slot < block->endSlot; ++slot)
      frame[slot] += block->offset;
    std::rotate(std::ranges::upper_bound(blocks.begin(), block, block->offset, {}, &Block::offset), block, block + 1);
  }
  return total;
}

bool reusesMemory(std::span<const core::Temporary> temporaries, std::span<const int64_t> frame, int launch) {
  std::span<const int64_t> starts = frame.last(temporaries.size());
  auto endOf = [&](size_t number) { return starts[number] + temporaries[number].bytes.evaluate(frame); };
  for (size_t fresh = 0; fresh < temporaries.size(); ++fresh)
    for (size_t old = 0; temporaries[fresh].firstLaunch == launch && old < temporaries.size(); ++old)
      if (temporaries[old].lastLaunch < launch && starts[old] < endOf(fresh) && starts[fresh] < endOf(old))
        return true;
  return false;
}

} // namespace tile::runtime
