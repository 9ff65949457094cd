#include "codegen/ascend/Interface.h"

#include "core/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <fmt/core.h>

namespace tilec::ascend {

Interface::Interface(const tile::core::Artifact &artifact, size_t launch)
    : name(fmt::format("tile_{0}_{1}", tile::core::identifierOf(artifact.signature.kernel), launch)) {
  auto add = [&](const std::string &wanted, bool isAddress = false) {
    std::string word = tile::core::identifierOf(wanted);
    while (llvm::any_of(slots, [&](const Slot &slot) { return slot.name == word; }))
      word += fmt::format("_{}", slots.size());
    slots.push_back({word, isAddress});
  };
  for (const std::string &size : artifact.signature.sizes)
    add("size_" + size);
  for (const tile::core::Parameter &parameter : artifact.signature.parameters) {
    bool isTensor = parameter.role != tile::core::Role::Scalar;
    add((isTensor ? "data_" : "scalar_") + parameter.name, isTensor);
    for (int axis = 0; axis < parameter.storedRank(); ++axis)
      add(fmt::format("stride{0}_{1}", axis, parameter.name));
  }
  for (size_t number = 0; number < artifact.temporaries.size(); ++number)
    add(fmt::format("temporary{0}", number), /*isAddress=*/true);
  add("flag_address");
}

std::string Interface::use(int slot) {
  used.insert(slot);
  return slots[slot].name;
}

std::string Interface::heading() const {
  auto declare = [&](int slot) {
    return (slots[slot].isAddress ? "\n    __gm__ uint8_t *" : "\n    int64_t ") + slots[slot].name;
  };
  return fmt::format("extern \"C\" __global__ AICORE void {}({}) {{\n", name,
                     llvm::join(llvm::map_range(used, declare), ","));
}

std::string Interface::launcher() const {
  auto pass = [&](int slot) {
    return fmt::format("{0}frame[{1}]", slots[slot].isAddress ? "(__gm__ uint8_t *)" : "", slot);
  };
  return fmt::format("extern \"C\" void launch_{0}(uint32_t blocks, void *stream, const int64_t *frame) {{\n"
                     "  TILE_LAUNCH({0}, blocks, stream)({1});\n}}\n",
                     name, llvm::join(llvm::map_range(used, pass), ", "));
}

} // namespace tilec::ascend
