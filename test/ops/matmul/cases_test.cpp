// Stated answers, each standing for a kind of fault, on every algorithm.
#include <gmock/gmock.h>

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "dnn/ops/matmul/activation.h"
#include "test/conformance/harness.h"

namespace opsel::test {
namespace {

using dnn::concat;
using Name = std::string_view;
using testing::HasSubstr;

constexpr std::array<Name, 3> kFloats = {"f32", "bf16", "f16"};
constexpr std::array<Name, 4> kWeightForms = {"", ":t", ":const", ":t:const"};

TEST(Matmul, BetaOfZeroNeverReadsTheBias) {
  for (const Name type : kFloats) {
    expect_everywhere(
        concat("matmul a=", type, ":7x4 b=", type, ":4x70 bias=", type, ":7x70 beta=0"),
        {{"a", {1}}, {"b", {2}}, {"bias", {NAN}}}, {{"out", {8}}});
  }
}

TEST(Matmul, AlphaOfZeroNeverReadsTheFactors) {
  for (const Name form : kWeightForms) {
    expect_everywhere(concat("matmul a=f32:7x4 b=f32:4x70", form, " bias=f32:70 alpha=0"),
                      {{"a", {NAN}}, {"b", {NAN}}, {"bias", {3}}}, {{"out", {3}}});
  }
}

TEST(Matmul, NoDepthGivesTheBias) {
  for (const Name form : kWeightForms) {
    expect_everywhere(concat("matmul a=f32:2x0 b=f32:0x3", form, " bias=f32:3 beta=2"),
                      {{"bias", {1, 2, 3}}}, {{"out", {2, 4, 6}}});
  }
}

TEST(Matmul, HalfTypesAccumulateInF32) {
  for (const Name form : kWeightForms) {
    expect_everywhere(concat("matmul a=bf16:7x1024 b=bf16:1024x64", form), {{"a", {1}}, {"b", {1}}},
                      {{"out", {1024}}});
    expect_everywhere(concat("matmul a=f16:2x4096 b=f16:4096x17", form), {{"a", {1}}, {"b", {1}}},
                      {{"out", {4096}}});
  }
}

TEST(Matmul, LongSumsNeitherDriftNorStall) {
  // One running sum in f32 loses these terms' last bit from 2^16 on.
  for (const Name problem :
       {"a=f32:2x300000:s0x0 b=f32:300000x3:s0x1", "a=f32:1x300000 b=f32:300000x1"}) {
    expect_everywhere(concat("matmul ", problem), {{"a", {1}}, {"b", {1 + 0x1p-8}}},
                      {{"out", {301171.875}}}, 1e-6);
  }
  for (const Name problem : {"a=bf16:3x33001 b=bf16:33001x20:const bias=f32:20",
                             "a=f16:7x16385 b=f16:16385x3:t activation=relu",
                             "a=f32:1x32768 b=f32:32768x140", "a=c64:2x17000 b=c64:17000x3"}) {
    check_everywhere(parse(concat("matmul ", problem)));
  }
}

TEST(Matmul, Int8NeitherSaturatesNorRounds) {
  for (const Name form : kWeightForms) {
    expect_everywhere(concat("matmul a=i8:7x64 b=i8:64x64", form), {{"a", {127}}, {"b", {127}}},
                      {{"out", {1032256}}});
    expect_everywhere(concat("matmul a=u8:7x64 b=i8:64x64", form), {{"a", {255}}, {"b", {-128}}},
                      {{"out", {-2088960}}});
    // Odd and above 2^24, so that a pass through f32 shows.
    expect_everywhere(concat("matmul a=i8:2x2049 b=i8:2049x20", form), {{"a", {127}}, {"b", {127}}},
                      {{"out", {33048321}}});
  }
}

TEST(Matmul, ScaledInt8SumsDoNotWrap) {
  const Name problem = "matmul a=u8:1x70000 b=i8:70000x2:t b_scale=f32:2";
  expect_everywhere(problem, {{"a", {255}}, {"b", {-128}}, {"b_scale", {1}}},
                    {{"out", {-2284800000.0}}}, 1e-6);
  EXPECT_THAT(check_everywhere(parse(problem)), testing::Contains(testing::Ne("reference")));
}

TEST(Matmul, LongSumsOfEveryKindOfTotal) {
  for (const Name problem :
       {"a=f64:2x16400:t b=f64:16400x3 bias=f64:2x1", "a=i8:2x16400 b=i8:16400x3:const",
        "a=i64:1x16400 b=i64:16400x2 alpha=3", "a=f32:13x16400:s0x1 b=f32:16400x70:s1x0"}) {
    check_everywhere(parse(concat("matmul ", problem)));
  }
}

TEST(Matmul, NanStaysInItsRow) {
  constexpr int kRows = 13;
  for (const int depth : {39, 40}) {
    for (const int row : {0, 6, kRows - 1}) {
      std::vector<double> a(kRows * depth, 1);
      std::vector<double> out(kRows * 20, depth);
      std::fill_n(&a[row * depth], depth, NAN);
      std::fill_n(&out[row * 20], 20, NAN);
      for (const Name form : kWeightForms) {
        expect_everywhere(concat("matmul a=bf16:13x", depth, " b=bf16:", depth, "x20", form),
                          {{"a", a}, {"b", {1}}}, {{"out", out}});
      }
    }
  }
}

// A last vector that moves back along the depth must not multiply what it repeats by zero.
TEST(Matmul, AnInfiniteTermStaysInfinite) {
  constexpr int kDepth = 19;
  std::vector<double> terms(kDepth, 1);
  terms[15] = INFINITY;
  for (const Name type : kFloats) {
    const std::string problem = concat("matmul a=", type, ":1x19 b=", type, ":19x1");
    expect_everywhere(problem, {{"a", terms}, {"b", {1}}}, {{"out", {INFINITY}}});
    expect_everywhere(problem, {{"a", {1}}, {"b", terms}}, {{"out", {INFINITY}}});
  }
}

TEST(Matmul, BroadcastWeightsAreAsTheirDenseCopy) {
  expect_everywhere("matmul a=f32:3x2x4 b=f32:3x4x2:s0x0x1", {{"a", {1}}, {"b", {1, 2}}},
                    {{"out", {4, 8}}});
}

TEST(Matmul, TheErrorBoundAllowsForEqualTerms) {
  check_everywhere(parse("matmul a=f32:70x271:s271x0 b=f32:271x14:s0x271"));
}

TEST(Matmul, ActivationsHoldOverTheWholeRange) {
  const std::vector<double> x = {-1e4, -1, 0, 1, 1e4, INFINITY, NAN};
  const auto expect = [&](Name activation, double at_minus_one, double at_one) {
    for (const Name type : {"f32", "f64"}) {
      expect_everywhere(concat("matmul a=", type, ":1x1 b=", type, ":1x21 activation=", activation),
                        {{"a", {1}}, {"b", x}},
                        {{"out", {0, at_minus_one, 0, at_one, 1e4, INFINITY, NAN}}}, 1e-6);
    }
  };
  expect("relu", 0, 1);
  expect("gelu", -0.15865525, 0.84134475);
  expect("gelu_tanh", -0.15880801, 0.84119199);
  expect("silu", -0.26894142, 0.73105858);
}

TEST(Matmul, ActivationsAreAccurateEverywhere) {
  std::vector<double> x(4000);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<double>(i) / 128 - 16;
  for (const auto& [name, activation] : {std::pair{"gelu", dnn::Activation::kGelu},
                                         std::pair{"gelu_tanh", dnn::Activation::kGeluTanh},
                                         std::pair{"silu", dnn::Activation::kSilu}}) {
    std::vector<double> out = x;
    for (double& value : out) value = dnn::activate(activation, value);
    expect_everywhere(concat("matmul a=f32:1x1 b=f32:1x4000 activation=", name),
                      {{"a", {1}}, {"b", x}}, {{"out", out}}, 4e-7);
    expect_everywhere(concat("matmul a=f64:1x1 b=f64:1x4000 activation=", name),
                      {{"a", {1}}, {"b", x}}, {{"out", out}}, 1e-15);
  }
}

// Sizes that the random problems do not reach: several blocks each way, and oneDNN's whole blocks.
TEST(Matmul, LargeBlocks) {
  for (const Name problem :
       {"a=f32:150x128 b=f32:128x192:const bias=f32:192", "a=bf16:40x192 b=bf16:192x128:t:const",
        "a=u8:40x192 b=i8:192x128:const", "a=i8:40x64 b=i8:64x64:const",
        "a=f32:40x64 b=bf16:64x128:const", "a=f32:40x64 b=f16:64x128:const",
        "a=f16:7x8300 b=f16:8300x70:const", "a=f32:8x8300:t b=f32:8300x300",
        "a=bf16:3x70 b=bf16:70x4500", "a=f16:18x70 b=f16:70x1100 bias=f32:1100",
        "a=f16:700x3x5 b=f16:700x5x2:t bias=f16:700x1x2", "a=f32:300x70 b=f32:70",
        "a=bf16:300x70:t b=bf16:70 bias=bf16:300", "a=f16:3x40x71 b=f16:3x71x3:const"}) {
    check_everywhere(parse(concat("matmul ", problem)));
  }
}

// The first group suits dot products, the second is refused by them, and the third is empty.
TEST(GroupedMatmul, MixesMethodsAmongItsGroups) {
  for (const Name flag : {"", ":const"}) {
    const auto ran = check_everywhere(
        parse(concat("grouped_matmul a=bf16:131x227 a=bf16:52x57:t a=bf16:0x9 b=bf16:227x1", flag,
                     " b=bf16:57x40", flag, " b=bf16:9x3", flag)));
    EXPECT_EQ(ran.contains("dot"), ran.contains("packed"));  // A GPU has neither.
  }
}

// Wide enough to be written along the rows, and tall enough for several passes.
TEST(Matmul, ShallowAndNarrowProducts) {
  for (const Name problem :
       {"a=f32:7x3 b=f32:3x1100:t bias=f32:1100", "a=f32:3x40x9:t b=f16:3x9x1:const",
        "a=bf16:250x5:t b=bf16:5x200:const", "a=i8:13x7:t b=i8:7x256 bias=i32:13x1",
        "a=f16:2x9 b=f16:9x2500 activation=gelu",
        "a=f32:700x3 b=f32:3x5 bias=f32:5 activation=silu",
        "a=f16:300x8 b=f16:8x4:const bias=f32:4", "a=bf16:40x3x8 b=bf16:40x8x7:t bias=bf16:3x1",
        "a=i8:30x2x3 b=i8:30x3x2 b_scale=f32:30x1x2"}) {
    check_everywhere(parse(concat("matmul ", problem)));
  }
}

// Without masks, the last vector moves back or runs over, in each of these ways.
TEST(Matmul, RaggedColumns) {
  for (const Name type : kFloats) {
    for (const Name form : kWeightForms) {
      for (const int columns : {3, 7, 13, 19, 43}) {
        check_everywhere(parse(concat("matmul a=", type, ":3x13x9 b=", type, ":3x9x", columns, form,
                                      " bias=f32:", columns)));
      }
    }
  }
}

// More than are staged at once, and a few rows against a b that is streamed.
TEST(Matmul, LongRunsOfSmallProducts) {
  for (const Name problem :
       {"a=f32:600x3x5 b=f32:600x5x3:t", "a=bf16:90x7x8:t b=bf16:90x8x7 bias=bf16:7 alpha=2",
        "a=f16:2500x3:t b=f16:3x2:const", "a=f32:5x2 b=bf16:300x2x4 activation=relu",
        "a=f32:2x7x150 b=f32:2x150x125", "a=f16:1x300 b=f16:300x139"}) {
    check_everywhere(parse(concat("matmul ", problem)));
  }
}

TEST(Matmul, TheBiasMayBeTheOutput) {
  for (const Name problem :
       {"a=f32:40x600 b=f32:600x70 bias=f32:40x70", "a=f32:9x20 b=f32:20x33:t bias=f32:9x33",
        "a=f32:1x20 b=f32:20x35 bias=f32:1x35", "a=f32:1x4 b=f32:4x3 bias=f32:1x3"}) {
    check_everywhere(parse(concat("matmul ", problem)), {.in_place = true});
  }
}

TEST(Matmul, EqualWorkHasOneKey) {
  const auto key = [](Name text) { return parse(concat("matmul ", text)).canonical().text(); };
  EXPECT_EQ(key("a=f32:2x3x8 b=f32:8x5 bias=f32:1x1x5"), "matmul a=f32:6x8 b=f32:8x5 bias=f32:5");
  EXPECT_EQ(key("a=f32:8 b=f32:8x5"), key("a=f32:1x1x8:s99x7x1 b=f32:8x5"));
  EXPECT_EQ(key("a=f32:2x3x4x8 b=f32:2x3x8x5"), "matmul a=f32:6x4x8 b=f32:6x8x5");
  EXPECT_EQ(key("a=f32:2x4x1x8 b=f32:2x1x8x5"), "matmul a=f32:2x4x8 b=f32:2x8x5");
}

TEST(Matmul, RefusalsNameTheCause) {
  const auto refusal = [](Name text) { return refusal_of(concat("matmul ", text)); };
  EXPECT_THAT(refusal("a=f32:2x3 b=f32:4x5"), HasSubstr("3 columns, but b (4x5) has 4 rows"));
  EXPECT_THAT(refusal("a=f32:2x2x3 b=f32:3x3x5"), HasSubstr("do not broadcast"));
  EXPECT_THAT(refusal("a=f16:2x3 b=bf16:3x5"), HasSubstr("cannot multiply f16 by bf16"));
  EXPECT_THAT(refusal("a=f32:2x3 b=f32:3x5 bias=f32:2"), HasSubstr("operand bias"));
  EXPECT_THAT(refusal("a=f32:2x3 b=f32:3x5 out=f16"), HasSubstr("out cannot be f16"));
  EXPECT_THAT(refusal("a=i8:2x3 b=i8:3x5 alpha=0.5"), HasSubstr("whole number"));
  EXPECT_THAT(refusal("a=i8:2x3 b=i8:3x5 a_scale=f32:5"), HasSubstr("one value for each row"));
  EXPECT_THAT(refusal("a=f32:2x3 b=f32:3x5 out=f32:2x5:s2x1"), HasSubstr("overlap"));
}

TEST(SegmentMatmul, EmptySegmentsKeepTheirWeights) {
  std::vector<double> weights;
  for (const double value : {1, 2, 3}) weights.insert(weights.end(), 8, value);
  for (const Name form : kWeightForms) {
    expect_everywhere(concat("segment_matmul x=f32:4x8 ptr=i64:4:v0,2,2,3 w=f32:3x8x1", form),
                      {{"x", {1}}, {"w", weights}}, {{"out", {8, 8, 24, 0}}});
  }
}

TEST(SegmentMatmul, WeightGradientSumsEachSegment) {
  expect_everywhere("segment_matmul_weight_grad x=f32:4x1 ptr=i32:4:v0,2,2,3 grad=f32:4x1",
                    {{"x", {1, 2, 3, 4}}, {"grad", {10}}}, {{"out", {30, 0, 30}}});
}

TEST(SegmentMatmul, LongSegments) {
  check_everywhere(parse(
      "segment_matmul x=f16:330x20 ptr=i32:4:v0,5,250,327 w=f16:3x20x150:const bias=f16:3x150"));
  check_everywhere(
      parse("segment_matmul_weight_grad x=bf16:9000x9 ptr=i32:3:v0,8500,9000 grad=bf16:9000x20"));
}

TEST(SegmentMatmul, WeightGradientOfOneColumn) {
  check_everywhere(parse("segment_matmul_weight_grad x=f32:90x31 ptr=i32:6 grad=bf16:90x1"));
}

TEST(GroupedMatmul, RefusalsNameTheGroup) {
  EXPECT_THAT(refusal_of("grouped_matmul a=f32:2x3 a=f32:2x4 b=f32:3x5 b=f32:3x5"),
              HasSubstr("a[1] has 4 columns"));
  EXPECT_THAT(refusal_of("grouped_matmul a=f32:2x3 a=f32:2x3 b=f32:3x5"),
              HasSubstr("2 of operand a, but 1 of b"));
}

}  // namespace
}  // namespace opsel::test
