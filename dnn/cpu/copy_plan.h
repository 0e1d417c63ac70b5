#pragma once

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

// The CPU's type converter, as Device::plan_copy describes it.
PlanPtr plan_copy(const Machine& machine, const Layout& from, const Layout& to);

}  // namespace opsel::dnn::cpu
