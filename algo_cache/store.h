#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "algo_cache/image.h"
#include "algo_cache/record.h"

namespace opsel::cache {

// The records that a context can draw on: caches that were loaded, each beneath those before it,
// and above them all what has been put here. Any thread may call anything.
// Loading and saving throw BadCache or IoError, and then have changed nothing.
class Store {
 public:
  using RecordPtr = std::shared_ptr<const Record>;

  // False if there is no such file.
  bool load(const std::filesystem::path& path);
  void load_bytes(std::string_view bytes);

  bool empty() const;
  // Both give null if there is none.
  RecordPtr find(std::string_view machine, std::string_view problem) const;
  RecordPtr nearest(std::string_view machine, std::uint64_t bucket, double work) const;
  // Every record that `find` could give, sorted by machine and problem.
  std::vector<Record> records() const;

  void put(Record record);
  // Merges every record that was put into the file, which is replaced atomically and durably.
  void save(const std::filesystem::path& path);
  // Makes the records put since the last checkpoint durable. Cheap enough to follow every put.
  void checkpoint(const std::filesystem::path& path);

 private:
  using Key = std::tuple<std::string_view, std::string_view>;  // Machine and problem.
  using Place = std::tuple<std::string_view, std::uint64_t, double, std::string_view>;

  mutable std::shared_mutex mutex_;
  std::vector<Image> layers_;  // The top one first.
  // Their keys point into the records.
  std::map<Key, RecordPtr> own_;
  std::map<Place, RecordPtr> own_by_bucket_;
  std::vector<RecordPtr> unsaved_;
  std::mutex checkpoint_mutex_;
};

}  // namespace opsel::cache
