#pragma once

#include "python/native/Torch.h"
#include "tile/kernel.h"

namespace tile::python {

/// The arguments of one call from Python. It keeps their memory alive.
class Call {
public:
  enum class Purpose : uint8_t { Launch, Describe };
  /// Leaves out what is None. Without a `stream`, that is PyTorch's current one or else the default.
  Call(const Kernel &kernel, const nb::dict &arguments, Purpose purpose, std::optional<void *> stream = std::nullopt);

  struct Given {
    nb::object nameObject, object;
    std::string_view name;
    std::variant<int64_t, double, std::string, View> value;

    const View *view() const { return std::get_if<View>(&value); }
  };
  std::vector<Given> given;

  void *stream = nullptr;
  /// A PyTorch tensor on the GPU, if the launch goes on its current stream. Otherwise null.
  nb::handle streamOwner;

  /// Adds an output that was made for it.
  void add(const nb::object &name, nb::object tensor);
  /// The same for a PyTorch tensor that is laid out like another, which saves reading it.
  void addLike(const nb::object &name, nb::object tensor, const View &model);

  const View *firstView() const;
  Arguments arguments() const;
  /// Appends all that decides how the call is compiled, but for its numbers.
  void appendKey(std::string &key) const;

  [[noreturn]] void fail(std::string_view name, const std::string &problem) const;

private:
  /// False if it is a DLPack producer, and those are not wanted yet.
  bool read(Given &argument, bool readsProducers) const;
  std::optional<View> viewOf(nb::handle value, bool readsProducers) const;

  std::optional<torch::WithoutOverrides> plainly;
  const Kernel &kernel;
  Purpose purpose;
};

} // namespace tile::python
