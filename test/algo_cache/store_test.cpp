#include "algo_cache/store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "algo_cache/cache_file.h"
#include "test/algo_cache/samples.h"

namespace opsel::test {
namespace {

namespace fs = std::filesystem;
using cache::Record;
using cache::Store;
using testing::ElementsAre;
using testing::Pointee;

Record retuned(Record record, std::int64_t when) {
  record.tuned_at = when;
  record.heuristic = "tuned at " + std::to_string(when);
  return record;
}

std::vector<Record> records_in(const fs::path& path) {
  Store store;
  store.load(path);
  return store.records();
}

class StoreTest : public testing::Test {
 protected:
  ScratchFolder folder;
  fs::path path = folder / "a.opsel";
  Store store;
};

TEST_F(StoreTest, AMissingFileIsEmptyAndIsNotCreated) {
  store.load(path);
  EXPECT_TRUE(store.empty());
  EXPECT_EQ(store.find(kMachine, "anything"), nullptr);
  EXPECT_EQ(folder.file_count(), 0);
}

TEST_F(StoreTest, OneFileHoldsManyMachines) {
  std::vector<Record> records = sample_records(60);
  for (std::size_t i = 0; i < records.size(); ++i) {
    records[i].machine = "machine " + std::to_string(i % 7);
    store.put(records[i]);
  }
  store.save(path);
  EXPECT_EQ(folder.file_count(), 1);

  Store loaded;
  loaded.load(path);
  for (const Record& record : records) {
    EXPECT_THAT(loaded.find(record.machine, record.problem), Pointee(record));
    EXPECT_EQ(loaded.find(record.machine, record.problem + " "), nullptr);
    EXPECT_EQ(loaded.find("machine 7", record.problem), nullptr);
  }
}

TEST_F(StoreTest, SavingKeepsOtherWritersRecordsAndTheLaterOfTwo) {
  cache::merge_into_file(path, {sample_record(1), retuned(sample_record(2), 9), sample_record(3)});
  store.put(retuned(sample_record(2), 8));
  store.put(retuned(sample_record(3), 2000));
  store.save(path);
  EXPECT_THAT(records_in(path), ElementsAre(sample_record(1), retuned(sample_record(2), 9),
                                            retuned(sample_record(3), 2000)));
}

TEST_F(StoreTest, LaterLayersLieBeneathAndAreNotSaved) {
  store.load_bytes(cache::encode({sample_record(1)}));
  store.load_bytes(
      cache::encode({retuned(sample_record(1), 5000), sample_record(2), sample_record(3)}));
  store.put(retuned(sample_record(3), 1));
  EXPECT_THAT(store.find(kMachine, sample_record(1).problem), Pointee(sample_record(1)));
  EXPECT_THAT(store.records(),
              ElementsAre(sample_record(1), sample_record(2), retuned(sample_record(3), 1)));
  store.save(path);
  EXPECT_THAT(records_in(path), ElementsAre(retuned(sample_record(3), 1)));
}

TEST_F(StoreTest, TheNearestRecordComesFromTheSameBucketOfAnyLayer) {
  store.load_bytes(cache::encode({sample_record(99), sample_record(120), sample_record(150)}));
  store.put(sample_record(180));
  store.put(sample_record(200));
  for (const auto& [work, nearest] :
       {std::pair(100, 120), {134, 120}, {136, 150}, {166, 180}, {199, 180}, {0, 99}, {299, 200}}) {
    EXPECT_THAT(store.nearest(kMachine, work / 100, work), Pointee(sample_record(nearest))) << work;
  }
  EXPECT_EQ(store.nearest(kMachine, 3, 300), nullptr);
  EXPECT_EQ(store.nearest("another machine", 1, 120), nullptr);
}

TEST_F(StoreTest, SavingKeepsLinksAndPermissions) {
  fs::create_symlink("a.opsel", folder / "link");
  store.save(folder / "link");
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(path, mode);
  store.put(sample_record(1));
  store.save(folder / "link");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(path).permissions(), mode);
  EXPECT_THAT(records_in(path), ElementsAre(sample_record(1)));
}

class JournalTest : public StoreTest {
 protected:
  static constexpr int kLarge = 3000;

  JournalTest() { cache::merge_into_file(path, expected); }

  void add(int number) {
    store.put(expected.emplace_back(sample_record(number)));
    store.checkpoint(path);
  }
  bool has(int number) const {
    Store loaded;
    loaded.load(path);
    return loaded.find(kMachine, sample_record(number).problem) != nullptr;
  }

  std::vector<Record> expected = sample_records(kLarge);
  fs::path journal = folder / "a.opsel.journal";
};

TEST_F(JournalTest, CheckpointsSeldomRewriteALargeFileAndSavingFoldsThemIn) {
  int rewrites = 0;
  for (int i = 0; i < 300; ++i) {
    const auto size = fs::file_size(path);
    add(kLarge + i);
    if (fs::file_size(path) != size) ++rewrites;
  }
  EXPECT_THAT(rewrites, testing::AllOf(testing::Ge(1), testing::Le(4)));
  cache::keep_latest(expected);
  EXPECT_TRUE(records_in(path) == expected);
  Store().save(path);
  EXPECT_EQ(folder.file_count(), 1);
  EXPECT_TRUE(records_in(path) == expected);
}

TEST_F(JournalTest, ATornEntryCostsOnlyItself) {
  add(kLarge);
  add(kLarge + 1);
  fs::resize_file(journal, fs::file_size(journal) - 30);
  add(kLarge + 2);
  EXPECT_TRUE(has(kLarge));
  EXPECT_FALSE(has(kLarge + 1));
  EXPECT_TRUE(has(kLarge + 2));
}

TEST_F(JournalTest, AJournalIsIgnoredOnceItsFileHasBeenReplaced) {
  add(kLarge);
  ASSERT_TRUE(fs::exists(journal));
  write_file(path, cache::encode({sample_record(1)}));
  EXPECT_THAT(records_in(path), ElementsAre(sample_record(1)));
}

}  // namespace
}  // namespace opsel::test
