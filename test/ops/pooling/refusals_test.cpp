#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "dnn/core/device.h"
#include "test/conformance/harness.h"

namespace opsel::test {
namespace {

using testing::HasSubstr;

TEST(PoolingRefusals, NameTheirCause) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {"max_pool x=f32:1x1x1 kernel=2 dilation=2 padding=1",
       "window 0 of spatial dimension 0 holds only padding"},
      {"max_pool x=f32:1x1x2 kernel=2 stride=1 dilation=3 padding=2x2",
       "window 1 of spatial dimension 0 holds only"},
      {"avg_pool x=f32:1x1x4x4 kernel=2 padding=0x0x0x2",
       "window 2 of spatial dimension 1 holds only"},
      {"max_pool x=f32:1x1x4 kernel=2 dilation=2147483647",
       "dilation 2147483647 is past the limit"},
      {"max_pool x=f32:1x1x4 kernel=9223372036854775807",
       "kernel 9223372036854775807 is past the limit"},
      {"max_pool x=f32:1x1x4 kernel=5",
       "spans 5 elements of spatial dimension 0, which has only 4"},
      {"max_pool x=f32:1x1x4", "needs attribute kernel"},
      {"max_pool x=f32:1x1x4 kernel=0", "kernel must be at least 1"},
      {"max_pool x=f32:1x1x4 kernel=2 stride=0", "stride must be at least 1"},
      {"max_pool x=f32:1x1x4 kernel=2 padding=-1", "padding must be at least 0"},
      {"max_pool x=f32:3x8x8 kernel=2x2", "kernel has 2 values, but the operand has 1 spatial"},
      {"max_pool x=f32:1x1x8x8 kernel=2 padding=1x1x1", "padding has 3 values"},
      {"max_pool x=f32:8x8 kernel=2", "needs a batch, channels and 1 to 3 spatial dimensions"},
      {"max_pool x=c64:1x1x4 kernel=2", "operand x cannot be c64"},
      {"avg_pool x=f32:1x1x4 kernel=2 out=f32:1x1x3", "operand out must have shape 1x1x2"},
      {"adaptive_avg_pool x=f32:1x1x0 size=1", "has an empty spatial dimension"},
      {"adaptive_avg_pool x=f32:1x1x4", "needs attribute size"},
      {"adaptive_avg_pool x=f32:1x1x4x4 size=4611686018427387904", "more than 2^48 elements"},
      {"avg_pool_backward grad=f32:1x1x3 kernel=2 size=4",
       "size 4 pools to 2, but operand grad has 3"},
      {"avg_pool_backward grad=i32:1x1x2 kernel=2 size=4", "operand grad cannot be i32"},
      {"max_pool_backward grad=f32:1x1x2 indices=i32:1x1x2 size=4", "indices must be i64"},
      {"max_pool_backward grad=f32:1x1x2 indices=i64:1x1x3 size=4", "must have the shape of grad"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(refusal_of(text), HasSubstr(cause)) << text;
}

TEST(PoolingRefusals, BackwardFindsAnIndexOutOfRangeAnywhere) {
  const dnn::Machine machine = {.threads = 2, .least_share_nanoseconds = 1e-3};
  dnn::SerialExecutor executor;
  for (const std::string_view layout : {"", ":nhwc", ":s0x40x2"}) {
    const dnn::Problem problem =
        parse(dnn::concat("max_pool_backward grad=f32:1x3x7 size=14 indices=i64:1x3x7", layout));
    const dnn::Layout& places = problem.operands[1].layout;
    for (std::int64_t position = 0; position < places.elements(); ++position) {
      std::vector<std::int64_t> indices(120, 13);
      const std::vector<void*> data = {nullptr, indices.data(), nullptr};
      const auto check = [&] { problem.op->check_data(problem, data, machine, executor); };
      EXPECT_NO_THROW(check());
      for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{14}, INT64_MIN, INT64_MAX}) {
        indices[places.offset_of(position)] = bad;
        EXPECT_THAT(check, testing::ThrowsMessage<dnn::Error>(HasSubstr("outside a plane of 14")));
      }
    }
  }
}

TEST(PoolingText, IsTheSameForEqualWindows) {
  EXPECT_EQ(parse("max_pool x=f32:1x2x8x8 kernel=3 stride=3x3 padding=1x1x1x1 dilation=1x1").text(),
            "max_pool x=f32:1x2x8x8 kernel=3x3 padding=1");
}

TEST(PoolingOutputs, FollowTheInputsFormat) {
  const dnn::Problem problem = parse("max_pool x=f16:2x3x8x8:s400x1x50x4 kernel=2 indices=true");
  EXPECT_EQ(dnn::concat(problem.operands[1].layout), "f16:2x3x4x4:nhwc");
  EXPECT_EQ(dnn::concat(problem.operands[2].layout), "i64:2x3x4x4:nhwc");
}

}  // namespace
}  // namespace opsel::test
