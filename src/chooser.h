#pragma once

#include "src/context.h"
#include "src/planned.h"
#include "src/policy.h"

namespace opsel::runtime {

// Plans a canonical problem: by the cache, then by profiling if the policy asks, then by the
// heuristic, always within the pin. Fails as unavailable, with every reason, if nothing fits.
Planned choose(Context& context, const dnn::Problem& problem, const Policy& policy);

}  // namespace opsel::runtime
