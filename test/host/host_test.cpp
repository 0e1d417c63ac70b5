// A host's threads, log, memory and kernels, through the shared library.

#include "opsel/host.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <optional>

#include "opsel/cache.hpp"
#include "test/algo_cache/samples.h"

namespace opsel::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;
using testing::ThrowsMessage;

constexpr const char* kDot = "matmul a=f32:1x8 b=f32:8x1";

ContextOptions quiet(const char* cache = "") {
  ContextOptions options{};
  options.threads = 2;
  options.cache = cache;
  options.base_cache = options.record = "";
  options.strategy = OPSEL_STRATEGY_CACHED;
  options.log_level = OPSEL_LOG_OFF;
  return options;
}

Policy pinned(const char* choice) {
  Policy policy{};
  policy.choice = choice;
  return policy;
}

Policy profiling() {
  Policy policy{};
  policy.strategy = OPSEL_STRATEGY_PROFILE;
  return policy;
}

template <class Function>
void expect_error(Function function, const char* cause) {
  EXPECT_THAT(function, ThrowsMessage<Error>(HasSubstr(cause)));
}

// ---- Threads, log and memory ----

class CountingMemory final : public std::pmr::memory_resource {
 public:
  std::map<void*, std::size_t> live;
  int allocations = 0;
  bool is_full = false;

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    if (is_full) throw std::bad_alloc();
    ++allocations;
    void* block = std::pmr::new_delete_resource()->allocate(bytes, alignment);
    live[block] = bytes;
    return block;
  }
  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override {
    EXPECT_EQ(live.extract(block).mapped(), bytes);
    std::pmr::new_delete_resource()->deallocate(block, bytes, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

constexpr std::int64_t kSide = 192;

struct Square {
  Packed pack(const Context& context) const {
    return context.pack("matmul", {{"a", OPSEL_F32, {1, kSide}},
                                   Tensor("b", OPSEL_F32, {kSide, kSide}, ones.data()).constant()});
  }
  void multiply(const Context& context, Argument weights, const char* choice = nullptr) {
    std::ranges::fill(out, 0);
    context.run("matmul",
                {{"a", OPSEL_F32, {kSide, kSide}, ones.data()},
                 {"b", OPSEL_F32, {kSide, kSide}, weights},
                 {"out", OPSEL_F32, {kSide, kSide}, out.data()}},
                {}, pinned(choice));
    EXPECT_THAT(out, Each(kSide));
  }

  std::vector<float> ones = std::vector<float>(kSide * kSide, 1);
  std::vector<float> out = ones;
};

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(Host, EveryAlgorithmRunsOnItsExecutorAndNoThreadStarts) {
  const std::ptrdiff_t before = thread_count();
  int tasks = 0;
  Host host;
  host.executor = [&](std::int32_t count, opsel_task task, void* closure) {
    for (; count-- > 0; ++tasks) task(closure, count);
  };
  const Context context = hosted_context(host, quiet());
  Square square;
  square.multiply(context, square.ones.data(), "packed");
  EXPECT_GT(std::exchange(tasks, 0), 0);
#if OPSEL_WITH_ONEDNN
  square.multiply(context, square.ones.data(), "onednn");
  EXPECT_GT(tasks, 0);
#endif
  context.plan("matmul a=f32:64x64 b=f32:64x64", profiling());
  EXPECT_EQ(thread_count(), before);
}

TEST(Host, GetsTheLog) {
  std::vector<std::string> lines;
  Host host;
  host.log = [&](opsel_log_level, const char* message) { lines.emplace_back(message); };
  ContextOptions options = quiet();
  options.log_level = OPSEL_LOG_INFO;
  hosted_context(host, options).plan(kDot);
  EXPECT_THAT(lines, Contains(HasSubstr("by heuristic")));
}

TEST(Host, GivesTheMemoryOfWeightsWorkspacesAndTuningAndGetsItAllBack) {
  CountingMemory memory;
  Host host;
  host.memory = &memory;
  std::optional<Context> context = hosted_context(host, quiet());
  Square square;
  std::optional<Packed> weights = square.pack(*context);
  ASSERT_EQ(memory.live.size(), 1);
  EXPECT_EQ(memory.live.begin()->second, weights->bytes());
  square.multiply(*context, *weights);

  memory.allocations = 0;
  square.multiply(*context, square.ones.data(), "packed");
  EXPECT_EQ(std::exchange(memory.allocations, 0), 1);
  context->plan(kDot, profiling());
  EXPECT_GE(memory.allocations, 3);

  context.reset();
  EXPECT_EQ(memory.live.size(), 1);
  weights.reset();
  EXPECT_THAT(memory.live, IsEmpty());
}

TEST(Host, AFullAllocatorIsAnErrorThatPasses) {
  CountingMemory memory;
  Host host;
  host.memory = &memory;
  const Context context = hosted_context(host, quiet());
  Square square;
  memory.is_full = true;
  expect_error([&] { square.pack(context); }, "allocator has no room");
  memory.is_full = false;
  square.multiply(context, square.pack(context));
}

TEST(Host, MisalignedMemoryIsRefusedAndReturned) {
  alignas(256) static std::array<char, 2> block;
  int returned = 0;
  opsel_host host{};
  host.allocator = {[](void*, size_t, size_t) -> void* { return &block[1]; },
                    [](void* user, void*, size_t, size_t) { ++*static_cast<int*>(user); },
                    &returned};
  const ContextOptions options = quiet();
  const Context context = Context::from(opsel_context_create_hosted, &options, &host);
  expect_error([&] { Square().pack(context); }, "ignored the alignment");
  EXPECT_EQ(returned, 1);
}

TEST(Host, IsReleasedOnceAfterItsLastUseOrAFailure) {
  CountingMemory memory;
  const auto token = std::make_shared<int>();
  const auto open = [&](const char* device) {
    Host host;
    host.log = [token](opsel_log_level, const char*) {};
    host.memory = &memory;
    ContextOptions options = quiet();
    options.device = device;
    return hosted_context(std::move(host), options);
  };
  expect_error([&] { open("abacus"); }, "abacus");
  EXPECT_EQ(token.use_count(), 1);

  std::optional<Plan> plan = open("cpu").plan(kDot);
  std::optional<Packed> weights = Square().pack(open("cpu"));
  EXPECT_EQ(token.use_count(), 3);
  plan.reset();
  weights.reset();
  EXPECT_EQ(token.use_count(), 1);
}

// ---- Algorithms ----

// A row times a column. Its variant 1 is wrong.
Algorithm inner_product() {
  Algorithm algorithm{"matmul", "inner", "1"};
  algorithm.variants = 2;
  algorithm.refusal = [](const opsel_description& problem) -> const char* {
    if (problem.operand_count != 3 || problem.attribute_count != 0) return "it has no epilogue";
    const opsel_operand& a = problem.operands[0];
    const opsel_operand& b = problem.operands[1];
    if (a.dtype != OPSEL_F32 || b.dtype != OPSEL_F32) return "it needs f32";
    return a.rank == 2 && a.shape[0] == 1 && b.shape[1] == 1 ? nullptr : "it needs two vectors";
  };
  algorithm.build = [](const opsel_description& problem, std::int32_t variant, std::int32_t) {
    const std::int64_t depth = problem.operands[0].shape[1];
    return Kernel{[=](const Call& call) {
      float sum = 100.0F * static_cast<float>(variant);
      for (std::int64_t k = 0; k < depth; ++k)
        sum += call.data<float>(0)[k] * call.data<float>(1)[k];
      *call.data<float>(2) = sum;
    }};
  };
  return algorithm;
}

Context with(Algorithm algorithm, const char* cache = "") {
  Host host;
  host.algorithms = {std::move(algorithm)};
  return hosted_context(std::move(host), quiet(cache));
}

Candidate find(const Report& report, std::string_view choice) {
  const auto found = std::ranges::find(report, choice, &Candidate::choice);
  if (found == report.end()) throw std::out_of_range(std::string(choice));
  return *found;
}

float run_dot(const Plan& plan) {
  const std::array<float, 8> values = {1, 2, 3, 4, 5, 6, 7, 8};
  const bool is_packed = (plan.problem().operand("b").flags & OPSEL_CONSTANT) != 0;
  std::vector<std::byte> workspace;
  float out = 0;
  plan.execute(
      {values.data(), is_packed ? Argument(plan.pack("b", values.data())) : values.data(), &out},
      workspace);
  return out;
}

TEST(HostAlgorithm, RunsWhenPinnedOrPreferredAndNotOtherwise) {
  Algorithm algorithm = inner_product();
  const Context context = with(algorithm);
  EXPECT_THAT(context.plan(kDot).choice(), testing::Not(StartsWith("inner")));
  EXPECT_EQ(run_dot(context.plan(kDot, pinned("inner"))), 204);
  EXPECT_EQ(run_dot(context.plan(kDot, pinned("inner[variant=1]"))), 304);
  expect_error([] { Context(quiet()).plan(kDot, pinned("inner")); }, "inner");

  algorithm.preferred = true;
  EXPECT_STREQ(with(algorithm).plan(kDot).choice(), "inner[variant=0]");
}

TEST(HostAlgorithm, IsListedWithItsRefusalAndCheckedAgainstTheReference) {
  const Context context = with(inner_product());
  const Report refused = context.survey("matmul a=f32:2x8 b=f32:8x1");
  EXPECT_STREQ(find(refused, "inner").refusal, "it needs two vectors");

  SurveyOptions options{};
  options.action = OPSEL_SURVEY_CHECK;
  const Report checked = context.survey(kDot, {}, options);
  EXPECT_EQ(find(checked, "inner[variant=0]").failure, nullptr);
  EXPECT_NE(find(checked, "inner[variant=1]").failure, nullptr);
}

TEST(HostAlgorithm, SeesTheCanonicalProblemWithTheAttributesThatDiffer) {
  Algorithm algorithm = inner_product();
  algorithm.refusal = [](const opsel_description& problem) {
    EXPECT_STREQ(problem.op, "matmul");
    EXPECT_EQ(problem.operands[0].shape[0], 6);
    EXPECT_EQ(problem.operands[2].flags, OPSEL_OUTPUT);
    EXPECT_EQ(problem.attribute_count, 1);
    EXPECT_STREQ(problem.attributes[0].name, "activation");
    return problem.attributes[0].value == std::string_view("relu") ? "seen" : "not seen";
  };
  const Report report =
      with(algorithm).survey("matmul a=f32:2x3x8 b=f32:8x4 alpha=1 activation=relu");
  EXPECT_STREQ(find(report, "inner").refusal, "seen");
}

TEST(HostAlgorithm, IsRacedAndCachedUntilItsRevisionChanges) {
  const ScratchFolder folder;
  const std::string cache = folder / "host.opsel";
  Algorithm algorithm = inner_product();
  Context(quiet(cache.c_str())).plan(kDot, profiling());
  const Context first = with(algorithm, cache.c_str());
  const Report report = first.survey(kDot, profiling());
  EXPECT_EQ(report->source, OPSEL_FROM_PROFILE) << "a record from before it is stale";
  EXPECT_GT(find(report, "inner[variant=0]").seconds, 0);
  EXPECT_STRNE(report->pick->choice, "inner[variant=1]");

  const Context second = with(algorithm, cache.c_str());
  EXPECT_EQ(second.plan(kDot, profiling()).source(), OPSEL_FROM_CACHE);
  EXPECT_STREQ(second.plan(kDot, pinned("inner")).choice(), "inner[variant=0]");
  EXPECT_EQ(run_dot(Context(quiet(cache.c_str())).plan(kDot)), 204);

  algorithm.revision = "2";
  EXPECT_EQ(with(algorithm, cache.c_str()).plan(kDot, profiling()).source(), OPSEL_FROM_PROFILE);
}

TEST(HostAlgorithm, AWrongOneLosesEvenIfPreferred) {
  Algorithm algorithm = inner_product();
  algorithm.preferred = true;
  algorithm.build = [](const auto&, auto, auto) { return Kernel{[](const Call&) {}}; };
  EXPECT_EQ(run_dot(with(algorithm).plan(kDot, profiling())), 204);
}

TEST(HostAlgorithm, ServesHalfPrecisionUnderAnAdapter) {
  SurveyOptions options{};
  options.action = OPSEL_SURVEY_TIME_PICK;
  const Report report =
      with(inner_product())
          .survey("matmul a=bf16:1x8 b=bf16:8x1:const", pinned("bf16_via_f32(inner)"), options);
  EXPECT_STREQ(report->pick->choice, "bf16_via_f32(inner[variant=0])");
  EXPECT_EQ(report->pick->failure, nullptr);
}

TEST(HostAlgorithm, HasItsOwnPackingAWorkspaceAndTheThreads) {
  Algorithm algorithm = inner_product();
  algorithm.build = [](const opsel_description&, std::int32_t, std::int32_t threads) {
    EXPECT_EQ(threads, 2);
    const auto execute = [](const Call& call) {
      auto* products = static_cast<float*>(call.workspace());
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(products) % 256, 0);
      call.parallel_for(8, [&](int k) {
        products[k] = static_cast<float>(call.data<float>(0)[k] * call.data<double>(1)[7 - k]);
      });
      *call.data<float>(2) = std::accumulate(products, products + 8, 0.0F);
    };
    const auto pack = [](std::size_t, const Call& call) {
      std::reverse_copy(call.data<float>(0), call.data<float>(0) + 8, call.data<double>(1));
    };
    return Kernel{execute, 8 * sizeof(float), [](std::size_t) { return 8 * sizeof(double); }, pack};
  };
  const Context context = with(algorithm);
  const Problem problem("matmul a=f32:1x8 b=f32:8x1:const");
  const Plan plan = context.plan(problem, pinned("inner"));
  EXPECT_EQ(run_dot(plan), 204);
  EXPECT_STREQ(plan.pack("b", std::array<float, 8>().data()).format(), "host/inner/1");

  Policy frugal = pinned("inner");
  frugal.workspace_limit = OPSEL_NO_WORKSPACE;
  expect_error([&] { context.plan(problem, frugal); }, "over the limit");
}

TEST(HostAlgorithm, ItsExceptionsAreReportedAndItsRivalsGoOn) {
  Algorithm algorithm = inner_product();
  algorithm.build = [](const opsel_description&, std::int32_t variant, std::int32_t) {
    if (variant == 1) throw std::runtime_error("no compiler");
    return Kernel{[](const Call&) { throw std::runtime_error("no power"); }};
  };
  const Context context = with(algorithm);
  expect_error([&] { context.plan(kDot, pinned("inner[variant=1]")); }, "no compiler");
  expect_error([&] { run_dot(context.plan(kDot, pinned("inner"))); }, "inner failed: no power");
  EXPECT_EQ(run_dot(context.plan(kDot, profiling())), 204);
}

TEST(HostAlgorithm, ABadOneIsRefusedWithItsCause) {
  const auto refuses = [](auto Algorithm::* field, auto value, const char* cause) {
    Algorithm algorithm = inner_product();
    algorithm.*field = value;
    expect_error([&] { with(algorithm).plan(kDot, pinned("inner")); }, cause);
  };
  refuses(&Algorithm::op, "matmull", "matmul'?");
  refuses(&Algorithm::name, "packed", "matmul already has an algorithm packed");
  refuses(&Algorithm::name, "my(own)", "name must be");
  refuses(&Algorithm::revision, "1,2", "revision must be");
  refuses(&Algorithm::variants, 65, "up to 64 variants");
  refuses(&Algorithm::traits, 1U << 20, "unknown traits");
  refuses(&Algorithm::refusal, nullptr, "needs both a refusal and a build");
  refuses(&Algorithm::build, [](const auto&, auto, auto) { return Kernel(); }, "no execute");
  refuses(
      &Algorithm::build,
      [](const auto&, auto, auto) { return Kernel{[](const Call&) {}, SIZE_MAX}; }, "too large");
}

}  // namespace
}  // namespace opsel::test
