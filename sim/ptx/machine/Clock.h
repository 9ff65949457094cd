#pragma once

// Races are found by happens-before, so one run finds those of every schedule that synchronises in the same way.
//
// An *agent* is anything whose accesses have an order of their own: a warp, a warp's queue of cp.async or of bulk
// stores, a warpgroup's tensor core, or an mbarrier (for the bulk copies that signal it). Each counts its own time. A
// warp's Clock holds, for every agent, the latest time that the warp knows to be over. Barriers pass clocks between
// warps, and a wait for asynchronous work raises the entry of that work's agent. Say a producer issues a TMA load in
// phase 3 of a barrier: the bytes are stamped (barrier, 3), a consumer that waits for that phase learns (barrier, 3),
// and any other reader is reported. The consumer's wgmma stamps them (tensor core, 7); wait_group teaches it that time,
// its arrival on the "empty" barrier passes it on, and only then may the producer overwrite them.
//
// A second time for each agent says how much of the past a proxy fence has covered, and travels in the same way.
//
// Agents are numbered within their cluster. What a warp knows of other clusters, which it can learn only through global
// memory, is a GridClock beside those entries.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace tile::sim {

using Agent = uint16_t;
/// Starts at 1; 0 is "never".
using Time = uint32_t;

class Clock;

/// A Clock for each of some clusters, by their numbers in the grid. Copies share their memory.
class GridClock {
public:
  GridClock() = default;
  GridClock(uint32_t cluster, std::shared_ptr<const Clock> clock)
      : entries(std::make_shared<const std::vector<Entry>>(1, Entry{cluster, std::move(clock)})) {}

  /// Null if nothing is known of it.
  const Clock *of(uint32_t cluster) const;
  void join(const GridClock &other) {
    if (other.entries && other.entries != entries)
      merge(other);
  }

private:
  struct Entry {
    uint32_t cluster;
    std::shared_ptr<const Clock> clock;
    bool operator==(const Entry &) const = default;
  };
  void merge(const GridClock &other);

  /// In the order of their clusters; null for none.
  std::shared_ptr<const std::vector<Entry>> entries;
};

class Clock {
public:
  Time seen(Agent agent) const { return agent < entries.size() ? entries[agent].seen : 0; }
  Time fenced(Agent agent) const { return agent < entries.size() ? entries[agent].fenced : 0; }

  const Clock *ofOther(uint32_t cluster) const { return others.of(cluster); }
  /// Whether it knows all that the other does of their cluster.
  bool covers(const Clock &other) const;
  /// All that it knows, in the form that another cluster can take.
  GridClock forGrid(uint32_t ownCluster) const;
  void join(const GridClock &other, uint32_t ownCluster);

  void learn(Agent agent, Time time) {
    if (agent >= entries.size())
      entries.resize(agent + 1);
    entries[agent].seen = std::max(entries[agent].seen, time);
  }

  void fence() {
    for (Entry &entry : entries)
      entry.fenced = entry.seen;
  }

  /// Keeps what either clock knows.
  void join(const Clock &other) {
    others.join(other.others);
    entries.resize(std::max(entries.size(), other.entries.size()));
    for (size_t i = 0; i < other.entries.size(); ++i)
      entries[i] = {std::max(entries[i].seen, other.entries[i].seen),
                    std::max(entries[i].fenced, other.entries[i].fenced)};
  }

  /// Keeps what both clocks know of their own cluster.
  void meet(const Clock &other) {
    others = {};
    entries.resize(std::min(entries.size(), other.entries.size()));
    for (size_t i = 0; i < entries.size(); ++i)
      entries[i] = {std::min(entries[i].seen, other.entries[i].seen),
                    std::min(entries[i].fenced, other.entries[i].fenced)};
  }

  void clear() {
    entries.clear();
    others = {};
  }

private:
  struct Entry {
    Time seen = 0, fenced = 0;
  };
  std::vector<Entry> entries;
  GridClock others;
};

} // namespace tile::sim
