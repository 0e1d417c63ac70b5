#include "python/native/openmp.h"

#include <dlfcn.h>

namespace opsel::python {
namespace {

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
}

}  // namespace

OpenMp::OpenMp(const char* library) {
  void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (loaded == nullptr) return;
  // LLVM's and Intel's runtimes export GNU's entry point too.
  find(loaded, "GOMP_parallel", parallel_);
  find(loaded, "omp_get_thread_num", thread_number_);
  find(loaded, "omp_get_num_threads", team_size_);
}

void OpenMp::run(void* user, int32_t count, opsel_task task, void* closure) {
  const auto& self = *static_cast<const OpenMp*>(user);
  // The team may be smaller than was planned for, so each member strides over the tasks.
  auto body = [&] {
    const int team = self.team_size_();
    for (int index = self.thread_number_(); index < count; index += team) task(closure, index);
  };
  // Always the default team: GNU's runtime ends and restarts threads when the size changes.
  self.parallel_([](void* data) { (*static_cast<decltype(body)*>(data))(); }, &body, 0, 0);
}

}  // namespace opsel::python
