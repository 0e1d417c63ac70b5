// The one entry point of libopsel_cuda.so. It passes C++ objects and exceptions, so the module and
// the library that loads it must come from one build.
#pragma once

#include "dnn/core/device.h"

// `operators` lists the loader's Operator objects, which the device's own registry refers to.
// The caller owns the result. Fails as unavailable, with the reason, if there is no such GPU.
extern "C" OPSEL_API opsel::dnn::Device* opsel_cuda_open(const char* version,
                                                         const opsel::dnn::Registry& operators,
                                                         int ordinal);
