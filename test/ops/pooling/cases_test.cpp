// Pooling cases that other libraries have got wrong. Each is stated once for a short row, and run
// along each axis of tensors in both formats that are large enough for every vector path.
#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <string>
#include <vector>

#include "test/conformance/harness.h"

namespace opsel::test {
namespace {

using dnn::concat;
using Name = std::string_view;
using Row = std::vector<double>;

constexpr double kInf = INFINITY;
constexpr double kNaN = NAN;
constexpr std::array<Name, 4> kFloats = {"f32", "bf16", "f16", "f64"};
constexpr std::array<Name, 2> kFormats = {"", ":nhwc"};

double tolerance_of(Name type) { return type.ends_with("16") ? 0x1p-8 : 0x1p-22; }

// `count` copies, each `step` more than the one before.
Row repeated(const Row& row, int count, double step = 0) {
  Row all;
  for (int i = 0; i < count; ++i) {
    for (const double value : row) all.push_back(value + i * step);
  }
  return all;
}

// Windows that do not overlap. Repeating them puts each in a vector's body, in its tail, and on
// both sides of where threads meet.
void expect_maxima(Name type, const Row& x, const Row& out, const Row& indices) {
  for (const Name format : kFormats) {
    for (const int copies : {1, format.empty() ? 37 : 3}) {
      const auto width = std::ssize(x) * copies;
      const std::string text = concat("max_pool x=", type, ":1x", format.empty() ? 5 : 67, "x",
                                      width, format, " kernel=2");
      expect_everywhere(text, {{"x", x}}, {{"out", out}});
      expect_everywhere(
          text + " indices=true", {{"x", x}},
          {{"out", out}, {"indices", repeated(indices, copies, static_cast<double>(x.size()))}});
    }
  }
}

// Each of `row`'s values `count` times.
Row stretched(const Row& row, int count) {
  Row all;
  for (const double value : row) all.insert(all.end(), count, value);
  return all;
}

// A 1-D average with this window, along the rows and then down the columns of a wide plane.
void expect_averages(const Row& x, int kernel, int stride, int padding, Name flags,
                     const Row& out) {
  for (const Name type : kFloats) {
    for (const Name format : kFormats) {
      const std::string start = concat("avg_pool ", flags, " x=", type, ":1x19x", x.size());
      expect_everywhere(
          concat(start, format, " kernel=", kernel, " stride=", stride, " padding=", padding),
          {{"x", x}}, {{"out", out}}, tolerance_of(type));
      expect_everywhere(concat(start, "x21", format, " kernel=", kernel, "x1 stride=", stride,
                               "x1 padding=", padding, "x0"),
                        {{"x", stretched(x, 21)}}, {{"out", stretched(out, 21)}},
                        tolerance_of(type));
    }
  }
}

TEST(MaxPool, KeepsNegativeInfinity) {
  for (const Name type : kFloats) {
    expect_maxima(type, {-kInf, -kInf, -kInf, -kInf}, {-kInf, -kInf}, {0, 2});
  }
}

TEST(MaxPool, ReportsTheLastNaNOfEitherSign) {
  for (const Name type : kFloats) {
    expect_maxima(type, {kNaN, 1, 1, kNaN, kNaN, kNaN, -kNaN, kInf, kNaN, -kNaN, -kNaN, kNaN},
                  {kNaN}, {0, 3, 5, 6, 9, 11});
  }
}

TEST(MaxPool, ReportsTheFirstOfEqualValues) {
  for (const Name type : kFloats) {
    expect_maxima(type, {-0.0, 0.0, 0.0, -0.0, -2, -2, kInf, kInf}, {0, 0, -2, kInf}, {0, 2, 4, 6});
  }
}

TEST(MaxPool, OrdersTheExtremesOfIntegers) {
  expect_maxima("u8", {0, 0, 255, 127, 127, 128}, {0, 255, 128}, {0, 2, 5});
  expect_maxima("i8", {-128, -128, 127, -1}, {-128, 127}, {0, 2});
  expect_maxima("i16", {-32768, -32768, -2, -1}, {-32768, -1}, {0, 3});
  expect_maxima("i32", {-0x1p31, -0x1p31, 0x1p30, 0x1p30 + 1}, {-0x1p31, 0x1p30 + 1}, {0, 3});
}

// Pooling one axis at a time must still settle ties in row-major order, and never pick padding.
TEST(MaxPool, SettlesTiesInOverlappingWindows) {
  Scenario few_values;
  few_values.prepare = [](const dnn::Problem& problem, dnn::Data data) {
    const dnn::Layout& x = problem.operands[0].layout;
    dnn::Random random(1);
    for (std::int64_t i = 0; i < x.elements(); ++i) {
      const double rare = random.pick({kNaN, -kNaN, kInf, -0.0, 0.0, 0.0, -0.0, -1.0});
      dnn::store(x.dtype, data[0], i, random.one_in(6) ? rare : -kInf);
    }
  };
  for (const Name type : {"f32", "bf16", "f16"}) {
    for (const Name shape : {":1x3x9x41", ":1x35x7x9:nhwc"}) {
      for (const Name window : {"kernel=3 stride=2 padding=1", "kernel=3 stride=1 padding=1",
                                "kernel=5 stride=1 padding=2"}) {
        for (const Name indices : {" indices=false", " indices=true"}) {
          check_everywhere(parse(concat("max_pool x=", type, shape, " ", window, indices)),
                           few_values);
        }
      }
      check_everywhere(parse(concat("adaptive_max_pool size=1 indices=true x=", type, shape)),
                       few_values);
    }
  }
}

TEST(MaxPool, ReportsIndicesPastSixteenBits) {
  for (const Name text : {"max_pool x=f16:1x1x200x350 kernel=3 stride=7",
                          "max_pool x=bf16:1x1x70000 kernel=5 stride=9 padding=2",
                          "max_pool x=bf16:1x2x2x182x182:nhwc kernel=2 stride=30",
                          "adaptive_max_pool x=f16:1x1x182x182 size=1"}) {
    check_everywhere(parse(concat(text, " indices=true")));
  }
}

TEST(AvgPool, CeilModeDropsAWindowThatStartsInThePadding) {
  EXPECT_EQ(
      parse("avg_pool x=f32:1x1x2 kernel=3 padding=1 ceil_mode=true").operands[1].layout.shape,
      dnn::Dims({1, 1, 1}));
  expect_averages({1, 2}, 3, 3, 1, "ceil_mode=true", {1});
}

TEST(AvgPool, CountsPaddingButNotOverhang) {
  expect_averages({1, 2, 3, 4}, 3, 2, 1, "ceil_mode=true", {1, 3, 2});
  Row out(36, 6);
  out.front() = 4;
  out.back() = 3;
  expect_averages(Row(70, 6), 3, 2, 1, "ceil_mode=true", out);
}

// Multiplying by the reciprocal would miss 1 for some of these divisors, such as 55.
TEST(AvgPool, OfOnesIsExactlyOneWhenPaddingIsNotCounted) {
  for (const Name type : kFloats) {
    for (const Name shape : {":1x3x12x37", ":1x19x12x13:nhwc"}) {
      for (const Name window : {"kernel=3 padding=1", "kernel=11x5 padding=5x2"}) {
        expect_everywhere(
            concat("avg_pool x=", type, shape, " stride=1 count_include_pad=false ", window),
            {{"x", {1}}}, {{"out", {1}}});
      }
    }
  }
}

TEST(AvgPool, DoesNotOverflowWhereTheMeanFits) {
  for (const Name shape : {":1x3x6x36", ":1x19x6x6:nhwc"}) {
    expect_everywhere(concat("avg_pool kernel=3 stride=1 x=f32", shape), {{"x", {FLT_MAX}}},
                      {{"out", {FLT_MAX}}}, 1e-6);
    expect_everywhere(concat("avg_pool kernel=2 x=f16", shape), {{"x", {65504}}},
                      {{"out", {65504}}});
  }
}

TEST(AvgPool, LongSumsKeepTheirPrecision) {
  for (const Name shape : {":1x2x300x300", ":1x2x300x300:nhwc"}) {
    expect_everywhere(concat("adaptive_avg_pool size=1 x=f32", shape), {{"x", {1.1}}},
                      {{"out", {1.1}}}, 1e-6);
  }
  expect_everywhere("adaptive_avg_pool size=1 x=bf16:1x17x32x32:nhwc", {{"x", {1}}},
                    {{"out", {1}}});
}

TEST(AvgPool, RoundsIntegersToNearestEven) {
  expect_everywhere("avg_pool x=i8:1x3x10 kernel=2",
                    {{"x", {1, 2, 2, 3, -1, -2, 127, 127, -128, -127}}},
                    {{"out", {2, 2, -2, 127, -128}}});
  expect_everywhere("avg_pool x=i64:1x3x6 kernel=3", {{"x", {0x1p62, 0x1p62, 0x1p62, 1, 1, 0}}},
                    {{"out", {0x1p62, 1}}});
}

TEST(Pooling, TakesStartsThenEndsAsPadding) {
  expect_everywhere("avg_pool x=f32:1x1x2x2 kernel=2 stride=1 padding=1x0x0x1",
                    {{"x", {4, 8, 12, 16}}}, {{"out", {3, 2, 10, 6}}});
}

TEST(Pooling, AdaptiveWindowsOverlapWhenUneven) {
  expect_everywhere("adaptive_avg_pool x=f32:1x3x5 size=3", {{"x", {1, 3, 8, 1, 5}}},
                    {{"out", {2, 4, 3}}});
  expect_everywhere("adaptive_max_pool x=f32:1x3x2 size=3 indices=true", {{"x", {1, 3}}},
                    {{"out", {1, 3, 3}}, {"indices", {0, 1, 1}}});
}

TEST(Pooling, TakesWindowsFarLargerThanTheInput) {
  expect_everywhere("max_pool x=f32:1x19x3 kernel=2147483647 stride=1 padding=1073741823",
                    {{"x", {1, 3, 2}}}, {{"out", {3}}});
  expect_everywhere(
      "avg_pool x=f32:1x19x3:nhwc kernel=3 stride=1 dilation=16777216 padding=16777216",
      {{"x", {3, 6, 9}}}, {{"out", {1, 2, 3}}}, 1e-6);
}

TEST(AvgPoolBackward, SharesByEachWindowsOwnDivisor) {
  Row out = repeated({2.0 / 3, 1.0 / 3}, 20);
  out.front() = 1.0 / 3;
  out[38] = 5.0 / 6;
  out[39] = 0.5;
  for (const Name type : kFloats) {
    for (const Name format : kFormats) {
      const std::string start =
          concat("avg_pool_backward kernel=3 stride=2 ceil_mode=true grad=", type);
      expect_everywhere(concat(start, ":1x19x2", format, " size=4"), {{"grad", {1}}},
                        {{"out", {1.0 / 3, 1.0 / 3, 5.0 / 6, 0.5}}}, tolerance_of(type));
      expect_everywhere(concat(start, ":1x19x20", format, " size=40"), {{"grad", {1}}},
                        {{"out", out}}, tolerance_of(type));
    }
  }
}

// Adding in bf16 would stop at 256.
TEST(MaxPoolBackward, SumsRepeatedIndicesFromAnywhereAndRoundsOnce) {
  for (const Name type : kFloats) {
    for (const Name format : kFormats) {
      expect_everywhere(concat("max_pool_backward grad=", type, ":1x19x1024", format,
                               " indices=i64:1x19x1024", format, " size=4"),
                        {{"grad", {1, 2}}, {"indices", {3, 0}}}, {{"out", {1024, 0, 0, 512}}});
    }
  }
}

}  // namespace
}  // namespace opsel::test
