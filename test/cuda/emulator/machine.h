// Two pretend GPUs, behind the CUDA runtime's own interface. As on real ones, work runs only some
// time after it is queued, and the host faults if it touches device memory.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace opsel::test::emulator {

using Work = std::function<void()>;

// Fails if the stream is not the current GPU's.
cudaError_t queue_kernel(void* stream, Work work);
int current_gpu();
// For a fault that a real GPU would meet while it runs.
void require(bool condition, const char* rule);

}  // namespace opsel::test::emulator
