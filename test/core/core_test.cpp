#include <gmock/gmock.h>

#include <cmath>
#include <set>
#include <vector>

#include "dnn/core/choice.h"
#include "dnn/core/overlap.h"
#include "dnn/core/verify.h"
#include "dnn/core/walk.h"
#include "opsel/opsel.h"
#include "test/conformance/harness.h"

namespace opsel::test {
namespace {

using dnn::DType;
using dnn::Layout;
using testing::HasSubstr;

TEST(DType, SizesFollowTheNames) {
  std::vector<std::int64_t> sizes;
  for (int i = OPSEL_F32; i <= OPSEL_C128; ++i) sizes.push_back(size_of(static_cast<DType>(i)));
  EXPECT_THAT(sizes, testing::ElementsAre(4, 2, 2, 8, 1, 1, 2, 4, 8, 1, 8, 16));
}

Layout small_layout(dnn::Random& random) {
  Layout layout{random.pick({DType::kU8, DType::kF16, DType::kF32}), {}, {}};
  for (std::int64_t rank = random.between(0, 3); rank > 0; --rank) {
    layout.insert(0, random.between(1, 4), random.between(-12, 12));
  }
  return layout;
}

std::set<std::int64_t> bytes_of(const Layout& layout, std::int64_t start) {
  std::set<std::int64_t> bytes;
  dnn::for_each_offset(layout, [&](std::int64_t offset) {
    for (int i = 0; i < size_of(layout.dtype); ++i)
      bytes.insert(start + offset * size_of(layout.dtype) + i);
  });
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  dnn::Random random(1);
  for (int i = 0; i < 5000; ++i) {
    const Layout a = small_layout(random);
    const Layout b = small_layout(random);
    const std::int64_t distance = random.between(-40, 40);
    std::set<std::int64_t> of_a = bytes_of(a, 0);
    std::set<std::int64_t> of_b = bytes_of(b, distance);
    ASSERT_EQ(dnn::overlaps_itself(a), std::ssize(of_a) != a.elements() * size_of(a.dtype))
        << dnn::concat(a);
    of_a.merge(of_b);
    ASSERT_EQ(dnn::overlaps(a, b, distance), !of_b.empty())
        << dnn::concat(a, " ", b, " ", distance);
  }
}

TEST(Overlap, ColumnSlicesOfALargeMatrixAreApart) {
  const Layout slice{DType::kF32, {1 << 24, 768}, {2304, 1}};
  EXPECT_FALSE(dnn::overlaps(slice, slice, 768 * 4));
  EXPECT_TRUE(dnn::overlaps(slice, slice, 767 * 4));
}

TEST(ProblemText, LooseTypingGivesTheSameProblem) {
  EXPECT_EQ(
      parse("  MatMul\tB = BF16:8X4:CONST:T  a=bf16:2,8 Activation= GELU alpha=+1.0\r\n").text(),
      "matmul a=bf16:2x8 b=bf16:8x4:t:const activation=gelu");
}

TEST(ProblemText, RefusalsNameTheCause) {
  EXPECT_THAT(refusal_of("matmull a=f32:2"), HasSubstr("did you mean 'matmul'"));
  EXPECT_THAT(refusal_of("matmul a=f32:2 b=f32:2 biass=f32:1"), HasSubstr("did you mean 'bias'"));
  EXPECT_THAT(refusal_of("matmul a=fp32:2 b=f32:2"), HasSubstr("did you mean 'f32'"));
  EXPECT_THAT(refusal_of("matmul a=f32:2"), HasSubstr("needs operand b"));
  EXPECT_THAT(refusal_of("matmul a=f32:2 a=f32:2 b=f32:2"), HasSubstr("a is given twice"));
  EXPECT_THAT(refusal_of("matmul a=f32:2 b=f32:2 alpha=1 alpha=2"), HasSubstr("given twice"));
  EXPECT_THAT(refusal_of("matmul a=f32:2 b=f32:2 alpha=nan"), HasSubstr("not finite"));
  EXPECT_THAT(refusal_of("sum x=f32:1,200x8"), HasSubstr("no commas"));
  EXPECT_THAT(refusal_of("sum x=f32:4,096"), HasSubstr("no commas"));
  EXPECT_THAT(refusal_of("matmul a=f32:-2 b=f32:2"), HasSubstr("negative"));
  EXPECT_THAT(refusal_of("matmul a=f32:2x2:s1 b=f32:2"), HasSubstr("1 strides for 2"));
  EXPECT_THAT(refusal_of("matmul a=f32:1x1x1x1x1x1x1x1x2 b=f32:2"), HasSubstr("more than 8"));
  EXPECT_THAT(refusal_of("matmul a=f32:4294967296x4294967296 b=f32:2"), HasSubstr("2^48"));
  EXPECT_THAT(refusal_of("matmul a=f32:3:s9223372036854775807 b=f32:3"), HasSubstr("2^48"));
  EXPECT_THAT(refusal_of("matmul \x1b[2J"), HasSubstr("'\\x1b[2j'"));
}

TEST(Choice, PinsLeaveOpenWhatTheyOmit) {
  const dnn::Choice choice = dnn::Choice::parse("via(Packed[rows=6, tasks=1],dot)");
  EXPECT_EQ(choice.text(), "via(packed[rows=6,tasks=1],dot)");
  EXPECT_TRUE(choice.matches(dnn::Choice::parse("via")));
  EXPECT_TRUE(choice.matches(dnn::Choice::parse("via(packed,dot)")));
  EXPECT_FALSE(choice.matches(dnn::Choice::parse("via(packed[rows=7],dot)")));
  EXPECT_FALSE(choice.matches(dnn::Choice::parse("via(packed)")));
  for (const char* bad : {"", "a(", "a[b", "a)b", "a(b,)"}) {
    EXPECT_THROW(dnn::Choice::parse(bad), dnn::Error) << bad;
  }
}

TEST(Expectation, AllowsOneRoundingAndNoMore) {
  const dnn::Problem problem = parse("matmul a=bf16:1 b=bf16:1");
  std::uint16_t a = 0x3f81;  // 1 + 2^-7, whose square rounds to 1 + 2^-6.
  std::uint16_t out = 0;
  const std::array<void*, 3> data = {&a, &a, &out};
  const dnn::Expectation expectation(problem, data, 1e6);
  for (const std::uint16_t bits : {0x3f81, 0x3f82, 0x3f83, 0x7f80, 0xffff}) {
    out = bits;
    EXPECT_EQ(expectation.find_mismatch(data).empty(), bits == 0x3f82) << bits;
  }
}

}  // namespace
}  // namespace opsel::test
