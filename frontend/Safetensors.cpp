#include "tile/safetensors.h"

#include "core/Convert.h"
#include "core/Files.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <ostream>

namespace tile {
namespace {

namespace json = llvm::json;

/// In the order of DType.
constexpr std::array<llvm::StringLiteral, 13> kTags{"F32", "F16", "BF16", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F4",
                                                    "",    "I8",  "U8",   "I32",     "I64",     "BOOL"};
constexpr size_t kLengthBytes = 8;

/// The JSON parser recurses, and a header has no use for depth.
bool isShallow(llvm::StringRef text) {
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth < 32; ++i) {
    if (inString && text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      inString = !inString;
    else if (!inString)
      depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
  }
  return depth < 32;
}

Array readTensor(const std::string &subject, const json::Value &entry, llvm::StringRef data, Device device) {
  std::string tag;
  std::vector<int64_t> shape, range;
  json::Path::Root root;
  json::ObjectMapper fields(entry, root);
  if (!fields || !fields.map("dtype", tag) || !fields.map("shape", shape) || !fields.map("data_offsets", range) ||
      range.size() != 2)
    throw Error(subject + " needs a dtype, a shape and two data_offsets");
  const auto *found = llvm::find(kTags, tag);
  if (tag.empty() || found == kTags.end())
    throw Error(subject + " has type " + tag + ", which Tile does not have");
  auto type = static_cast<DType>(found - kTags.begin());

  int64_t elements = 1;
  for (int64_t size : shape)
    if (size < 0 || llvm::MulOverflow(elements, size, elements) || elements > int64_t{1} << 56)
      throw Error(subject + " has a size that is negative or too large");
  if (range[0] < 0 || range[1] < range[0] || range[1] - range[0] != core::bytesOf(elements, type))
    throw Error(subject + " takes " + std::to_string(core::bytesOf(elements, type)) +
                " bytes, but its data_offsets are " + std::to_string(range[0]) + " and " + std::to_string(range[1]));
  if (range[1] > std::ssize(data))
    throw Error(subject + " ends at byte " + std::to_string(range[1]) + " of " + std::to_string(data.size()) +
                "; the file is truncated");
  Array array(device, type, shape);
  array.copy_from_bytes(std::as_bytes(std::span(data.data() + range[0], data.data() + range[1])));
  return array;
}

} // namespace

Arguments load_safetensors(const std::string &path, Device device) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    throw Error("cannot read " + path + ": " + file.getError().message());
  llvm::StringRef bytes = (*file)->getBuffer();
  if (bytes.size() < kLengthBytes || llvm::support::endian::read64le(bytes.data()) > bytes.size() - kLengthBytes)
    throw Error(path + " ends inside its header; it is truncated, or is not a safetensors file");
  llvm::StringRef text = bytes.substr(kLengthBytes, llvm::support::endian::read64le(bytes.data()));
  llvm::Expected<json::Value> header = json::parse(isShallow(text) ? text : "null");
  if (!header)
    throw Error(path + " has a header that is not JSON: " + llvm::toString(header.takeError()));
  if (!header->getAsObject())
    throw Error(path + " has a header that is not a table of tensors");

  Arguments tensors;
  for (const auto *entry : json::sortedElements(*header->getAsObject()))
    if (std::string name = entry->first.str(); name != "__metadata__")
      tensors.emplace_back(name, readTensor(path + ": tensor '" + name + "'", entry->second,
                                            bytes.substr(kLengthBytes + text.size()), device));
  return tensors;
}

void save_safetensors(const std::string &path, const Arguments &tensors) {
  json::Object header;
  int64_t end = 0;
  for (const auto &[name, value] : tensors) {
    const auto *array = std::get_if<Array>(&value);
    std::string subject = "cannot save '" + name + "' in " + path;
    if (!array || array->dtype() == i4)
      throw Error(subject + ": safetensors holds only arrays, and none of i4; pack_4bit gives bytes");
    if (!json::isUTF8(name) || header.get(name) || name == "__metadata__")
      throw Error(subject + ": each name must be UTF-8, and be used once");
    int64_t begin = std::exchange(end, end + array->size_bytes());
    header[name] = json::Object{{"dtype", kTags[static_cast<size_t>(array->dtype())]},
                                {"shape", json::Array(array->shape())},
                                {"data_offsets", json::Array{begin, end}}};
  }
  std::string text = llvm::formatv("{0}", json::Value(std::move(header)));
  text.resize(llvm::alignTo(text.size(), kLengthBytes), ' ');
  std::array<char, kLengthBytes> length;
  llvm::support::endian::write64le(length.data(), text.size());
  core::replaceFile(path, [&](std::ostream &stream) {
    stream.write(length.data(), length.size()) << text;
    for (const Argument &tensor : tensors) {
      std::vector<std::byte> bytes = std::get<Array>(tensor.value).to_bytes();
      stream.write(reinterpret_cast<const char *>(bytes.data()), std::ssize(bytes));
    }
  });
}

} // namespace tile
