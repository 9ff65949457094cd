#include "core/Convert.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

namespace {
using namespace tile;
using namespace tile::core;

TEST(Convert, DecodesTheEdgesOfEachFormat) {
  EXPECT_EQ(toDouble(0x01, f8e4m3), 0x1p-9);
  EXPECT_EQ(toDouble(0x7E, f8e4m3), 448);
  EXPECT_TRUE(std::signbit(toDouble(0x80, f8e4m3)));
  EXPECT_TRUE(std::isnan(toDouble(0xFF, f8e4m3)));
  EXPECT_EQ(toDouble(0x7B, f8e5m2), 57344);
  EXPECT_EQ(toDouble(0xFC, f8e5m2), -INFINITY);
  EXPECT_EQ(toDouble(0x0001, f16), 0x1p-24);
  EXPECT_EQ(toDouble(0x7BFF, f16), 65504);
  EXPECT_EQ(toDouble(0xC049, bf16), -3.140625);
  EXPECT_EQ(convert(0, f8e8m0, f32), 0x00400000U);
  EXPECT_TRUE(std::isnan(toDouble(255, f8e8m0)));
  EXPECT_EQ(toInteger(0x8, i4), -8);
  std::vector<double> magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};
  for (Bits code = 0; code < 8; ++code)
    EXPECT_EQ(toDouble(code | 8, f4e2m1), -magnitudes[code]);
}

TEST(Convert, RoundsBetweenEveryPairOfNeighbours) {
  for (DType type : {f16, bf16, f8e4m3, f8e5m2, f4e2m1}) {
    Bits sign = Bits{1} << (bit_width(type) - 1);
    for (Bits code = 0; code + 1 < sign && std::isfinite(toDouble(code + 1, type)); ++code) {
      double low = toDouble(code, type), middle = (low + toDouble(code + 1, type)) / 2;
      ASSERT_EQ(fromDouble(low, type, Rounding::Up), code);
      ASSERT_EQ(fromDouble(middle, type), code + code % 2);
      ASSERT_EQ(fromDouble(std::nextafter(middle, 0), type), code);
      ASSERT_EQ(fromDouble(std::nextafter(middle, INFINITY), type), code + 1);
      ASSERT_EQ(fromDouble(middle, type, Rounding::Up), code + 1);
      ASSERT_EQ(fromDouble(middle, type, Rounding::Down), code);
      ASSERT_EQ(fromDouble(-middle, type, Rounding::Up), sign | code);
      ASSERT_EQ(fromDouble(-middle, type, Rounding::Down), sign | (code + 1));
      ASSERT_EQ(fromDouble(-middle, type, Rounding::TowardZero), sign | code);
    }
  }
}

TEST(Convert, AgreesWithTheHardwareOnF32) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 100000; ++trial) {
    auto integer = static_cast<int64_t>(random()) >> (random() % 64);
    ASSERT_EQ(fromInteger(integer, f32), std::bit_cast<uint32_t>(static_cast<float>(integer)));
    double real = std::ldexp(static_cast<double>(integer), static_cast<int>(random() % 300) - 200);
    ASSERT_EQ(fromDouble(real, f32), std::bit_cast<uint32_t>(static_cast<float>(real)));
  }
  // Through a double, this would tie and go down.
  EXPECT_EQ(toDouble(fromInteger((int64_t{1} << 60) + (int64_t{1} << 36) + 1, f32), f32), 0x1p60 + 0x1p37);
}

TEST(Convert, SaturatesOnlyTheNarrowTypes) {
  EXPECT_EQ(fromDouble(INFINITY, f8e5m2), 0x7BU);
  EXPECT_EQ(fromDouble(-500, f8e4m3), 0xFEU);
  EXPECT_EQ(fromDouble(NAN, f8e4m3), 0x7FU);
  EXPECT_EQ(fromDouble(-NAN, f4e2m1), 0x7U);
  EXPECT_EQ(fromDouble(65520, f16), 0x7C00U);
  EXPECT_EQ(fromDouble(1e9, f16, Rounding::TowardZero), 0x7BFFU);
  EXPECT_EQ(fromDouble(NAN, i32), 0U);
  EXPECT_EQ(toInteger(fromDouble(1e30, i64), i64), INT64_MAX);
  EXPECT_EQ(toInteger(fromDouble(-2.5, i8), i8), -2);
  EXPECT_EQ(toInteger(fromInteger(-100, i4), i4), -8);
  EXPECT_EQ(fromInteger(-1, u8), 0U);
  EXPECT_EQ(fromDouble(NAN, boolean), 1U);
}

TEST(Convert, RoundsTheMagnitudeOfAScale) {
  EXPECT_EQ(fromDouble(-1.49, f8e8m0), 127U);
  EXPECT_EQ(fromDouble(3, f8e8m0), 129U);
  EXPECT_EQ(fromDouble(1.01, f8e8m0, Rounding::Up), 128U);
  EXPECT_EQ(fromDouble(1.99, f8e8m0, Rounding::Down), 127U);
  EXPECT_EQ(fromDouble(0, f8e8m0), 0U);
  EXPECT_EQ(fromDouble(INFINITY, f8e8m0), 254U);
  EXPECT_EQ(fromDouble(NAN, f8e8m0), 255U);
}

TEST(Convert, PacksTheEvenIndexLow) {
  std::vector<uint8_t> bytes{0xAB, 0xCD};
  storeElement(&bytes[1], -1, i4, 0x3);
  EXPECT_EQ(bytes, (std::vector<uint8_t>{0x3B, 0xCD}));
  EXPECT_EQ(loadElement(bytes.data(), 2, f4e2m1), 0xDU);
}

} // namespace
