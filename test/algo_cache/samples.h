// Records, files and processes for the tests of the cache.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "algo_cache/record.h"
#include "algo_cache/trailer.h"

namespace opsel::test {

inline constexpr const char* kMachine = "Some CPU, avx2, 4 threads";

// As large as a real one with this many candidates.
inline cache::Record sample_record(int number, int candidates = 3) {
  cache::Record record{
      .machine = kMachine,
      .problem = "matmul a=bf16:" + std::to_string(number) + "x768 b=bf16:768x3072:t:const",
      .heuristic = "packed[rows=0,threads=4]",
      .candidates = {},
      .bucket = static_cast<std::uint64_t>(number / 100),
      .work = static_cast<double>(number),
      .count = 12,
      .tuned_at = 1000};
  for (int i = 0; i < candidates; ++i) {
    record.candidates.push_back({.choice = "packed[rows=" + std::to_string(i) + ",threads=4]",
                                 .revisions = "packed=1",
                                 .packed_format = "panels",
                                 .failure = i == 2 ? "out[0] is 1, not 2" : "",
                                 .seconds = (number + i + 1) / 1024.0,
                                 .spread = 0.125,
                                 .workspace = std::uint64_t{5} << 30,
                                 .traits = 3});
  }
  return record;
}

inline std::vector<cache::Record> sample_records(int count, int candidates = 3) {
  std::vector<cache::Record> records;
  records.reserve(count);
  for (int i = 0; i < count; ++i) records.push_back(sample_record(i, candidates));
  return records;
}

// Gives changed bytes a trailer that fits, as only a faulty or newer writer would.
inline std::string resealed(std::string bytes, std::uint32_t version = cache::kFormatVersion) {
  cache::Trailer trailer{static_cast<std::uint32_t>(bytes.size()), version, 0};
  char* const end = &bytes[bytes.size() - sizeof trailer];
  std::memcpy(end, &trailer, sizeof trailer);
  trailer.checksum = cache::checksum_of(bytes);
  std::memcpy(end, &trailer, sizeof trailer);
  return bytes;
}

inline std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

inline void write_file(const std::filesystem::path& path, const std::string& contents) {
  std::ofstream(path, std::ios::binary) << contents;
}

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "opsel-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const char* name) const { return path_ / name; }
  std::ptrdiff_t file_count() const {
    return std::distance(std::filesystem::directory_iterator(path_), {});
  }

 private:
  std::filesystem::path path_;
};

// Runs `body` in a child process, which fails if it throws.
template <class Body>
pid_t start_process(Body body) {
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child > 0) return child;
  try {
    body();
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    _exit(1);
  }
  _exit(0);
}

inline bool succeeds(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace opsel::test
