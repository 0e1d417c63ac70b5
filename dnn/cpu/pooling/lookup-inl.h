// The kernel that pools a strip in registers: down the columns of one or two vectors, and then
// along the row by looking up each window's lanes.
#if defined(OPSEL_DNN_CPU_POOLING_LOOKUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_LOOKUP_INL_H_
#undef OPSEL_DNN_CPU_POOLING_LOOKUP_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_LOOKUP_INL_H_
#endif

#include <algorithm>
#include <array>

#include "dnn/cpu/pooling/worker-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

// kRows and kColumns are the window's size, or 0 for any. `Part` is for loads.
template <class R, class Part, bool kTwoVectors, int kRows, int kColumns>
struct Lookup : Worker<R, Part> {
  using D = typename R::D;
  using DI = hn::RebindToSigned<D>;
  using V = hn::Vec<D>;
  using VI = hn::Vec<DI>;
  using Picks = decltype(hn::IndicesFromVec(D(), VI()));
  // This many taps of each axis are kept in registers.
  static constexpr int kHeldRows = kRows == 0 ? 5 : kRows;
  static constexpr int kHeldColumns = kColumns == 0 ? 5 : kColumns;

  static HWY_INLINE VI all(std::int64_t value) {
    return hn::Set(DI(), static_cast<hn::TFromD<DI>>(value));
  }

  HWY_INLINE Lookup(const Sweep& sweep, const pooling::Strip& given, Part part)
      : Worker<R, Part>(sweep, part),
        strip(given),
        row_count(kRows == 0 ? std::ssize(sweep.taps) : kRows),
        column_count(kColumns == 0 ? given.most_taps : kColumns),
        starts(load_wide(DI(), sweep.column_starts + given.to)),
        counts(load_wide(DI(), sweep.column_counts + given.to)) {
#pragma GCC unroll 5
    for (int i = 0; i < kHeldRows; ++i) {
      rows[i] = sweep.taps[std::min<std::int64_t>(i, row_count - 1)];
      rows[i].weight = sweep.weight;
    }
#pragma GCC unroll 5
    for (int i = 0; i < kHeldColumns; ++i) {
      picks[i] = picks_for(i);
      if constexpr (R::kAverages) is_real[i] = has_column(i);
    }
    if constexpr (R::kAverages) {
      divisors = hn::Mul(load_wide(D(), sweep.column_divisors + given.to),
                         hn::Set(D(), static_cast<hn::TFromD<D>>(sweep.divisor)));
    }
  }

  HWY_INLINE hn::Mask<D> has_column(std::int64_t i) const {
    return hn::RebindMask(D(), hn::Lt(all(i), counts));
  }

  // A window that is cut short repeats its last element.
  HWY_INLINE Picks picks_for(std::int64_t i) const {
    const VI column = hn::Min(all(i), hn::Sub(counts, all(1)));
    VI lanes = hn::Add(starts, hn::Mul(column, all(this->sweep.dilation)));
    if constexpr (kTwoVectors) {
      const VI overlap = all(kLanes<D> - strip.gap);
      lanes = hn::MaskedAddOr(lanes, hn::Ge(lanes, all(kLanes<D>)), lanes, overlap);
    }
    // The lanes past the strip's results have read the next strip's columns.
    return hn::IndicesFromVec(D(), hn::And(lanes, all((kTwoVectors ? 2 : 1) * kLanes<D> - 1)));
  }

  struct Columns {
    V low;
    V high;
  };

  HWY_INLINE void add_row(Columns& columns, const typename R::Element* from, const Tap& row) const {
    columns.low = this->add(columns.low, from + row.offset, this->reducer.place(0), row);
    if constexpr (kTwoVectors) {
      columns.high = this->add(columns.high, from + strip.gap + row.offset,
                               this->reducer.place(strip.gap), row);
    }
  }

  HWY_INLINE Columns pool_down(const typename R::Element* from) const {
    const Tap top = {.weight = this->sweep.weight};
    const V low = this->read(from, this->reducer.place(0), top);
    Columns columns = {
        low, kTwoVectors ? this->read(from + strip.gap, this->reducer.place(strip.gap), top) : low};
#pragma GCC unroll 5
    for (int i = 1; i < kHeldRows; ++i) {
      if (i >= row_count) return columns;
      add_row(columns, from, rows[i]);
    }
    for (std::int64_t i = kHeldRows; i < row_count; ++i)
      add_row(columns, from, this->sweep.taps[i]);
    return columns;
  }

  static HWY_INLINE V look_up(const Columns& columns, Picks lanes) {
    if constexpr (kTwoVectors)
      return hn::TwoTablesLookupLanes(D(), columns.low, columns.high, lanes);
    return hn::TableLookupLanes(columns.low, lanes);
  }

  static HWY_INLINE V add_column(V windows, V column, hn::Mask<D> is_real) {
    if constexpr (R::kAverages) return hn::MaskedAddOr(windows, is_real, windows, column);
    return R::combine(windows, column);
  }

  HWY_INLINE V pool_along(const Columns& columns) const {
    V windows = look_up(columns, picks[0]);
#pragma GCC unroll 5
    for (int i = 1; i < kHeldColumns; ++i) {
      if (i >= column_count) return windows;
      windows = add_column(windows, look_up(columns, picks[i]), is_real[i]);
    }
    for (std::int64_t i = kHeldColumns; i < column_count; ++i) {
      windows = add_column(windows, look_up(columns, picks_for(i)), has_column(i));
    }
    return windows;
  }

  HWY_INLINE void run() const {
    const Sweep& sweep = this->sweep;
    auto* const values = static_cast<typename R::Element*>(sweep.to);
    for (std::int64_t outer = 0; outer < sweep.grouped.count; ++outer) {
      Offsets at =
          sweep.start + sweep.grouped.step * outer + Offsets{strip.from, strip.to, strip.from};
      for (std::int64_t left = sweep.lines.count; left > 0; --left, at = at + sweep.lines.step) {
        V windows = pool_along(pool_down(this->source(at.from)));
        if constexpr (R::kAverages) windows = hn::Div(windows, divisors);
        this->reducer.store(windows, {values, sweep.indices, at.to, at.position, 0},
                            FirstLanes{strip.results});
      }
    }
  }

  const pooling::Strip strip;
  const std::int64_t row_count;
  const std::int64_t column_count;
  const VI starts;
  const VI counts;
  std::array<Tap, kHeldRows> rows;
  std::array<Picks, kHeldColumns> picks;
  std::array<hn::Mask<D>, kHeldColumns> is_real{};
  V divisors{};
};

template <class R, int kRows, int kColumns>
HWY_NOINLINE void look_up_strip(const Sweep& sweep, const pooling::Strip& strip) {
  if (strip.gap > 0) return Lookup<R, AllLanes, true, kRows, kColumns>(sweep, strip, {}).run();
  const FirstLanes part = {std::min(sweep.lanes.count, kLanes<typename R::D>)};
  Lookup<R, FirstLanes, false, kRows, kColumns>(sweep, strip, part).run();
}

// `lanes.count` is the length of an input row.
template <class R>
void lookup(const Sweep& sweep) {
  for (const pooling::Strip& strip : sweep.strips) {
    const std::int64_t side = std::ssize(sweep.taps) == strip.most_taps ? strip.most_taps : 0;
    if constexpr (kHasMaskRegisters) {
      (side == 2   ? look_up_strip<R, 2, 2>
       : side == 3 ? look_up_strip<R, 3, 3>
                   : look_up_strip<R, 0, 0>)(sweep, strip);
    } else {
      look_up_strip<R, 0, 0>(sweep, strip);
    }
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
