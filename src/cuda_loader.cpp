#include "src/cuda_loader.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "dnn/cpu/cpu_device.h"
#include "dnn/cuda/module.h"

namespace opsel::runtime {
namespace {

std::string module_path() {
  const char* given = secure_getenv("OPSEL_CUDA_MODULE");
  if (given != nullptr && *given != '\0') return given;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&module_path), &self);
  const std::string library = self.dli_fname;
  return library.substr(0, library.rfind('/') + 1) + "libopsel_cuda.so";
}

}  // namespace

std::unique_ptr<dnn::Device> open_cuda(int ordinal) {
  // Never closed, since packed weights may outlive every context.
  void* module = dlopen(module_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, "opsel_cuda_open");
  if (entry == nullptr) {
    const std::string cause = dlerror();
    const bool has_driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr;
    dnn::fail(OPSEL_UNAVAILABLE,
              "CUDA is unavailable: ", has_driver ? "" : "there is no NVIDIA driver, and ",
              "opsel's CUDA module did not load (", cause, ")");
  }
  const auto open = reinterpret_cast<decltype(&opsel_cuda_open)>(entry);
  return std::unique_ptr<dnn::Device>(open(OPSEL_VERSION, dnn::cpu::registry(), ordinal));
}

}  // namespace opsel::runtime
