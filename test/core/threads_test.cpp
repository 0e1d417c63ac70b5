#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "dnn/core/text.h"
#include "dnn/cpu/resources.h"
#include "src/thread_pool.h"

namespace opsel::test {
namespace {

bool runs_each_task_once(dnn::Executor& pool, int count) {
  std::vector<int> runs(count);
  pool.run(count, [&](int index) { ++runs[index]; });
  return std::ranges::count(runs, 1) == count;
}

// Task 0 returns only once task 1 has run, which takes a second thread.
template <class Task>
void run_on_a_worker(dnn::Executor& pool, Task task) {
  std::atomic<bool> is_done = false;
  pool.run(2, [&](int index) {
    if (index == 1) {
      task();
      is_done = true;
    }
    while (!is_done) std::this_thread::yield();
  });
}

TEST(ThreadPool, ServesMoreCallersThanItHasJobs) {
  runtime::ThreadPool pool(3);
  std::vector<std::jthread> callers;
  callers.reserve(12);
  for (int caller = 0; caller < 12; ++caller) {
    callers.emplace_back([&] {
      for (int count = 0; count < 200; ++count) EXPECT_TRUE(runs_each_task_once(pool, count % 20));
    });
  }
}

TEST(ThreadPool, WakesFromSleepWithTheCallersRoundingMode) {
  runtime::ThreadPool pool(2);
  ASSERT_TRUE(runs_each_task_once(pool, 2));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  int mode = 0;
  std::fesetround(FE_UPWARD);
  run_on_a_worker(pool, [&] { mode = std::fegetround(); });
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_UPWARD);
}

TEST(ThreadPool, LeavesItsWorkersFreeToUseEveryAllowedCore) {
  cpu_set_t callers;
  ASSERT_EQ(sched_getaffinity(0, sizeof callers, &callers), 0);
  runtime::ThreadPool pool(2);
  for (int waking = 0; waking < 10; ++waking) {
    cpu_set_t workers{};
    run_on_a_worker(pool, [&] { sched_getaffinity(0, sizeof workers, &workers); });
    EXPECT_TRUE(CPU_EQUAL(&workers, &callers));
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

TEST(ThreadPool, HasWorkersAgainAfterAFork) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer forbids new threads after a fork";
#endif
  runtime::ThreadPool pool(2);
  // A worker that is still starting may hold a lock of AddressSanitizer's, which a fork would copy.
  run_on_a_worker(pool, [] {});
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    run_on_a_worker(pool, [] {});
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(CpuQuota, IsTheTightestOnTheWayToTheRoot) {
  const auto root = std::filesystem::path(testing::TempDir()) / dnn::concat("cgroup", getpid());
  std::filesystem::create_directories(root / "pod/job");
  std::filesystem::create_directories(root / "cpu/old");
  std::ofstream(root / "pod/cpu.max") << "250000 100000\n";
  std::ofstream(root / "pod/job/cpu.max") << "max 100000\n";
  std::ofstream(root / "cpu/old/cpu.cfs_quota_us") << "400000\n";
  std::ofstream(root / "cpu/old/cpu.cfs_period_us") << "100000\n";
  const auto quota = [&](const char* membership) {
    std::ofstream(root / "membership") << membership;
    return dnn::cpu::cpu_quota(root / "membership", root);
  };
  EXPECT_EQ(quota("0::/pod/job\n"), 2.5);
  EXPECT_EQ(quota("4:cpuset:/pod\n3:cpu,cpuacct:/old\n"), 4);
  EXPECT_TRUE(std::isinf(quota("0::/\n")));
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace opsel::test
