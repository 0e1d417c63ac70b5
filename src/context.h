#pragma once

#include <memory>
#include <mutex>

#include "dnn/core/device.h"
#include "dnn/core/executor.h"
#include "opsel/opsel.h"
#include "src/log.h"
#include "src/recorder.h"
#include "src/records.h"

namespace opsel::runtime {

std::unique_ptr<dnn::Device> open_device(const opsel_context_options& options);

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
  Records& records() { return records_; }
  opsel_strategy strategy() const { return strategy_; }
  // Null unless a workload is being recorded.
  Recorder* recorder() const { return recorder_.get(); }
  // Recursive, since a host's executor may start another call on a thread that is profiling.
  std::recursive_mutex& profiling_mutex() { return profiling_mutex_; }

 private:
  Log log_;
  opsel_strategy strategy_;
  std::unique_ptr<dnn::Device> device_;
  std::unique_ptr<dnn::Executor> executor_;
  Records records_;
  std::unique_ptr<Recorder> recorder_;
  std::recursive_mutex profiling_mutex_;
};

}  // namespace opsel::runtime
