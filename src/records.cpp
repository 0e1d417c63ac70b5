#include "src/records.h"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <stdexcept>
#include <utility>

#include "algo_cache/error.h"

namespace opsel::runtime {

template <class Action>
bool Records::attempt(Action action, std::string_view consequence) {
  try {
    action();
    return true;
  } catch (const std::runtime_error& error) {
    log_.write(OPSEL_LOG_WARNING, error.what(), "; ", consequence);
    const std::scoped_lock lock(trouble_mutex_);
    trouble_ = std::current_exception();
    return false;
  }
}

Records::Records(const std::string& path, const std::string& base_path, const Log& log)
    : log_(log) {
  const auto load_own = [&] {
    path_ = std::filesystem::absolute(path);
    if (!store_.load(path)) log_.write(OPSEL_LOG_INFO, "the cache ", path, " does not exist yet");
  };
  const auto load_base = [&] {
    if (!store_.load(base_path)) throw cache::IoError(base_path + " does not exist");
  };
  may_write_ = !path.empty() && attempt(load_own, "going on without it");
  if (!base_path.empty()) attempt(load_base, "going on without it");
}

void Records::remember(cache::Record record) {
  // It must win the merge even against a record from a machine whose clock is ahead.
  if (const auto old = store_.find(record.machine, record.problem);
      old && old->tuned_at >= record.tuned_at) {
    record.tuned_at = std::min(old->tuned_at, std::numeric_limits<std::int64_t>::max() - 1) + 1;
  }
  store_.put(std::move(record));
  ++counters_.profiled;
  if (may_write_) attempt([&] { store_.checkpoint(path_); }, "the result is kept in memory only");
}

void Records::check() const {
  const std::scoped_lock lock(trouble_mutex_);
  if (trouble_) std::rethrow_exception(trouble_);
}

}  // namespace opsel::runtime
