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
constexpr std::int64_t kLength = 203;
const Names kReals = {"f32", "bf16", "f16", "f64"};

// The start, the body of a group of vectors and of a single one, either side of the multiples of 32
// at which threads cut lines, and the tail.
std::vector<std::int64_t> places_for(const Reals& pattern) {
  return {0,  5,  14, 30, 31,  32,  62,  63,  64,
          77, 94, 95, 96, 127, 159, 190, 193, kLength - std::ssize(pattern)};
}

// The lines lie along memory, and then across it.
void expect_in_both_layouts(std::string_view op, std::string_view type, const Reals& x,
                            const Values& outputs, double tolerance = 0) {
  for (const std::string_view order : {"", ":t"}) {
    const std::string shape = concat(std::ssize(x) / kLength, "x", kLength, order);
    expect_everywhere(concat(op, " x=", type, ":", shape, " dim=1 out=", type, ":", shape),
                      {{"x", x}}, outputs, tolerance);
  }
}

// Among elements that change nothing, `pattern` gives `results`, the last of which then stays.
void expect_anywhere(std::string_view op, Names types, double identity, const Reals& pattern,
                     const Reals& results, double tolerance = 0) {
  const std::vector<std::int64_t> places = places_for(pattern);
  Reals out = with_pattern_at(places, kLength, identity, results);
  for (auto line = out.begin(); const std::int64_t place : places) {
    std::fill(line + place + std::ssize(results), line + kLength, results.back());
    line += kLength;
  }
  for (const std::string_view type : types) {
    const double rounding = type == "bf16" ? 0x1p-8 : type == "f16" ? 0x1p-11 : 0;
    expect_in_both_layouts(op, type, with_pattern_at(places, kLength, identity, pattern),
                           {{"out", out}}, tolerance == 0 ? 0 : tolerance + rounding);
  }
}

// Equal values take the index, so the pattern follows the identity, and the worst of it follows.
void expect_extrema(const Reals& pattern, const Reals& results, const Reals& indices) {
  const std::vector<std::int64_t> places = places_for(pattern);
  for (const double sign : {1, -1}) {
    Values values;
    for (const std::int64_t place : places) {
      for (std::int64_t i = -place; i < kLength - place; ++i) {
        const std::int64_t last = std::clamp<std::int64_t>(i, 0, std::ssize(pattern) - 1);
        values["x"].push_back(sign * (i == last ? pattern[i] : -kInf));
        values["out"].push_back(sign * (i < 0 ? -kInf : results[last]));
        values["indices"].push_back(static_cast<double>(place) + (i < 0 ? i : indices[last]));
      }
    }
    const Reals x = values.extract("x").mapped();
    for (const std::string_view type : kReals) {
      expect_in_both_layouts(sign > 0 ? "cummax" : "cummin", type, x, values);
    }
  }
}

TEST(Scan, LogCumSumExpKeepsInfinitiesAndNan) {
  expect_anywhere("logcumsumexp", kReals, -kInf, {-kInf, -kInf, 1}, {-kInf, -kInf, 1});
  expect_anywhere("logcumsumexp", {"f32", "f64"}, -kInf, {kInf, kInf, 1}, {kInf, kInf, kInf});
  expect_anywhere("logcumsumexp", {"f32", "f64"}, -kInf, {1, kNan, 2}, {1, kNan, kNan});
}

TEST(Scan, LogCumSumExpSpansMoreThanAnExponentialCan) {
  expect_anywhere("logcumsumexp", kReals, -kInf, {-200, -200, 0}, {-200, -199.3069, 0}, 1e-6);
  expect_anywhere("logcumsumexp", {"f32", "f64"}, -kInf, {-1e30, 5000, 5000, -3},
                  {-1e30, 5000, 5000.693147, 5000.693147}, 1e-6);
  Reals ramp(3 * kLength);
  for (std::size_t i = 0; i < ramp.size(); ++i) ramp[i] = 0.75 * static_cast<double>(i) - 200;
  for (const std::string_view type : {"f32", "f64"}) {
    expect_in_both_layouts("logcumsumexp", type, ramp, {});
  }
}

// Relative to these, the exponential of a vector's zero padding is near overflow or past it.
TEST(Scan, LogCumSumExpOfShortLowLinesSeesNoPadding) {
  Values values;
  for (int depth = 80; depth < 400; ++depth) {
    for (const double terms : {1, 2, 3}) {
      values["x"].push_back(-depth);
      values["out"].push_back(std::log(terms) - depth);
    }
  }
  const Reals x = values.extract("x").mapped();
  expect_everywhere("logcumsumexp x=f32:320x3 dim=1", {{"x", x}}, values, 1e-6);
}

