// The cache among other processes, and on file systems that refuse it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <random>
#include <thread>

#include "algo_cache/cache_file.h"
#include "algo_cache/error.h"
#include "algo_cache/store.h"
#include "dnn/core/random.h"
#include "test/algo_cache/samples.h"

namespace opsel::test {
namespace {

namespace fs = std::filesystem;
using cache::Store;

// The parameter is how many records the file starts with: too few for a journal, or enough.
class Writers : public testing::TestWithParam<int> {
 protected:
  Writers() { cache::merge_into_file(path, sample_records(GetParam())); }

  ScratchFolder folder;
  fs::path path = folder / "shared.opsel";
};

INSTANTIATE_TEST_SUITE_P(SmallAndLarge, Writers, testing::Values(0, 1500));

TEST_P(Writers, SixteenProcessesLoseNoRecord) {
  constexpr int kProcesses = 16;
  constexpr int kEach = 8;
  std::vector<pid_t> children;
  children.reserve(kProcesses);
  for (int process = 0; process < kProcesses; ++process) {
    children.push_back(start_process([&] {
      Store store;
      for (int i = 0; i < kEach; ++i) {
        store.put(sample_record(GetParam() + process * kEach + i));
        store.checkpoint(path);
        Store().load(path);
      }
      if (process % 2 == 0) store.save(path);
    }));
  }
  for (const pid_t child : children) EXPECT_TRUE(succeeds(child));

  std::vector<cache::Record> expected = sample_records(GetParam() + kProcesses * kEach);
  cache::keep_latest(expected);
  Store store;
  store.load(path);
  EXPECT_TRUE(store.records() == expected);
}

TEST_P(Writers, TwoHundredKillsLeaveAValidFileWithAllThatWasSaved) {
  void* shared =
      mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(shared, MAP_FAILED);
  std::atomic<int>& saved = *new (shared) std::atomic<int>(GetParam());
  dnn::Random random(1);
  for (int kills = 0; kills < 200; ++kills) {
    const int before = saved;
    const pid_t child = start_process([&] {
      for (Store store;; ++saved) {
        store.put(sample_record(saved));
        saved % 8 == 7 ? store.save(path) : store.checkpoint(path);
      }
    });
    // However slow the machine is, some of the children get as far as saving.
    while (kills % 20 == 0 && saved == before) {
      ASSERT_EQ(waitpid(child, nullptr, WNOHANG), 0);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random.between(0, 5000)));
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status));

    Store store;
    ASSERT_NO_THROW(store.load(path));
    ASSERT_GE(std::ssize(store.records()), saved);
  }
  Store().save(path);
  EXPECT_EQ(folder.file_count(), 1);
  munmap(shared, sizeof(int));
}

// Whether saving, in a process that `restrict` has hampered, fails with this cause.
template <class Restrict>
bool saving_fails(const fs::path& path, const std::string& cause, Restrict restrict) {
  return succeeds(start_process([&] {
    restrict();
    Store store;
    store.put(sample_record(9999));
    try {
      store.checkpoint(path);
    } catch (const cache::IoError& error) {
      if (std::string(error.what()).find(cause) != std::string::npos) return;
      throw;
    }
    throw std::runtime_error("it saved");
  }));
}

TEST_P(Writers, RunningOutOfSpaceIsReportedAndLosesNothing) {
  const std::string before = contents_of(path);
  EXPECT_TRUE(saving_fails(path, "File too large", [] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{100, 100};
    setrlimit(RLIMIT_FSIZE, &limit);
  }));
  EXPECT_TRUE(contents_of(path) == before);
  EXPECT_FALSE(fs::exists(folder / "shared.opsel.saving"));
  EXPECT_EQ(cache::read_file(path).value().records().size(), GetParam());
}

// Permissions do not bind root.
void become_ordinary_user() {
  constexpr uid_t kNobody = 65534;
  if (getuid() == 0 && setuid(kNobody) != 0) throw std::runtime_error("cannot leave root");
}

TEST_P(Writers, AReadOnlyFolderOrFileCanBeReadAndIsReported) {
  const auto read_as_ordinary_user = [&] {
    become_ordinary_user();
    Store().load(path);
  };
  fs::permissions(path, fs::perms(0666));
  fs::permissions(folder.path(), fs::perms(0555));
  EXPECT_TRUE(saving_fails(path, "folder of " + path.native() + ": Permission denied",
                           read_as_ordinary_user));
  fs::permissions(folder.path(), fs::perms(0777));
  fs::permissions(path, fs::perms(0444));
  EXPECT_TRUE(saving_fails(path, "cannot write " + path.native() + ": Permission denied",
                           read_as_ordinary_user));
}

}  // namespace
}  // namespace opsel::test
