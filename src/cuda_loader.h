#pragma once

#include <memory>

#include "dnn/core/device.h"

namespace opsel::runtime {

// Loads the CUDA module, from OPSEL_CUDA_MODULE or else from beside this library, and opens a GPU.
// Fails as unavailable, with the reason in one line.
std::unique_ptr<dnn::Device> open_cuda(int ordinal);

}  // namespace opsel::runtime
