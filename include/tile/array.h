#pragma once

#include "tile/device.h"
#include "tile/dtype.h"

#include <concepts>
#include <cstddef>
#include <new>
#include <ranges>
#include <span>

namespace tile {

namespace runtime {
struct ArrayState;
}

/// A C++ type that an array's elements can be copied from and to.
template <typename T>
concept HostElement = std::same_as<T, float> || std::same_as<T, double> || (std::integral<T> && sizeof(T) <= 8);

/// Elements in a device's memory, with a shape and strides. A cheap handle: copies share the memory, and a `const`
/// handle still lets its elements change. Shapes, strides and offsets count elements, for the 4-bit types too.
class Array {
public:
  /// New row-major memory, with every byte zero.
  Array(Device device, DType type, std::vector<std::int64_t> shape);
  /// The caller's own memory on that device, which the caller keeps alive. Without strides it is row-major.
  static Array wrap(Device device, DType type, void *data, std::vector<std::int64_t> shape,
                    std::vector<std::int64_t> strides = {});

  /// The same memory under another shape, starting `offset` elements on. It must lie within this array's span.
  Array as_strided(std::vector<std::int64_t> shape, std::vector<std::int64_t> strides, std::int64_t offset = 0) const;

  Device device() const;
  DType dtype() const;
  int rank() const { return static_cast<int>(shape().size()); }
  const std::vector<std::int64_t> &shape() const;
  const std::vector<std::int64_t> &strides() const;
  /// The number of elements.
  std::size_t size() const;
  /// The bytes that the elements take when packed.
  std::size_t size_bytes() const;
  /// The device address of the first element.
  void *data() const;

  // Every copy is in row-major order, comes after all launches so far on the device, and is over on return.

  /// Takes one value for each element, and converts it as `cast` does.
  template <std::ranges::contiguous_range Range>
    requires HostElement<std::ranges::range_value_t<Range>>
  void copy_from(const Range &values) const {
    write(std::ranges::data(values), std::ranges::size(values), format_of<std::ranges::range_value_t<Range>>());
  }

  /// Converts each element as `cast` does.
  template <HostElement T> std::vector<T> to_vector() const {
    // std::vector<bool> has no data().
    std::vector<std::conditional_t<std::same_as<T, bool>, unsigned char, T>> values;
    try {
      values.resize(size());
    } catch (const std::bad_alloc &) {
      throw Error("the host cannot allocate " + std::to_string(size() * sizeof(T)) + " bytes");
    }
    read(values.data(), format_of<T>());
    if constexpr (std::same_as<T, bool>)
      return {values.begin(), values.end()};
    else
      return values;
  }

  /// The elements' own bits, packed: `size_bytes()` of them.
  void copy_from_bytes(std::span<const std::byte> bytes) const;
  std::vector<std::byte> to_bytes() const;

private:
  friend runtime::Internals;

  struct HostFormat {
    enum Kind { Float, Signed, Unsigned, Boolean } kind;
    int bytes;
  };
  template <typename T> static constexpr HostFormat format_of() {
    return {std::floating_point<T>    ? HostFormat::Float
            : std::same_as<T, bool>   ? HostFormat::Boolean
            : std::signed_integral<T> ? HostFormat::Signed
                                      : HostFormat::Unsigned,
            sizeof(T)};
  }

  explicit Array(std::shared_ptr<const runtime::ArrayState> state) : state_(std::move(state)) {}
  void write(const void *values, std::size_t count, HostFormat format) const;
  void read(void *values, HostFormat format) const;

  std::shared_ptr<const runtime::ArrayState> state_;
};

} // namespace tile
