// Planning from the registry alone, with no timings.
#pragma once

#include <optional>
#include <vector>

#include "src/context.h"
#include "src/planned.h"
#include "src/policy.h"

namespace opsel::runtime {

// The first configuration that meets the policy: of a preferred algorithm, else of any other, else
// of a naive one. Carries every reason in its refusal if there is none.
Planned plan_by_heuristic(Context& context, const dnn::Problem& problem, const Policy& policy);

// A stored choice, if this build has it and it meets the policy, whose own pin is set aside.
std::optional<Planned> plan_exactly(Context& context, const dnn::Problem& problem,
                                    dnn::Choice choice, const Policy& policy);

// Every configuration of every algorithm, in the registry's order, refused ones too.
std::vector<Planned> plan_all(Context& context, const dnn::Problem& problem, const Policy& policy);

}  // namespace opsel::runtime
