#pragma once

#include <memory>

#include "dnn/core/device.h"
#include "opsel/host.h"

namespace opsel::runtime {

// `device` with the host's allocator and algorithms. Its buffers, which may outlive it, hold
// `lease`.
std::unique_ptr<dnn::Device> with_host(std::unique_ptr<dnn::Device> device, const opsel_host& host,
                                       std::shared_ptr<void> lease);

bool has_host_allocator(const dnn::Device& device);

}  // namespace opsel::runtime
