// Planning and executing through the shared library, as a host does.
#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "opsel/cache.hpp"
#include "opsel/opsel.hpp"

namespace opsel {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

template <class Call>
std::string error_of(Call call) {
  try {
    call();
    return "accepted";
  } catch (const Error& error) {
    return error.what();
  }
}

Policy pinned(const char* choice) {
  Policy policy{};
  policy.choice = choice;
  return policy;
}

class Api : public testing::Test {
 protected:
  Context context;
  std::vector<std::byte> workspace;
  std::vector<float> a = {1, 2, 3, 4};
  std::vector<float> b = {1, 0, 0, 10};
  std::vector<float> out = std::vector<float>(4, -1);
};

TEST_F(Api, InfersTheOutput) {
  const Problem problem("matmul",
                        {{"a", OPSEL_BF16, {5, 2, 3}},
                         Tensor("b", OPSEL_BF16, {3, 4}).transposed().constant(),
                         {"out", OPSEL_F32}},
                        {{"alpha", 0.5}, {"activation", "relu"}});
  EXPECT_STREQ(problem.text(),
               "matmul a=bf16:5x2x3 b=bf16:3x4:t:const out=f32 alpha=0.5 activation=relu");
  const opsel_operand& result = problem.operand("out");
  EXPECT_THAT(std::vector(result.shape, result.shape + result.rank), ElementsAre(5, 2, 4));
  EXPECT_THAT(std::vector(result.strides, result.strides + result.rank), ElementsAre(8, 4, 1));
  EXPECT_EQ(result.flags, OPSEL_OUTPUT);
}

TEST_F(Api, APlanOutlivesItsContext) {
  const Plan plan = Context().plan("matmul a=f32:2x2 b=f32:2x2:const");
  plan.execute({a.data(), plan.pack("b", b.data()), out.data()}, workspace);
  EXPECT_THAT(out, ElementsAre(1, 20, 3, 40));
}

TEST_F(Api, RefusedCallsNameTheOperandAndWriteNothing) {
  const Plan plan = context.plan("matmul a=f32:2x2 b=f32:2x2", pinned("packed"));
  workspace.resize(plan.workspace() + 16);
  const auto error = [&](List<Argument> arguments, std::size_t bytes = SIZE_MAX) {
    return error_of(
        [&] { plan.execute(arguments, workspace.data(), std::min(bytes, workspace.size())); });
  };
  EXPECT_THAT(error({a.data(), b.data()}), HasSubstr("takes 3 arguments"));
  EXPECT_THAT(error({a.data(), {}, out.data()}), HasSubstr("operand b is null"));
  EXPECT_THAT(error({reinterpret_cast<char*>(a.data()) + 1, b.data(), out.data()}),
              HasSubstr("operand a is not aligned"));
  EXPECT_THAT(error({out.data(), b.data(), out.data()}), HasSubstr("operand out overlaps a"));
  EXPECT_THAT(error({workspace.data(), b.data(), out.data()}),
              HasSubstr("a overlaps the workspace"));
  EXPECT_THAT(error({a.data(), b.data(), out.data()}, plan.workspace() - 1),
              HasSubstr("the plan needs"));
  EXPECT_THAT(out, Each(-1));
}

TEST_F(Api, InterleavedViewsOfOneBufferDoNotOverlap) {
  std::vector<float> both = {1, 2, 0, 0, 3, 4, 0, 0};
  const Plan plan = context.plan("matmul a=f32:2x2:s4x1 b=f32:2x2 out=f32:2x2:s4x1");
  plan.execute({both.data(), b.data(), &both[2]}, workspace);
  EXPECT_THAT(both, ElementsAre(1, 2, 1, 20, 3, 4, 3, 40));
  EXPECT_THAT(error_of([&] { plan.execute({both.data(), b.data(), &both[1]}, workspace); }),
              HasSubstr("overlaps a"));
}

TEST_F(Api, OverlapsAreFoundInLongLists) {
  constexpr int kGroups = 20;
  std::string text = "grouped_matmul";
  std::vector<float> memory(4 * kGroups + 4);
  std::vector<Argument> arguments(2 * kGroups, a.data());
  for (int i = 0; i < kGroups; ++i) {
    text += " a=f32:2x2 b=f32:2x2";
    arguments.emplace_back(&memory[4 * (kGroups - i)]);
  }
  const Plan plan = context.plan(text);
  const auto error_with = [&](int index, const float* data) {
    std::vector<Argument> changed = arguments;
    changed[index] = data;
    return error_of([&] { plan.execute(changed, workspace); });
  };
  EXPECT_EQ(error_with(7, memory.data()), "accepted");
  EXPECT_EQ(error_with(7, &memory[1]), "operand out[19] overlaps a[7]");
  EXPECT_EQ(error_with(2 * kGroups, &memory[1]), "operand out[19] overlaps out[0]");
}

TEST_F(Api, AnyInputAmongInterleavedOutputsIsFoundToOverlapAnyOfThem) {
  constexpr int kGroups = 6;
  std::string text = "grouped_matmul";
  std::vector<float> memory(3 * kGroups);
  std::vector<Argument> arguments;
  for (int i = 0; i < kGroups; ++i) text += " a=f32:1x1 b=f32:1x1";
  for (int role = 0; role < 3; ++role) {
    for (int i = 0; i < kGroups; ++i) arguments.emplace_back(&memory[3 * i + role]);
  }
  const Plan plan = context.plan(text);
  for (int input = 0; input < 2 * kGroups; ++input) {
    for (int place = 0; place < 3 * kGroups; ++place) {
      std::vector<Argument> changed = arguments;
      changed[input] = &memory[place];
      EXPECT_EQ(error_of([&] { plan.execute(changed, workspace); }) == "accepted", place % 3 != 2);
    }
  }
}

TEST_F(Api, OutputsMayBeColumnSlicesOfOneMatrix) {
  constexpr int kGroups = 6;
  std::string text = "grouped_matmul";
  std::vector<float> matrix(2 * 12 + 1);
  std::vector<Argument> arguments(kGroups, a.data());
  arguments.resize(2 * kGroups, b.data());
  for (int i = 0; i < kGroups; ++i) {
    text += " a=f32:2x2 b=f32:2x2 out=f32:2x2:s12x1";
    arguments.emplace_back(&matrix[2 * i]);
  }
  const Plan plan = context.plan(text);
  plan.execute(arguments, workspace);
  EXPECT_EQ(matrix[23], 40);
  // The last slice's first row now runs into the first slice's second.
  arguments.back() = &matrix[11];
  EXPECT_EQ(error_of([&] { plan.execute(arguments, workspace); }),
            "operand out[5] overlaps out[0]");
}

TEST_F(Api, NoWorkspaceStillGetsAFastAlgorithm) {
  Policy policy{};
  policy.workspace_limit = OPSEL_NO_WORKSPACE;
  for (const char* text :
       {"matmul a=f16:1024x4096 b=f16:4096x1024:t", "matmul a=u8:64x512 b=i8:512x512:const",
        "segment_matmul x=bf16:999x64 ptr=i32:9 w=bf16:8x64x64"}) {
    const Plan plan = context.plan(text, policy);
    EXPECT_EQ(plan.workspace(), 0) << text;
    EXPECT_EQ(plan.traits() & OPSEL_NAIVE, 0) << text;
  }
}

TEST_F(Api, AnEmptyBatchPacksAsAnyOther) {
  EXPECT_STREQ(context.plan("matmul a=f32:0x2 b=f32:2x2:const").pack("b", b.data()).format(),
               context.plan("matmul a=f32:9x2 b=f32:2x2:const").pack("b", b.data()).format());
}

TEST_F(Api, OneShotCallsFollowWhatIsTunedLater) {
  const auto run = [&] {
    context.run("matmul", {{"a", OPSEL_F32, {2, 2}, a.data()},
                           {"b", OPSEL_F32, {2, 2}, b.data()},
                           {"out", OPSEL_F32, {2, 2}, out.data()}});
  };
  run();
  Policy policy{};
  policy.strategy = OPSEL_STRATEGY_PROFILE;
  context.survey("matmul a=f32:2x2 b=f32:2x2", policy);
  const std::uint64_t hits = counters(context).hits;
  run();
  EXPECT_EQ(counters(context).hits, hits + 1);
}

TEST_F(Api, BadOffsetsAreRefusedOnEveryCall) {
  const Plan plan = context.plan("segment_matmul x=f32:4x1 ptr=i32:3 w=f32:2x1x1");
  const auto error_with = [&](std::vector<std::int32_t> ptr) {
    return error_of([&] { plan.execute({a.data(), ptr.data(), a.data(), out.data()}, workspace); });
  };
  EXPECT_THAT(error_with({1, 2, 4}), HasSubstr("must start at 0"));
  EXPECT_THAT(error_with({0, 3, 2}), HasSubstr("falls from 3 to 2"));
  EXPECT_THAT(error_with({0, 2, 5}), HasSubstr("x has 4 rows"));
  EXPECT_THAT(out, Each(-1));
  EXPECT_EQ(error_with({0, 1, 3}), "accepted");
  EXPECT_THAT(out, ElementsAre(1, 4, 6, 0));
}

TEST_F(Api, PackedWeightsAreCheckedByTheirTag) {
  const Plan plan = context.plan("matmul a=f32:2x2 b=f32:2x2:const");
  const auto error_with = [&](Argument weights) {
    return error_of([&] { plan.execute({a.data(), weights, out.data()}, workspace); });
  };
  EXPECT_THAT(error_with(b.data()), HasSubstr("must be passed packed"));
  EXPECT_THAT(error_with(context.plan("matmul a=f32:2x1 b=f32:1x4:const").pack("b", b.data())),
              HasSubstr("packed from f32:1x4, not f32:2x2"));
  EXPECT_THAT(error_with(context.plan(plan.problem(), pinned("reference")).pack("b", b.data())),
              HasSubstr("the weights' format in its policy"));
  EXPECT_THAT(error_of([&] { plan.pack("a", a.data()); }), HasSubstr("a is not constant"));
}

TEST_F(Api, OnePackedCopyServesEveryBatchWhateverPackedIt) {
  const std::vector<float> ones(64 * 128, 1);
  const Problem first("matmul a=f32:64x64 b=f32:64x128:t:const");
  for (const Candidate& candidate : context.survey(first)) {
    if (candidate.refusal != nullptr) continue;
    const Packed weights = context.plan(first, pinned(candidate.choice)).pack("b", ones.data());
    for (const std::int64_t rows : {0, 1, 7, 100}) {
      out.assign(rows * 128, 0);
      context.run("matmul",
                  {{"a", OPSEL_F32, {rows, 64}, ones.data()},
                   Tensor("b", OPSEL_F32, {64, 128}, weights).transposed(),
                   {"out", OPSEL_F32, {rows, 128}, out.data()}},
                  {{"activation", "relu"}});
      EXPECT_THAT(out, Each(64)) << candidate.choice;
    }
  }
}

TEST_F(Api, OneShotCallsKeepDescriptionsApart) {
  const auto run = [&](double alpha, std::int64_t row_stride, std::int64_t column_stride) {
    context.run("matmul",
                {{"out", OPSEL_F32, {2, 2}, out.data()},
                 {"b", OPSEL_F32, {2, 2}, b.data()},
                 Tensor("a", OPSEL_F32, {2, 2}, a.data()).strides({row_stride, column_stride})},
                {{"alpha", alpha}});
    return out;
  };
  // Enough of them to evict plans.
  for (int alpha = 1; alpha < 1500; ++alpha) ASSERT_EQ(run(alpha, 2, 1)[2], 3 * alpha);
  EXPECT_THAT(run(1, 2, 1), ElementsAre(1, 20, 3, 40));
  EXPECT_THAT(run(1, 1, 2), ElementsAre(1, 30, 2, 40));
  EXPECT_THAT(error_of([&] {
                context.run("matmul",
                            {{"a", OPSEL_F32, {4}, a.data()}, {"b", OPSEL_F32, {4}, b.data()}});
              }),
              HasSubstr("lacks its output out"));
}

TEST(CApi, NullAndNonsenseAreErrors) {
  opsel_problem* problem = nullptr;
  opsel_plan* plan = nullptr;
  EXPECT_EQ(opsel_problem_parse(nullptr, &problem), OPSEL_INVALID_ARGUMENT);
  EXPECT_EQ(opsel_problem_parse("matmul a=f32:1 b=f32:1", nullptr), OPSEL_INVALID_ARGUMENT);
  EXPECT_EQ(opsel_plan_create(nullptr, nullptr, nullptr, &plan), OPSEL_INVALID_ARGUMENT);
  EXPECT_EQ(opsel_plan_execute(nullptr, nullptr, 0, nullptr, 0, nullptr), OPSEL_INVALID_ARGUMENT);
  EXPECT_EQ(opsel_run(nullptr, nullptr, nullptr, nullptr, nullptr), OPSEL_INVALID_ARGUMENT);
  opsel_operand operand{"a", OPSEL_F32, 9, nullptr, nullptr, 0};
  const opsel_description description{"matmul", &operand, 1, nullptr, 0};
  EXPECT_EQ(opsel_problem_create(&description, &problem), OPSEL_INVALID_ARGUMENT);
  EXPECT_STREQ(opsel_last_error(), "operand a must have from 0 to 8 dimensions");
  operand.rank = 1;
  EXPECT_EQ(opsel_problem_create(&description, &problem), OPSEL_INVALID_ARGUMENT);
  std::thread([] { EXPECT_STREQ(opsel_last_error(), ""); }).join();
  EXPECT_STREQ(opsel_last_error(), "operand a has a null shape");
  EXPECT_EQ(problem, nullptr);
}

}  // namespace
}  // namespace opsel
