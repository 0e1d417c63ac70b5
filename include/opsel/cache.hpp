// The C++17 interface to cache.h, which documents the calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "opsel/cache.h"
#include "opsel/opsel.hpp"

namespace opsel {

using Counters = opsel_counters;
using CacheRecord = opsel_record;

namespace detail {

// Passes a callable through the C interface, and its first exception around it.
template <class Function>
class Callback {
 public:
  explicit Callback(Function function) : function_(std::move(function)) {}

  // After an exception the result is `true`, so that a failed filter removes nothing more.
  template <class Result, class... Arguments>
  static Result call(void* user, Arguments... arguments) {
    Callback& self = *static_cast<Callback*>(user);
    try {
      if (!self.error_) return static_cast<Result>(self.function_(arguments...));
    } catch (...) {
      self.error_ = std::current_exception();
    }
    return static_cast<Result>(true);
  }
  void finish(opsel_status status) const {
    if (error_) std::rethrow_exception(error_);
    check(status);
  }

 private:
  Function function_;
  std::exception_ptr error_;
};

}  // namespace detail

inline void check_cache(const Context& context) {
  check(opsel_context_cache_status(context.get()));
}

inline void load_cache_bytes(const Context& context, std::string_view bytes) {
  check(opsel_context_load_bytes(context.get(), bytes.data(), bytes.size()));
}

inline std::string cache_bytes(const Context& context) {
  std::string bytes;
  detail::Callback sink([&](const void* data, std::size_t size) {
    bytes.assign(static_cast<const char*>(data), size);
  });
  sink.finish(opsel_context_save_bytes(context.get(), decltype(sink)::call, &sink));
  return bytes;
}

inline Counters counters(const Context& context) {
  Counters result{};
  check(opsel_context_counters(context.get(), &result));
  return result;
}

inline void flush_record(const Context& context) {
  check(opsel_context_flush_record(context.get()));
}

// Calls visit(const CacheRecord&) for each record.
template <class Visit>
void list_cache(const Context& context, const std::string& path, Visit visit) {
  detail::Callback sink([&](const CacheRecord* record) { visit(*record); });
  sink.finish(opsel_cache_list(context.get(), path.c_str(), decltype(sink)::call, &sink));
}

// Removes each record for which keep(const CacheRecord&) is false.
template <class Keep>
void prune_cache(const Context& context, const std::string& path, Keep keep) {
  detail::Callback filter([&](const CacheRecord* record) -> bool { return keep(*record); });
  filter.finish(opsel_cache_prune(context.get(), path.c_str(), decltype(filter)::call, &filter));
}

// Returns how many records `output` has.
inline std::size_t merge_caches(const std::vector<std::string>& inputs, const std::string& output) {
  std::vector<const char*> paths;
  paths.reserve(inputs.size());
  for (const std::string& input : inputs) paths.push_back(input.c_str());
  std::size_t records = 0;
  check(opsel_cache_merge(paths.data(), paths.size(), output.c_str(), &records));
  return records;
}

}  // namespace opsel
