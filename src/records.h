#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <string>

#include "algo_cache/store.h"
#include "src/log.h"

namespace opsel::runtime {

// A context's tuning records and their files. Trouble with a file is logged and remembered but not
// thrown, since a cache may cost speed and never correctness.
class Records {
 public:
  struct Counters {
    std::atomic<std::uint64_t> hits = 0;
    std::atomic<std::uint64_t> borrowed = 0;
    std::atomic<std::uint64_t> misses = 0;
    std::atomic<std::uint64_t> stale = 0;
    std::atomic<std::uint64_t> profiled = 0;
  };

  // Either path may be empty. `log` must outlive it.
  Records(const std::string& path, const std::string& base_path, const Log& log);

  cache::Store& store() { return store_; }
  Counters& counters() { return counters_; }
  const std::string& path() const { return path_; }

  // Adds a new record, to the file too.
  void remember(cache::Record record);
  // Throws the latest trouble, if there has been any.
  void check() const;

 private:
  template <class Action>
  bool attempt(Action action, std::string_view consequence);

  const Log& log_;
  std::string path_;  // Absolute, since the host may change its directory.
  bool may_write_ = false;
  cache::Store store_;
  Counters counters_;
  mutable std::mutex trouble_mutex_;
  std::exception_ptr trouble_;
};

}  // namespace opsel::runtime
