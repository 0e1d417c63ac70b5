#pragma once

#include "dnn/core/algorithm.h"

namespace opsel::dnn::cpu {

// Runs any operator's own f64 reference. It ends every table, and takes every problem.
const Algorithm& reference();

}  // namespace opsel::dnn::cpu
