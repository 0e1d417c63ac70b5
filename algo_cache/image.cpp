#include "algo_cache/image.h"

#include <cache_generated.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <ranges>
#include <utility>

#include "algo_cache/error.h"
#include "algo_cache/trailer.h"

namespace opsel::cache {
namespace {

const wire::Cache& root(const Bytes& bytes) { return *wire::GetCache(bytes.view().data()); }

bool is_amount(double value) { return value >= 0 && std::isfinite(value); }

// The verifier checks the alignment of a vector's length, but not that of its elements.
bool is_aligned(const flatbuffers::Vector<const wire::Measurement*>& candidates) {
  return candidates.empty() ||
         reinterpret_cast<std::uintptr_t>(candidates.Data()) % alignof(wire::Measurement) == 0;
}

// Records could share one huge list, so what they claim is counted against the room that there is.
bool is_consistent(const wire::Machine& machine, std::uint32_t variant_count, std::int64_t& room) {
  const auto& records = *machine.records();
  std::string_view previous;
  for (const wire::Record* record : records) {
    const std::string_view problem = record->problem()->string_view();
    if (problem <= previous || !is_amount(record->work())) return false;
    previous = problem;
    room -= std::ssize(problem) +
            record->candidates()->size() * std::int64_t{sizeof(wire::Measurement)};
    if (room < 0 || !is_aligned(*record->candidates())) return false;
    for (const wire::Measurement* candidate : *record->candidates()) {
      if (candidate->variant() >= variant_count) return false;
      if (!is_amount(candidate->seconds()) || !is_amount(candidate->spread())) return false;
    }
  }
  return std::all_of(machine.by_bucket()->begin(), machine.by_bucket()->end(),
                     [&](std::uint32_t index) { return index < records.size(); });
}

bool is_well_formed(std::string_view buffer) {
  flatbuffers::Verifier::Options options;
  // Bounds the work that tables which share their contents could ask for.
  options.max_tables = static_cast<flatbuffers::uoffset_t>(buffer.size() / 16);
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(buffer.data()),
                                 buffer.size(), options);
  if (!wire::VerifyCacheBuffer(verifier)) return false;
  const wire::Cache& cache = *wire::GetCache(buffer.data());
  std::int64_t room = std::ssize(buffer);
  return std::all_of(cache.machines()->begin(), cache.machines()->end(), [&](const auto* machine) {
    return is_consistent(*machine, cache.variants()->size(), room);
  });
}

// What is wrong with `cache`, or nothing.
std::string fault_of(std::string_view cache) {
  if (cache.empty()) return "is empty, which no opsel cache is";
  constexpr std::size_t kIdentifierEnd = 8;
  if (cache.size() < kIdentifierEnd || !wire::CacheBufferHasIdentifier(cache.data())) {
    return "is not an opsel cache";
  }
  if (cache.size() > kMaxCacheBytes) return "is larger than 1 GiB, the limit for a cache";
  if (cache.size() < kIdentifierEnd + sizeof(Trailer) || trailer_of(cache).length != cache.size()) {
    return "is damaged: it was cut short or added to";
  }
  const Trailer trailer = trailer_of(cache);
  if (trailer.checksum != checksum_of(cache)) return "is damaged: its checksum does not match";
  if (trailer.version > kFormatVersion) {
    return fmt::format("is from a newer opsel: it has format version {}, and this one reads {}",
                       trailer.version, kFormatVersion);
  }
  if (trailer.version == 0 || !is_well_formed(cache.substr(0, cache.size() - sizeof(Trailer)))) {
    return "is damaged: its contents are malformed";
  }
  return {};
}

const wire::Machine* find_machine(const wire::Cache& cache, std::string_view name) {
  for (const wire::Machine* machine : *cache.machines()) {
    if (machine->name()->string_view() == name) return machine;
  }
  return nullptr;
}

// The first index below `size` that is not `before` the one sought, else `size`.
template <class Before>
std::uint32_t first_not(std::uint32_t size, Before before) {
  const auto indices = std::views::iota(std::uint32_t{0}, size);
  return static_cast<std::uint32_t>(std::ranges::partition_point(indices, before) -
                                    indices.begin());
}

Record decode(const wire::Cache& cache, const wire::Machine& machine, const wire::Record& stored) {
  Record record{.machine = machine.name()->str(),
                .problem = stored.problem()->str(),
                .heuristic = stored.heuristic()->str(),
                .candidates = {},
                .bucket = stored.bucket(),
                .work = stored.work(),
                .count = stored.count(),
                .tuned_at = stored.tuned_at(),
                .device = stored.device()->str(),
                .lineup = stored.lineup()->str()};
  record.candidates.reserve(stored.candidates()->size());
  for (const wire::Measurement* measured : *stored.candidates()) {
    const wire::Variant& variant = *cache.variants()->Get(measured->variant());
    record.candidates.push_back({.choice = variant.choice()->str(),
                                 .revisions = variant.revisions()->str(),
                                 .packed_format = variant.packed_format()->str(),
                                 .failure = variant.failure()->str(),
                                 .seconds = measured->seconds(),
                                 .spread = measured->spread(),
                                 .workspace = measured->workspace(),
                                 .traits = variant.traits()});
  }
  return record;
}

}  // namespace

