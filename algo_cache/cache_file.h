// A cache on disk: one image that is only ever replaced whole, and perhaps a journal beside it.
// The journal holds recent additions to a large cache, so that each does not rewrite it.
// Every call throws BadCache, and changes nothing, if the file is damaged, foreign or newer.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "algo_cache/image.h"
#include "algo_cache/record.h"

namespace opsel::cache {

struct FileContents {
  Image image;
  std::vector<Record> journal;

  // One record for each machine and problem.
  std::vector<Record> records() const;
};

// Nothing if there is no such file.
std::optional<FileContents> read_file(const std::filesystem::path& path);

// Lets `change` edit the file's records under its lock, and replaces or creates the file.
void edit_file(const std::filesystem::path& path,
               const std::function<void(std::vector<Record>&)>& change);

// Adds records, keeping the later of any two for one problem, and leaves no journal.
void merge_into_file(const std::filesystem::path& path, const std::vector<Record>& records);

// As durable as merge_into_file, at an amortised cost that does not grow with the file.
void append_to_file(const std::filesystem::path& path, const std::vector<Record>& records);

}  // namespace opsel::cache
