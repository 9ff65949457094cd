#include "tests/support/OnDevice.h"

#include <numeric>

namespace tile::test {
namespace {

constexpr int64_t kGuardBytes = 256;

int64_t countOf(const Sizes &shape) { return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

} // namespace

Matrix::Matrix(int64_t rows, int64_t columns, const std::function<double(int64_t, int64_t)> &element)
    : rows(rows), columns(columns) {
  for (int64_t i = 0; i < rows * columns; ++i)
    values.push_back(element(i / columns, i % columns));
}

Matrix::Matrix(const Array &array)
    : rows(countOf({array.shape().begin(), array.shape().end() - 1})), columns(array.shape().back()),
      values(valuesOf(array)) {}

Matrix Matrix::transposed() const {
  return {columns, rows, [&](int64_t i, int64_t j) { return (*this)(j, i); }};
}

Matrix Matrix::rowRange(int64_t first, int64_t count) const {
  return {count, columns, [&](int64_t i, int64_t j) { return (*this)(first + i, j); }};
}

Matrix Matrix::scaled(const Matrix &scales, int64_t block) const {
  return {rows, columns, [&](int64_t i, int64_t j) { return (*this)(i, j) * scales(i, j / block); }};
}

Matrix Matrix::operator*(const Matrix &other) const {
  return {rows, other.columns, [&](int64_t i, int64_t j) {
            double sum = 0;
            for (int64_t k = 0; k < columns; ++k)
              sum += (*this)(i, k) * other(k, j);
            return sum;
          }};
}

Values valuesOf(const Array &array) { return array.to_vector<double>(); }

Values sequence(int64_t count, double first) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Matrix attend(const Matrix &q, const Matrix &k, const Matrix &v, const std::function<int64_t(int64_t)> &visible) {
  Matrix weights = q * k.transposed();
  for (int64_t i = 0; i < weights.rows; ++i) {
    std::span row(weights.values.begin() + i * k.rows, k.rows);
    double total = 0;
    for (int64_t j = 0; j < k.rows; ++j)
      total += row[j] = j < visible(i) ? std::exp(row[j] / std::sqrt(q.columns)) : 0;
    for (double &weight : row)
      weight = total > 0 ? weight / total : 0;
  }
  return weights * v;
}

double swiGlu(double gate, double up, double limit) {
  gate = std::min(gate, limit);
  return gate / (1 + std::exp(-gate)) * std::clamp(up, -limit, limit);
}

testing::AssertionResult near(const Values &found, const Values &expected, double absolute, double relative) {
  if (found.size() != expected.size())
    return testing::AssertionFailure() << "there are " << found.size() << " values, not " << expected.size();
  for (size_t i = 0; i < found.size(); ++i) {
    double bound = std::isinf(expected[i]) ? 0 : absolute + relative * std::abs(expected[i]);
    if (found[i] != expected[i] && !(std::abs(found[i] - expected[i]) <= bound) &&
        !(std::isnan(found[i]) && std::isnan(expected[i])))
      return testing::AssertionFailure() << "value " << i << " is " << found[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult holds(const Array &found, const Values &expected, double absolute, double relative) {
  double rounding = found.dtype() == bf16  ? 0x1p-8
                    : found.dtype() == f16 ? 0x1p-11
                    : found.dtype() == f32 ? 0x1p-24
                                           : 0;
  return near(valuesOf(found), expected, absolute, relative + rounding);
}

testing::AssertionResult refused(const std::function<void()> &call, const std::vector<std::string> &words) {
  try {
    call();
  } catch (const Error &error) {
    for (const std::string &word : words)
      if (std::string_view(error.what()).find(word) == std::string_view::npos)
        return testing::AssertionFailure() << "'" << word << "' is not in: " << error.what();
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "there was no error";
}

void OnDevice::SetUp() {
  try {
    device();
  } catch (const Error &error) {
    if (GetParam() == "cuda" || GetParam() == "metal" || GetParam() == "ascend")
      GTEST_SKIP() << error.what();
    FAIL() << error.what();
  }
}

void OnDevice::TearDown() {
  for (const Array &allocation : allocations) {
    std::vector<std::byte> bytes = allocation.to_bytes();
    bytes.erase(bytes.begin() + kGuardBytes, bytes.end() - kGuardBytes);
    EXPECT_EQ(std::ranges::count(bytes, std::byte{0xFF}), 2 * kGuardBytes) << "a kernel wrote beside an array";
  }
}

Array OnDevice::blank(DType type, const Sizes &shape) {
  int64_t guard = kGuardBytes * 8 / bit_width(type);
  Array allocation(device(), type, {countOf(shape) + 2 * guard});
  allocation.copy_from_bytes(std::vector(allocation.size_bytes(), std::byte{0xFF}));
  allocations.push_back(allocation);
  Sizes strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return allocation.as_strided(shape, strides, guard);
}

Array OnDevice::array(DType type, const Sizes &shape, const Values &values) {
  Array result = blank(type, shape);
  result.copy_from(values);
  return result;
}

Array OnDevice::filled(DType type, const Sizes &shape, double value) {
  return array(type, shape, Values(countOf(shape), value));
}

Array OnDevice::fromBytes(DType type, const Sizes &shape, const std::vector<uint8_t> &bytes) {
  Array result = blank(type, shape);
  result.copy_from_bytes(std::as_bytes(std::span(bytes)));
  return result;
}

Array OnDevice::random(DType type, const Sizes &shape, double low, double high) {
  Values values(countOf(shape));
  std::ranges::generate(values, [&] { return std::uniform_real_distribution(low, high)(generator); });
  return array(type, shape, values);
}

Array OnDevice::integers(DType type, const Sizes &shape, int low, int high) {
  Values values(countOf(shape));
  std::ranges::generate(values, [&] { return std::uniform_int_distribution(low, high)(generator); });
  return array(type, shape, values);
}

Values OnDevice::compute(const Sizes &shape, Arguments arguments, const std::function<Tile()> &body) {
  Array out = blank(f32, shape);
  arguments.emplace_back("out", out);
  run(arguments, [&] {
    Tile result = body();
    assemble(cast(result, f32), output("out", f32, Shape(shape.begin(), shape.end())));
  });
  return valuesOf(out);
}

testing::AssertionResult OnDevice::agreesWithRef(const Kernel &kernel, Arguments arguments, double absolute,
                                                 double relative) {
  for (const ArgumentInfo &info : kernel.describe(arguments))
    if (info.role == ArgumentInfo::Role::output && !std::ranges::count(arguments, info.name, &Argument::name))
      arguments.emplace_back(info.name, blank(info.type, info.shape));
  Arguments onRef;
  for (const Argument &argument : arguments) {
    if (const auto *array = std::get_if<Array>(&argument.value)) {
      Array copy(Device("ref"), array->dtype(), array->shape());
      copy.copy_from_bytes(array->to_bytes());
      onRef.emplace_back(argument.name, copy);
    } else if (argument.name != "schedule") {
      onRef.push_back(argument);
    }
  }
  kernel(onRef);
  kernel(arguments);
  Arguments found = kernel.outputs_for(arguments), expected = kernel.outputs_for(onRef);
  for (size_t i = 0; i < found.size(); ++i)
    if (testing::AssertionResult result = near(valuesOf(std::get<Array>(found[i].value)),
                                               valuesOf(std::get<Array>(expected[i].value)), absolute, relative);
        !result)
      return result << " in " << found[i].name;
  return testing::AssertionSuccess();
}

std::map<std::string, int64_t> OnDevice::countDuring(const std::function<void()> &work) const {
  std::map<std::string, int64_t> counts;
  for (const auto &[name, count] : device().statistics())
    counts[name] -= static_cast<int64_t>(count);
  work();
  for (const auto &[name, count] : device().statistics())
    counts[name] += static_cast<int64_t>(count);
  return counts;
}

std::string deviceTestName(const testing::TestParamInfo<std::string> &info) {
  std::string name = info.param;
  std::ranges::replace(name, ':', '_');
  std::ranges::replace(name, '-', '_');
  return name;
}

} // namespace tile::test
