// Pooling cases that other libraries have got wrong. Each is stated once for a short row, and run
// along each axis of tensors in both formats that are large enough for every vector path.
#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "test/conformance/harness.h"
#include "test/conformance/random_layouts.h"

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

// Kernels with indices only notice that there is a NaN, so a lone one must not slip past any.
TEST(MaxPool, FindsALoneNaNAnywhere) {
  for (const Name type : {"f32", "bf16"}) {
    for (const Name shape : {":1x2x7x35", ":1x33x7x6:nhwc", ":1x3x7x12:nhwc"}) {
      for (const Name window : {"kernel=3 stride=2", "kernel=5 stride=1", "kernel=7x6 "}) {
        const dnn::Problem problem =
            parse(concat("max_pool indices=true x=", type, shape, " ", window));
        const std::int64_t last = problem.operands[0].layout.elements() - 1;
        for (const std::int64_t offset : {std::int64_t{0}, last / 3, last / 2, last}) {
          const auto place_nan = [&](const dnn::Problem& /*problem*/, dnn::Data data) {
            dnn::store(problem.operands[0].layout.dtype, data[0], offset,
                       offset % 2 == 0 ? kNaN : -kNaN);
          };
          check_everywhere(problem, {.prepare = place_nan});
        }
      }
    }
  }
}

TEST(MaxPool, KeepsTheSignOfZero) {
  Scenario zeros;
  zeros.prepare = [](const dnn::Problem& problem, dnn::Data data) {
    const dnn::Layout& x = problem.operands[0].layout;
    for (std::int64_t i = 0; i < x.elements(); ++i) dnn::store(x.dtype, data[0], i, -0.0);
  };
  zeros.inspect = [](const dnn::Problem& problem, dnn::Data data) -> std::string {
    const dnn::Layout& out = problem.operands[1].layout;
    for (std::int64_t i = 0; i < out.elements(); ++i) {
      if (!std::signbit(dnn::load_real(out.dtype, data[1], i))) return "a zero lost its sign";
    }
    return "";
  };
  for (const Name type : kFloats) {
    for (const Name shape : {":1x2x5x37", ":1x35x5x5:nhwc"}) {
      check_everywhere(parse(concat("max_pool indices=true kernel=5 stride=1 x=", type, shape)),
                       zeros);
    }
  }
}

