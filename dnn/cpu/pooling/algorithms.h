#pragma once

#include <vector>

#include "dnn/core/algorithm.h"

namespace opsel::dnn::cpu {

std::vector<const Algorithm*> max_pool_algorithms();
std::vector<const Algorithm*> avg_pool_algorithms();
std::vector<const Algorithm*> max_pool_backward_algorithms();
std::vector<const Algorithm*> avg_pool_backward_algorithms();

}  // namespace opsel::dnn::cpu