Trailer trailer_of(std::string_view cache) {
  Trailer trailer{};
  std::memcpy(&trailer, &cache[cache.size() - sizeof trailer], sizeof trailer);
  return trailer;
}

std::uint64_t checksum_of(std::string_view cache) {
  return XXH3_64bits(cache.data(), cache.size() - sizeof(Trailer::checksum));
}

Image::Image(Bytes bytes, std::string_view name) : bytes_(std::move(bytes)) {
  if (const std::string fault = fault_of(bytes_.view()); !fault.empty()) {
    throw BadCache(fmt::format("{} {}", name, fault));
  }
}

bool Image::empty() const { return root(bytes_).machines()->empty(); }

std::uint64_t Image::checksum() const { return trailer_of(bytes_.view()).checksum; }

std::optional<Record> Image::find(std::string_view machine, std::string_view problem) const {
  const wire::Machine* found = find_machine(root(bytes_), machine);
  if (found == nullptr) return std::nullopt;
  const auto& records = *found->records();
  const auto key = [&](std::uint32_t i) { return records[i]->problem()->string_view(); };
  const std::uint32_t at = first_not(records.size(), [&](auto i) { return key(i) < problem; });
  if (at == records.size() || key(at) != problem) return std::nullopt;
  return decode(root(bytes_), *found, *records[at]);
}

std::optional<Record> Image::nearest(std::string_view machine, std::uint64_t bucket,
                                     double work) const {
  const wire::Machine* found = find_machine(root(bytes_), machine);
  if (found == nullptr) return std::nullopt;
  const auto& order = *found->by_bucket();
  const auto record = [&](std::uint32_t i) { return found->records()->Get(order[i]); };
  const std::uint32_t above = first_not(order.size(), [&](auto i) {
    return std::pair(record(i)->bucket(), record(i)->work()) < std::pair(bucket, work);
  });
  const wire::Record* best = nullptr;
  for (const std::uint32_t i : {above, above - 1}) {
    if (i >= order.size() || record(i)->bucket() != bucket) continue;
    if (best == nullptr || work - record(i)->work() < best->work() - work) best = record(i);
  }
  if (best == nullptr) return std::nullopt;
  return decode(root(bytes_), *found, *best);
}

std::vector<Record> Image::records() const {
  std::vector<Record> all;
  for (const wire::Machine* machine : *root(bytes_).machines()) {
    for (const wire::Record* record : *machine->records()) {
      all.push_back(decode(root(bytes_), *machine, *record));
    }
  }
  return all;
}

}  // namespace opsel::cache
