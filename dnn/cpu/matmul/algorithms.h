#pragma once

#include <vector>

#include "dnn/core/algorithm.h"

namespace opsel::dnn::cpu {

std::vector<const Algorithm*> matmul_algorithms();
std::vector<const Algorithm*> segment_matmul_algorithms();
std::vector<const Algorithm*> segment_gradient_algorithms();
std::vector<const Algorithm*> grouped_matmul_algorithms();

}  // namespace opsel::dnn::cpu
