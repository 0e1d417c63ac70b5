#include "dnn/cpu/resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>

#include "dnn/core/text.h"

namespace opsel::dnn::cpu {
namespace {

constexpr double kNoQuota = std::numeric_limits<double>::infinity();

double quota_in(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  // "max" and -1 mean no limit, in versions 2 and 1.
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kNoQuota;
}

double memory_limit_in(const std::filesystem::path& group) {
  double bytes = 0;
  if (!(std::ifstream(group / "memory.max") >> bytes)) {
    std::ifstream(group / "memory.limit_in_bytes") >> bytes;
  }
  return bytes > 0 ? bytes : kNoQuota;
}

// The least limit of one controller on the groups named in `membership` and their parents.
double tightest_limit(const std::filesystem::path& membership, const std::filesystem::path& mount,
                      std::string_view controller,
                      double (*limit_in)(const std::filesystem::path&)) {
  double limit = kNoQuota;
  std::ifstream file(membership);
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3) continue;
    const bool is_unified = fields[1].empty();
    if (!is_unified && std::ranges::count(split(fields[1], ','), controller) == 0) continue;
    std::filesystem::path group = is_unified ? mount : mount / controller;
    limit = std::min(limit, limit_in(group));
    for (const auto& step : std::filesystem::path(fields[2]).relative_path()) {
      limit = std::min(limit, limit_in(group /= step));
    }
  }
  return limit;
}

}  // namespace

double cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  return tightest_limit(membership, mount, "cpu", quota_in);
}

double available_memory() {
  double free_kibibytes = kNoQuota;
  std::ifstream system("/proc/meminfo");
  for (std::string word; system >> word;) {
    if (word == "MemAvailable:") system >> free_kibibytes;
  }
  // A group's own usage counts the page cache, which it would give up, so ours stands in for it.
  double mapped_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  const double limit =
      tightest_limit("/proc/self/cgroup", "/sys/fs/cgroup", "memory", memory_limit_in);
  return std::min(free_kibibytes * 1024, limit - resident_pages * getpagesize());
}

double seconds_waited_for_cores() {
  double nanoseconds = 0;
  std::error_code no_proc;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", no_proc)) {
    double running = 0;
    double waiting = 0;
    std::ifstream(thread.path() / "schedstat") >> running >> waiting;
    nanoseconds += waiting;
  }
  return nanoseconds * 1e-9;
}

int usable_cores() {
  std::array<cpu_set_t, 8> allowed{};  // One set holds only 1024 cores.
  sched_getaffinity(0, sizeof allowed, allowed.data());
  const double cores = CPU_COUNT_S(sizeof allowed, allowed.data());
  const double quota = std::floor(cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
  return static_cast<int>(std::max(1.0, std::min(cores, quota)));
}

}  // namespace opsel::dnn::cpu
