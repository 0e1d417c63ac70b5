// Strategies, policies and records, on an operator that generic code has never heard of.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <latch>
#include <thread>
#include <tuple>

#include "algo_cache/cache_file.h"
#include "src/profiler.h"
#include "src/staleness.h"
#include "test/algo_cache/samples.h"
#include "test/src/toy.h"

namespace opsel::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Fault = ToyAlgorithm::Fault;

const ToyAlgorithm kSlowOne{.name = "slow", .delays = {kSlow}, .traits = OPSEL_DETERMINISTIC};
const ToyAlgorithm kFastOne{.name = "fast", .workspace = 4096, .format = "panels"};
constexpr const char* kSlowChoice = "slow[delay=1000]";

opsel_policy pinning(const char* choice, opsel_policy policy = {}) {
  policy.choice = choice;
  return policy;
}

class Chooser : public testing::Test {
 protected:
  // Tunes these sizes into the file, in a context of its own.
  void tune(const std::vector<ToyAlgorithm>& algorithms, std::initializer_list<int> sizes) {
    ToyRuntime tuner(algorithms, options);
    for (const int size : sizes) tuner.plan(size, kProfile);
  }

  ScratchFolder folder;
  std::filesystem::path path = folder / "toy.opsel";
  opsel_context_options options = with_cache(path.c_str());
};

TEST_F(Chooser, ANewOperatorIsParsedTunedSavedAndRun) {
  ToyRuntime tuner({kSlowOne, kFastOne}, options);
  EXPECT_EQ(tuner.plan(64, kProfile).planned().source, OPSEL_FROM_PROFILE);
  EXPECT_THAT(tuner.counters(), ElementsAre(0, 0, 1, 0, 1));

  ToyRuntime engine({kSlowOne, kFastOne}, options);
  EXPECT_EQ(engine.plan(64, kProfile).planned().source, OPSEL_FROM_CACHE);
  EXPECT_EQ(engine.calls, 0);
  EXPECT_EQ(engine.choice(64), "fast");
  EXPECT_THAT(engine.counters(), ElementsAre(2, 0, 0, 0, 0));
  EXPECT_THAT(engine.log, HasSubstr("toy x=f32:64 w=f32:64: fast: the best in the cache"));
  EXPECT_EQ(engine.choice(64, with_strategy(OPSEL_STRATEGY_HEURISTIC)), kSlowChoice);
}

TEST_F(Chooser, TheCachedStrategyMeasuresAndWritesNothing) {
  ToyRuntime engine({kSlowOne, kFastOne}, options);
  EXPECT_EQ(engine.choice(64), kSlowChoice);
  EXPECT_EQ(engine.calls, 1);
  EXPECT_THAT(engine.counters(), ElementsAre(0, 0, 1, 0, 0));
  EXPECT_THAT(engine.log, HasSubstr("by heuristic, since the cache has no record"));
  EXPECT_EQ(folder.file_count(), 0);
}

TEST_F(Chooser, ARecordServesOnlyItsOwnThreadCount) {
  tune({kSlowOne, kFastOne}, {64});
  options.threads = 2;
  EXPECT_EQ(ToyRuntime({kSlowOne, kFastOne}, options).choice(64), kSlowChoice);
}

TEST_F(Chooser, AFastButWrongCandidateNeverWins) {
  // So large that the check is by sample, which would miss the one element.
  constexpr int kSize = 3'000'000;
  ToyRuntime toy({{.name = "wrong", .fault = Fault::kWrongValues},
                  {.name = "lazy", .fault = Fault::kSkipsOneElement},
                  {.name = "right", .delays = {10 * kSlow}, .workspace = 4096}});
  EXPECT_EQ(toy.choice(kSize, kProfile), "right[delay=10000]");
  EXPECT_THAT(toy.log, AllOf(HasSubstr("wrong is wrong"), HasSubstr("lazy is wrong")));

  opsel_policy frugal{};
  frugal.workspace_limit = OPSEL_NO_WORKSPACE;
  EXPECT_THAT([&] { toy.plan(kSize, frugal); }, ThrowsMessage<dnn::Error>(HasSubstr("was wrong")));
}

