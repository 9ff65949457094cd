#include "dialect/Layout.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace tilec {
namespace {

int64_t productOf(const std::vector<Layout::Digit> &digits) {
  int64_t product = 1;
  for (const Layout::Digit &digit : digits)
    product *= digit.size;
  return product;
}

} // namespace

Layout::Layout(int64_t rank, std::vector<Digit> registers, std::vector<Digit> threads)
    : axisCount(rank), registers(std::move(registers)), threads(std::move(threads)) {
  for (std::vector<Digit> *digits : {&this->registers, &this->threads})
    std::erase_if(*digits, [](const Digit &digit) { return digit.size == 1; });
}

Layout Layout::blocked(std::span<const int64_t> shape, int64_t threadCount, int64_t fastAxis, int64_t run,
                       int64_t warpsAcross) {
  auto rank = static_cast<int64_t>(shape.size());
  std::vector<Digit> registers, threads;
  Point covered(rank, 1);
  std::vector<int64_t> order;
  for (int64_t axis = rank - 1; axis >= 0; --axis)
    order.insert(axis == fastAxis ? order.begin() : order.end(), axis);
  auto move = [&](std::vector<Digit> &digits, int64_t axis, int64_t wanted) {
    int64_t size = std::gcd(shape[axis] / covered[axis], wanted);
    digits.push_back({size, axis, covered[axis]});
    covered[axis] *= size;
  };
  if (rank > 0) {
    int64_t elements = std::reduce(shape.begin(), shape.end(), int64_t(1), std::multiplies());
    while (run > 1 && run * threadCount > elements)
      run /= 2;
    move(registers, order[0], run);
  }
  for (int64_t axis : order)
    move(threads, axis, kWarpSize / productOf(threads));
  if (rank > 0)
    move(threads, order[0], std::min(warpsAcross, threadCount / productOf(threads)));
  // The other warps go along the slow axes first, which keeps a reduction of rows within a warp.
  for (int64_t i = 1; i <= rank; ++i)
    move(threads, order[i % rank], threadCount / productOf(threads));
  threads.push_back({threadCount / productOf(threads), kNoAxis, 0});
  for (int64_t axis : order)
    move(registers, axis, shape[axis]);
  return {rank, registers, threads};
}

int64_t Layout::registerCount() const { return productOf(registers); }

Layout::Point Layout::sumOfMoves(const std::vector<Digit> &digits, int64_t number) const {
  Point point(axisCount, 0);
  for (const Digit &digit : digits) {
    if (digit.axis != kNoAxis)
      point[digit.axis] += number % digit.size * digit.stride;
    number /= digit.size;
  }
  return point;
}

int64_t Layout::runAlong(int64_t axis) const {
  if (registers.empty() || registers[0].axis != axis || registers[0].stride != 1)
    return 1;
  return registers[0].size & -registers[0].size;
}

Layout Layout::collapsedTo(std::span<const int64_t> shape) const {
  auto isGone = [&](const Digit &digit) { return digit.axis != kNoAxis && (shape.empty() || shape[digit.axis] == 1); };
  Layout result = *this;
  result.axisCount = static_cast<int64_t>(shape.size());
  std::erase_if(result.registers, isGone);
  for (Digit &digit : result.threads)
    if (isGone(digit))
      digit = {digit.size, kNoAxis, 0};
  return result;
}

Layout Layout::rearranged(std::span<const int64_t> sourceAxes) const {
  Layout result = *this;
  result.axisCount = static_cast<int64_t>(sourceAxes.size());
  for (std::vector<Digit> *digits : {&result.registers, &result.threads})
    for (Digit &digit : *digits)
      if (digit.axis != kNoAxis)
        digit.axis = std::ranges::find(sourceAxes, digit.axis) - sourceAxes.begin();
  return result;
}

Layout Layout::repeated(int64_t axis, int64_t size, int64_t count) const {
  std::vector<Digit> more = registers;
  if (!more.empty() && more.back().axis == axis && more.back().size * more.back().stride == size)
    more.back().size *= count;
  else
    more.push_back({count, axis, size});
  return {axisCount, more, threads};
}

std::vector<int64_t> Layout::registersIn(const Layout &source, std::span<const int64_t> sourceShape,
                                         std::span<const int64_t> offsets) const {
  auto project = [&](Point point) {
    point.resize(sourceShape.size());
    for (size_t axis = 0; axis < point.size(); ++axis)
      point[axis] = sourceShape[axis] == 1 ? 0 : point[axis];
    return point;
  };
  // Moves add up, so it is enough that the threads agree on each bit of their number.
  for (int64_t thread = 1; thread < productOf(threads); thread *= 2)
    if (project(ofThread(thread)) != source.ofThread(thread))
      return {};
  std::map<Point, int64_t> held;
  for (int64_t number = 0; number < source.registerCount(); ++number)
    held[source.ofRegister(number)] = number;
  std::vector<int64_t> numbers;
  for (int64_t number = 0; number < registerCount(); ++number) {
    Point point = ofRegister(number);
    std::ranges::transform(offsets, point, point.begin(), std::plus());
    auto found = held.find(project(point));
    if (found == held.end())
      return {};
    numbers.push_back(found->second);
  }
  return numbers;
}

} // namespace tilec
