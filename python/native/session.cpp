#include "python/native/session.h"

#include <cstdlib>

namespace opsel::python {
namespace {

const char* or_null(const std::optional<std::string>& text) {
  return text ? text->c_str() : nullptr;
}

}  // namespace

void Session::configure(const ContextSettings& settings, const Policy& policy) {
  if (settings != settings_) {
    const Key key = key_of({kDLCPU, 0}, settings);
    contexts_ = {{key, open(key, settings)}};
    settings_ = settings;
  }
  policy_ = policy;
}

void Session::share_threads(const char* library, nb::handle count_threads) {
  const char* own_threads = std::getenv("OPSEL_NUM_THREADS");
  if (count_threads_ || (own_threads != nullptr && *own_threads != '\0')) return;
  if (openmp_.emplace(library)) count_threads_ = count_threads.inc_ref();
}

Session::Key Session::key_of(DLDevice device, const ContextSettings& settings) const {
  if (device.device_type == kDLCUDA) return {device.device_id, 0};
  return {-1, count_threads_ && settings.threads == 0 ? nb::cast<int>(count_threads_()) : 0};
}

Context Session::open(Key key, const ContextSettings& settings) {
  const auto [gpu, shared_threads] = key;
  const std::string device = device_name({gpu < 0 ? kDLCPU : kDLCUDA, gpu});
  ContextOptions options{};
  options.device = device.c_str();
  options.threads = shared_threads > 0 ? shared_threads : settings.threads;
  if (shared_threads > 0) options.executor = openmp_->executor();
  options.max_isa = or_null(settings.max_isa);
  options.cache = or_null(settings.cache);
  options.base_cache = or_null(settings.base_cache);
  options.record = or_null(settings.record);
  return Context(options);
}

Context Session::context(DLDevice device) {
  const Key key = key_of(device, settings_);
  const auto found = contexts_.find(key);
  if (found != contexts_.end()) return found->second;
  return contexts_.emplace(key, open(key, settings_)).first->second;
}

Policy Session::policy(const char* choice) const {
  Policy pinned = policy_;
  pinned.choice = choice;
  return pinned;
}

void Session::save_cache(const char* path) {
  context({kDLCPU, 0});
  for (const auto& [key, each] : contexts_) each.save_cache(path);
}

Session& session() {
  static Session shared;
  return shared;
}

std::string device_name(DLDevice device) {
  return device.device_type == kDLCUDA ? "cuda:" + std::to_string(device.device_id) : "cpu";
}

}  // namespace opsel::python
