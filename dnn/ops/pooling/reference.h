// The plain answers. A unit is one output element, or for max_pool_backward one plane.
#pragma once

#include <cstdint>

#include "dnn/ops/pooling/pooling.h"

namespace opsel::dnn {

std::int64_t pooling_reference_units(const Pooling& pooling);
void pooling_reference(const Pooling& pooling, Data data, std::int64_t unit, ReferenceSink& sink);

}  // namespace opsel::dnn
