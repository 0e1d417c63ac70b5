// Stands for CUB's. It goes backward, since CUB promises no order.
#pragma once

#include <cstddef>

#include "test/cuda/emulator/machine.h"

namespace cub {

struct DeviceReduce {
  template <class In, class Out, class Count, class Combine, class State>
  static cudaError_t Reduce(void* workspace, std::size_t& bytes, In in, Out out, Count count,
                            Combine combine, State first, cudaStream_t stream) {
    bytes = 1;
    if (workspace == nullptr) return cudaSuccess;
    return opsel::test::emulator::queue_kernel(stream, [=] {
      State total = first;
      for (Count i = count; i > 0; --i) total = combine(total, in[i - 1]);
      *out = total;
    });
  }
};

}  // namespace cub
