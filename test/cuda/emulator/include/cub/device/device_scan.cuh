// Stands for CUB's: a plain loop over the same iterators.
#pragma once

#include <cstddef>

#include "test/cuda/emulator/machine.h"

namespace cub {

struct DeviceScan {
  template <class In, class Out, class Combine, class Count>
  static cudaError_t InclusiveScan(void* workspace, std::size_t& bytes, In in, Out out,
                                   Combine combine, Count count, cudaStream_t stream) {
    bytes = 1;
    if (workspace == nullptr) return cudaSuccess;
    return opsel::test::emulator::queue_kernel(stream, [=] {
      auto total = in[0];
      out[0] = total;
      for (Count i = 1; i < count; ++i) out[i] = total = combine(total, in[i]);
    });
  }
};

}  // namespace cub
