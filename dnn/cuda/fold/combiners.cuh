// The combining functions, with forms of the sum and the product that are safe to regroup. A plain
// partial result can leave f64's range where the left-to-right loop does not, or the reverse.
#pragma once

#include <cuda/std/complex>
#include <limits>

#include "dnn/cuda/elements.cuh"
#include "dnn/cuda/fold/kernels.h"

namespace opsel::dnn::cuda {

// A running total, and the lowest and highest that it has been.
struct Excursion {
  OPSEL_DEVICE static Excursion of(double step) { return {step, step, step, false}; }

  OPSEL_DEVICE Excursion then(const Excursion& later) const {
    const bool falls = end + later.lowest < lowest;
    const bool rises = end + later.highest > highest;
    return {end + later.end, falls ? end + later.lowest : lowest,
            rises ? end + later.highest : highest,
            falls != rises ? rises : (falls ? later.falls_first : falls_first)};
  }

  // -1 or 1 if it passed the floor or the ceiling, where a loop would have stuck; else 0. If it
  // passed both, the earlier extreme counts.
  OPSEL_DEVICE int escape(double floor, double ceiling) const {
    const bool fell = lowest <= floor;
    const bool rose = highest >= ceiling;
    return fell && (!rose || falls_first) ? -1 : rose ? 1 : 0;
  }

  double end;
  double lowest;
  double highest;
  bool falls_first;
};

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// For f64 elements. Those that could overflow are summed apart, scaled down.
struct WideSum {
  using Value = double;
  struct State {
    double small;
    Excursion large;
  };

  OPSEL_DEVICE static State identity() { return {0, Excursion::of(0)}; }
  OPSEL_DEVICE static State lift(double x, std::int64_t /*position*/) {
    const bool is_large = std::fabs(x) >= 0x1p900 && std::isfinite(x);
    return {is_large ? 0 : x, Excursion::of(is_large ? x * 0x1p-100 : 0)};
  }
  OPSEL_DEVICE static State combine(const State& earlier, const State& later) {
    return {Sum<double>::combine(earlier.small, later.small),
            std::isfinite(earlier.small) ? earlier.large.then(later.large) : earlier.large};
  }
  OPSEL_DEVICE static double result(const State& state) {
    const int escape = state.large.escape(-0x1p924, 0x1p924);
    return state.small + (escape == 0 ? state.large.end * 0x1p100 : escape * kInfinity);
  }
};

// A fraction near 1, and its power of two kept apart.
struct WideProduct {
  using Value = double;
  struct State {
    double fraction;
    Excursion exponent;
  };

  OPSEL_DEVICE static State identity() { return {Prod<double>::identity(), Excursion::of(0)}; }
  OPSEL_DEVICE static State lift(double x, std::int64_t /*position*/) {
    const int exponent = is_ordinary(x) ? std::ilogb(x) : 0;
    return {std::ldexp(x, -exponent), Excursion::of(exponent)};
  }
  OPSEL_DEVICE static State combine(const State& earlier, const State& later) {
    const double product = Prod<double>::combine(earlier.fraction, later.fraction);
    // After a zero, an infinity or a NaN, later sizes no longer matter.
    if (!is_ordinary(earlier.fraction)) return {product, earlier.exponent};
    const bool carries = std::fabs(product) >= 2;
    return {carries ? product / 2 : product,
            earlier.exponent.then(later.exponent).then(Excursion::of(carries ? 1 : 0))};
  }
  OPSEL_DEVICE static double result(const State& state) {
    const int escape = state.exponent.escape(-1076, 1024);
    if (escape != 0) return state.fraction * (escape < 0 ? 0 : kInfinity);
    return std::ldexp(state.fraction, static_cast<int>(state.exponent.end));
  }
  OPSEL_DEVICE static bool is_ordinary(double x) { return x != 0 && std::isfinite(x); }
};

// With the standard's rules for infinities, which no regrouping keeps: see `FoldTypes::is_serial`.
struct ComplexProduct : Prod<Complex<double>> {
  OPSEL_DEVICE static State combine(State earlier, State later) {
    using Standard = ::cuda::std::complex<double>;
    const Standard product = Standard(earlier.re, earlier.im) * Standard(later.re, later.im);
    return {product.real(), product.imag()};
  }
};

// For functions that are too large to copy into every unrolled loop.
template <class Combiner>
struct OutOfLine : Combiner {
  using Value = typename Combiner::Value;
  using State = typename Combiner::State;

  OPSEL_DEVICE_OUT_OF_LINE State lift(Value x, std::int64_t position) {
    return Combiner::lift(x, position);
  }
  OPSEL_DEVICE_OUT_OF_LINE State combine(State earlier, State later) {
    return Combiner::combine(earlier, later);
  }
  OPSEL_DEVICE_OUT_OF_LINE Value result(State state) { return Combiner::result(state); }
};

// Whether a reduction must meet its elements in their order.
template <class Combiner>
inline constexpr bool kNeedsOrder =
    std::is_base_of_v<WideSum, Combiner> || std::is_base_of_v<WideProduct, Combiner>;

// Calls visit(Combiner{}).
template <template <class, bool> class Extreme, class Visit>
void visit_combiner(const FoldTypes& types, Visit visit) {
  const auto over = [&]<class T>(T) {
    if constexpr (!kIsComplexType<T>) {
      if (types.fold == Fold::kMax) return visit(Extreme<T, true>{});
      if (types.fold == Fold::kMin) return visit(Extreme<T, false>{});
    }
    if constexpr (std::is_integral_v<T>) {
      if (types.fold == Fold::kProduct) return visit(Prod<T>{});
    } else {
      using Multiplier = std::conditional_t<kIsComplexType<T>, ComplexProduct, WideProduct>;
      if (types.fold == Fold::kProduct) return visit(OutOfLine<Multiplier>{});
      if (types.fold == Fold::kLogSumExp) return visit(OutOfLine<LogSumExp<T, double>>{});
    }
    visit(Sum<T>{});
  };
  if (is_complex(types.out)) return over(Complex<double>{});
  if (is_integer(types.out)) return over(std::int64_t{});
  if (types.fold == Fold::kSum && types.x == DType::kF64) return visit(OutOfLine<WideSum>{});
  over(double{});
}

}  // namespace opsel::dnn::cuda
