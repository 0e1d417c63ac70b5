#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include "algo_cache/cache_file.h"
#include "algo_cache/error.h"
#include "algo_cache/store.h"
#include "test/algo_cache/samples.h"

namespace opsel::test {
namespace {

using cache::BadCache;
using cache::Store;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string small_cache() { return cache::encode(sample_records(3)); }

std::string flipped(std::string bytes, std::size_t bit) {
  bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << (bit % 8)));
  return bytes;
}

TEST(Damage, EveryTruncationIsDetected) {
  const std::string bytes = small_cache();
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(Store().load_bytes(bytes.substr(0, size)), BadCache) << size;
  }
}

TEST(Damage, EveryFlippedBitIsDetected) {
  const std::string bytes = small_cache();
  for (std::size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    EXPECT_THROW(Store().load_bytes(flipped(bytes, bit)), BadCache) << bit;
  }
}

TEST(Damage, AFaultUnderARightChecksumIsRefusedOrHarmless) {
  const std::string bytes = small_cache();
  int refused = 0;
  for (std::size_t bit = 0; bit < (bytes.size() - sizeof(cache::Trailer)) * 8; ++bit) {
    Store store;
    try {
      store.load_bytes(resealed(flipped(bytes, bit)));
    } catch (const BadCache&) {
      ++refused;
    }
    EXPECT_NO_THROW(Store().load_bytes(cache::encode(store.records()))) << bit;
  }
  EXPECT_GT(refused, 1000);
}

TEST(Damage, ABadFileIsExplainedAndNeverOverwritten) {
  const std::string good = small_cache();
  const std::string large = cache::encode(sample_records(3000));
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "is empty"},
      {"matmul a=f32:2x2 b=f32:2x2\n", "is not an opsel cache"},
      {good.substr(0, good.size() / 2), "cut short"},
      {good + "junk", "added to"},
      {flipped(good, 800), "checksum"},
      {resealed(good, 2), "newer opsel: it has format version 2"},
      {resealed(large, 2), "newer opsel"},
      {large.substr(0, large.size() - 1), "cut short"},
  };
  for (const auto& [bytes, cause] : cases) {
    const ScratchFolder folder;
    const auto path = folder / "bad.opsel";
    write_file(path, bytes);
    Store store;
    store.put(sample_record(7));
    const auto refuses = ThrowsMessage<BadCache>(AllOf(HasSubstr(cause), HasSubstr("bad.opsel")));
    EXPECT_THAT([&] { store.load(path); }, refuses);
    EXPECT_THAT([&] { store.save(path); }, refuses);
    EXPECT_THAT([&] { store.checkpoint(path); }, refuses);
    EXPECT_TRUE(contents_of(path) == bytes) << cause;
    EXPECT_EQ(folder.file_count(), 1) << cause;
  }
}

TEST(Damage, AFilePastTheLimitIsRefusedUnread) {
  const ScratchFolder folder;
  write_file(folder / "huge", small_cache());
  std::filesystem::resize_file(folder / "huge", std::uintmax_t{1} << 36);
  EXPECT_THAT([&] { Store().load(folder / "huge"); }, ThrowsMessage<BadCache>(HasSubstr("1 GiB")));
}

TEST(Damage, OnlyRegularFilesAreReadOrReplaced) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  std::filesystem::create_directory(folder / "folder");
  const auto refuses = ThrowsMessage<cache::IoError>(HasSubstr("not a regular file"));
  for (const char* name : {"pipe", "folder"}) {
    EXPECT_THAT([&] { Store().load(folder / name); }, refuses);
    EXPECT_THAT([&] { Store().save(folder / name); }, refuses);
  }
}

}  // namespace
}  // namespace opsel::test
