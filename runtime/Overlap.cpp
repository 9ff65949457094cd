// Two elements coincide when a sum of strides, each taken a bounded number of times, hits a target.
#include "runtime/Overlap.h"

#include <algorithm>

namespace tile::runtime {
namespace {

/// Contributes `step` times any count from 0 to `most`.
struct Term {
  int64_t step, most;
};

class SumSearch {
public:
  void add(int64_t step, int64_t most) {
    if (step == 0 || most == 0)
      return;
    reach += step * most;
    if (auto same = std::ranges::find(terms, step, &Term::step); same != terms.end())
      same->most += most;
    else
      terms.push_back({step, most});
  }

  bool mayReach(int64_t target) {
    std::ranges::sort(terms, std::greater(), &Term::step);
    return search(0, target, reach);
  }

private:
  /// Largest steps first: the smaller ones reach so little that few counts are left to try.
  bool search(size_t index, int64_t target, int64_t remaining) {
    if (target < 0 || target > remaining)
      return false;
    if (index == terms.size() || --budget < 0)
      return true;
    auto [step, most] = terms[index];
    remaining -= step * most;
    for (int64_t count = std::min(most, target / step); count >= 0 && target - count * step <= remaining; --count)
      if (search(index + 1, target - count * step, remaining))
        return true;
    return false;
  }

  std::vector<Term> terms;
  int64_t reach = 0, budget = 100'000;
};

/// In units of 4 bits, so that arrays of any two types compare.
struct Span {
  explicit Span(const ArrayState &array) : width(bit_width(array.type) / 4) {
    int64_t first = 2 * reinterpret_cast<intptr_t>(array.data.get());
    low = first + array.lowest * width;
    high = first + (array.highest + 1) * width - 1;
  }
  int64_t width, low, high;
};

} // namespace

bool mayOverlap(const ArrayState &lhs, const ArrayState &rhs) {
  Span left(lhs), right(rhs);
  if (lhs.size == 0 || rhs.size == 0 || left.high < right.low || right.high < left.low)
    return false;
  // Walk up from the bottom of one and down from the top of the other.
  SumSearch search;
  for (const ArrayState *array : {&lhs, &rhs}) {
    int64_t width = Span(*array).width;
    search.add(1, width - 1);
    for (size_t axis = 0; axis < array->shape.size(); ++axis)
      if (array->shape[axis] > 1)
        search.add(std::abs(array->strides[axis]) * width, array->shape[axis] - 1);
  }
  return search.mayReach(right.high - left.low);
}

bool mayOverlapItself(const ArrayState &array) {
  if (array.isDense())
    return false;
  std::vector<Term> axes;
  for (size_t axis = 0; axis < array.shape.size(); ++axis)
    if (array.shape[axis] > 1)
      axes.push_back({std::abs(array.strides[axis]), array.shape[axis] - 1});
  std::ranges::sort(axes, std::less(), &Term::step);

  // Take the axis of largest stride on which two coinciding elements differ. They are 1 or more apart on it, and on
  // each lesser axis anything from -most to most.
  SumSearch lesser;
  int64_t lesserReach = 0;
  for (auto [step, most] : axes) {
    SumSearch search = lesser;
    search.add(step, most - 1);
    if (search.mayReach(lesserReach - step))
      return true;
    lesser.add(step, 2 * most);
    lesserReach += step * most;
  }
  return false;
}

} // namespace tile::runtime
