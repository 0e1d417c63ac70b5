#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "algo_cache/bytes.h"
#include "algo_cache/record.h"

namespace opsel::cache {

// The verified bytes of a cache. Records are searched in place and decoded only when asked for,
// so that opening a large cache costs little more than reading it.
class Image {
 public:
  // Throws BadCache, whose message starts with `name`.
  Image(Bytes bytes, std::string_view name);

  bool empty() const;
  std::optional<Record> find(std::string_view machine, std::string_view problem) const;
  // The record of this bucket whose work is closest.
  std::optional<Record> nearest(std::string_view machine, std::uint64_t bucket, double work) const;
  std::vector<Record> records() const;
  std::uint64_t checksum() const;

 private:
  Bytes bytes_;
};

// Sorts by machine and problem, and keeps one record of each: the latest tuned, else the last.
void keep_latest(std::vector<Record>& records);

// The bytes of a cache that holds what keep_latest leaves of `records`.
std::string encode(std::vector<Record> records);

}  // namespace opsel::cache
