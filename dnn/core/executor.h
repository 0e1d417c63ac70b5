#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "opsel/opsel.h"

namespace opsel::dnn {

// Runs task(closure, i) for each i below `count`, in any order and on any threads. Tasks never wait
// for each other and never throw, so a serial loop is a correct executor.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void run(int count, opsel_task task, void* closure) = 0;

  template <class Task>
  void run(int count, Task task) {
    if (count == 1) return task(0);
    run(count, [](void* closure, int index) { (*static_cast<Task*>(closure))(index); }, &task);
  }
};

class SerialExecutor final : public Executor {
 public:
  void run(int count, opsel_task task, void* closure) override {
    for (int i = 0; i < count; ++i) task(closure, i);
  }
};

// Calls body(item, lane) for each item below `count`. Calls on one lane never overlap, so `lane`
// can pick a share of the workspace. Lanes take items as they become free.
template <class Body>
void parallel_for(Executor& executor, int lanes, std::int64_t count, Body body) {
  lanes = static_cast<int>(std::min<std::int64_t>(lanes, count));
  if (lanes <= 1) {
    for (std::int64_t item = 0; item < count; ++item) body(item, 0);
    return;
  }
  alignas(64) std::atomic<std::int64_t> next = lanes;
  executor.run(lanes, [&next, &body, lanes, count](int lane) {
    for (std::int64_t item = lane; item < count;) {
      body(item, lane);
      if (count == lanes) break;
      item = next.fetch_add(1, std::memory_order_relaxed);
    }
  });
}

// Calls body(begin, end, lane) once for each of up to `lanes` even shares of [0, count).
template <class Body>
void parallel_ranges(Executor& executor, int lanes, std::int64_t count, Body body) {
  lanes = static_cast<int>(std::min<std::int64_t>(lanes, count));
  if (lanes <= 1) {
    if (count > 0) body(std::int64_t{0}, count, 0);
    return;
  }
  executor.run(lanes, [&body, lanes, count](int lane) {
    body(count * lane / lanes, count * (lane + 1) / lanes, lane);
  });
}

}  // namespace opsel::dnn
