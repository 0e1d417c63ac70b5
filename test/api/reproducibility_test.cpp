// The deterministic and batch-invariant policies, bit for bit, through the shared library.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "dnn/core/random.h"
#include "dnn/core/scalar.h"
#include "opsel/opsel.hpp"

namespace opsel {
namespace {

using Bytes = std::vector<std::byte>;

// '#' in the text stands for the batch's size, which leads each operand that has it. Values are
// drawn in order, so a smaller batch is the start of a larger one.
Bytes result_of(const Context& context, std::string text, std::int64_t batch,
                const Policy& policy) {
  while (text.find('#') != std::string::npos)
    text.replace(text.find('#'), 1, std::to_string(batch));
  const Plan plan = context.plan(text, policy);
  std::vector<Bytes> memory;
  std::vector<Packed> packed;
  std::vector<Argument> arguments;
  for (const opsel_operand& operand : plan.problem().operands()) {
    const auto dtype = static_cast<dnn::DType>(operand.dtype);
    const std::int64_t count = dnn::Dims(std::span(operand.shape, operand.rank)).product();
    std::byte* data = memory.emplace_back(count * size_of(dtype)).data();
    dnn::Random random(arguments.size());
    for (std::int64_t i = 0; i < count; ++i) {
      const bool is_offset = std::string_view(operand.name) == "ptr";
      dnn::store(dtype, data, i,
                 is_offset ? static_cast<double>(std::min(i * i * 9, batch)) : random.real(-1, 1));
    }
    const bool is_constant = (operand.flags & OPSEL_CONSTANT) != 0;
    arguments.push_back(
        is_constant ? Argument(packed.emplace_back(plan.pack(arguments.size(), data))) : data);
  }
  Bytes workspace;
  plan.execute(arguments, workspace);
  return memory[plan.problem().index("out")];
}

Context context_with(int threads) {
  ContextOptions options{};
  options.threads = threads;
  options.cache = "";
  return Context(options);
}

class Reproducibility : public testing::TestWithParam<const char*> {};

TEST_P(Reproducibility, DeterministicBitsIgnoreThreadsAndTheCache) {
  Policy policy{};
  policy.required_traits = OPSEL_DETERMINISTIC;
  for (const std::int64_t batch : {2, 40}) {
    policy.strategy = OPSEL_STRATEGY_HEURISTIC;
    const Bytes untuned = result_of(context_with(1), GetParam(), batch, policy);
    EXPECT_TRUE(result_of(context_with(5), GetParam(), batch, policy) == untuned) << batch;
    policy.strategy = OPSEL_STRATEGY_PROFILE;
    if (batch == 2) {
      EXPECT_TRUE(result_of(context_with(2), GetParam(), batch, policy) == untuned);
    }
  }
}

TEST_P(Reproducibility, ARowsBitsIgnoreTheRestOfTheBatch) {
  Policy policy{};
  policy.required_traits = OPSEL_BATCH_INVARIANT;
  const Bytes whole = result_of(context_with(1), GetParam(), 90, policy);
  const Context context = context_with(3);
  for (const std::int64_t batch : {1, 2, 7, 18, 19, 77}) {
    const Bytes start = result_of(context, GetParam(), batch, policy);
    EXPECT_EQ(std::memcmp(start.data(), whole.data(), start.size()), 0) << batch;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Operators, Reproducibility,
    testing::Values("matmul a=f32:#x600 b=f32:600x150:t", "matmul a=f32:#x600 b=f32:600x150",
                    "matmul a=bf16:#x301 b=bf16:301x300 bias=f32:300 out=f32",
                    "matmul a=f16:#x600 b=f16:600x150:t:const bias=f16:150 activation=gelu out=f32",
                    "matmul a=f32:#x301 b=bf16:301x300 alpha=0.3", "matmul a=f32:#x300 b=f32:300",
                    "matmul a=f32:#x3x40 b=f32:#x40x9:t",
                    "segment_matmul x=f32:#x200 ptr=i64:5 w=f32:4x200x70:t bias=f32:4x70",
                    "grouped_matmul a=f32:#x200 a=f32:#x9 b=f32:200x70:t b=f32:9x5",
                    "avg_pool x=f32:#x20x12x12 kernel=3 stride=1",
                    "avg_pool x=f32:#x20x12x12:nhwc kernel=7 stride=1 padding=3",
                    "adaptive_avg_pool x=f32:#x5x12x12 size=1", "cumsum x=f32:#x5000 dim=1",
                    "logcumsumexp x=f32:#x70x3 dim=1", "sum x=f32:#x5000 dim=1",
                    "logsumexp x=f32:#x70x20 dim=1"));

}  // namespace
}  // namespace opsel
