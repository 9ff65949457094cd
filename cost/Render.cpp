// An estimate as a table and as a plot.
#include "cost/Rates.h"
#include "tile/estimate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tile {
namespace {

/// Such as "1.5 G".
std::string withPrefix(double number) {
  size_t power = 0;
  for (; number >= 1000 && power < 5; ++power)
    number /= 1000;
  return fmt::format("{:.4g} {}", number, std::array{"", "k", "M", "G", "T", "P"}[power]);
}

std::string xmlText(const std::string &name) {
  std::string text;
  for (char letter : name)
    text += letter == '&'                  ? "&amp;"
            : letter == '<'                ? "&lt;"
            : letter == '>'                ? "&gt;"
            : letter < ' ' || letter > '~' ? "?"
                                           : std::string(1, letter);
  return text;
}

/// Decades, laid along a side of the plot.
struct LogAxis {
  LogAxis(double least, double greatest, double from, double to)
      : first(static_cast<int>(std::floor(std::log10(least)))), last(static_cast<int>(std::ceil(std::log10(greatest)))),
        from(from), to(to) {}
  double operator()(double value) const { return from + (to - from) * (std::log10(value) - first) / (last - first); }

  int first, last;
  double from, to;
};

} // namespace

std::string Estimate::table() const {
  std::string text = fmt::format("{} on {}: {:.1f} us ({}){}\n", op, profile, time_us, source,
                                 bound.empty() ? "" : ", bound by " + bound);
  auto row = [&](std::string_view heading, const std::string &name, const std::string &value) {
    text += fmt::format("  {:<12}{:<16}{}\n", heading, name, value);
  };
  if (!schedule.empty())
    row("schedule", schedule, "");
  for (const auto &[name, count] : operations)
    row("operations", name, withPrefix(count) + "op");
  for (const auto &[name, count] : bytes)
    row("bytes", name, withPrefix(count) + "B");
  for (const auto &[name, time] : limits_us)
    row("time alone", name, fmt::format("{:.1f} us", time));
  for (const std::string &note : notes)
    text += fmt::format("  note: {}\n", note);
  return text;
}

std::string roofline_svg(const std::vector<Estimate> &estimates, const Profile &profile) {
  cost::Rates rates(profile);
  struct Dot {
    std::string name;
    double intensity, rate;
  };
  std::vector<Dot> dots;
  std::map<std::string, double> roofs{{"vector", rates.vector * 1e6}};
  for (const Estimate &each : estimates) {
    double operations = 0, bytes = each.bytes.contains("memory") ? each.bytes.at("memory") : 0;
    for (const auto &[name, count] : each.operations)
      operations += count;
    for (size_t type = 0; type < cost::kMatrixTypes; ++type)
      if (std::string name = "matrix." + cost::matrixTypeName(type); each.operations.contains(name))
        roofs[name] = rates.matrix[type] * 1e6;
    if (operations > 0 && bytes > 0 && each.time_us > 0)
      dots.push_back({each.op, operations / bytes, operations / each.time_us * 1e6});
  }
  double bandwidth = rates.memory * 1e6, top = 0, left = 0.1, bottom = std::min(bandwidth * left, roofs["vector"]);
  for (const auto &[name, rate] : roofs)
    top = std::max(top, rate);
  double right = 4 * std::max(top / bandwidth, 1.0);
  for (const Dot &dot : dots) {
    left = std::min(left, dot.intensity);
    right = std::max(right, 2 * dot.intensity);
    bottom = std::min(bottom, dot.rate);
    top = std::max(top, dot.rate);
  }
  LogAxis x(left, right, 90, 690), y(bottom, 1.5 * top, 390, 40);

  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 450" font-family="sans-serif" font-size="12">
<rect width="720" height="450" fill="white"/>
)";
  auto line = [&](double x1, double y1, double x2, double y2, const char *colour) {
    svg += fmt::format("<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" stroke=\"{}\"/>\n", x1, y1, x2, y2, colour);
  };
  auto label = [&](double atX, double atY, const char *anchor, const std::string &text) {
    svg +=
        fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", atX, atY, anchor, xmlText(text));
  };
  for (int decade = x.first; decade <= x.last; ++decade) {
    double value = std::pow(10.0, decade);
    line(x(value), y.from, x(value), y.to, "#ddd");
    label(x(value), y.from + 16, "middle", withPrefix(value));
  }
  for (int decade = y.first; decade <= y.last; ++decade) {
    double value = std::pow(10.0, decade);
    line(x.from, y(value), x.to, y(value), "#ddd");
    label(x.from - 6, y(value) + 4, "end", withPrefix(value) + "op/s");
  }
  double start = std::max(std::pow(10.0, x.first), std::pow(10.0, y.first) / bandwidth);
  for (const auto &[name, rate] : roofs) {
    double knee = std::max(rate / bandwidth, start);
    line(x(start), y(std::min(start * bandwidth, rate)), x(knee), y(rate), "#333");
    line(x(knee), y(rate), x.to, y(rate), "#333");
    label(x.to - 4, y(rate) - 5, "end", name);
  }
  for (const Dot &dot : dots) {
    svg += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"4\" fill=\"#c33\"/>\n", x(dot.intensity), y(dot.rate));
    label(x(dot.intensity), y(dot.rate) + 17, "middle", dot.name);
  }
  label(390, 24, "middle", "Roofline of " + profile.name);
  label(390, 432, "middle", "operations for each byte of main memory");
  return svg + "</svg>\n";
}

} // namespace tile
