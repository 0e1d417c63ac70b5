#include "src/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/callback_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <string>

namespace opsel::runtime {
namespace {

static_assert(OPSEL_LOG_DEBUG == SPDLOG_LEVEL_DEBUG && OPSEL_LOG_ERROR == SPDLOG_LEVEL_ERROR);

spdlog::sink_ptr make_sink(opsel_log_sink sink, void* user) {
  if (sink == nullptr) return std::make_shared<spdlog::sinks::stderr_sink_mt>();
  return std::make_shared<spdlog::sinks::callback_sink_mt>(
      [=](const spdlog::details::log_msg& entry) {
        const std::string message(entry.payload.begin(), entry.payload.end());
        sink(user, static_cast<opsel_log_level>(entry.level), message.c_str());
      });
}

}  // namespace

Log::Log(opsel_log_level level, opsel_log_sink sink, void* user)
    : level_(level), logger_(std::make_shared<spdlog::logger>("opsel", make_sink(sink, user))) {
  logger_->set_level(spdlog::level::trace);
  logger_->set_pattern("%n: %l: %v");
}

void Log::emit(opsel_log_level level, std::string_view message) const {
  logger_->log(static_cast<spdlog::level::level_enum>(level), message);
}

}  // namespace opsel::runtime
