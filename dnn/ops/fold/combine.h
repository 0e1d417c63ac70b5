// The combining functions of scans and reductions. Each has a `State` that sums up a run of
// elements, and four operations: `identity()` for no element, `lift(x, position)` for one,
// `combine(earlier, later)` for two neighbouring runs, and `result(state)`.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "dnn/core/host_device.h"

namespace opsel::dnn {

enum class Fold : std::uint8_t { kSum, kProduct, kMax, kMin, kLogSumExp };

constexpr bool is_extremum(Fold fold) { return fold == Fold::kMax || fold == Fold::kMin; }

// For functions whose state is a value like their elements.
template <class T>
struct PlainState {
  using Value = T;
  using State = T;
  OPSEL_HOST_DEVICE static T lift(T x, std::int64_t /*position*/) { return x; }
  OPSEL_HOST_DEVICE static T result(T state) { return state; }
};

// Integers wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

template <class T>
struct Sum : PlainState<T> {
  OPSEL_HOST_DEVICE static T identity() { return T(0); }
  OPSEL_HOST_DEVICE static T combine(T earlier, T later) {
    return static_cast<T>(static_cast<Wrapping<T>>(earlier) + static_cast<Wrapping<T>>(later));
  }
};

// Not `Product`, which is a matrix product.
template <class T>
struct Prod : PlainState<T> {
  OPSEL_HOST_DEVICE static T identity() { return T(1); }
  OPSEL_HOST_DEVICE static T combine(T earlier, T later) {
    return static_cast<T>(static_cast<Wrapping<T>>(earlier) * static_cast<Wrapping<T>>(later));
  }
};

template <class T, bool kIsMax>
struct Extremum : PlainState<T> {
  using Limits = std::numeric_limits<T>;
  static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();

  OPSEL_HOST_DEVICE static T identity() { return kIsMax ? kLowest : kHighest; }
  // The last of equal values wins, and only a later NaN replaces a NaN.
  OPSEL_HOST_DEVICE static bool is_replaced(T earlier, T later) {
    if constexpr (Limits::has_quiet_NaN) {
      if (std::isnan(later)) return true;
    }
    return kIsMax ? later >= earlier : later <= earlier;
  }
  OPSEL_HOST_DEVICE static T combine(T earlier, T later) {
    return is_replaced(earlier, later) ? later : earlier;
  }
};

// An extremum and where it was found. The identity is one only as the earlier state.
template <class T, bool kIsMax>
struct IndexedExtremum {
  using Value = T;
  struct State {
    T value;
    std::int64_t index;
  };

  OPSEL_HOST_DEVICE static State identity() { return {Extremum<T, kIsMax>::identity(), 0}; }
  OPSEL_HOST_DEVICE static State lift(T x, std::int64_t position) { return {x, position}; }
  OPSEL_HOST_DEVICE static State combine(State earlier, State later) {
    return Extremum<T, kIsMax>::is_replaced(earlier.value, later.value) ? later : earlier;
  }
  OPSEL_HOST_DEVICE static T result(State state) { return state.value; }
};

// T is Real, or a complex of it: then the result's imaginary part lies in [-pi, pi].
template <class T, class Real = T>
struct LogSumExp {
  using Value = T;
  // Stands for sum * exp(shift), which may be far out of range.
  struct State {
    Real shift;
    T sum;
  };

  OPSEL_HOST_DEVICE static State identity() { return {Extremum<Real, true>::identity(), T(0)}; }
  OPSEL_HOST_DEVICE static State lift(T x, std::int64_t /*position*/) {
    if constexpr (std::is_same_v<T, Real>) {
      return {x, T(1)};
    } else {
      return {x.real(), T(std::cos(x.imag()), std::sin(x.imag()))};
    }
  }
  OPSEL_HOST_DEVICE static State combine(State earlier, State later) {
    // Equal infinities have no difference. A NaN spoils the sum, for good.
    const Real scale =
        earlier.shift == later.shift ? Real(1) : std::exp(-std::abs(earlier.shift - later.shift));
    if (earlier.shift >= later.shift) return {earlier.shift, earlier.sum + later.sum * scale};
    return {later.shift, earlier.sum * scale + later.sum};
  }
  OPSEL_HOST_DEVICE static T result(State state) {
    if constexpr (std::is_same_v<T, Real>) {
      return state.shift + std::log(state.sum);
    } else {
      // The library's complex logarithm takes great pains near 1, which the shift would undo.
      const T sum = state.sum;
      return {state.shift + std::log(std::hypot(sum.real(), sum.imag())),
              std::atan2(sum.imag(), sum.real())};
    }
  }
};

}  // namespace opsel::dnn
