#pragma once

#include <vector>

#include "dnn/core/algorithm.h"

namespace opsel::dnn::cpu {

// Each serves the adaptive forms too.
std::vector<const Algorithm*> pooling_algorithms();
std::vector<const Algorithm*> max_pool_backward_algorithms();
std::vector<const Algorithm*> avg_pool_backward_algorithms();

}  // namespace opsel::dnn::cpu
