// The host's side of dnn/cuda/simt.cuh. Blocks, and the threads of a step, run one by one: forward
// or backward, as a random bit says, so that a race shows as a wrong result. Shared memory starts
// as poison.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "dnn/core/random.h"
#include "dnn/cuda/geometry.h"
#include "dnn/cuda/status.h"
#include "test/cuda/emulator/machine.h"

#define OPSEL_DEVICE inline
#define OPSEL_DEVICE_OUT_OF_LINE [[maybe_unused, gnu::noinline]] static
#define OPSEL_UNROLL
#define OPSEL_NO_UNROLL

namespace opsel::dnn::cuda {

inline bool goes_backward() {
  static Random random(1);
  return random.one_in(2);
}

template <class Index, class Step>
void in_either_order(Index count, Step step) {
  const bool is_backward = goes_backward();
  for (Index i = 0; i < count; ++i) step(is_backward ? count - 1 - i : i);
}

template <class Step>
void each_thread(Step step) {
  in_either_order(kThreads, step);
}

template <class Step>
void each_warp(Step step) {
  in_either_order(kThreads / kWarpSize, step);
}

template <class T>
using PerThread = std::array<T, kThreads>;
template <class T>
using PerWarp = std::array<T, kThreads / kWarpSize>;

template <class T>
T atomicExch(T* place, T value) {
  return std::exchange(*place, value);
}

template <class Kernel>
void launch_blocks(const Kernel& kernel, std::int64_t blocks, void* stream) {
  const auto run = [kernel, blocks] {
    const auto shared = std::make_unique<typename Kernel::Shared>();
    in_either_order(blocks, [&](std::int64_t block) {
      std::memset(static_cast<void*>(shared.get()), 0xff, sizeof *shared);
      kernel(block, *shared);
    });
  };
  check(test::emulator::queue_kernel(stream, run), "launch a kernel");
}

}  // namespace opsel::dnn::cuda
