#include "python/native/Staged.h"

#include "runtime/Bind.h"
#include "runtime/Registry.h"

#include <algorithm>

namespace tile::python {
namespace {

/// What every device aligns an allocation to.
constexpr intptr_t kAlignment = 256;

struct Span {
  std::byte *begin, *end;
  size_t position;
};

} // namespace

Staged::Staged(const Arguments &onHost, Device device) : originals(onHost), staged(onHost) {
  auto place = [&](size_t position, void *address) {
    const auto &array = std::get<Array>(originals[position].value);
    staged[position].value = Array::wrap(device, array.dtype(), address, array.shape(), array.strides());
  };
  std::vector<Span> spans;
  for (size_t position = 0; position < onHost.size(); ++position) {
    const auto *array = std::get_if<Array>(&onHost[position].value);
    if (!array)
      continue;
    if (array->device().name() != "cpu")
      throw Error("argument '" + onHost[position].name + "' is on " + array->device().name() + ", but the device " +
                  device.name() + " was chosen, which takes tensors on cpu");
    auto [begin, end] = runtime::byteSpanOf(*array);
    auto *first = static_cast<std::byte *>(array->data());
    if (begin == end)
      place(position, nullptr);
    else
      spans.push_back({first + begin, first + end, position});
  }

  std::ranges::sort(spans, std::less(), &Span::begin);
  for (auto span = spans.begin(); span != spans.end();) {
    auto next = span + 1;
    std::byte *begin = span->begin, *end = span->end;
    for (; next != spans.end() && next->begin < end; ++next)
      end = std::max(end, next->end);
    intptr_t lead = reinterpret_cast<intptr_t>(begin) % kAlignment;
    auto *copy = static_cast<std::byte *>(
                     allocations.emplace_back(device, u8, std::vector<int64_t>{lead + (end - begin)}).data()) +
                 lead;
    runtime::backendOf(device).copyToDevice(copy, begin, end - begin);
    for (; span != next; ++span)
      place(span->position,
            copy + (static_cast<std::byte *>(std::get<Array>(onHost[span->position].value).data()) - begin));
  }
}

void Staged::copyBack(size_t position) const {
  std::get<Array>(originals[position].value).copy_from_bytes(std::get<Array>(staged[position].value).to_bytes());
}

} // namespace tile::python