TEST(MaxPool, ReportsIndicesPastSixteenBits) {
  for (const Name text :
       {"max_pool x=f16:1x1x200x350 kernel=3 stride=7",
        "max_pool x=bf16:1x1x70000 kernel=5 stride=9 padding=2",
        "max_pool x=bf16:1x2x2x182x182:nhwc kernel=2 stride=30",
        "max_pool x=f16:1x1x5x4050 kernel=5 stride=1",
        "max_pool x=f16:1x1x5x4090 kernel=5 stride=1", "adaptive_max_pool x=f16:1x1x127x128 size=1",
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

// Each mean is as near to a tie as its divisor allows, on both sides of where f32 can tell.
TEST(AvgPool, RoundsLongIntegerSumsExactly) {
  const auto expect_near_tie = [](Name type, double greatest, int taps) {
    Row x(taps, greatest - 1);
    std::fill_n(x.begin(), taps / 2 + 1, greatest);
    expect_everywhere(concat("avg_pool x=", type, ":1x1x", taps, " kernel=", taps), {{"x", x}},
                      {{"out", {greatest}}});
  };
  for (const int taps : {511, 513, 2049}) expect_near_tie("i16", INT16_MAX, taps);
  for (const int taps : {65535, 65537}) expect_near_tie("u8", UINT8_MAX, taps);
  expect_near_tie("i32", INT32_MAX, 2049);
}

// Values near both ends of the range, and of each half. The reference sums them in 128 bits.
TEST(AvgPool, IsExactOverTheWholeRangeOfI64) {
  for (const std::int64_t spread : {std::int64_t{3}, INT64_MAX / 2}) {
    const auto prepare = [spread](const dnn::Problem& problem, dnn::Data data) {
      dnn::Random random(spread);
      std::int64_t centre = 0;
      for (std::int64_t i = 0; i < problem.layout(0).elements(); ++i) {
        if (i % 97 == 0) {
          centre = random.pick<std::int64_t>(
              {INT64_MIN + spread, INT64_MAX - spread, 0, 1LL << 31, 1LL << 32, -(1LL << 32)});
        }
        static_cast<std::int64_t*>(data[0])[i] = centre + random.between(-spread, spread);
      }
    };
    for (const Name text :
         {"2x9x8x37 kernel=2", "2x9x8x37:nhwc kernel=2", "1x3x9x40 kernel=3 stride=1 padding=1",
          "1x11x7x9:nhwc kernel=5x6 stride=2 padding=2 count_include_pad=false",
          "1x1x1048575 kernel=1048575", "1x1x1048576 kernel=1048576"}) {
      check_everywhere(parse(concat("avg_pool x=i64:", text)), {.prepare = prepare});
    }
  }
}

// Strips repeat along these rows, which threads take in pieces. Long windows have pieces too.
// Kernels for these windows stray past the ends of rows, of planes and of each thread's share.
TEST(Pooling, TakesCommonWindowsAtEveryKindOfEdge) {
  dnn::Random random(1);
  for (int i = 0; i < 200 && !HasFailure(); ++i) {
    const std::string x =
        concat("x=", random.pick<Name>({"f32", "bf16", "f16"}), ":", random.between(1, 2), "x",
               random.between(1, 5), "x", random.between(3, random.pick({6, 40})), "x",
               random.between(3, random.pick({12, 70})));
    const Name window = random.pick<Name>({"kernel=2", "kernel=3 stride=1 padding=1",
                                           "kernel=3 stride=1 padding=0x1x1x0", "kernel=3 stride=2",
                                           "kernel=3 stride=2 padding=1"});
    const Name op = random.pick<Name>(
        {"max_pool", "max_pool indices=true", "avg_pool", "avg_pool count_include_pad=false"});
    Scenario scenario{.seed = random.bits()};
    if (random.one_in(2)) {
      scenario.prepare = [&](const dnn::Problem& problem, dnn::Data data) {
        sprinkle_special_values(problem, data, random);
      };
    }
    check_everywhere(
        parse(concat(op, " ", x, " ", window, random.one_in(2) ? " ceil_mode=true" : "")),
        scenario);
  }
}

TEST(MaxPool, NeverReportsPaddingAmongNegativeInfinities) {
  for (const Name type : kFloats) {
    expect_everywhere(
        concat("max_pool kernel=3 stride=2 padding=1 indices=true x=", type, ":1x3x5x5"),
        {{"x", {-kInf}}}, {{"out", {-kInf}}, {"indices", {0, 1, 3, 5, 6, 8, 15, 16, 18}}});
  }
}

TEST(Pooling, TakesLongRowsAndLongWindows) {
  for (const Name text :
       {"max_pool x=f16:1x2x2999 kernel=3 stride=2 padding=1 indices=true",
        "max_pool x=f32:1x3x2x1500:nhwc kernel=2x3 stride=1 dilation=1x2 indices=true",
        "max_pool x=f32:1x1x3 kernel=140000 stride=1 padding=139999",
        "max_pool x=u8:1x3x3000:nhwc kernel=5 stride=3 ceil_mode=true",
        "avg_pool x=f64:2x1x1400 kernel=4 stride=1 padding=2 count_include_pad=false",
        "avg_pool_backward grad=f32:1x2x2x700 size=3x2100 kernel=2x4 stride=1x3 padding=0x1",
        "avg_pool_backward grad=bf16:1x3x498:nhwc size=1000 kernel=3 stride=2 dilation=2",
        "avg_pool x=bf16:1x5x5000:nhwc kernel=3001 stride=1700 padding=900",
        "adaptive_max_pool x=f32:1x1x150x77 size=1x2 indices=true",
        "adaptive_max_pool x=bf16:1x530x11x13:nhwc size=1 indices=true"}) {
    check_everywhere(parse(text));
  }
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

// Such gradients are moved and not added, until one plane or value shows that it would not do.
TEST(MaxPoolBackward, GivesTheSameBitsWhereNoIndexRepeats) {
  for (const Name type : {"f32", "bf16", "f16"}) {
    for (const Name format : kFormats) {
      for (const double odd_one : {0.5, -0.0, 1e-39}) {
        const auto prepare = [odd_one](const dnn::Problem& problem, dnn::Data data) {
          const dnn::Layout& grad = problem.operands[0].layout;
          dnn::store(grad.dtype, data[0], grad.elements() / 2, odd_one);
        };
        check_everywhere(parse(concat("max_pool_backward grad=", type, ":3x131x3x5", format,
                                      " indices=i64:3x131x3x5", format, " size=6x10")),
                         {.prepare = prepare});
      }
    }
  }
}

// One index visits every place in its plane, from a corner, an edge or the middle. So it is both in
// and out of the reach that `gather` expects, also across the ends of rows.
TEST(MaxPoolBackward, FollowsAStrayIndexInHalvedPlanes) {
  for (const auto& [type, height, width] :
       {std::tuple{"f32", 5, 8}, {"bf16", 8, 5}, {"f16", 6, 7}}) {
    const dnn::Problem problem =
        parse(concat("max_pool_backward grad=", type,
                     ":2x17x3x3:nhwc indices=i64:2x17x3x3:nhwc size=", height, "x", width));
    for (const int pixel : {0, 4, 5, 6, 8}) {
      for (int index = 0; index < height * width; ++index) {
        const auto prepare = [&](const dnn::Problem& /*problem*/, dnn::Data data) {
          static_cast<std::int64_t*>(data[1])[(9 + pixel) * 17 + index % 17] = index;
        };
        const auto ran = check_everywhere(problem, {.prepare = prepare});
        ASSERT_EQ(ran.contains("gather"), ran.contains("scatter"));  // A GPU has neither.
      }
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
