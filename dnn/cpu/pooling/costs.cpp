#include "dnn/cpu/pooling/costs.h"

#include <array>

namespace opsel::dnn::cpu::pooling {
namespace {

constexpr std::array kCounts = {&Work::taps,    &Work::merges,   &Work::shuffles, &Work::carriers,
                                &Work::results, &Work::partials, &Work::moves,    &Work::loops,
                                &Work::calls,   &Work::scalars};

// Nanoseconds for each count, for a maximum, a sum, and a maximum with indices. They are fitted
// together, to pick well among some 650 problems, so none means much alone. The first table is from
// a Zen 5, and the second from a Zen 3.
// clang-format off
constexpr std::array<Work, 3> kWithAvx512 = {{
    {0.36, 0.04, 0.01, 0.34, 0.23, 0.06, 0.83, 1.1, 21, 1.7},
    {0.16, 0.18, 0.02, 0.29, 0.40, 0.19, 0.93, 1.2, 15, 0.7},
    {0.49, 0.36, 0.03, 0.47, 0.41, 0.07, 0.92, 1.6, 35, 1.9}}};
constexpr std::array<Work, 3> kWithout = {{
    {0.47, 0.11, 0.20, 0.03, 0.60, 4.2, 1.9, 3.9, 16, 18},
    {0.23, 0.20, 0.78, 0.16, 1.20, 5.1, 3.7, 1.4, 39, 1.5},
    {0.85, 1.20, 1.00, 0.01, 0.01, 5.5, 2.2, 4.8, 61, 1.6}}};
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
