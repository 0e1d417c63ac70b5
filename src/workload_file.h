#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "algo_cache/file.h"

namespace opsel::runtime {

// A workload that several processes add to. It may name a problem on many lines, whose counts add
// up. Every failure is a cache::IoError.
class WorkloadFile {
 public:
  explicit WorkloadFile(const std::filesystem::path& path)
      : path_(std::filesystem::absolute(path)) {}

  static std::string line(std::string_view problem, std::uint64_t count);

  // Adds all of the lines or none. Refuses a file that is not text, such as a cache.
  void append(std::string lines);
  // Makes one line of those with the same problem, and leaves any other text as it is.
  void merge_lines();

 private:
  void merge_locked(const cache::WriteLock& lock);

  std::filesystem::path path_;  // Absolute, since the host may change its directory.
  std::size_t merged_size_ = 0;
  bool has_appended_ = false;
};

}  // namespace opsel::runtime
