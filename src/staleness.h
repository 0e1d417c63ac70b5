// Whether a record still describes this build's algorithms.
#pragma once

#include <string>

#include "algo_cache/record.h"
#include "dnn/core/device.h"
#include "dnn/core/problem.h"

namespace opsel::runtime {

// "cpu" or "cuda". Only a device of a record's own kind can judge it.
std::string kind_of(const dnn::Device& device);
// The names of the algorithms that are available for a canonical problem.
std::string lineup_of(const dnn::Device& device, const dnn::Problem& problem);

// Why the problem of a record of this kind of device should be measured again, or nothing.
std::string why_stale(const dnn::Device& device, const dnn::Problem& problem,
                      const cache::Record& record);
// The same for a record whose problem is known only by its key.
std::string why_stale(const dnn::Device& device, const cache::Record& record);

}  // namespace opsel::runtime
