// The kernel that pools a strip in registers: down the columns of one or two vectors, and then
// along the row by looking up each window's lanes.
#if defined(OPSEL_DNN_CPU_POOLING_LOOKUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_LOOKUP_INL_H_
#undef OPSEL_DNN_CPU_POOLING_LOOKUP_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_LOOKUP_INL_H_
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "dnn/cpu/pooling/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

using pooling::Loop;
using pooling::Offsets;
using pooling::Strip;
using pooling::StripSweep;

// One strip of kVectors vectors. kSide is the length of a square window, or 0 for any window.
// `Part` is for loads.
template <class R, class Part, int kVectors, int kSide>
struct Lookup {
  using D = typename R::D;
  using DI = hn::RebindToSigned<D>;
  using VI = hn::Vec<DI>;
  using State = typename R::State;
  using Element = typename R::Element;
  using Columns = std::array<State, kVectors>;
  static constexpr std::int64_t kStep = kLanes<D>;
  // This many taps of each axis are kept in registers.
  static constexpr int kHeld = kSide > 0 ? kSide : kHasMaskRegisters ? 5 : 3;

  // Where one tap of each window is.
  struct Picks {
    VI lanes;
    hn::Mask<D> is_real;
  };

  HWY_INLINE Lookup(const StripSweep& sweep, const Strip& strip, Part part)
      : reducer(sweep),
        part(part),
        rows(sweep.rows.data()),
        tables(strip.tables),
        row_count(kSide == 0 ? std::ssize(sweep.rows) : kSide),
        column_count(kSide == 0 ? sweep.columns : kSide),
        gap(strip.gap),
        stored(strip.stored),
        is_backward(kSide == 0 && sweep.is_backward) {
#pragma GCC unroll 5
    for (int i = 0; i < kHeld; ++i) {
      if (i < row_count) {
        held_rows[i] = rows[i].offset;
        held_marks[i] = reducer.mark(rows[i]);
      }
      if (i < column_count) held_picks[i] = picks_of(i);
    }
#pragma GCC unroll 2
    for (int i = 0; i < kVectors; ++i) sources[i] = table(DI(), Strip::kSources + i);
    if constexpr (R::kAverages) {
      divisors = hn::Mul(table(D(), Strip::kDivisors),
                         hn::Set(D(), static_cast<hn::TFromD<D>>(sweep.divisor)));
    }
  }

  template <class Tag>
  HWY_INLINE hn::Vec<Tag> table(Tag tag, std::int64_t number) const {
    return hn::Load(tag, reinterpret_cast<const hn::TFromD<Tag>*>(tables + number));
  }
  HWY_INLINE auto load(const Element* from, int vector) const {
    return part.load(typename R::RawTag(), from + vector * gap);
  }

  HWY_INLINE void add_row(Columns& columns, const Element* from, typename R::Mark mark) const {
#pragma GCC unroll 2
    for (int i = 0; i < kVectors; ++i) columns[i] = reducer.add(columns[i], load(from, i), mark);
  }

  HWY_INLINE Columns pool_down(const Element* from) const {
    Columns columns;
    if constexpr (R::kAverages) {
      // A backward pass has rows that no window holds.
      if (row_count == 0) [[unlikely]]
        return {R::identity()};
    }
#pragma GCC unroll 2
    for (int i = 0; i < kVectors; ++i)
      columns[i] = reducer.encode(load(from + (kSide == 0 && R::kAverages ? held_rows[0] : 0), i),
                                  held_marks[0]);
#pragma GCC unroll 5
    for (int i = 1; i < kHeld; ++i) {
      if (i >= row_count) return columns;
      add_row(columns, from + held_rows[i], held_marks[i]);
    }
    for (std::int64_t i = kHeld; i < row_count; ++i) {
      add_row(columns, from + rows[i].offset, reducer.mark(rows[i]));
    }
    return columns;
  }

  HWY_INLINE Picks picks_of(std::int64_t tap) const {
    const VI lanes = table(DI(), Strip::kTaps + tap);
    const VI within = R::kAverages ? hn::And(lanes, hn::Set(DI(), kVectors * kStep - 1)) : lanes;
    return {within, hn::RebindMask(D(), hn::Eq(within, lanes))};
  }

  static HWY_INLINE State tap(const Columns& columns, const Picks& picks) {
    State found;
    if constexpr (kVectors == 1) {
      found = look_up<R>(picks.lanes, columns[0]);
    } else {
      found = look_up<R>(picks.lanes, columns[0], columns[1]);
    }
    if constexpr (R::kAverages) return select<R>(picks.is_real, found, R::identity());
    return found;
  }

