#include "codegen/metal/Interface.h"

#include "llvm/Support/FormatVariadic.h"

#include <fmt/core.h>

namespace tilec::metal {

namespace {

std::string identifierOf(StringRef name) {
  std::string identifier;
  for (char letter : name.take_front(64))
    identifier += llvm::isAlnum(letter) ? letter : '_';
  return identifier;
}

} // namespace

Interface::Interface(const tile::core::Artifact &artifact)
    : kernel(identifierOf(artifact.signature.kernel)), firstTemporary(artifact.firstTemporarySlot()) {
  std::set<std::string> taken;
  auto distinct = [&](StringRef name) {
    std::string identifier = identifierOf(name);
    while (!taken.insert(identifier).second)
      identifier += fmt::format("_{}", fields.size());
    return identifier;
  };
  for (const std::string &size : artifact.signature.sizes)
    fields.push_back("size_" + distinct(size));
  for (const tile::core::Parameter &parameter : artifact.signature.parameters) {
    std::string name = distinct(parameter.name);
    if (parameter.role == tile::core::Role::Scalar) {
      fields.push_back("scalar_" + name);
      continue;
    }
    buffers[static_cast<int>(fields.size())] = {"data_" + name, parameter.role != tile::core::Role::Input};
    fields.push_back("offset_" + name);
    for (int axis = 0; axis < parameter.storedRank(); ++axis)
      fields.push_back(fmt::format("stride{0}_{1}", axis, name));
  }
  buffers[firstTemporary] = {"workspace", true};
  for (size_t number = 0; number < artifact.temporaries.size(); ++number)
    fields.push_back(fmt::format("temporary{0}", number));
}

std::string Interface::entryName(size_t launch) const { return fmt::format("tile_{0}_{1}", kernel, launch); }

std::optional<int> Interface::bufferOf(int slot) const {
  slot = std::min(slot, firstTemporary);
  return buffers.contains(slot) ? std::optional(slot) : std::nullopt;
}

std::string Interface::frameStruct() const {
  std::string text =
      "// An offset counts bytes from the start of a buffer. A stride counts elements.\nstruct Frame {\n";
  for (const std::string &field : fields)
    text += fmt::format("  long {};\n", field);
  return text + (fields.empty() ? "  long unused;\n};\n" : "};\n");
}

std::string Interface::heading(const tile::core::Launch &launch) const {
  std::string text =
      fmt::format("[[max_total_threads_per_threadgroup({0})]]\nkernel void {1}(\n", launch.threads, launch.entry);
  text += "    constant Frame &frame [[buffer(0)]],\n";
  for (auto [index, slot] : llvm::enumerate(launch.buffers))
    text += fmt::format("    device {0}uchar *{1} [[buffer({2})]],\n", buffers.at(slot).isWritten ? "" : "const ",
                        bufferName(slot), index + 1);
  text += fmt::format("    uint {0} [[threadgroup_position_in_grid]],\n", kThreadgroupName);
  text += fmt::format("    uint {0} [[thread_index_in_threadgroup]]) {{\n", kThreadName);
  if (launch.sharedBytes > 0)
    text += fmt::format("  threadgroup uint4 storage[{0}];\n  threadgroup uchar *{1} = (threadgroup uchar *)storage;\n",
                        llvm::divideCeil(launch.sharedBytes, 16), kOnChipName);
  return text;
}

} // namespace tilec::metal
