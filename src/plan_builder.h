#pragma once

#include "src/context.h"
#include "src/planned.h"
#include "src/policy.h"

namespace opsel::runtime {

// Builds one configuration of an available algorithm, and has the chooser plan its children.
// The result carries a refusal if it cannot be built or does not meet the policy.
Planned build_plan(Context& context, const dnn::Problem& problem, const dnn::Algorithm& algorithm,
                   const dnn::Config& config, const Policy& policy);

}  // namespace opsel::runtime
