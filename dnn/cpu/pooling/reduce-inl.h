// Kernels that reduce a long window to one vector, and then that vector's lanes to a result.
#if defined(OPSEL_DNN_CPU_POOLING_REDUCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_REDUCE_INL_H_
#undef OPSEL_DNN_CPU_POOLING_REDUCE_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_REDUCE_INL_H_
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <span>

#include "dnn/cpu/pooling/worker-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

using pooling::WindowSweep;

// Reduces each of `inner`'s planes to one vector, then as many such vectors as they have lanes to
// one of results.
template <class R>
void whole_planes(const WindowSweep& given) {
  using D = typename R::D;
  using State = typename R::State;
  using Element = typename R::Element;
  constexpr std::int64_t kStep = kLanes<D>;
  constexpr int kTogether = std::min<int>(kGroup, kStep);
  const WindowSweep sweep = given;
  const typename R::RawTag tag;
  R reducer(sweep);
  const auto& [planes, step] = sweep.inner;
  const std::int64_t body = sweep.steps.count * kStep;
  const auto first_mark = reducer.mark({.weight = sweep.weight});
  const auto within = R::shift(hn::Iota(hn::RebindToSigned<D>(), 0));

  for (std::int64_t first = 0; first < planes; first += kStep) {
    const Offsets at = sweep.start + step * first;
    const std::int64_t count = std::min(kStep, planes - first);
    std::array<State, kStep> partial;
    if (count < kStep) partial.fill(R::identity());
    for (std::int64_t plane = 0; plane < count; plane += kTogether) {
      std::array<const Element*, kTogether> from;
      std::array<State, kTogether> states;
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) {
        from[i] = static_cast<const Element*>(sweep.from) + at.from +
                  std::min(plane + i, count - 1) * step.from;
        states[i] = reducer.empty(first_mark);
      }
      auto mark = first_mark;
      for (std::int64_t lane = 0; lane < body; lane += kStep) {
#pragma GCC unroll 4
        for (int i = 0; i < kTogether; ++i) {
          hwy::Prefetch(from[i] + lane + kTogether * step.from);
          states[i] = reducer.add(states[i], hn::LoadU(tag, from[i] + lane), mark);
        }
        mark = R::moved(mark, R::shift(kStep));
      }
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) {
        const State ended =
            reducer.add(states[i], few_lanes(sweep.rest, sweep).load(tag, from[i] + body), mark);
        reducer.note(ended);
        partial[plane + i] =
            R::moved(select<R>(hn::FirstN(D(), sweep.rest), ended, states[i]), within);
      }
    }
    for (int vectors = kStep / 2; vectors > 0; vectors /= 2) {
      for (int i = 0; i < vectors; ++i) {
        const auto even = [](auto a, auto b) OPSEL_INLINED { return hn::ConcatEven(D(), b, a); };
        const auto odd = [](auto a, auto b) OPSEL_INLINED { return hn::ConcatOdd(D(), b, a); };
        partial[i] = R::combine(R::lanewise(even, partial[2 * i], partial[2 * i + 1]),
                                R::lanewise(odd, partial[2 * i], partial[2 * i + 1]));
      }
    }
    reducer.store(divided<R>(partial[0], sweep.divisor), at.to, 0, few_lanes(count, sweep));
  }
  reducer.finish();
}

// What the pieces of a window come to.
template <class R, bool kWidens = R::kAverages && std::is_same_v<typename R::Lane, float>>
struct Total {
  using State = typename R::State;

  HWY_INLINE void begin(State piece) { state = piece; }
  HWY_INLINE void add(State piece) { state = R::combine(state, piece); }
  HWY_INLINE State result(double divisor) const { return divided<R>(state, divisor); }

  State state;
};

template <class R>
struct Total<R, true> {
  using V = typename R::State;
  using Wide = hn::ScalableTag<double>;

  HWY_INLINE void begin(V piece) {
    lower = hn::PromoteLowerTo(Wide(), piece);
    upper = hn::PromoteUpperTo(Wide(), piece);
  }
  HWY_INLINE void add(V piece) {
    lower = hn::Add(lower, hn::PromoteLowerTo(Wide(), piece));
    upper = hn::Add(upper, hn::PromoteUpperTo(Wide(), piece));
  }
  static HWY_INLINE auto mean(hn::Vec<Wide> sum, double divisor) {
    const auto quotient = hn::Div(sum, hn::Set(Wide(), divisor));
    return hn::DemoteTo(hn::Rebind<float, Wide>(),
                        std::is_integral_v<typename R::Element> ? hn::Round(quotient) : quotient);
  }
  HWY_INLINE V result(double divisor) const {
    return hn::Combine(typename R::D(), mean(upper, divisor), mean(lower, divisor));
  }

  hn::Vec<Wide> lower;
  hn::Vec<Wide> upper;
};

// Reduces one window at a time, for any number of channels.
template <class R>
struct LongWindows {
  using D = typename R::D;
  using DI = hn::RebindToSigned<D>;
  using State = typename R::State;
  using Element = typename R::Element;
  static constexpr std::int64_t kStep = kLanes<D>;
  static constexpr std::int64_t kMostVectors = 16;  // Of channels that go over a window together.

  HWY_INLINE explicit LongWindows(const WindowSweep& given) : sweep(given), reducer(given) {}