TEST(Scan, NanSticksInAnExtremum) {
  expect_extrema({1, 3, kNan, 5, kNan}, {1, 3, kNan, kNan, kNan}, {0, 1, 2, 2, 4});
}

TEST(Scan, TheLastOfEqualExtremaWins) { expect_extrema({2, 2, 1, 2}, {2, 2, 2, 2}, {0, 1, 1, 3}); }

TEST(Scan, SumsOfOnesDoNotStall) {
  const auto ends_at = [](std::string_view text, double total) {
    check_everywhere(parse(text), {.prepare =
                                       [](const dnn::Problem& problem, dnn::Data data) {
                                         dnn::Random random(1);
                                         dnn::fill_uniform(problem.operands[0].layout, data[0], 1,
                                                           1, random);
                                       },
                                   .inspect =
                                       [total](const dnn::Problem& problem, dnn::Data data) {
                                         const dnn::Layout& out = problem.operands[1].layout;
                                         const double last =
                                             dnn::load_real(out.dtype, data[1], out.elements() - 1);
                                         return last == total ? "" : concat("it ends at ", last);
                                       }});
  };
  ends_at("cumsum x=f16:4096 dim=0", 4096);
  ends_at("cumsum x=f16:4096x2 dim=0", 4096);
  ends_at("cumsum x=bf16:512 dim=0", 512);
  ends_at("cumsum x=bf16:512x2 dim=0", 512);

  std::vector<float> x(1 << 25);
  for_each_native_algorithm(concat("cumsum x=f32:", x.size(), " dim=0"), {x.data(), x.data()},
                            [&](const std::string& name, const auto& execute) {
                              std::ranges::fill(x, 1.0F);
                              execute();
                              EXPECT_EQ(x.back(), 33554432) << name;
                            });
}

// A carry in f32 would lose all the small terms. Only those in the large one's block may go.
TEST(Scan, TheErrorOfASumDoesNotGrowWithItsLength) {
  Reals x(8192, 0x1p-5);
  x[0] = 0x1p24;
  for (const std::string_view shape : {"2x8192", "2x8192:t"}) {
    check_everywhere(
        parse(concat("cumsum x=f32:", shape, " dim=1 out=f32:", shape)),
        {.prepare =
             [&](const dnn::Problem& problem, dnn::Data data) {
               const dnn::Layout& layout = problem.operands[0].layout;
               for (std::int64_t i = 0; i < layout.elements(); ++i) {
                 dnn::store(layout.dtype, data[0], layout.offset_of(i), x[i % x.size()]);
               }
             },
         .inspect =
             [](const dnn::Problem& /*problem*/, dnn::Data data) {
               const double gain = static_cast<const float*>(data[1])[2 * 8192 - 1] - 0x1p24;
               return std::abs(gain - 256) <= 32 ? "" : concat("the small terms came to ", gain);
             }});
  }
}

TEST(Scan, RegroupingBringsNoInfinityOrZeroToAProduct) {
  expect_anywhere("cumprod", {"f32", "bf16"}, 1, {0, 1e30, 1e30, 1}, {0, 0, 0, 0});
  expect_anywhere("cumprod", {"f32", "bf16"}, 1, {0x1p-120, 0x1p120, 0x1p120, 0x1p-120},
                  {0x1p-120, 1, 0x1p120, 1});
  expect_anywhere("cumprod", {"f32", "bf16"}, 1, {0x1p100, 0x1p100, 0x1p-100, 0x1p-100},
                  {0x1p100, kInf, 0x1p100, 1});
  expect_anywhere("cumprod", {"f64"}, 1, {0, 1e300, 1e300, 1}, {0, 0, 0, 0});
  expect_anywhere("cumprod", {"f64"}, 1, {0x1p900, 0x1p-900, 0x1p-900, 0x1p900},
                  {0x1p900, 1, 0x1p-900, 1});
}

TEST(Scan, AProductSticksWhereTheLoopDoes) {
  expect_anywhere("cumprod", {"c128"}, 1, {0x1p-600, 0x1p-600, 0x1p600, 0x1p600},
                  {0x1p-600, 0, 0, 0});
  expect_anywhere("cumprod", {"f64"}, 1, {0x1p-600, 0x1p-600, 0x1p600, 0x1p600},
                  {0x1p-600, 0, 0, 0});
  expect_anywhere("cumprod", {"f64"}, 1, {0x1p600, 0x1p600, 0x1p-600, 0},
                  {0x1p600, kInf, kInf, kNan});
}

