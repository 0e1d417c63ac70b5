// The times of one candidate's calls, one for each round of a race.
#pragma once

#include <cstddef>
#include <span>

namespace opsel::runtime {

// All three need at least one sample.
double median_of(std::span<const double> samples);
double fastest_of(std::span<const double> samples);
// The standard error of the median, as a fraction of it.
double noise_of(std::span<const double> samples);

}  // namespace opsel::runtime
