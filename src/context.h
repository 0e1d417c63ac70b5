#pragma once

#include <memory>
#include <string>

#include "algo_cache/store.h"
#include "dnn/core/device.h"
#include "dnn/core/executor.h"
#include "opsel/opsel.h"
#include "src/log.h"

namespace opsel::runtime {

// A device, its threads and its tuning records, from the host's options and the environment.
class Context {
 public:
  static constexpr int kMaxThreads = 1024;

  explicit Context(const opsel_context_options& options);
  // On this device, instead of the one that the options describe.
  Context(const opsel_context_options& options, std::unique_ptr<dnn::Device> device);

  const dnn::Device& device() const { return *device_; }
  dnn::Executor& executor() const { return *executor_; }
  const Log& log() const { return log_; }
  cache::Store& store() { return store_; }
  opsel_strategy strategy() const { return strategy_; }
  // Empty without a cache file.
  const std::string& cache_path() const { return cache_path_; }

 private:
  Log log_;
  opsel_strategy strategy_;
  std::unique_ptr<dnn::Device> device_;
  std::unique_ptr<dnn::Executor> executor_;
  std::string cache_path_;
  cache::Store store_;
};

}  // namespace opsel::runtime
