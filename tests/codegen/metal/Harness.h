#pragma once

#include "sim/metal/run/Dispatch.h"
#include "tile/error.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

namespace tile::test {

/// The text with the first of some words replaced. They must be in it.
inline std::string damaged(std::string text, const std::string &from, const std::string &to) {
  size_t at = text.find(from);
  if (at == std::string::npos)
    throw std::logic_error("the text lacks " + from);
  return text.replace(at, from.size(), to);
}

/// The call throws a tile::Error that has each of the words.
inline testing::AssertionResult reports(const std::function<void()> &call, const std::vector<std::string> &words) {
  try {
    call();
  } catch (const Error &error) {
    for (const std::string &word : words)
      if (std::string(error.what()).find(word) == std::string::npos)
        return testing::AssertionFailure() << "'" << word << "' is not in: " << error.what();
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was reported";
}

template <typename T> std::span<std::byte> bytesOf(std::vector<T> &values) {
  return std::as_writable_bytes(std::span(values));
}

} // namespace tile::test