  HWY_INLINE State pool_along(const Columns& columns) const {
    State windows = tap(columns, held_picks[0]);
#pragma GCC unroll 5
    for (int i = 1; i < kHeld; ++i) {
      if (i >= column_count) return windows;
      windows = R::combine(windows, tap(columns, held_picks[i]));
    }
    for (std::int64_t i = kHeld; i < column_count; ++i) {
      windows = R::combine(windows, tap(columns, picks_of(i)));
    }
    return windows;
  }

  HWY_INLINE void pool(const Element* from, std::int64_t to, std::int64_t origin) {
    Columns columns = pool_down(from);
#pragma GCC unroll 2
    for (int i = 0; i < kVectors; ++i) {
      reducer.note(columns[i]);
      columns[i] = R::moved(columns[i], R::shift(sources[i]));
      if constexpr (R::kAverages && !std::is_integral_v<Element>) {
        if (is_backward) columns[i] = hn::Mul(columns[i], hn::BitCast(D(), sources[i]));
      }
    }
    State windows = pool_along(columns);
    if constexpr (R::kAverages) {
      if (!is_backward) windows = R::quotient(windows, divisors);
    }
    if (!kHasMaskRegisters && stored == kStep)
      return reducer.store(windows, to, origin, AllLanes());
    reducer.store(windows, to, origin, FirstLanes{stored});
  }

  HWY_INLINE void run(const StripSweep& sweep, Offsets at, const Loop outer, const Loop inner,
                      const Offsets ahead) {
    constexpr std::int64_t kInCacheLine = 64 / sizeof(Element);
    const auto* const source = static_cast<const Element*>(sweep.from);

    const bool prefetches_results = sweep.prefetches_results;
    for (std::int64_t i = 0; i < outer.count; ++i, at = at + outer.step) {
      Offsets here = at;
      std::int64_t left = inner.count;
      do {
        // Two rows cover all that a stride of up to 2 reads.
#pragma GCC unroll 2
        for (std::int64_t lane = 0; lane < kVectors * kStep; lane += kInCacheLine) {
          hwy::Prefetch(source + here.from + ahead.from + lane);
          hwy::Prefetch(source + here.from + ahead.from + lane + held_rows[1]);
        }
        if (prefetches_results) reducer.prefetch_results(here.to + ahead.to);
        pool(source + here.from, here.to, here.position);
        here = here + inner.step;
      } while (--left > 0);
    }
    reducer.finish();
  }

  R reducer;
  const Part part;
  const Tap* rows;
  const pooling::Table* tables;
  const std::int64_t row_count;
  const std::int64_t column_count;
  const std::int64_t gap;
  const std::int64_t stored;
  const bool is_backward;
  std::array<std::int64_t, kHeld> held_rows{};
  std::array<typename R::Mark, kHeld> held_marks{};
  std::array<Picks, kHeld> held_picks{};
  std::array<VI, kVectors> sources{};
  hn::Vec<D> divisors{};
};

template <class R, class Part, int kVectors, int kSide>
HWY_NOINLINE void pool_strip(const StripSweep& sweep, const Strip& strip, std::int64_t outer,
                             Part part) {
  constexpr std::int64_t kRepeatsAhead = 16;
  const bool repeats = strip.repeats.count > 1;
  Lookup<R, Part, kVectors, kSide>(sweep, strip, part)
      .run(sweep, sweep.start + strip.start + sweep.outer.step * outer,
           repeats ? sweep.lines : sweep.outer, repeats ? strip.repeats : sweep.lines,
           repeats ? strip.repeats.step * kRepeatsAhead : sweep.ahead);
}

template <class R, int kSide>
void lookup_with(const StripSweep& sweep) {
  for (const Strip& strip : sweep.strips) {
    // A strip runs two loops, and its repeats are one of them.
    for (std::int64_t outer = 0; outer < (strip.repeats.count > 1 ? sweep.outer.count : 1);
         ++outer) {
      if (strip.gap > 0) {
        pool_strip<R, AllLanes, 2, kSide>(sweep, strip, outer, {});
      } else if (sweep.row_length >= kLanes<typename R::D>) {
        pool_strip<R, AllLanes, 1, kSide>(sweep, strip, outer, {});
      } else {
        pool_strip<R, FewLanes, 1, kSide>(sweep, strip, outer, few_lanes(sweep.row_length, sweep));
      }
    }
  }
}

template <class R, bool kUnrolls>
void lookup(const StripSweep& sweep) {
  if constexpr (kUnrolls) {
    if (!sweep.is_backward && sweep.columns == std::ssize(sweep.rows)) {
      if (sweep.columns == 2) return lookup_with<R, 2>(sweep);
      if (sweep.columns == 3) return lookup_with<R, 3>(sweep);
    }
  }
  lookup_with<R, 0>(sweep);
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