TEST_F(Chooser, TheReferenceStandsInWhenAllElseIsWrong) {
  ToyRuntime toy({{.name = "wrong", .fault = Fault::kWrongValues}});
  EXPECT_EQ(toy.choice(64, kProfile), "reference");
}

TEST_F(Chooser, OneRecordServesEveryPolicy) {
  ToyRuntime toy({{.name = "slowest", .delays = {8 * kSlow}}, kSlowOne, kFastOne});
  const auto choice = [&](auto change) {
    opsel_policy policy = kProfile;
    change(policy);
    return toy.choice(64, policy, ":const");
  };
  EXPECT_EQ(choice([](auto& p) { p.workspace_limit = 4096; }), kSlowChoice);
  EXPECT_EQ(choice([](auto& p) { p.workspace_limit = 4096 + 255; }), "fast");
  EXPECT_EQ(choice([](auto& p) { p.packed_format = "plain"; }), kSlowChoice);
  EXPECT_EQ(choice([](auto& p) { p.required_traits = OPSEL_DETERMINISTIC; }), kSlowChoice);
  EXPECT_EQ(choice([](auto& p) { p.choice = "slowest"; }), "slowest[delay=8000]");
  EXPECT_EQ(toy.counters().back(), 1);
}

TEST_F(Chooser, ReproducibleBitsDoNotFollowTheCache) {
  ToyRuntime toy({kSlowOne, {.name = "fast", .traits = OPSEL_DETERMINISTIC}});
  opsel_policy policy = kProfile;
  EXPECT_EQ(toy.choice(64, policy), "fast");
  policy.required_traits = OPSEL_DETERMINISTIC;
  EXPECT_EQ(toy.choice(64, policy), kSlowChoice);
}

TEST_F(Chooser, APinLeavesOpenWhatItDoesNotName) {
  ToyRuntime toy({kFastOne, {.name = "tiled", .delays = {4 * kSlow, 100}, .max_size = 100}});
  EXPECT_EQ(toy.choice(64, pinning("tiled")), "tiled[delay=4000]");
  EXPECT_EQ(toy.choice(64, pinning("tiled", kProfile)), "tiled[delay=100]");
  EXPECT_EQ(toy.choice(64, pinning("tiled[delay=4000]")), "tiled[delay=4000]");
  EXPECT_THAT([&] { toy.plan(200, pinning("tiled")); },
              ThrowsMessage<dnn::Error>(HasSubstr("too large")));
  EXPECT_THAT([&] { toy.plan(64, pinning("tild")); },
              ThrowsMessage<dnn::Error>(HasSubstr("tiled")));
}

TEST_F(Chooser, AChildIsTunedAndStoredInItsParentsTree) {
  std::vector<ToyAlgorithm> algorithms = {{.name = "via", .is_adapter = true}, kSlowOne, kFastOne};
  EXPECT_EQ(ToyRuntime(algorithms, options).choice(64, {}, " flag=true"), "via(slow[delay=1000])");
  ToyRuntime(algorithms, options).plan(64, kProfile, " flag=true");
  EXPECT_EQ(ToyRuntime(algorithms, options).choice(64, {}, " flag=true"), "via(fast)");

  algorithms.back().revision = "2";
  ToyRuntime revised(algorithms, options);
  EXPECT_EQ(revised.choice(64, {}, " flag=true"), "via(slow[delay=1000])");
  const cache::Record record = revised.context().records().store().records().at(0);
  EXPECT_EQ(runtime::why_stale(revised.context().device(), record), "fast has changed");
}

TEST_F(Chooser, ANewRevisionMakesOnlyItsOwnRecordsStale) {
  ToyAlgorithm small{.name = "small", .max_size = 100};
  tune({kSlowOne, small}, {64, 1000});
  small.revision = "2";
  ToyRuntime engine({kSlowOne, small}, options);
  EXPECT_EQ(engine.choice(64), kSlowChoice);
  EXPECT_EQ(engine.plan(1000, kProfile).planned().source, OPSEL_FROM_CACHE);
  EXPECT_THAT(engine.counters(), ElementsAre(1, 0, 0, 1, 0));
  EXPECT_THAT(engine.log, HasSubstr("its record is stale"));
  EXPECT_EQ(engine.choice(64, kProfile), "small");
  EXPECT_EQ(ToyRuntime({kSlowOne, small}, options).choice(64), "small");
}

