#pragma once

#include <memory>
#include <string_view>

#include "dnn/core/text.h"
#include "opsel/opsel.h"

namespace spdlog {
class logger;
}

namespace opsel::runtime {

// A context's own spdlog logger. It is never registered, so a host's spdlog does not meet it.
class Log {
 public:
  // Writes to standard error when `sink` is null.
  Log(opsel_log_level level, opsel_log_sink sink, void* user);

  bool wants(opsel_log_level level) const { return level >= level_; }
  template <class... Parts>
  void write(opsel_log_level level, const Parts&... parts) const {
    if (wants(level)) emit(level, dnn::concat(parts...));
  }

 private:
  void emit(opsel_log_level level, std::string_view message) const;

  opsel_log_level level_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace opsel::runtime
