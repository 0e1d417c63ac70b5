#include "algo_cache/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "algo_cache/error.h"

namespace opsel::cache {
namespace {

namespace fs = std::filesystem;

// Without O_NONBLOCK, opening a named pipe would wait for ever before it could be refused.
constexpr int kOpenFlags = O_CLOEXEC | O_NONBLOCK;
constexpr mode_t kNewFileMode = 0666;
constexpr std::string_view kLockSuffix = ".lock";

[[noreturn]] void fail(std::string_view action, const fs::path& path) {
  const std::string cause = std::generic_category().message(errno);
  throw IoError(fmt::format("cannot {} {}: {}", action, path.native(), cause));
}

struct stat status_of(int descriptor, const fs::path& path) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail("examine", path);
  return status;
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

File acquire_lock(const fs::path& target) {
  // Renaming would replace a read-only file, and the lock's own errors would name the wrong one.
  if (access(target.c_str(), W_OK) != 0 && errno != ENOENT) fail("write", target);
  if (access(folder_of(target).c_str(), W_OK) != 0) fail("write in the folder of", target);
  const fs::path path = beside(target, kLockSuffix);
  for (;;) {
    File lock = File::open_to_write(path, O_NOFOLLOW);
    if (TEMP_FAILURE_RETRY(flock(lock.descriptor(), LOCK_EX)) != 0) fail("lock", path);
    // The previous holder removed the file that it held, and perhaps another has taken its name.
    struct stat named{};
    if (stat(path.c_str(), &named) == 0 &&
        named.st_ino == status_of(lock.descriptor(), path).st_ino) {
      return lock;
    }
  }
}

}  // namespace

File::File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {
  struct stat status{};
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) return;
  close(descriptor);
  throw IoError(fmt::format("{} is not a regular file", path_.native()));
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<File> File::open_to_read(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | kOpenFlags);
  if (descriptor >= 0) return File(descriptor, path);
  if (errno == ENOENT) return std::nullopt;
  fail("read", path);
}

File File::open_to_write(const fs::path& path, int extra_flags) {
  const int descriptor =
      open(path.c_str(), O_RDWR | O_CREAT | kOpenFlags | extra_flags, kNewFileMode);
  if (descriptor < 0) fail("write", path);
  return {descriptor, path};
}

std::size_t File::size() const {
  return static_cast<std::size_t>(status_of(descriptor_, path_).st_size);
}

Bytes File::read(std::size_t offset, std::size_t size) const {
  Bytes bytes(size);
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(descriptor_, bytes.data() + done, size - done, static_cast<off_t>(offset + done)));
    if (count < 0) fail("read", path_);
    if (count == 0) break;
    done += static_cast<std::size_t>(count);
  }
  bytes.shrink(done);
  return bytes;
}

void File::write(std::size_t offset, std::string_view contents) const {
  while (!contents.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pwrite(descriptor_, contents.data(), contents.size(), static_cast<off_t>(offset)));
    if (count < 0) fail("write", path_);
    offset += static_cast<std::size_t>(count);
    contents.remove_prefix(static_cast<std::size_t>(count));
  }
}

void File::sync() const {
  if (fsync(descriptor_) != 0) fail("write", path_);
}

WriteLock::WriteLock(const fs::path& path)
    : path_(follow_links(path)), lock_(acquire_lock(path_)) {}

WriteLock::~WriteLock() {
  unlink(beside(path_, kLockSuffix).c_str());
  // Closing is not enough when a child that was forked meanwhile shares the descriptor.
  flock(lock_.descriptor(), LOCK_UN);
}

void WriteLock::replace(std::string_view contents) const {
  const fs::path draft_path = beside(path_, ".saving");
  unlink(draft_path.c_str());
  try {
    const File draft = File::open_to_write(draft_path, O_EXCL);
    if (struct stat old{}; stat(path_.c_str(), &old) == 0) {
      fchmod(draft.descriptor(), old.st_mode & ACCESSPERMS);
    }
    draft.write(0, contents);
    draft.sync();
    if (rename(draft_path.c_str(), path_.c_str()) != 0) fail("replace", path_);
  } catch (const IoError&) {
    unlink(draft_path.c_str());
    throw;
  }
  sync_folder();
}

void WriteLock::sync_folder() const {
  // Best effort: some file systems cannot sync a folder, and the contents are safe by now.
  const int folder = open(folder_of(path_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

fs::path follow_links(fs::path path) {
  constexpr int kMaxLinks = 40;  // The kernel's limit, past which opening reports the loop.
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

fs::path beside(fs::path path, std::string_view suffix) { return path += suffix; }

}  // namespace opsel::cache
