// Which problems may borrow each other's choice.
#pragma once

#include <cstdint>

#include "dnn/core/problem.h"

namespace opsel::runtime {

// Equal for canonical problems that differ only in sizes with the same next power of two.
// Caches store it, so changing it costs their records the chance to lend.
std::uint64_t bucket_of(const dnn::Problem& problem);
// Orders the problems of a bucket.
double work_of(const dnn::Problem& problem);

}  // namespace opsel::runtime
