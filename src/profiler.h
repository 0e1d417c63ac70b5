#pragma once

#include <span>
#include <vector>

#include "algo_cache/record.h"
#include "src/executable.h"

namespace opsel::runtime {

// A candidate as the cache stores it, not yet timed.
cache::Candidate describe(const Planned& planned);

// Checks each candidate's result, then times the right ones in interleaved rounds.
std::vector<cache::Candidate> race(const Context& context, const dnn::Problem& problem,
                                   std::span<const Executable> candidates, const Timing& timing);

// Races all that the device has for a canonical problem, whatever the caller's policy, so that the
// record serves every policy. Sub-operators are tuned first, into records of their own.
cache::Record profile(Context& context, const dnn::Problem& problem, const Timing& timing);

}  // namespace opsel::runtime
