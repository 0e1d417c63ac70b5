// Facts about the processor that this process runs on.
#pragma once

#include <cstdint>
#include <string>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

Isa best_isa();
const std::string& cpu_model();
std::int64_t l2_bytes();

}  // namespace opsel::dnn::cpu
