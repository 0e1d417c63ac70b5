#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <map>

#include "algo_cache/image.h"
#include "test/algo_cache/samples.h"
#include "test/src/toy.h"

namespace opsel::test {
namespace {

using testing::HasSubstr;

class Recording : public testing::Test {
 protected:
  Recording() { options.record = path.c_str(); }

  static void run(ToyRuntime& toy, int size, int calls) {
    const runtime::Executable plan = toy.plan(size);
    for (int i = 0; i < calls; ++i) run_toy(plan);
  }
  // By size, over all lines.
  std::map<int, int> counts() const {
    std::map<int, int> counts;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      counts[std::stoi(line.substr(line.find(':') + 1))] +=
          std::stoi(line.substr(line.rfind('=') + 1));
    }
    return counts;
  }

  ScratchFolder folder;
  std::filesystem::path path = folder / "ran.txt";
  opsel_context_options options{};
  std::vector<ToyAlgorithm> algorithms = {{"plain"}};
};

TEST_F(Recording, HasOneLineForEachProblemThatRanAndNoneForTuning) {
  {
    ToyRuntime toy(algorithms, options);
    run(toy, 8, 5);
    run(toy, 9, 1);
    run(toy, 8, 2);
    toy.plan(10, kProfile);
  }
  EXPECT_EQ(contents_of(path), "toy x=f32:8 w=f32:8 count=7\ntoy x=f32:9 w=f32:9 count=1\n");
  EXPECT_EQ(folder.file_count(), 1);
}

TEST_F(Recording, AddsToAWorkloadAndKeepsItsOtherText) {
  write_file(path,
             "toy x=f32:8 w=f32:8 count=10\n# mine count=2\n\n# mine count=2\ntoy x=f32:1 w=f32:1");
  ToyRuntime toy(algorithms, options);
  run(toy, 8, 3);
  toy.context().recorder()->flush();
  EXPECT_EQ(
      contents_of(path),
      "toy x=f32:8 w=f32:8 count=13\n# mine count=2\n\n# mine count=2\ntoy x=f32:1 w=f32:1\n");
}

TEST_F(Recording, ACrashLosesNoProblemAndLessThanHalfOfACount) {
  EXPECT_FALSE(succeeds(start_process([&] {
    ToyRuntime toy(algorithms, options);
    run(toy, 8, 100);
    run(toy, 9, 1);
    std::raise(SIGKILL);
  })));
  EXPECT_EQ(counts(), (std::map<int, int>{{8, 64}, {9, 1}}));
}

TEST_F(Recording, ProcessesAddUpAndAForkCountsNothingTwice) {
  ToyRuntime toy(algorithms, options);
  run(toy, 8, 7);
  std::vector<pid_t> children;
  for (int child = 1; child <= 4; ++child) {
    children.push_back(start_process([&] {
      run(toy, 8, 100);
      run(toy, child, 3);
      std::exit(0);  // With the context still alive.
    }));
  }
  for (const pid_t child : children) EXPECT_TRUE(succeeds(child));
  toy.context().recorder()->flush();
  EXPECT_EQ(counts(), (std::map<int, int>{{1, 3}, {2, 3}, {3, 3}, {4, 3}, {8, 407}}));
  EXPECT_EQ(std::ranges::count(contents_of(path), '\n'), 5);
}

TEST_F(Recording, ForgetsOldShapesButNotTheirCounts) {
  ToyRuntime toy(algorithms, options);
  const std::weak_ptr first = toy.context().recorder()->tally_for(toy.problem(1).text());
  std::map<int, int> expected;
  for (int size = 1; size <= 1500; ++size) run(toy, size, expected[size] = 3);
  EXPECT_TRUE(first.expired());
  toy.context().recorder()->flush();
  EXPECT_EQ(counts(), expected);
}

TEST_F(Recording, NeverWritesIntoACacheNorFailsTheCall) {
  const std::string cache = cache::encode(sample_records(2));
  write_file(path, cache);
  ToyRuntime toy(algorithms, options);
  run(toy, 8, 3);
  EXPECT_THAT(toy.log, HasSubstr("ran.txt is not a workload"));
  EXPECT_THROW(toy.context().recorder()->flush(), std::runtime_error);
  EXPECT_TRUE(contents_of(path) == cache);
}

}  // namespace
}  // namespace opsel::test
