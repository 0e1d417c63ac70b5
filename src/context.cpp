#include "src/context.h"

#include <array>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "dnn/cpu/cpu_device.h"
#include "dnn/cpu/resources.h"
#include "src/cuda_loader.h"
#include "src/thread_pool.h"

namespace opsel::runtime {
namespace {

class HostExecutor final : public dnn::Executor {
 public:
  explicit HostExecutor(const opsel_executor& host) : host_(host) {}
  void run(int count, opsel_task task, void* closure) override {
    host_.run(host_.user, count, task, closure);
  }

 private:
  opsel_executor host_;
};

// Without the carriage return or spaces that a file of variables may leave at its end.
std::string_view environment(const char* variable) {
  const char* value = std::getenv(variable);
  const std::string_view text = value == nullptr ? "" : value;
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

std::string path_setting(const char* given, const char* variable) {
  return std::string(given != nullptr ? given : environment(variable));
}

// For the C enums whose 0 defers to an environment variable. `names` spell the values from 1 up.
template <class Enum>
Enum setting(Enum given, const char* variable, std::span<const std::string_view> names,
             Enum fallback) {
  if (static_cast<std::size_t>(given) > names.size()) {
    dnn::reject("the option for ", variable, " is out of range");
  }
  if (given != 0) return given;
  const std::string_view name = environment(variable);
  if (name.empty()) return fallback;
  return static_cast<Enum>(1 + dnn::find_name(name, names, dnn::concat(variable, " value")));
}

constexpr std::array<std::string_view, 5> kLevelNames = {"debug", "info", "warning", "error",
                                                         "off"};
constexpr std::array<std::string_view, 3> kStrategyNames = {"heuristic", "cached", "profile"};

int thread_count(std::int64_t given) {
  const std::string_view text = environment("OPSEL_NUM_THREADS");
  if (given == 0 && !text.empty()) given = dnn::parse_integer(text, "OPSEL_NUM_THREADS");
  if (given < 0 || given > Context::kMaxThreads) {
    dnn::reject("the thread count must be from 1 to ", Context::kMaxThreads, ", not ", given);
  }
  return given == 0 ? std::min(dnn::cpu::usable_cores(), Context::kMaxThreads)
                    : static_cast<int>(given);
}

dnn::Isa max_isa(const char* given) {
  const std::string_view name = given != nullptr ? given : environment("OPSEL_MAX_ISA");
  if (name.empty()) return dnn::Isa::kAvx512Bf16;
  return static_cast<dnn::Isa>(dnn::find_name(name, dnn::kIsaNames, "instruction set"));
}

std::unique_ptr<dnn::Executor> make_executor(const opsel_executor& host, int threads) {
  if (host.run != nullptr) return std::make_unique<HostExecutor>(host);
  return std::make_unique<ThreadPool>(threads);
}

}  // namespace

std::unique_ptr<dnn::Device> open_device(const opsel_context_options& options) {
  constexpr std::array<std::string_view, 2> kDevices = {"cpu", "cuda"};
  const std::string_view name = options.device == nullptr ? "cpu" : options.device;
  const std::size_t colon = name.find(':');
  const bool is_numbered = colon != std::string_view::npos;
  if (dnn::find_name(name.substr(0, colon), kDevices, "device") == 1) {
    const std::int64_t ordinal =
        is_numbered ? dnn::parse_integer(name.substr(colon + 1), "the GPU's number") : 0;
    if (ordinal < 0 || !std::in_range<int>(ordinal)) dnn::reject("no GPU has number ", ordinal);
    return open_cuda(static_cast<int>(ordinal));
  }
  if (is_numbered) dnn::reject("device cpu takes no number");
  return dnn::cpu::make_device(
      dnn::cpu::registry(),
      dnn::cpu::host_machine(thread_count(options.threads), max_isa(options.max_isa)));
}

Context::Context(const opsel_context_options& options) : Context(options, open_device(options)) {}

Context::Context(const opsel_context_options& options, std::unique_ptr<dnn::Device> device)
    : log_(setting(options.log_level, "OPSEL_LOG", kLevelNames, OPSEL_LOG_WARNING),
           options.log_sink, options.log_user),
      strategy_(setting(options.strategy, "OPSEL_STRATEGY", kStrategyNames, OPSEL_STRATEGY_CACHED)),
      device_(std::move(device)),
      executor_(make_executor(options.executor, device_->machine().threads)),
      records_(path_setting(options.cache, "OPSEL_CACHE"),
               path_setting(options.base_cache, "OPSEL_BASE_CACHE"), log_) {
  if (const std::string path = path_setting(options.record, "OPSEL_RECORD"); !path.empty()) {
    recorder_ = std::make_unique<Recorder>(path, *device_, log_);
  }
}

}  // namespace opsel::runtime