TEST(Scan, RegroupingBringsNoInfinityToASum) {
  constexpr double kBig = 0x1.8p127;
  expect_anywhere("cumsum", {"f32", "bf16"}, 0, {-kBig, kBig, kBig, -kBig}, {-kBig, 0, kBig, 0});
  expect_anywhere("cumsum", {"f32", "bf16"}, 0, {kBig, kBig, -kBig, -kBig}, {kBig, kInf, kBig, 0});
  constexpr double kHuge = 0x1.8p1023;
  expect_anywhere("cumsum", {"f64"}, 0, {-kHuge, kHuge, kHuge, -kHuge}, {-kHuge, 0, kHuge, 0});
  expect_anywhere("cumsum", {"f64"}, 0, {kHuge, kHuge, -kHuge, -kHuge}, {kHuge, kInf, kInf, kInf});
}

TEST(Scan, AnInfinitySpoilsOnlyWhatFollowsIt) {
  expect_anywhere("cumsum", kReals, 0, {1, kInf, 2, -kInf}, {1, kInf, kInf, kNan});
}

// Terms of very different sizes, with runs of zeros across the cuts between threads.
void fill_like_probabilities(const dnn::Problem& problem, dnn::Data data, dnn::Random& random) {
  const dnn::Layout& x = problem.operands[0].layout;
  bool is_zero = false;
  for (std::int64_t i = 0; i < x.elements(); ++i) {
    is_zero ^= random.one_in(12);
    const double term = is_zero ? 0 : std::exp2(random.real(-24, 0));
    dnn::store(x.dtype, data[0], x.offset_of(i), term);
  }
}

std::string find_decrease_or_slope(const dnn::Problem& problem, dnn::Data data, bool exclusive,
                                   bool reverse) {
  const std::int64_t length = problem.operands[0].layout.shape[1];
  const auto at = [&](int operand, std::int64_t line, std::int64_t i) {
    const dnn::Layout& layout = problem.operands[operand].layout;
    const std::int64_t position = line * length + (reverse ? length - 1 - i : i);
    return dnn::load_real(layout.dtype, data[operand], layout.offset_of(position));
  };
  for (std::int64_t line = 0; line < problem.operands[0].layout.shape[0]; ++line) {
    for (std::int64_t i = 1; i < length; ++i) {
      const double rise = at(1, line, i) - at(1, line, i - 1);
      if (rise < 0 || (rise > 0 && at(0, line, exclusive ? i - 1 : i) == 0)) {
        return concat("line ", line, " moves by ", rise, " at ", i);
      }
    }
  }
  return "";
}

TEST(Scan, SumsNeverDecreaseAndStayFlatOverZeros) {
  dnn::Random random(1);
  for (const std::string_view type : kReals) {
    for (const std::string_view shape : {"2x2100", "3x1100:t"}) {
      for (const bool is_plain : {true, false}) {
        const bool exclusive = !is_plain && !random.one_in(3);
        const bool reverse = !is_plain && (!exclusive || random.one_in(2));
        const std::string text =
            concat("cumsum x=", type, ":", shape, " dim=1 out=", type, ":", shape,
                   exclusive ? " exclusive=true" : "", reverse ? " reverse=true" : "");
        check_everywhere(
            parse(text),
            {.prepare = [&](const dnn::Problem& problem,
                            dnn::Data data) { fill_like_probabilities(problem, data, random); },
             .inspect =
                 [&](const dnn::Problem& problem, dnn::Data data) {
                   return find_decrease_or_slope(problem, data, exclusive, reverse);
                 }});
      }
    }
  }
}

// Shapes that random problems seldom reach: boxes of lines with ragged edges, packed or in place,
// woven lines, and lines that `blocked` leaves whole beside those that it cuts.
TEST(Scan, LargeShapesMatchTheReference) {
  for (const std::string_view text :
       {"cumsum x=f32:701x5x3 dim=1", "cumprod x=bf16:70x3x41 dim=1 reverse=true",
        "cummax x=f16:3x21x5x70:nhwc dim=2", "cummin x=i16:5x150x2x3:s1300x8x4x1 dim=2",
        "logcumsumexp x=f32:9x40x37 dim=1 exclusive=true", "cumsum x=i32:2100x3 dim=1 out=i32",
        "cumsum x=u8:4x700x3 dim=1", "cummin x=f64:2100x2 dim=0", "cumsum x=f16:1100x4 dim=0",
        "cumprod x=f16:900x5 dim=0 out=bf16",
        "cumsum x=bf16:7x1301 dim=1 exclusive=true reverse=true", "cumprod x=c64:4x300x7 dim=1"}) {
    check_everywhere(parse(text));
  }
}

