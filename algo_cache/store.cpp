#include "algo_cache/store.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <optional>
#include <utility>

#include "algo_cache/cache_file.h"

namespace opsel::cache {

bool Store::load(const std::filesystem::path& path) {
  std::optional<FileContents> contents = read_file(path);
  if (!contents) return false;
  std::erase_if(contents->journal, [&](const Record& record) {
    const std::optional<Record> filed = contents->image.find(record.machine, record.problem);
    return filed && filed->tuned_at > record.tuned_at;
  });
  Image journal(Bytes(encode(std::move(contents->journal))), path.native());
  const std::unique_lock lock(mutex_);
  for (Image* layer : {&journal, &contents->image}) {
    if (!layer->empty()) layers_.push_back(std::move(*layer));
  }
  return true;
}

void Store::load_bytes(std::string_view bytes) {
  Image image(Bytes(bytes), "the cache in memory");
  const std::unique_lock lock(mutex_);
  if (!image.empty()) layers_.push_back(std::move(image));
}

bool Store::empty() const {
  const std::shared_lock lock(mutex_);
  return own_.empty() && layers_.empty();
}

Store::RecordPtr Store::find(std::string_view machine, std::string_view problem) const {
  const std::shared_lock lock(mutex_);
  if (const auto own = own_.find({machine, problem}); own != own_.end()) return own->second;
  for (const Image& layer : layers_) {
    if (std::optional<Record> record = layer.find(machine, problem)) {
      return std::make_shared<const Record>(std::move(*record));
    }
  }
  return nullptr;
}

Store::RecordPtr Store::nearest(std::string_view machine, std::uint64_t bucket, double work) const {
  const std::shared_lock lock(mutex_);
  RecordPtr best;
  const auto consider = [&](RecordPtr record) {
    if (record->machine != machine || record->bucket != bucket) return;
    if (!best || std::abs(record->work - work) < std::abs(best->work - work)) {
      best = std::move(record);
    }
  };
  const auto above = own_by_bucket_.lower_bound({machine, bucket, work, {}});
  if (above != own_by_bucket_.end()) consider(above->second);
  if (above != own_by_bucket_.begin()) consider(std::prev(above)->second);
  for (const Image& layer : layers_) {
    if (std::optional<Record> record = layer.nearest(machine, bucket, work)) {
      consider(std::make_shared<const Record>(std::move(*record)));
    }
  }
  return best;
}

std::vector<Record> Store::records() const {
  std::vector<Record> all;
  {
    const std::shared_lock lock(mutex_);
    for (const auto& [key, record] : own_) all.push_back(*record);
    for (const Image& layer : layers_) std::ranges::move(layer.records(), std::back_inserter(all));
  }
  const auto key = [](const Record& record) { return Key(record.machine, record.problem); };
  std::ranges::stable_sort(all, {}, key);
  all.erase(std::ranges::unique(all, {}, key).begin(), all.end());
  return all;
}

void Store::put(Record record) {
  const auto place = [](const Record& r) { return Place(r.machine, r.bucket, r.work, r.problem); };
  const auto added = std::make_shared<const Record>(std::move(record));
  const Key key(added->machine, added->problem);
  const std::unique_lock lock(mutex_);
  if (const auto old = own_.extract(key)) own_by_bucket_.erase(place(*old.mapped()));
  own_.emplace(key, added);
  own_by_bucket_.emplace(place(*added), added);
  unsaved_.push_back(added);
}

void Store::save(const std::filesystem::path& path) {
  std::vector<Record> records;
  {
    const std::shared_lock lock(mutex_);
    for (const auto& [key, record] : own_) records.push_back(*record);
  }
  merge_into_file(path, records);
}

void Store::checkpoint(const std::filesystem::path& path) {
  const std::scoped_lock one_at_a_time(checkpoint_mutex_);
  std::vector<Record> records;
  {
    const std::shared_lock lock(mutex_);
    for (const RecordPtr& record : unsaved_) records.push_back(*record);
  }
  if (records.empty()) return;
  append_to_file(path, records);
  const std::unique_lock lock(mutex_);
  unsaved_.erase(unsaved_.begin(), unsaved_.begin() + std::ssize(records));
}

}  // namespace opsel::cache
