#pragma once

// Marks logic that is stated once, for the CPU and for CUDA kernels.
#ifdef __CUDACC__
#define OPSEL_HOST_DEVICE __host__ __device__
#else
#define OPSEL_HOST_DEVICE
#endif
