#include "tests/random/Choices.h"

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <numeric>
#include <sstream>

namespace tile::random {
namespace {

constexpr int kKeyDigits = 6;

template <typename T> bool parseAll(std::string_view text, T &value, int base) {
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size();
}

} // namespace

std::string Case::str() const {
  std::ostringstream text;
  text << seed << (kept ? ":" : "") << std::hex << std::setfill('0');
  for (Key key : kept.value_or(std::set<Key>()))
    text << std::setw(kKeyDigits) << key;
  return text.str();
}

std::optional<Case> Case::parse(const std::string &text) {
  Case result;
  size_t colon = text.find(':');
  if (!parseAll(text.substr(0, colon), result.seed, 10))
    return std::nullopt;
  if (colon == std::string::npos)
    return result;
  result.kept.emplace();
  for (size_t at = colon + 1; at < text.size(); at += kKeyDigits) {
    Key key = 0;
    if (at + kKeyDigits > text.size() || !parseAll(text.substr(at, kKeyDigits), key, 16))
      return std::nullopt;
    result.kept->insert(key);
  }
  return result;
}

uint64_t mix(uint64_t first, uint64_t second) {
  uint64_t bits = first + (second + 1) * 0x9E3779B97F4A7C15; // SplitMix64
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

Choices Choices::fork() {
  Choices child = *this;
  child.path = mix(path, 2 * ++forks + 1);
  child.draws = child.forks = 0;
  return child;
}

int64_t Choices::decide(int64_t answer) {
  auto key = static_cast<Key>(last >> (64 - 4 * kKeyDigits));
  if (answer == 0 || (which->kept && !which->kept->contains(key)))
    return 0;
  used->push_back(key);
  return answer;
}

int64_t Choices::below(int64_t count) { return decide(static_cast<int64_t>(draw() % std::max<int64_t>(count, 1))); }

size_t Choices::weighted(const std::vector<int> &weights) {
  auto left = static_cast<int64_t>(draw() % std::reduce(weights.begin(), weights.end()));
  int64_t position = 0;
  while ((left -= weights[position]) >= 0)
    ++position;
  return decide(position);
}

size_t Choices::among(const std::vector<uint64_t> &ids) {
  uint64_t salt = draw();
  return std::ranges::max_element(ids, {}, [&](uint64_t id) { return mix(salt, id); }) - ids.begin();
}

} // namespace tile::random
