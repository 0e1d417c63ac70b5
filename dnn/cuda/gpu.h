#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <type_traits>

#include "dnn/core/problem.h"
#include "dnn/cuda/status.h"

namespace opsel::dnn::cuda {

void check(cublasStatus_t status, const char* action);

// Owns what `kDestroy` frees.
template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

// Makes a GPU the thread's current one for a while, and then puts the host's own back.
class CurrentGpu {
 public:
  explicit CurrentGpu(int ordinal) noexcept;
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  int previous_ = -1;
};

// One GPU, with the library handles that its algorithms share.
class Gpu {
 public:
  // Fails as unavailable, with the reason, if there is no such GPU or it is too old.
  explicit Gpu(int ordinal);

  int ordinal() const { return ordinal_; }
  const cudaDeviceProp& properties() const { return properties_; }
  // The blocks that it takes to keep every multiprocessor busy.
  std::int64_t blocks_to_fill() const { return 4 * properties_.multiProcessorCount; }
  // As cuBLAS's manual advises.
  std::int64_t blas_workspace() const { return (properties_.major >= 9 ? 32 : 4) << 20; }
  cublasLtHandle_t lt() const { return lt_.get(); }

  // Calls call(handle) with the handle set up for one call. Its stream, workspace and mode are
  // state, so threads take turns to queue their work.
  template <class Call>
  void with_blas(void* stream, void* workspace, std::int64_t bytes, MathMode math,
                 Call call) const {
    const std::scoped_lock lock(blas_mutex_);
    set_up_blas(stream, workspace, bytes, math);
    check(call(blas_.get()), "multiply");
  }

 private:
  void set_up_blas(void* stream, void* workspace, std::int64_t bytes, MathMode math) const;

  int ordinal_;
  cudaDeviceProp properties_{};
  Owned<cublasHandle_t, cublasDestroy> blas_;
  Owned<cublasLtHandle_t, cublasLtDestroy> lt_;
  mutable std::mutex blas_mutex_;
};

// Whether the host can read this address, and the GPU perhaps cannot.
bool is_host_memory(const void* pointer);

}  // namespace opsel::dnn::cuda
