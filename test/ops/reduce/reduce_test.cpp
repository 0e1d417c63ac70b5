#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "test/ops/fold/running.h"

namespace opsel::test {
namespace {

using dnn::concat;
using testing::HasSubstr;
using Names = std::initializer_list<std::string_view>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
const Names kReals = {"f32", "bf16", "f16", "f64"};

// Among elements that change nothing, `pattern` gives `result`: in short lines and in long ones, in
// the body of the vectors, in their tail, and across the cuts between blocks and between threads.
void expect_anywhere(std::string_view op, Names types, double filler, const Reals& pattern,
                     double result, double tolerance = 0) {
  const std::int64_t size = std::ssize(pattern);
  const std::int64_t half = size / 2;
  struct Lines {
    std::int64_t length;
    std::string_view order;
    std::vector<std::int64_t> places;
  };
  const std::vector<Lines> all = {
      {size + 70, "", {0, 9, 31, 63, 70}},
      {size + 1100, "", {0, 77, 512 - half, 1024 - half, 1100}},
      {size + 1100, ":t", {0, 15, 31, 77, 512 - half, 576 - half, 640 - half, 1100}},
      {32768 + 37, "", {16384 - half}}};
  for (const std::string_view type : types) {
    for (const auto& [length, order, places] : all) {
      expect_everywhere(concat(op, " x=", type, ":", places.size(), "x", length, order, " dim=1"),
                        {{"x", with_pattern_at(places, length, filler, pattern)}},
                        {{"out", {result}}}, tolerance);
    }
  }
}

TEST(Reduce, ProductsOfHalvesRoundOnce) {
  expect_anywhere("prod", {"bf16"}, 1, Reals(256, 1.0078125), 7.34375);
  expect_anywhere("prod", {"f16"}, 1, {256, 256, 1.0 / 256}, 256);
}

TEST(Reduce, RegroupingBringsNoInfinityOrZeroToAProduct) {
  expect_anywhere("prod", {"f32", "bf16"}, 1, {0, 1e30, 1e30, 1}, 0);
  expect_anywhere("prod", {"f64", "c128"}, 1, {0, 1e300, 1e300, 1}, 0);
  // Each lane of a vector gets only large factors, or only small ones.
  Reals alternating;
  for (int i = 0; i < 200; ++i) alternating.push_back(i % 2 == 0 ? 0x1p120 : 0x1p-120);
  expect_anywhere("prod", {"f32", "bf16", "f64", "c64"}, 1, alternating, 1);
}

TEST(Reduce, AProductSticksWhereTheLoopDoes) {
  Reals dipping(10, 0x1p-120);
  dipping.insert(dipping.end(), 10, 0x1p120);
  expect_anywhere("prod", {"f32", "bf16", "c64", "c128"}, 1, dipping, 0);
  expect_anywhere("prod", {"f32", "f64"}, 1, Reals(dipping.rbegin(), dipping.rend()), kInf);
  expect_anywhere("prod", {"f32", "f16"}, 1, {0, 3, kInf}, kNan);
  // Left to right means in the order of the indices, not that of memory.
  expect_everywhere("prod x=f64:2x2:t", {{"x", {1e300, 1e-300, 1e300, 1e-300}}}, {{"out", {1}}},
                    1e-14);
}

// Each lane's factors in a run multiply to 1, but the loop passes through zero on the way.
TEST(Reduce, AProductOfSmallFactorsSticksWhereTheLoopDoes) {
  Reals x(4096, 1);
  std::fill_n(x.begin(), 8, 0x1p-120);
  std::fill_n(x.begin() + 2048, 128, 0.25);
  std::fill_n(x.begin() + 2176, 384, 1.5874);
  x.resize(6144, 1);
  std::fill_n(x.begin() + 4096, 8, 0x1p120);
  expect_everywhere("prod x=f32:6144", {{"x", x}}, {{"out", {0}}});
}

TEST(Reduce, RegroupingBringsNoInfinityToASum) {
  for (const double big : {0x1.8p127, 0x1.8p1023}) {
    Reals alternating;
    for (int i = 0; i < 200; ++i) alternating.push_back(i % 2 == 0 ? big : -big);
    expect_anywhere("sum", {big > 1e300 ? "f64" : "f32"}, 0, alternating, 0);
  }
  expect_anywhere("sum", {"bf16"}, 0, {0x1.8p127, 0x1.8p127, -0x1.8p127}, 0x1.8p127);
  expect_everywhere("mean x=f32:100", {{"x", {0x1p127}}}, {{"out", {0x1p127}}});
  expect_everywhere("sum x=f64:2x2:t", {{"x", {1e308, -1e308, 1e308, -1e308}}}, {{"out", {0}}});
}

TEST(Reduce, SumsOfOnesDoNotStall) {
  for (const std::string_view shape : {"4096x1", "4096x3"}) {
    for (const std::string_view type : {"f16", "bf16"}) {
      expect_everywhere(concat("sum x=", type, ":", shape, " dim=0"), {{"x", {1}}},
                        {{"out", {4096}}});
    }
  }
}

TEST(Reduce, TheErrorOfASumDoesNotGrowWithItsLength) {
  std::vector<float> x(1 << 23, 0.1F);
  std::vector<float> out(2);
  for_each_native_algorithm(concat("mean x=f32:", x.size() / 2, "x2 dim=0"), {x.data(), out.data()},
                            [&](const std::string& name, const auto& execute) {
                              execute();
                              EXPECT_THAT(out, testing::Each(testing::FloatEq(0.1F))) << name;
                            });
}

TEST(Reduce, NanOfEitherSignWinsAnExtremum) {
  expect_anywhere("amax", kReals, -3, {kInf, -kNan, 5}, kNan);
  expect_anywhere("amin", kReals, 3, {-kInf, kNan, -5}, kNan);
  expect_anywhere("amax", {"bf16"}, -3, {kNan, kInf}, kNan);
  expect_anywhere("amin", {"f16"}, 3, {-kNan, -kInf}, kNan);
}

TEST(Reduce, AnExtremumSeesNoPadding) {
  expect_anywhere("amax", {"f32", "bf16"}, -kInf, {-kInf}, -kInf);
  expect_anywhere("amax", {"f16", "i8"}, -9, {-2}, -2);
  expect_anywhere("amin", {"f32", "u8"}, 9, {2}, 2);
}

TEST(Reduce, LogSumExpKeepsInfinitiesAndNan) {
  expect_anywhere("logsumexp", {"f16", "bf16"}, 1, {kInf}, kInf);
  expect_anywhere("logsumexp", kReals, 1, {kNan}, kNan);
  const Names types = {"f32", "f64"};
  expect_anywhere("logsumexp", types, -kInf, {-kInf}, -kInf);
  expect_anywhere("logsumexp", types, 1, {kInf, kInf}, kInf);
  expect_anywhere("logsumexp", types, 1, {kInf, kNan}, kNan);
  expect_anywhere("logsumexp", types, -kInf, {-2000, -2000}, -1999.306853, 1e-7);
  expect_anywhere("logsumexp", types, -200, {3000, 3000}, 3000.693147, 1e-7);
}

TEST(Reduce, LogSumExpFollowsARisingLine) {
  Reals ramp(std::size_t{3} * 400);
  for (std::size_t i = 0; i < ramp.size(); ++i) ramp[i] = 0.125 * static_cast<double>(i % 400);
  for (const std::string_view x : {"f32:3x400", "f32:3x400:t", "f64:3x400:t"}) {
    // A geometric series.
    expect_everywhere(concat("logsumexp x=", x, " dim=1"), {{"x", ramp}},
                      {{"out", {50 - std::log(std::expm1(0.125))}}}, 2e-7);
  }
}

// From block to block these rise by less than a shift may lag, and by more.
TEST(Reduce, LogSumExpFollowsALongRisingLine) {
  for (const double slope : {0x1p-8, 0x1p-6}) {
    Reals ramp(4096);
    for (std::size_t i = 0; i < ramp.size(); ++i) ramp[i] = slope * static_cast<double>(i);
    expect_everywhere("logsumexp x=f32:4096", {{"x", ramp}},
                      {{"out", {std::log(std::expm1(4096 * slope) / std::expm1(slope))}}}, 2e-7);
  }
}

TEST(Reduce, SumsOfNarrowIntegersOutgrowTheirLanes) {
  expect_everywhere("sum x=i16:70000", {{"x", {-32768}}}, {{"out", {-32768.0 * 70000}}});
  expect_everywhere("mean x=i32:40x3 dim=0 out=f64", {{"x", {2147483647}}},
                    {{"out", {2147483647}}});
}

TEST(Reduce, NothingGivesTheIdentity) {
  expect_everywhere("sum x=f32:3x0 dim=1", {}, {{"out", {0}}});
  expect_everywhere("prod x=i32:0x3 dim=0", {}, {{"out", {1}}});
  expect_everywhere("logsumexp x=f16:0", {}, {{"out", {-kInf}}});
  expect_everywhere("mean x=f32:2x0 dim=1", {}, {{"out", {kNan}}});
}

TEST(Reduce, TakesAnySetOfDimensions) {
  const Values x = {{"x", {1, 2, 3, 4, 5, 6, 7, 8}}};
  expect_everywhere("sum x=f32:2x2x2 dim=0x2", x, {{"out", {14, 22}}});
  expect_everywhere("mean x=f32:2x2x2 dim=-2", x, {{"out", {2, 3, 6, 7}}});
  expect_everywhere("prod x=i16:2x2x2", x, {{"out", {40320}}});
  EXPECT_EQ(concat(parse("sum x=u8:2x3x4 dim=-1x0 keepdim=true").operands[1].layout), "i64:1x3x1");
  EXPECT_EQ(concat(parse("mean x=u8:2x3").operands[1].layout), "f32:scalar");
}

// Shapes that random problems are too small for: several panels, boxes, parts, and stacked or woven
// rows.
TEST(Reduce, LargeShapesMatchTheReference) {
  for (const std::string_view text :
       {"sum x=f16:40x2100 dim=0",         "amin x=bf16:3000x19 dim=0",
        "mean x=c64:2500x17 dim=0",        "sum x=c128:3x1100 dim=0",
        "amax x=i8:5000x7 dim=0",          "sum x=i32:2100x9 dim=1",
        "logsumexp x=f32:2x1200x20 dim=1", "prod x=f16:2x40000 dim=1",
        "prod x=c64:2x40000 dim=1",        "prod x=c128:70x1100 dim=0",
        "prod x=c128:1103x5 dim=1",        "mean x=bf16:70x3x500 dim=0x2",
        "sum x=f32:3x2x700x9 dim=0x2",     "mean x=f32:701x5x3 dim=1",
        "amax x=bf16:70x3x41 dim=1",       "mean x=f32:3x700x4:s2800x1x700 dim=0",
        "logsumexp x=f16:3000x3 dim=0",    "prod x=f32:5000x3 dim=0",
        "prod x=f32:2x40000 dim=1",        "sum x=f64:7x130x3 dim=0x2",
        "amin x=u8:90x50:s58x1",           "sum x=bf16:3x2500 dim=1"}) {
    check_everywhere(parse(text));
  }
}

TEST(Reduce, RefusesWhatHasNoMeaning) {
  EXPECT_THAT(refusal_of("amax x=f32:3x0 dim=1"), HasSubstr("dimension 1 of operand x (3x0)"));
  EXPECT_THAT(refusal_of("amin x=f32:0"), HasSubstr("which is empty"));
  EXPECT_EQ(refusal_of("amax x=f32:0x3 dim=1"), "accepted");
  EXPECT_THAT(refusal_of("sum x=f32:3x4 dim=1x-1"), HasSubstr("names dimension 1 twice"));
  EXPECT_THAT(refusal_of("sum x=f32:3x4 dim=0x2"), HasSubstr("dim 2 is out of range"));
  EXPECT_THAT(refusal_of("amax x=c128:3"), HasSubstr("cannot order"));
  EXPECT_THAT(refusal_of("amax x=f16:3 out=f32"), HasSubstr("out cannot be f32"));
  EXPECT_THAT(refusal_of("mean x=i32:3 out=i32"), HasSubstr("out cannot be i32"));
  EXPECT_THAT(refusal_of("sum x=i32:3 out=bool"), HasSubstr("out cannot be bool"));
}

TEST(Reduce, EqualWorkHasOneCanonicalForm) {
  const auto key = [](std::string_view text) { return parse(text).canonical().text(); };
  EXPECT_EQ(key("sum x=f32:2x3x4x5 dim=2x3 keepdim=true"), "sum x=f32:6x20 dim=1");
  EXPECT_EQ(key("amax x=f32:2x1x3"), "amax x=f32:6");
}

}  // namespace
}  // namespace opsel::test
