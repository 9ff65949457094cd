// Divisions by sizes, for which the host passes reciprocals.
#include "core/Artifact.h"
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

using core::HostValue;

TEST(HostValues, AReciprocalGivesEveryQuotient) {
  for (int bits : {31, 63}) {
    const uint64_t largest = (uint64_t{1} << bits) - 1;
    std::vector<uint64_t> divisors{3, 7, 132, 641, 1000003, largest / 3};
    for (uint64_t power = 2; power - 1 < largest; power *= 2)
      divisors.insert(divisors.end(), {power - 1, power, power + 1});
    divisors.push_back(largest);
    for (uint64_t divisor : divisors) {
      auto valueOf = [&](HostValue::Form form) {
        return static_cast<uint64_t>(HostValue{static_cast<int64_t>(divisor), form}.evaluate({}));
      };
      uint64_t factor = valueOf(bits == 31 ? HostValue::Reciprocal32 : HostValue::Reciprocal);
      ASSERT_EQ(factor >> bits, 1U) << divisor;
      uint64_t last = largest / divisor * divisor;
      for (uint64_t n : {uint64_t{0}, divisor - 1, divisor, last - 1, last, largest})
        ASSERT_EQ(static_cast<uint64_t>(__uint128_t{2} * n * factor >> (bits + 1)) >> valueOf(HostValue::Shift),
                  n / divisor)
            << n << " / " << divisor;
    }
  }
}

class HostDivision : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, HostDivision, testing::Values("sim:sm_80", "sim:sm_90a", "cuda"), deviceTestName);

TEST_P(HostDivision, GivesWhatTheInterpreterDoesWithNoDivisionOnTheDevice) {
  for (int64_t largest : {int64_t{INT32_MAX}, int64_t{INT64_MAX}}) {
    Kernel divide("divide", [largest] {
      Tensor numbers = input("numbers", i64, {"N"}), out = output("out", i64, {"N", 3});
      input("sized", i8, {"D"});
      Index divisor = clamp(dim("D") - 1, 0, 1000) * (largest / 1000 >> 10);
      for (Index i : loop(0, dim("N"))) {
        Index n = clamp(read_index(numbers, {i}), 0, largest);
        int column = 0;
        for (const Index &result : {n / divisor, n % divisor, ceil_div(n, divisor)})
          assemble(full({1, 1}, result, i64), {i, column++}, out);
      }
    });
    Array numbers = array(i64, {7}, {0, 1, 2096, 2097 * 6, 0x1p31 - 1, 0x1p52 + 1, 0x1p63 - 1024});
    for (int64_t size : {1, 2, 7, 129}) {
      Arguments arguments{{"numbers", numbers}, {"sized", blank(i8, {size})}, {"out", blank(i64, {7, 3})}};
      EXPECT_TRUE(agreesWithRef(divide, arguments)) << size;
      EXPECT_EQ(divide.emit("asm", "sm_90a", arguments).find("\tdiv."), std::string::npos);
    }
  }
}

} // namespace
} // namespace tile::test
