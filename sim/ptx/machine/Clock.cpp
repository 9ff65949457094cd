#include "sim/ptx/machine/Clock.h"

namespace tile::sim {

const Clock *GridClock::of(uint32_t cluster) const {
  if (!entries)
    return nullptr;
  auto found = std::ranges::lower_bound(*entries, cluster, {}, &Entry::cluster);
  return found != entries->end() && found->cluster == cluster ? found->clock.get() : nullptr;
}

void GridClock::merge(const GridClock &other) {
  if (!entries) {
    entries = other.entries;
    return;
  }
  std::vector<Entry> merged;
  merged.reserve(entries->size() + other.entries->size());
  auto own = entries->begin();
  for (const Entry &entry : *other.entries) {
    for (; own != entries->end() && own->cluster < entry.cluster; ++own)
      merged.push_back(*own);
    merged.push_back(entry);
    if (own == entries->end() || own->cluster != entry.cluster)
      continue;
    if (own->clock != entry.clock && own->clock->covers(*entry.clock)) {
      merged.back() = *own;
    } else if (own->clock != entry.clock && !entry.clock->covers(*own->clock)) {
      auto both = std::make_shared<Clock>(*own->clock);
      both->join(*entry.clock);
      merged.back().clock = std::move(both);
    }
    ++own;
  }
  merged.insert(merged.end(), own, entries->end());
  // Clocks that come to share their entries are joined for nothing from then on.
  if (merged == *other.entries)
    entries = other.entries;
  else if (merged != *entries)
    entries = std::make_shared<const std::vector<Entry>>(std::move(merged));
}

bool Clock::covers(const Clock &other) const {
  for (size_t agent = 0; agent < other.entries.size(); ++agent)
    if (seen(agent) < other.entries[agent].seen || fenced(agent) < other.entries[agent].fenced)
      return false;
  return true;
}

GridClock Clock::forGrid(uint32_t ownCluster) const {
  auto own = std::make_shared<Clock>();
  own->entries = entries;
  GridClock all(ownCluster, std::move(own));
  all.join(others);
  return all;
}

void Clock::join(const GridClock &other, uint32_t ownCluster) {
  if (const Clock *own = other.of(ownCluster))
    join(*own);
  others.join(other);
}

} // namespace tile::sim
