#pragma once

#include "src/context.h"
#include "src/planned.h"
#include "src/policy.h"

namespace opsel::runtime {

// Plans a canonical problem: by its record, which the policy may ask to have measured, then by a
// neighbour's, then by the heuristic, always within the pin. Counts and logs how it chose.
// Fails as unavailable, with every reason, if nothing fits.
Planned choose(Context& context, const dnn::Problem& problem, const Policy& policy);

// By the heuristic alone, and unannounced. Sub-operators are planned so: their tuned choice comes
// as a pin, from the record of their parent.
Planned choose_untuned(Context& context, const dnn::Problem& problem, const Policy& policy);

}  // namespace opsel::runtime