TEST_F(Chooser, ANewAlgorithmMakesStaleOnlyTheRecordsThatItCouldWin) {
  tune({kSlowOne}, {64, 1000});
  ToyRuntime engine({kSlowOne, {.name = "small", .max_size = 100}}, options);
  EXPECT_EQ(engine.choice(64, kProfile), "small");
  EXPECT_EQ(engine.plan(1000, kProfile).planned().source, OPSEL_FROM_CACHE);
}

TEST_F(Chooser, ARecordWhosePickNoLongerExistsFallsBackAndIsTunedAgain) {
  const ToyAlgorithm before{.name = "tiled", .delays = {4 * kSlow, 1}};
  const ToyAlgorithm after{.name = "tiled", .delays = {4 * kSlow, 2}};
  for (const auto& [algorithms, reason, retuned] :
       {std::tuple{std::vector{kSlowOne}, "tiled is gone", kSlowChoice},
        {{kSlowOne, after}, "tiled[delay=1] is no longer offered", "tiled[delay=2]"}}) {
    std::filesystem::remove(path);
    tune({kSlowOne, before}, {64});
    ToyRuntime engine(algorithms, options);
    const cache::Record record = engine.context().records().store().records().at(0);
    EXPECT_EQ(runtime::why_stale(engine.context().device(), record), reason);
    EXPECT_EQ(engine.choice(64), kSlowChoice);
    EXPECT_THAT(engine.counters(), ElementsAre(0, 0, 0, 1, 0));
    EXPECT_EQ(engine.choice(64, kProfile), retuned);
    EXPECT_EQ(ToyRuntime(algorithms, options).plan(64).planned().source, OPSEL_FROM_CACHE);
  }
}

TEST_F(Chooser, ARecordThatLiesCostsOnlySpeed) {
  tune({kSlowOne, kFastOne}, {64});
  const std::vector<cache::Record> honest = cache::read_file(path).value().records();
  opsel_policy frugal{};
  frugal.workspace_limit = OPSEL_NO_WORKSPACE;
  for (const char* lie : {"fast", "gone", "slow[delay=7]", "slow(fast)", "((", "small"}) {
    std::vector<cache::Record> records = honest;
    records[0].candidates[0].choice = lie;
    records[0].candidates[0].workspace = 0;
    write_file(path, cache::encode(records));
    ToyRuntime engine({kSlowOne, kFastOne, {.name = "small", .max_size = 10}}, options);
    EXPECT_EQ(engine.choice(64, frugal), kSlowChoice) << lie;
  }
}

TEST_F(Chooser, RetuningWinsOverARecordFromAClockThatIsAhead) {
  tune({kSlowOne}, {64});
  cache::edit_file(path, [](auto& records) { records[0].tuned_at *= 2; });
  tune({kSlowOne, kFastOne}, {64});
  EXPECT_EQ(ToyRuntime({kSlowOne, kFastOne}, options).choice(64), "fast");
}

TEST_F(Chooser, AnUntunedSizeBorrowsWithinItsBucketIfItCan) {
  const std::vector<ToyAlgorithm> algorithms = {kSlowOne, {.name = "small", .max_size = 110}};
  tune(algorithms, {100});
  ToyRuntime engine(algorithms, options);
  EXPECT_EQ(engine.plan(65).planned().source, OPSEL_FROM_NEIGHBOUR);
  EXPECT_EQ(engine.choice(110), "small");
  EXPECT_THAT(engine.log, HasSubstr("borrowed from toy x=f32:100 w=f32:100"));
  EXPECT_EQ(engine.choice(111), kSlowChoice);
  EXPECT_EQ(engine.choice(64), kSlowChoice);
  EXPECT_EQ(engine.choice(100, {}, ":const"), kSlowChoice);
  EXPECT_THAT(engine.counters(), ElementsAre(0, 2, 3, 0, 0));
}

