#include "algo_cache/cache_file.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <system_error>

#include "algo_cache/error.h"
#include "algo_cache/file.h"
#include "algo_cache/trailer.h"

namespace opsel::cache {
namespace {

namespace fs = std::filesystem;

// Below this size a rewrite costs no more than its sync does.
constexpr std::size_t kSmallestJournalledFile = std::size_t{256} << 10;
// Folding the journal in when it reaches a fixed share of the file keeps the total work linear.
constexpr std::size_t kFileToJournalRatio = 8;
constexpr std::string_view kEntryMark = "OPSJ";

// Comes before each image in the journal.
struct EntryHeader {
  std::array<char, kEntryMark.size()> mark;
  std::uint32_t length;
  std::uint64_t file_checksum;  // Keeps the entry from being applied to any other file.
};

fs::path journal_path(const fs::path& path) { return beside(follow_links(path), ".journal"); }

// A writer that was killed leaves a torn entry, which later writers append after.
std::vector<Record> read_journal(const File& journal, std::uint64_t file_checksum) {
  const Bytes bytes = journal.read(0, std::min(journal.size(), kMaxCacheBytes));
  std::vector<Record> records;
  std::string_view rest = bytes.view();
  for (;;) {
    rest.remove_prefix(std::min(rest.find(kEntryMark), rest.size()));
    if (rest.size() < sizeof(EntryHeader)) return records;
    EntryHeader header{};
    std::memcpy(&header, rest.data(), sizeof header);
    std::size_t used = 1;
    if (header.file_checksum == file_checksum) {
      try {
        const Image entry(Bytes(rest.substr(sizeof header, header.length)), "a journal entry");
        std::ranges::move(entry.records(), std::back_inserter(records));
        used = std::min(sizeof header + header.length, rest.size());
      } catch (const BadCache&) {  // NOLINT(bugprone-empty-catch): look for the next mark.
      }
    }
    rest.remove_prefix(used);
  }
}

void edit_locked(const WriteLock& lock, const std::function<void(std::vector<Record>&)>& change) {
  std::vector<Record> records;
  if (const std::optional<FileContents> old = read_file(lock.path())) records = old->records();
  change(records);
  lock.replace(encode(std::move(records)));
  std::error_code harmless;  // What remains names the old file's checksum, and is ignored.
  fs::remove(journal_path(lock.path()), harmless);
}

void merge_locked(const WriteLock& lock, const std::vector<Record>& records) {
  edit_locked(lock, [&](auto& all) { all.insert(all.end(), records.begin(), records.end()); });
}

// False if the file should be rewritten instead.
bool append_to_journal(const WriteLock& lock, const std::vector<Record>& records) {
  const std::optional<File> file = File::open_to_read(lock.path());
  if (!file || file->size() < kSmallestJournalledFile) return false;
  const Bytes tail = file->read(file->size() - sizeof(Trailer), sizeof(Trailer));
  if (tail.view().size() < sizeof(Trailer)) return false;
  const Trailer trailer = trailer_of(tail.view());
  if (trailer.length != file->size() || trailer.version != kFormatVersion) return false;

  const File journal = File::open_to_write(journal_path(lock.path()), O_NOFOLLOW);
  const std::size_t end = journal.size();
  if (end > file->size() / kFileToJournalRatio) return false;
  const std::string image = encode(records);
  EntryHeader header{{}, static_cast<std::uint32_t>(image.size()), trailer.checksum};
  std::ranges::copy(kEntryMark, header.mark.begin());
  journal.write(end, std::string(reinterpret_cast<const char*>(&header), sizeof header) + image);
  journal.sync();
  if (end == 0) lock.sync_folder();
  return true;
}

}  // namespace

std::vector<Record> FileContents::records() const {
  std::vector<Record> all = image.records();
  if (journal.empty()) return all;
  all.insert(all.end(), journal.begin(), journal.end());
  keep_latest(all);
  return all;
}

std::optional<FileContents> read_file(const fs::path& path) {
  // The journal is opened first: if the file is replaced in between, it holds the journal too.
  const std::optional<File> journal = File::open_to_read(journal_path(path));
  const std::optional<File> file = File::open_to_read(path);
  if (!file) return std::nullopt;
  if (file->size() > kMaxCacheBytes) {
    throw BadCache(path.native() + " is larger than 1 GiB, the limit for a cache");
  }
  FileContents contents{Image(file->read(0, file->size()), path.native()), {}};
  if (journal) contents.journal = read_journal(*journal, contents.image.checksum());
  return contents;
}

void edit_file(const fs::path& path, const std::function<void(std::vector<Record>&)>& change) {
  edit_locked(WriteLock(path), change);
}

void merge_into_file(const fs::path& path, const std::vector<Record>& records) {
  merge_locked(WriteLock(path), records);
}

void append_to_file(const fs::path& path, const std::vector<Record>& records) {
  const WriteLock lock(path);
  if (!append_to_journal(lock, records)) merge_locked(lock, records);
}

}  // namespace opsel::cache
