#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>

#include "dnn/ops/fold/combine.h"

namespace opsel::dnn::cpu {

// A product that notices when regrouping would change it: the defining loop sticks at zero or
// infinity once its running product leaves the range of f64.
struct GuardedProd {
  using Value = double;
  struct State {
    double value;
    // Bounds the size of the binary exponent of every running product so far.
    double reach;
  };

  // Zero, infinity and NaN have the largest.
  static double exponent_size(double x) {
    return std::abs(static_cast<int>(std::bit_cast<std::uint64_t>(x) >> 52 & 0x7ff) - 1023);
  }
  static bool is_stuck(double x) { return x == 0 || !std::isfinite(x); }

  static State identity() { return {1, 0}; }
  static double result(State state) { return state.value; }

  // One step of the defining loop.
  static State times(State state, double x) {
    const double value = state.value * x;
    if (is_stuck(state.value) || is_stuck(x)) return {value, state.reach};
    return {value, std::max(state.reach, exponent_size(value))};
  }

  // NaN where the loop might give something else.
  static State combine(State earlier, State later) {
    constexpr double kSafeReach = 1000;
    const double value = earlier.value * later.value;
    if (is_stuck(earlier.value)) return {value, earlier.reach};
    const double reach = exponent_size(earlier.value) + later.reach + 1;
    return {reach < kSafeReach ? value : NAN, std::max(earlier.reach, reach)};
  }
};

// A complex product has no room for a reach, so it turns to NaN when it strays from 1 by 2^200.
// Between two such tests it may stray by as much again, and so may the parts before it: all of that
// stays well within f64.
struct GuardedComplexProd : Prod<std::complex<double>> {
  static constexpr double kLargestNorm = 0x1p400;

  static State combine(State earlier, State later) {
    const State value = earlier * later;
    const double norm = value.real() * value.real() + value.imag() * value.imag();
    return norm < kLargestNorm && norm > 1 / kLargestNorm ? value : State(NAN);
  }
};

}  // namespace opsel::dnn::cpu