TEST_F(Chooser, AHundredThousandShapesCauseNoProfilingAndNoRecords) {
  tune({kSlowOne, kFastOne}, {50'000});
  options.log_level = OPSEL_LOG_WARNING;
  ToyRuntime engine({kSlowOne, kFastOne}, options);
  for (int size = 1; size <= 100'000; ++size) engine.plan(size);
  EXPECT_THAT(engine.counters(), ElementsAre(1, 32'767, 100'000 - 32'768, 0, 0));
  EXPECT_EQ(engine.calls, 0);
  EXPECT_EQ(engine.context().records().store().records().size(), 1);
}

TEST_F(Chooser, ABadCacheIsReportedAndLeftAloneWhileTheEngineGoesOn) {
  write_file(path, "my notes");
  ToyRuntime engine({kSlowOne, kFastOne}, options);
  EXPECT_THAT(engine.log, HasSubstr("toy.opsel is not an opsel cache"));
  EXPECT_EQ(engine.choice(64), kSlowChoice);
  EXPECT_EQ(engine.choice(64, kProfile), "fast");
  EXPECT_THAT([&] { engine.context().records().check(); },
              ThrowsMessage<std::runtime_error>(HasSubstr("not an opsel")));
  EXPECT_EQ(contents_of(path), "my notes");
}

TEST_F(Chooser, ARelativeCacheStaysWhereItWasOpened) {
  const ScratchFolder elsewhere;
  EXPECT_TRUE(succeeds(start_process([&] {
    std::filesystem::current_path(folder.path());
    ToyRuntime engine({kFastOne}, with_cache("toy.opsel"));
    std::filesystem::current_path(elsewhere.path());
    engine.plan(64, kProfile);
  })));
  EXPECT_EQ(elsewhere.file_count(), 0);
  EXPECT_EQ(cache::read_file(path).value().records().size(), 1);
}

TEST_F(Chooser, ABaseCacheIsReadAndNeverWritten) {
  tune({kSlowOne, kFastOne}, {64});
  const std::string shipped = contents_of(path);
  const std::filesystem::path own = folder / "own.opsel";
  options.base_cache = path.c_str();
  options.cache = own.c_str();
  ToyRuntime engine({kSlowOne, kFastOne}, options);
  EXPECT_EQ(engine.plan(64, kProfile).planned().source, OPSEL_FROM_CACHE);
  EXPECT_EQ(engine.plan(1000, kProfile).planned().source, OPSEL_FROM_PROFILE);
  EXPECT_EQ(contents_of(path), shipped);
  EXPECT_EQ(cache::read_file(own).value().records().size(), 1);
}

TEST_F(Chooser, AProblemTooLargeToMeasureIsRefusedOrPlannedUntuned) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 42;
  ToyRuntime toy({kSlowOne, kFastOne});
  EXPECT_THAT([&] { runtime::tune(toy.context(), toy.problem(kHuge), {}, {}); },
              ThrowsMessage<dnn::Error>(HasSubstr("too large to try here")));
  EXPECT_EQ(toy.plan(kHuge, kProfile).planned().source, OPSEL_FROM_HEURISTIC);
}

TEST_F(Chooser, ACandidateWhoseWorkspaceWouldNotFitIsLeftOut) {
  ToyRuntime toy({kSlowOne, {.name = "greedy", .workspace = std::int64_t{1} << 44}});
  EXPECT_EQ(toy.choice(64, kProfile), kSlowChoice);
  EXPECT_THAT(toy.log, HasSubstr("greedy is left out"));
}

TEST_F(Chooser, ManyThreadsProfileAColdProblemOnceAndShareAPlan) {
  constexpr int kThreads = 8;
  const std::filesystem::path workload = folder / "ran.txt";
  options.record = workload.c_str();
  options.threads = 2;
  ToyRuntime toy({kSlowOne, kFastOne}, options);
  const runtime::Executable shared = toy.plan(5000, pinning("reference"));
  std::latch start(kThreads);
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      start.arrive_and_wait();
      for (int call = 0; call < 10; ++call) {
        run_toy(shared);
        EXPECT_EQ(toy.choice(64, kProfile), "fast");
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(toy.counters(), ElementsAre(79, 0, 2, 0, 1));
  toy.context().recorder()->flush();
  EXPECT_EQ(contents_of(workload),
            "toy x=f32:5000 w=f32:5000 count=80\ntoy x=f32:64 w=f32:64 count=80\n");
}

}  // namespace
}  // namespace opsel::test
