#include "sim/ascend/run/Timeline.h"

#include "sim/ascend/run/Memory.h"

#include <fmt/core.h>

#include <ostream>
#include <set>
#include <utility>

namespace tile::sim::ascend {

void Timeline::write(std::ostream &stream) const {
  // A cycle is written as a nanosecond, which keeps the times exact.
  auto microseconds = [](int64_t cycles) { return fmt::format("{}.{:03}", cycles / 1000, cycles % 1000); };
  std::set<int> cores, lanes;
  const char *separator = "\n";
  stream << R"({"displayTimeUnit":"ns","traceEvents":[)";
  for (const Span &span : spans) {
    int core = span.lane / kLanesPerCore, process = 1 + span.block * kCoresPerBlock + core;
    int thread = 1000 + span.block * kLanes + span.lane;
    auto event = [&](char phase, std::string_view name, const std::string &rest) {
      stream << std::exchange(separator, ",\n")
             << fmt::format(R"({{"ph":"{}","name":"{}","pid":{},"tid":{},{}}})", phase, name, process, thread, rest);
    };
    auto named = [](std::string_view name) { return fmt::format(R"("args":{{"name":"{}"}})", name); };
    if (cores.insert(process).second)
      event('M', "process_name", named(nameOfCore(span.block, core)));
    if (lanes.insert(thread).second)
      event('M', "thread_name", named(nameOf(static_cast<pipe_t>(span.lane % kLanesPerCore))));
    event('X', span.name,
          fmt::format(R"("ts":{},"dur":{},"args":{{"line":{}}})", microseconds(span.start), microseconds(span.cycles),
                      span.line));
  }
  stream << "\n]}\n";
}

} // namespace tile::sim::ascend
