#pragma once

#include <vector>

#include "dnn/core/algorithm.h"

namespace opsel::dnn::cpu {

std::vector<const Algorithm*> reduce_algorithms();

}  // namespace opsel::dnn::cpu
