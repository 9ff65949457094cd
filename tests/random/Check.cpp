#include "tests/random/Check.h"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace tile::random {
namespace {

std::string describe(const std::vector<int64_t> &numbers) {
  std::string text;
  for (int64_t number : numbers)
    text += (text.empty() ? "" : ", ") + std::to_string(number);
  return "[" + text + "]";
}

Array viewIn(const Array &allocation, const ArrayPlan &plan) {
  return allocation.as_strided(plan.shape, plan.strides, plan.offset);
}

double distanceFromLeast(const ArrayPlan &plan, uint64_t bits) {
  if (!plan.isReal)
    return static_cast<double>(bits % (plan.most - plan.least + 1));
  return static_cast<double>(plan.most - plan.least) * std::ldexp(static_cast<double>(bits), -64);
}

/// All ones, which is NaN in most float types, but for the array's own elements.
std::vector<std::byte> firstBytes(const ArrayPlan &plan) {
  Array allocation(Device("ref"), plan.type, {plan.allocated});
  allocation.copy_from_bytes(std::vector(allocation.size_bytes(), std::byte{0xFF}));
  Array array = viewIn(allocation, plan);
  std::vector<double> values(array.size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<double>(plan.least) + distanceFromLeast(plan, mix(plan.seed, i));
  if (plan.hasNan && !values.empty())
    values[plan.seed % values.size()] = NAN;
  array.copy_from(values);
  return allocation.to_bytes();
}

using Contents = std::vector<std::vector<std::byte>>;

Contents contentsFor(const Program &program) {
  Contents contents;
  for (const ArrayPlan &plan : program.arrays)
    contents.push_back(firstBytes(plan));
  return contents;
}

struct Call {
  Call(const Program &program, const Contents &contents, Device device) {
    for (const ArrayPlan &plan : program.arrays) {
      allocations.emplace_back(device, plan.type, std::vector{plan.allocated});
      allocations.back().copy_from_bytes(contents[arguments.size()]);
      arguments.emplace_back(plan.name, viewIn(allocations.back(), plan));
    }
    for (const auto &[name, value] : program.scalars)
      arguments.emplace_back(name, value);
    if (!program.schedule.empty())
      arguments.emplace_back("schedule", program.schedule);
  }

  std::vector<Array> allocations;
  Arguments arguments;
};

/// Neither the sign of a zero nor the payload of a NaN is promised.
template <typename T> std::string difference(const Array &found, const Array &expected, double tolerance) {
  std::vector<int64_t> shape = found.shape();
  std::vector<T> left = found.to_vector<T>(), right = expected.to_vector<T>();
  std::vector<int64_t> wrong;
  for (size_t i = 0; i < left.size(); ++i)
    if (left[i] != right[i] && !(std::isnan(left[i]) && std::isnan(right[i])) &&
        !(std::is_floating_point_v<T> && std::abs(static_cast<double>(left[i]) - right[i]) <= tolerance))
      wrong.push_back(static_cast<int64_t>(i));
  if (wrong.empty())
    return {};
  int64_t rest = wrong[0];
  for (size_t axis = shape.size(); axis-- > 0;)
    rest /= std::exchange(shape[axis], rest % shape[axis]);
  std::ostringstream text;
  text.precision(9);
  text << describe(shape) << " is " << left[wrong[0]] << ", not " << right[wrong[0]] << "; " << wrong.size() << " of "
       << left.size() << " differ by more than " << tolerance;
  return text.str();
}

std::string difference(const Array &found, const Array &expected, double tolerance) {
  return (is_float(found.dtype()) ? difference<double> : difference<int64_t>)(found, expected, tolerance);
}

} // namespace

Verdict check(const Program &program, Device device) {
  Kernel kernel("random", program.body);
  Contents contents = contentsFor(program);
  Call expected(program, contents, Device("ref")), found(program, contents, device);
  Verdict::Kind failure = Verdict::RefusedByRef;
  try {
    kernel(expected.arguments);
    failure = Verdict::Refused;
    PreparedLaunch launch = kernel.prepare(found.arguments);
    failure = Verdict::Faulted;
    launch();
    device.synchronize();
  } catch (const Error &error) {
    return {failure, error.what()};
  }

  bool wrote = false;
  for (size_t i = 0; i < contents.size(); ++i) {
    const ArrayPlan &plan = program.arrays[i];
    const Array &ours = found.allocations[i], &theirs = expected.allocations[i];
    wrote |= theirs.to_bytes() != contents[i];
    if (ours.to_bytes() == theirs.to_bytes())
      continue;
    if (std::string text = difference(viewIn(ours, plan), viewIn(theirs, plan), plan.tolerance); !text.empty())
      return {Verdict::Wrong, plan.name + text};
    viewIn(ours, plan).copy_from_bytes(viewIn(theirs, plan).to_bytes());
    if (ours.to_bytes() != theirs.to_bytes())
      return {Verdict::Wrong, "memory beside " + plan.name + " was written"};
  }
  return {wrote ? Verdict::Agrees : Verdict::WritesNothing};
}

std::string describe(const Program &program, Device device, const std::string &stage) {
  std::ostringstream text;
  for (const ArrayPlan &plan : program.arrays)
    text << "// " << plan.name << ": " << name_of(plan.type) << describe(plan.shape) << ", strides "
         << describe(plan.strides) << ", offset " << plan.offset << ", from " << plan.least << " to " << plan.most
         << (plan.isReal ? ", real" : "") << (plan.hasNan ? " and a NaN\n" : "\n");
  for (const auto &[name, value] : program.scalars)
    text << "// " << name << " = " << value << "\n";
  if (!program.schedule.empty())
    text << "// schedule: " << program.schedule << "\n";
  try {
    Call call(program, contentsFor(program), device);
    text
        << Kernel("random", program.body).emit(stage, device.name() == "ref" ? "cpu" : device.target(), call.arguments);
  } catch (const Error &error) {
    text << "// " << error.what() << "\n";
  }
  return text.str();
}

} // namespace tile::random
