// How kernels are written, so that one source runs on a GPU and, in tests, on the host.
//
// A kernel is a struct with a `Shared` type and `operator()(block, shared)`. That function is the
// program of a whole block: a series of steps, each passed to `each_thread` and followed by a
// barrier. Outside the steps all threads do the same, and read only those shared values that no
// later step writes. What a thread keeps from step to step is held in a `PerThread`.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dnn/cuda/geometry.h"
#include "dnn/cuda/status.h"

#ifdef __CUDACC__

#define OPSEL_DEVICE __device__ __forceinline__
// For code that is rarely run or large, and would be copied into every unrolled loop.
#define OPSEL_DEVICE_OUT_OF_LINE static __device__ __noinline__
#define OPSEL_UNROLL _Pragma("unroll")
#define OPSEL_NO_UNROLL _Pragma("unroll 1")

namespace opsel::dnn::cuda {

template <class Step>
OPSEL_DEVICE void each_thread(Step step) {
  step(static_cast<int>(threadIdx.x));
  __syncthreads();
}

// For steps that a warp's threads take together, on tensor cores.
template <class Step>
OPSEL_DEVICE void each_warp(Step step) {
  step(static_cast<int>(threadIdx.x) / kWarpSize);
  __syncthreads();
}

// Indexed by the step's own thread or warp.
template <class T>
struct PerThread {
  OPSEL_DEVICE T& operator[](int /*thread*/) { return value; }
  T value;
};
template <class T>
using PerWarp = PerThread<T>;

template <class Kernel>
__global__ void __launch_bounds__(kThreads)
    run_blocks(const __grid_constant__ Kernel kernel, std::int64_t blocks) {
  using Shared = typename Kernel::Shared;
  // As bytes, since shared memory cannot run constructors.
  __shared__ alignas(Shared) unsigned char shared[sizeof(Shared)];
  for (std::int64_t block = blockIdx.x; block < blocks; block += gridDim.x) {
    kernel(block, *reinterpret_cast<Shared*>(shared));
    if (blocks > gridDim.x) __syncthreads();
  }
}

template <class Kernel>
void launch_blocks(Kernel kernel, std::int64_t blocks, void* stream) {
  if (blocks == 0) return;
  const auto grid = static_cast<unsigned>(std::min<std::int64_t>(blocks, 1 << 30));
  void* arguments[] = {&kernel, &blocks};
  check(cudaLaunchKernel(run_blocks<Kernel>, dim3(grid), dim3(kThreads), arguments, 0,
                         static_cast<cudaStream_t>(stream)),
        "launch a kernel");
}

}  // namespace opsel::dnn::cuda

#else
#include <simt_on_host.h>  // The tests supply it.
#endif

namespace opsel::dnn::cuda {

template <class Body>
struct EachItem {
  struct Shared {};

  OPSEL_DEVICE void operator()(std::int64_t block, Shared& /*shared*/) const {
    each_thread([&](int thread) {
      if (const std::int64_t item = block * kThreads + thread; item < count) body(item);
    });
  }

  Body body;
  std::int64_t count;
};

// Calls body(item) for each item below `count`, each on a thread of its own.
template <class Body>
void launch_items(const Body& body, std::int64_t count, void* stream) {
  launch_blocks(EachItem<Body>{body, count}, ceil_div(count, kThreads), stream);
}

}  // namespace opsel::dnn::cuda
