#pragma once

#include <cstdint>
#include <functional>

#include "dnn/core/device.h"

namespace opsel::dnn {

// What the runtime needs of a device whose memory is not the host's, and whose work is queued on
// streams.
class Accelerator {
 public:
  // opsel's own stream, for trials. `copy`, `fill` and `seconds_per_call` use it, and wait for it.
  virtual void* stream() const = 0;
  // Either side may be host memory.
  virtual void copy(void* to, const void* from, std::int64_t bytes) const = 0;
  virtual void fill(void* memory, int byte, std::int64_t bytes) const = 0;
  // The mean time on the device of the work that `call` queues, with cold caches each time.
  virtual double seconds_per_call(std::int64_t calls, const std::function<void()>& call) const = 0;
  virtual double available_memory() const = 0;

  // Whether work for this stream is being recorded in a graph instead of run.
  virtual bool is_capturing(void* stream) const = 0;
  // Memory for the work that is queued on `stream` while the buffer is held. Nothing waits for it.
  virtual Buffer borrow(std::int64_t bytes, void* stream) const = 0;

 protected:
  ~Accelerator() = default;
};

}  // namespace opsel::dnn