// The vectors of a ragged group of lines may overlap. None may see another's results or states,
// even where one line sends its group to the slower code.
TEST(Scan, RaggedRowsRunInPlace) {
  const auto spoil_a_line = [](const dnn::Problem& problem, dnn::Data data) {
    const dnn::Layout& x = problem.operands[0].layout;
    dnn::store(x.dtype, data[0], x.offset_of(x.elements() / 2 - 2), kInf);
  };
  for (const std::string_view start :
       {"cumsum x=f32", "cumsum x=f16", "cumsum x=bf16", "cumprod x=f32"}) {
    for (const int width : {5, 9, 15, 17, 26, 33, 43, 83}) {
      check_everywhere(parse(concat(start, ":80x", width, " dim=0")),
                       {.in_place = true, .prepare = spoil_a_line});
    }
  }
}

TEST(Scan, RunsExclusivelyAndInReverse) {
  const Values x = {{"x", {1, 2, 3, 4}}};
  expect_everywhere("cumsum x=f32:4 dim=-1 exclusive=true", x, {{"out", {0, 1, 3, 6}}});
  expect_everywhere("cumsum x=i8:4 dim=0 reverse=true", x, {{"out", {10, 9, 7, 4}}});
  expect_everywhere("cumprod x=f16:4 dim=0 exclusive=true reverse=true", x,
                    {{"out", {24, 12, 4, 1}}});
  expect_everywhere("logcumsumexp x=f32:4 dim=0 exclusive=true", x,
                    {{"out", {-kInf, 1, 2.3132617, 3.407606}}}, 1e-6);
}

TEST(Scan, IntegersWidenUnlessAskedNotTo) {
  expect_everywhere("cumsum x=u8:3 dim=0", {{"x", {200}}}, {{"out", {200, 400, 600}}});
  expect_everywhere("cumsum x=u8:3 dim=0 out=u8", {{"x", {200}}}, {{"out", {200, 144, 88}}});
  expect_everywhere("cumsum x=bool:4 dim=0", {{"x", {1, 0, 1, 1}}}, {{"out", {1, 1, 2, 3}}});
}

TEST(Scan, RefusesWhatHasNoMeaning) {
  EXPECT_THAT(refusal_of("cumsum x=f32:4x5"), HasSubstr("needs attribute dim"));
  EXPECT_THAT(refusal_of("cumsum x=f32:4x5 dim=2"), HasSubstr("it must be from -2 to 1"));
  EXPECT_THAT(refusal_of("cumsum x=f32:4x5 dim=-3"), HasSubstr("dim -3 is out of range"));
  EXPECT_THAT(refusal_of("cumsum x=f32:4 dim=0 out=i64"), HasSubstr("out cannot be i64"));
  EXPECT_THAT(refusal_of("cumprod x=c64:4 dim=0 out=f32"), HasSubstr("out cannot be f32"));
  EXPECT_THAT(refusal_of("logcumsumexp x=i32:4 dim=0 out=i32"), HasSubstr("out cannot be i32"));
  EXPECT_THAT(refusal_of("cumsum x=f32:4 dim=0 out=f32:5"), HasSubstr("must have shape 4"));
  EXPECT_THAT(refusal_of("cummax x=c64:4 dim=0"), HasSubstr("cannot order"));
  EXPECT_THAT(refusal_of("cummax x=f32:4 dim=0 indices=i32"), HasSubstr("indices cannot be i32"));
  EXPECT_THAT(refusal_of("cummin x=f32:4 dim=0 reverse=true"), HasSubstr("reverse"));
}

TEST(Scan, EqualWorkHasOneCanonicalForm) {
  const auto key = [](std::string_view text) { return parse(text).canonical().text(); };
  EXPECT_EQ(key("cumsum x=f32:2x3x1x50 dim=-1"), "cumsum x=f32:6x50 dim=1");
  EXPECT_EQ(key("cummax x=f32:7x4x5 dim=0"), key("cummax x=f32:1x7x20 dim=1"));
}

}  // namespace
}  // namespace opsel::test
