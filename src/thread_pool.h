#pragma once

#include <atomic>
#include <memory>

#include "dnn/core/executor.h"

namespace opsel::runtime {

// The default executor. Its workers start on first use, spin briefly after each job, then sleep.
// Any number of threads may call it at once, and it goes on working in the child of a fork.
class ThreadPool final : public dnn::Executor {
 public:
  // `threads` counts the caller, which works too.
  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() override;

  void run(int count, opsel_task task, void* closure) override;

 private:
  class Crew;
  Crew& crew();

  int threads_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace opsel::runtime
