// Tensors of more than 2^31 elements. They need 5 GiB and a minute, so they run only with
// --gtest_also_run_disabled_tests.
#include <gtest/gtest.h>

#include <cstring>
#include <set>
#include <string>
#include <vector>

#include "dnn/core/verify.h"
#include "src/executable.h"
#include "src/heuristic.h"
#include "test/conformance/harness.h"

namespace opsel::test {
namespace {

using Names = std::set<std::string>;

// Checks a sample of each algorithm's results, and returns the names of those that ran.
Names check_huge(std::string_view text) {
  constexpr double kCheckedOperations = 2e6;
  runtime::Context context(opsel_context_options{});
  const dnn::Problem problem = parse(text);
  const dnn::Problem canonical = problem.canonical();
  const auto allocate = [&](std::int64_t bytes) {
    return context.device().allocate(bytes, dnn::Device::Use::kWeights);
  };
  const auto bytes_of = [&](int operand) {
    return problem.operands[operand].layout.extent().size();
  };

  dnn::Random random(1);
  std::vector<dnn::Buffer> buffers;
  std::vector<void*> data;
  std::vector<opsel_argument> arguments(problem.size());
  for (int i = 0; i < problem.size(); ++i) {
    arguments[i].data = data.emplace_back(buffers.emplace_back(allocate(bytes_of(i))).get());
    if (!problem.is_output(i)) problem.op->fill(problem, i, data[i], random);
  }
  const dnn::Expectation expectation(problem, data, kCheckedOperations);

  // The limit leaves out the algorithms that copy whole operands.
  runtime::Policy policy{OPSEL_STRATEGY_HEURISTIC};
  policy.workspace_limit = 1 << 28;
  Names ran;
  for (runtime::Planned& planned : runtime::plan_all(context, canonical, policy)) {
    const std::string name = planned.choice.algorithm;
    if (!planned.refusal.empty() || (planned.traits & OPSEL_NAIVE) != 0) continue;
    if (!ran.insert(name).second) continue;
    for (int i = 0; i < problem.size(); ++i) {
      if (problem.is_output(i)) std::memset(data[i], 0xff, bytes_of(i));
    }
    const runtime::Executable executable(context, problem, canonical, std::move(planned));
    executable.execute(arguments, allocate(executable.workspace()).get(), executable.workspace(),
                       nullptr);
    EXPECT_EQ(expectation.find_mismatch(data), "") << name;
  }
  return ran;
}

TEST(DISABLED_HugePooling, IndexesOneLongRow) {
  EXPECT_EQ(check_huge("max_pool x=bf16:1x1x2200000000 kernel=5 stride=64 indices=true"),
            Names({"strips", "rows", "portable"}));
}

TEST(DISABLED_HugePooling, ChannelsFirst) {
  EXPECT_EQ(check_huge("avg_pool x=bf16:525x64x256x256 kernel=3 stride=8 padding=1"),
            Names({"strips", "transposed", "rows", "long_windows", "portable"}));
}

TEST(DISABLED_HugePooling, ChannelsLast) {
  EXPECT_EQ(check_huge("max_pool x=bf16:1x64x5900x5900:nhwc kernel=3 stride=8"),
            Names({"channels", "separable", "long_windows", "portable"}));
}

TEST(DISABLED_HugePooling, Global) {
  EXPECT_TRUE(check_huge("adaptive_max_pool x=i16:525x64x256x256 size=1").contains("whole_planes"));
}

TEST(DISABLED_HugePooling, Backward) {
  EXPECT_EQ(check_huge("max_pool_backward grad=bf16:525x64x8x8 indices=i64:525x64x8x8 size=256"),
            Names({"scatter"}));
  EXPECT_EQ(check_huge("avg_pool_backward grad=bf16:1x64x737x737:nhwc kernel=8 size=5900"),
            Names({"channels", "portable"}));
}

}  // namespace
}  // namespace opsel::test