  static HWY_INLINE hn::Vec<DI> all(std::int64_t value) {
    return hn::Set(DI(), static_cast<hn::TFromD<DI>>(value));
  }

  HWY_INLINE void step(State& state, const Element*& from, typename R::Mark& mark) const {
    hwy::Prefetch(from + sweep.ahead);
    state = reducer.add(state, hn::LoadU(typename R::RawTag(), from), mark);
    from += sweep.steps.step.from;
    mark = R::moved(mark, R::shift(sweep.steps.step.position));
  }

  // Takes `count` steps from `first` on in each row, and the rows' rest if those are the last.
  HWY_INLINE State reduce(const Element* corner, std::span<const Tap> rows, std::int64_t first,
                          std::int64_t count) {
    const auto skipped = R::shift(first * sweep.steps.step.position);
    const bool has_rest = sweep.rest > 0 && first + count == sweep.steps.count;
    const State empty = reducer.empty(R::moved(reducer.mark(rows.front()), skipped));
    Group<State> states = {empty, empty, empty, empty};
    State rests = empty;
    for (const Tap& row : rows) {
      const Element* from = corner + row.offset + first * sweep.steps.step.from;
      auto mark = R::moved(reducer.mark(row), skipped);
      std::int64_t left = count;
      for (; left >= kGroup; left -= kGroup) {
#pragma GCC unroll 4
        for (State& state : states) step(state, from, mark);
      }
#pragma GCC unroll 3
      for (int i = 0; i < kGroup - 1; ++i) {
        if (i < left) step(states[i], from, mark);
      }
      if (has_rest)
        rests =
            reducer.add(rests, few_lanes(sweep.rest, sweep).load(typename R::RawTag(), from), mark);
    }
    reducer.note(rests);
    State all = select<R>(hn::FirstN(D(), sweep.rest), rests, empty);
#pragma GCC unroll 4
    for (const State& state : states) {
      reducer.note(state);
      all = R::combine(all, state);
    }
    return sweep.pixels == 1 ? all : first_pixel(all);
  }

  // Folds a vector's pixels into its first.
  HWY_INLINE State first_pixel(State state) const {
    if constexpr (R::kIndexes) {
      // Exactly lane / channels, for so few lanes.
      const auto pixels = hn::ShiftRight<10>(hn::Mul(hn::Iota(DI(), 0), all(reciprocal)));
      state = R::moved(state, R::shift(pixels));
    }
    for (std::int64_t left = sweep.pixels; left > 1;) {
      const std::int64_t folded = left / 2;
      left -= folded;
      const auto lanes =
          hn::And(hn::Add(hn::Iota(DI(), 0), all(left * sweep.channels)), all(kStep - 1));
      state = select<R>(hn::FirstN(D(), folded * sweep.channels),
                        R::combine(state, look_up<R>(lanes, state)), state);
    }
    return state;
  }

  HWY_INLINE void pool(const Offsets& at, std::int64_t first_channel) {
    const auto* const corner = static_cast<const Element*>(sweep.from) + at.from;
    const std::int64_t vectors =
        std::min(kMostVectors, (sweep.channels - first_channel + kStep - 1) / kStep);
    // The last vector moves back to be a whole one.
    const std::int64_t last = std::max<std::int64_t>(sweep.channels - kStep, 0);
    const auto store = [&](State result, std::int64_t channel) OPSEL_INLINED {
      reducer.store(result, at.to + channel, at.position,
                    few_lanes(std::min(sweep.channels, kStep), sweep));
    };
    std::array<Total<R>, kMostVectors> totals;
    const std::int64_t row_count = std::ssize(sweep.rows);
    for (std::int64_t row = 0; row < row_count; row += sweep.piece_rows) {
      const auto rows = sweep.rows.subspan(row, std::min(sweep.piece_rows, row_count - row));
      std::int64_t first = 0;
      do {
        const std::int64_t count = std::min(sweep.piece_steps, sweep.steps.count - first);
        for (std::int64_t i = 0; i < vectors; ++i) {
          const std::int64_t channel = std::min(first_channel + i * kStep, last);
          const State piece = reduce(corner + channel, rows, first, count);
          if (!sweep.keeps_totals) {
            store(divided<R>(piece, sweep.divisor), channel);
          } else if (row + first == 0) {
            totals[i].begin(piece);
          } else {
            totals[i].add(piece);
          }
        }
        first += count;
      } while (first < sweep.steps.count);
    }
    for (std::int64_t i = 0; sweep.keeps_totals && i < vectors; ++i) {
      store(totals[i].result(sweep.divisor), std::min(first_channel + i * kStep, last));
    }
  }

  HWY_INLINE void run() {
    for (std::int64_t outer = 0; outer < sweep.outer.count; ++outer) {
      Offsets at = sweep.start + sweep.outer.step * outer;
      for (std::int64_t inner = 0; inner < sweep.inner.count; ++inner, at = at + sweep.inner.step) {
        for (std::int64_t channel = 0; channel < sweep.channels; channel += kMostVectors * kStep)
          pool(at, channel);
      }
    }
    reducer.finish();
  }

  const WindowSweep sweep;
  R reducer;
  const std::int64_t reciprocal = 1023 / sweep.channels + 1;
};

template <class R>
void long_windows(const WindowSweep& sweep) {
  LongWindows<R>(sweep).run();
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
