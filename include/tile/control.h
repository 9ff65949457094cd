// Loops and branches that the device runs. A plain C++ `for` or `if` runs while the kernel is traced.
#pragma once

#include "tile/values.h"

#include <functional>
#include <string_view>

namespace tile {

namespace detail {

struct LoopEnd {};

/// Steps a range-based `for` through the iterations on which a loop's body is traced.
template <typename Owner> class LoopIterator {
public:
  explicit LoopIterator(Owner &owner) : owner_(&owner) {}
  auto operator*() const { return owner_->current(); }
  void operator++() { owner_->advance(); }
  bool operator!=(LoopEnd) const { return !owner_->done(); }

private:
  Owner *owner_;
};

} // namespace detail

class Segments;

/// What `loop` gives, for a range-based `for`.
class [[nodiscard]] Loop {
public:
  Loop(const Loop &) = delete;
  Loop &operator=(const Loop &) = delete;
  ~Loop();

  detail::LoopIterator<Loop> begin();
  detail::LoopEnd end() const { return {}; }

private:
  friend detail::Access;
  friend detail::LoopIterator<Loop>;
  friend Segments;
  Loop(const Index &begin, const Index &end, const Index &step, std::string_view name, bool parallel, Site site);
  Index current() const;
  void advance();
  bool done() const { return !running_; }

  Index begin_, end_, step_;
  std::string name_;
  bool parallel_, running_ = false;
  Site site_;
};

/// From `begin` up to `end`, in order. The compiler spreads iterations over the device if it proves them independent.
Loop loop(const Index &begin, const Index &end, const Index &step = 1, std::string_view name = {},
          Site site = Site::current());
/// A loop whose iterations the author promises are independent.
Loop parallel_loop(const Index &begin, const Index &end, const Index &step = 1, std::string_view name = {},
                   Site site = Site::current());

struct Segment {
  Index index, start, size;
};

/// What `segments` gives, for a range-based `for`.
class [[nodiscard]] Segments {
public:
  detail::LoopIterator<Segments> begin();
  detail::LoopEnd end() const { return {}; }

private:
  friend detail::Access;
  friend detail::LoopIterator<Segments>;
  Segments(const Operand &list, const Index &count, bool are_offsets, Site site);
  Segment current();
  void advance() { loop_.advance(); }
  bool done() const { return loop_.done(); }

  Operand list_;
  bool are_offsets_;
  Index next_;
  Loop loop_;
};

/// Groups of consecutive rows, with sizes from a list of integers. Each starts where the last ended, and a negative
/// size counts as 0, so groups never overlap.
Segments segments(const Operand &sizes, Site site = Site::current());

/// The same from a list of offsets such as `cu_seqlens`, which has one more entry than there are groups. An offset
/// below 0, or below an earlier one, counts as that.
Segments segments_between(const Operand &offsets, Site site = Site::current());

/// Runs `then` if the condition is not 0, and else `otherwise`.
void when(const Index &condition, const std::function<void()> &then, const std::function<void()> &otherwise = {},
          Site site = Site::current());

} // namespace tile
