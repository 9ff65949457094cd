#include "core/Schedule.h"

#include "core/Text.h"
#include "tile/error.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <fmt/core.h>
#include <vector>

namespace tile::core {
namespace {

struct Field {
  std::string_view name;
  int64_t Schedule::*member;
  int64_t most;
};

constexpr std::array kFields{
    Field{"rows", &Schedule::rows, 1024},    Field{"columns", &Schedule::columns, 1024},
    Field{"depth", &Schedule::depth, 512},   Field{"stages", &Schedule::stages, 16},
    Field{"cluster", &Schedule::cluster, 8}, Field{"band", &Schedule::band, 1024},
    Field{"swap", &Schedule::swap, 1},       Field{"vector", &Schedule::vector, 16384},
    Field{"stream", &Schedule::stream, 2},   Field{"rebase", &Schedule::rebase, 1},
    Field{"split", &Schedule::split, 256},   Field{"parts", &Schedule::parts, 1024},
    Field{"warps", &Schedule::warps, 1},     Field{"ahead", &Schedule::ahead, 7},
};

void parseEntry(std::string_view entry, Schedule &schedule) {
  size_t equals = entry.find('=');
  const auto *field = std::ranges::find(kFields, entry.substr(0, equals), &Field::name);
  if (field == kFields.end() || equals == std::string_view::npos) {
    std::string names;
    std::vector<std::string> known;
    for (const Field &each : kFields)
      names += (names.empty() ? "" : ", ") + known.emplace_back(each.name);
    throw Error(fmt::format("the schedule has '{}'{}, but each entry must be NAME=NUMBER, with a name among {}", entry,
                            suggestion(entry.substr(0, equals), known), names));
  }
  int64_t &value = schedule.*field->member;
  auto [end, error] = std::from_chars(entry.begin() + equals + 1, entry.end(), value);
  if (error != std::errc() || end != entry.end() || value < 0 || value > field->most)
    throw Error(
        fmt::format("the schedule has '{}', but {} must be a number from 0 to {}", entry, field->name, field->most));
}

} // namespace

Schedule Schedule::ofStatement(size_t number) const {
  Schedule own = number == 0 || later.empty() ? *this : later[std::min(number, later.size()) - 1];
  own.later.clear();
  return own;
}

Schedule Schedule::ofStatements(std::vector<Schedule> each) {
  while (each.size() > 1 && each.back() == each.rbegin()[1])
    each.pop_back();
  if (each.empty())
    return {};
  Schedule all = each.front();
  all.later.assign(each.begin() + 1, each.end());
  return all;
}

std::string Schedule::str() const {
  std::string text;
  for (const Field &field : kFields)
    if (this->*field.member)
      text += fmt::format("{}{}={}", text.empty() ? "" : ",", field.name, this->*field.member);
  if (text.empty())
    text = "default";
  for (const Schedule &each : later)
    text += ";" + each.str();
  return text;
}

Schedule Schedule::parse(std::string_view text) {
  auto takeUpTo = [](std::string_view &rest, char separator) {
    std::string_view first = rest.substr(0, rest.find(separator));
    rest.remove_prefix(std::min(first.size() + 1, rest.size()));
    return first;
  };
  std::vector<Schedule> each;
  while (!text.empty()) {
    each.emplace_back();
    for (std::string_view entries = takeUpTo(text, ';'); !entries.empty() && entries != "default";)
      parseEntry(takeUpTo(entries, ','), each.back());
  }
  return ofStatements(each);
}

} // namespace tile::core
