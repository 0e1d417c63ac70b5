#include "src/workload_file.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <vector>

#include "algo_cache/error.h"
#include "dnn/core/text.h"

namespace opsel::runtime {
namespace {

constexpr std::string_view kCount = " count=";
constexpr std::size_t kLeastMergedBytes = 1 << 20;
// The command line reads up to 64 MiB. The gap keeps merges rare.
constexpr std::size_t kMostBytes = 60 << 20;
constexpr std::size_t kMostMergedBytes = 48 << 20;

struct Line {
  std::string_view text;    // The problem, or all of a line that was not written here.
  std::uint64_t count = 0;  // 0 for such a line.
};

Line parse(std::string_view line) {
  const std::size_t start = line.rfind(kCount);
  if (start == std::string::npos || line.find('#') != std::string::npos) return {line};
  std::uint64_t count = 0;
  const char* end = std::from_chars(line.begin() + start + kCount.size(), line.end(), count).ptr;
  return end == line.end() && count > 0 ? Line{line.substr(0, start), count} : Line{line};
}

std::string without_samples(std::string_view problem) {
  std::string plain;
  for (const std::string_view word : dnn::split(problem, ' ')) {
    plain += dnn::concat(word.substr(0, word.find(":v")), " ");
  }
  return plain;
}

// The latest sample is kept, since an engine's first calls are often only a warm-up.
std::string merged(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  std::vector<Line> lines;
  std::unordered_map<std::string, std::size_t> positions;
  for (const std::string_view piece : dnn::split(text, '\n')) {
    const Line line = parse(piece);
    const std::size_t position =
        line.count == 0
            ? lines.size()
            : positions.try_emplace(without_samples(line.text), lines.size()).first->second;
    if (position == lines.size()) lines.push_back({line.text});
    if (line.text.find(":v") != std::string::npos) lines[position].text = line.text;
    lines[position].count += line.count;
  }
  std::string result;
  for (const auto& [words, count] : lines) {
    result += count == 0 ? dnn::concat(words, "\n") : WorkloadFile::line(words, count);
  }
  return result;
}

}  // namespace

std::string WorkloadFile::line(std::string_view problem, std::uint64_t count) {
  return dnn::concat(problem, kCount, count, "\n");
}

void WorkloadFile::append(std::string lines) {
  if (lines.empty()) return;
  const cache::WriteLock lock(path_);
  const cache::File file = cache::File::open_to_write(lock.path());
  const std::size_t size = file.size();
  if (size > 0) {
    constexpr std::size_t kLookedAt = 256;
    if (file.read(0, kLookedAt).view().find('\0') != std::string::npos) {
      throw cache::IoError(path_.native() + " is not a workload in UTF-8");
    }
    if (file.read(size - 1, 1).view() != "\n") lines = dnn::concat("\n", lines);
  }
  try {
    file.write(size, lines);
  } catch (const cache::IoError&) {
    std::ignore = ftruncate(file.descriptor(), static_cast<off_t>(size));
    throw;
  }
  has_appended_ = true;
  if (size < std::clamp(2 * merged_size_, kLeastMergedBytes, kMostBytes)) return;
  merge_locked(lock);
  if (merged_size_ > kMostMergedBytes) {
    throw cache::IoError(path_.native() + " has reached 48 MiB, the limit for a recording");
  }
}

void WorkloadFile::merge_lines() {
  if (has_appended_) merge_locked(cache::WriteLock(path_));
}

void WorkloadFile::merge_locked(const cache::WriteLock& lock) {
  const std::optional<cache::File> file = cache::File::open_to_read(lock.path());
  if (!file) return;
  const std::string text = merged(file->read(0, file->size()).view());
  if (text.size() != file->size()) lock.replace(text);
  merged_size_ = text.size();
  has_appended_ = false;
}

}  // namespace opsel::runtime
