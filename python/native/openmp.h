#pragma once

#include "opsel/opsel.h"

namespace opsel::python {

// Runs tasks on an OpenMP runtime that another library has loaded, without linking one.
class OpenMp {
 public:
  // Looks in a library that is already loaded, and in what it links.
  explicit OpenMp(const char* library);
  explicit operator bool() const { return parallel_ && thread_number_ && team_size_; }
  // Refers to this object.
  opsel_executor executor() { return {run, this}; }

 private:
  static void run(void* user, int32_t count, opsel_task task, void* closure);

  void (*parallel_)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number_)() = nullptr;
  int (*team_size_)() = nullptr;
};

}  // namespace opsel::python
