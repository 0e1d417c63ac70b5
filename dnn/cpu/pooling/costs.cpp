#include "dnn/cpu/pooling/costs.h"

#include <array>

namespace opsel::dnn::cpu::pooling {
namespace {

constexpr std::array kCounts = {&Work::taps,    &Work::merges,   &Work::shuffles, &Work::carriers,
                                &Work::results, &Work::partials, &Work::moves,    &Work::loops,
                                &Work::calls,   &Work::scalars};

// Nanoseconds for each count, fitted to timings on a Zen 5: of a maximum, a sum, and a maximum with
// indices. Only their proportions decide between algorithms.
// clang-format off
constexpr std::array<Work, 3> kWithAvx512 = {{
    {0.38, 0.13, 0.01, 0.21, 0.01, 0.01, 0.94, 1.5, 5, 1.5},
    {0.21, 0.18, 0.01, 0.23, 0.07, 0.26, 1.1, 0.94, 10, 0.5},
    {0.53, 0.49, 0.01, 0.63, 0.05, 0.15, 0.93, 1.9, 23, 2.2}}};
constexpr std::array<Work, 3> kWithout = {{
    {0.29, 0.16, 0.03, 0.01, 0.02, 0.76, 0.99, 1.2, 22, 1.6},
    {0.23, 0.01, 0.13, 0.11, 0.22, 1.8, 1.4, 0.29, 11, 0.51},
    {0.47, 0.23, 0.16, 0.14, 0.01, 1.6, 1.4, 2.8, 25, 1.9}}};
// clang-format on

}  // namespace

Work Work::operator+(const Work& other) const {
  Work sum = *this;
  for (const auto count : kCounts) sum.*count += other.*count;
  return sum;
}

Work Work::operator*(double times) const {
  Work product = *this;
  for (const auto count : kCounts) product.*count *= times;
  return product;
}

double nanoseconds_for(const Work& work, const Pooling& pooling, Isa isa) {
  const int reduction = pooling.has_indices() ? 2 : pooling.is_max ? 0 : 1;
  const Work& prices = (isa >= Isa::kAvx512 ? kWithAvx512 : kWithout)[reduction];
  double nanoseconds = 0;
  for (const auto count : kCounts) nanoseconds += work.*count * prices.*count;
  return nanoseconds;
}

}  // namespace opsel::dnn::cpu::pooling
