#include "src/samples.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace opsel::runtime {

double median_of(std::span<const double> samples) {
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  // The lower of two middles, since a disturbance only ever adds time.
  return sorted[(sorted.size() - 1) / 2];
}

double fastest_of(std::span<const double> samples) { return std::ranges::min(samples); }

double noise_of(std::span<const double> samples) {
  // One or two samples say little about their own scatter.
  constexpr double kAssumedNoise = 0.05;
  // For normal scatter: 1.483 median deviations make a standard one, and a median's error is 1.253
  // times a mean's.
  constexpr double kErrorPerDeviation = 1.483 * 1.253;
  if (samples.size() < 3) return kAssumedNoise;
  const double median = median_of(samples);
  std::vector<double> deviations;
  for (const double sample : samples) deviations.push_back(std::abs(sample / median - 1));
  return kErrorPerDeviation * median_of(deviations) / std::sqrt(std::ssize(samples) - 1);
}

}  // namespace opsel::runtime
