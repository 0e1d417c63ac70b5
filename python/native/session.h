#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "opsel/opsel.hpp"
#include "python/native/array.h"
#include "python/native/openmp.h"

namespace opsel::python {

// What a context is made from. An absent value defers to the environment.
struct ContextSettings {
  bool operator==(const ContextSettings&) const = default;

  int threads = 0;
  std::optional<std::string> max_isa;
  std::optional<std::string> cache;
  std::optional<std::string> base_cache;
  std::optional<std::string> record;
};

// The process's settings and contexts. The GIL guards it.
class Session {
 public:
  // Changes nothing if the settings are refused.
  void configure(const ContextSettings& settings, const Policy& policy);
  // From now on the CPU runs on the library's OpenMP threads, as many as `count_threads` returns.
  void share_threads(const char* library, nb::handle count_threads);

  // A copy, so that a call outlives another thread's `configure`.
  Context context(DLDevice device);
  Policy policy(const char* choice) const;
  void save_cache(const char* path);

 private:
  // The GPU's number or -1, and the count of shared threads or 0.
  using Key = std::pair<int, int>;

  Key key_of(DLDevice device, const ContextSettings& settings) const;
  Context open(Key key, const ContextSettings& settings);

  ContextSettings settings_;
  Policy policy_{};
  std::optional<OpenMp> openmp_;
  nb::handle count_threads_;
  std::map<Key, Context> contexts_;
};

Session& session();
std::string device_name(DLDevice device);

}  // namespace opsel::python
