// Files that survive crashes and concurrent writers. Every failure is an IoError.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include "algo_cache/bytes.h"

namespace opsel::cache {

// An open regular file.
class File {
 public:
  // Nothing if there is no such file.
  static std::optional<File> open_to_read(const std::filesystem::path& path);
  // Creates the file if there is none.
  static File open_to_write(const std::filesystem::path& path, int extra_flags = 0);

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  ~File();

  int descriptor() const { return descriptor_; }
  std::size_t size() const;
  // Fewer bytes than asked for only at the end of the file.
  Bytes read(std::size_t offset, std::size_t size) const;
  void write(std::size_t offset, std::string_view contents) const;
  void sync() const;

 private:
  File(int descriptor, std::filesystem::path path);

  int descriptor_;
  std::filesystem::path path_;
};

// The sole right, among threads and processes, to change a file. Readers need no lock.
// The lock is a file beside it, which is removed on release and harmless if left by a crash.
class WriteLock {
 public:
  explicit WriteLock(const std::filesystem::path& path);
  WriteLock(const WriteLock&) = delete;
  ~WriteLock();

  // The locked file, with symbolic links followed.
  const std::filesystem::path& path() const { return path_; }
  // Readers, crashes and power cuts see the old contents or the new. Permissions are kept.
  void replace(std::string_view contents) const;
  // Makes the creation of files beside the locked one durable.
  void sync_folder() const;

 private:
  std::filesystem::path path_;
  File lock_;
};

// The file that `path` leads to, which need not exist.
std::filesystem::path follow_links(std::filesystem::path path);
// `path` with `suffix` added to its name.
std::filesystem::path beside(std::filesystem::path path, std::string_view suffix);

}  // namespace opsel::cache
