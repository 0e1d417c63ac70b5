#include <cache_generated.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <span>
#include <tuple>

#include "algo_cache/error.h"
#include "algo_cache/image.h"
#include "algo_cache/trailer.h"

namespace opsel::cache {
namespace {

class Writer {
 public:
  // The records of one machine, sorted by problem. They must outlive the writer.
  void add_machine(std::span<const Record> records) {
    std::vector<flatbuffers::Offset<wire::Record>> stored;
    stored.reserve(records.size());
    for (const Record& record : records) stored.push_back(add_record(record));

    std::vector<std::uint32_t> by_bucket(records.size());
    std::iota(by_bucket.begin(), by_bucket.end(), 0);
    std::ranges::sort(by_bucket, {}, [&](std::uint32_t i) {
      return std::tuple(records[i].bucket, records[i].work, i);
    });
    machines_.push_back(
        wire::CreateMachineDirect(builder_, records.front().machine.c_str(), &stored, &by_bucket));
  }

  std::string finish() {
    wire::FinishCacheBuffer(builder_, wire::CreateCacheDirect(builder_, &variants_, &machines_));
    const std::size_t size = builder_.GetSize();
    std::string cache(size + sizeof(Trailer), '\0');
    check_size(cache.size());
    std::memcpy(cache.data(), builder_.GetBufferPointer(), size);
    Trailer trailer{static_cast<std::uint32_t>(cache.size()), kFormatVersion, 0};
    std::memcpy(&cache[size], &trailer, sizeof trailer);
    trailer.checksum = checksum_of(cache);
    std::memcpy(&cache[size], &trailer, sizeof trailer);
    return cache;
  }

 private:
  using Text = std::string_view;

  static void check_size(std::size_t size) {
    if (size > kMaxCacheBytes) throw IoError("the cache would pass its limit of 1 GiB: prune it");
  }

  std::uint32_t variant_index(const Candidate& c) {
    const auto [entry, is_new] = variant_indices_.try_emplace(
        {c.choice, c.revisions, c.packed_format, c.failure, c.traits}, variants_.size());
    if (is_new) {
      variants_.push_back(wire::CreateVariantDirect(builder_, c.choice.c_str(), c.revisions.c_str(),
                                                    c.packed_format.c_str(), c.failure.c_str(),
                                                    c.traits));
    }
    return entry->second;
  }

  flatbuffers::Offset<wire::Record> add_record(const Record& record) {
    check_size(builder_.GetSize());
    std::vector<wire::Measurement> measurements;
    measurements.reserve(record.candidates.size());
    for (const Candidate& c : record.candidates) {
      measurements.emplace_back(variant_index(c), static_cast<float>(c.spread), c.seconds,
                                c.workspace);
    }
    const auto candidates = builder_.CreateVectorOfStructs(measurements);
    const auto heuristic = builder_.CreateSharedString(record.heuristic);
    const auto device = builder_.CreateSharedString(record.device);
    const auto lineup = builder_.CreateSharedString(record.lineup);
    const auto problem = builder_.CreateString(record.problem);
    return wire::CreateRecord(builder_, problem, heuristic, candidates, record.bucket, record.work,
                              record.count, record.tuned_at, device, lineup);
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::map<std::tuple<Text, Text, Text, Text, std::uint32_t>, std::uint32_t> variant_indices_;
  std::vector<flatbuffers::Offset<wire::Variant>> variants_;
  std::vector<flatbuffers::Offset<wire::Machine>> machines_;
};

}  // namespace

void keep_latest(std::vector<Record>& records) {
  std::ranges::reverse(records);
  std::ranges::stable_sort(records, [](const Record& a, const Record& b) {
    return std::tie(a.machine, a.problem, b.tuned_at) < std::tie(b.machine, b.problem, a.tuned_at);
  });
  const auto key = [](const Record& record) { return std::tie(record.problem, record.machine); };
  records.erase(std::ranges::unique(records, {}, key).begin(), records.end());
}

std::string encode(std::vector<Record> records) {
  keep_latest(records);
  Writer writer;
  for (auto first = records.begin(); first != records.end();) {
    const auto last = std::ranges::upper_bound(records, first->machine, {}, &Record::machine);
    writer.add_machine({first, last});
    first = last;
  }
  return writer.finish();
}

}  // namespace opsel::cache
