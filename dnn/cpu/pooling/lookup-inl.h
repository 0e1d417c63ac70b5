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

#include "dnn/cpu/pooling/worker-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

// kSide is the length of a square window, or 0 for any window. `Part` is for loads.
template <class R, class Part, int kSide>
struct Lookup : Worker<R, Part> {
  using D = typename R::D;
  using DI = hn::RebindToSigned<D>;
  using V = hn::Vec<D>;
  using VI = hn::Vec<DI>;
  using Element = typename R::Element;
  static constexpr std::int64_t kStep = kLanes<D>;
  static constexpr std::int64_t kLinesAhead = 16;
  // This many taps of each axis are kept in registers.
  static constexpr int kHeld = kSide == 0 ? 5 : kSide;

  HWY_INLINE Lookup(const Sweep& sweep, Part part)
      : Worker<R, Part>(sweep, part),
        row_count(kSide == 0 ? std::ssize(sweep.taps) : kSide),
        column_count(kSide == 0 ? sweep.kernel : kSide) {
#pragma GCC unroll 5
    for (int i = 1; i < kHeld; ++i) {
      const Tap& row = sweep.taps[std::min<std::int64_t>(i, row_count - 1)];
      rows[i] = {row.offset, row.position, sweep.weight};
    }
    rows[0].weight = sweep.weight;
  }

  // The maxima or sums down the columns of a strip's vectors.
  template <int kVectors>
  HWY_INLINE std::array<V, kVectors> pool_down(const Element* from, std::int64_t gap) const {
    std::array<V, kVectors> columns;
    columns.front() = this->read(from, this->reducer.place(0), rows[0]);
    if (kVectors == 2) columns.back() = this->read(from + gap, this->reducer.place(gap), rows[0]);
#pragma GCC unroll 5
    for (int i = 1; i < kHeld; ++i) {
      if (i >= row_count) return columns;
      add_row<kVectors>(columns, from, gap, rows[i]);
    }
    for (std::int64_t i = kHeld; i < row_count; ++i) {
      add_row<kVectors>(columns, from, gap, this->sweep.taps[i]);
    }
    return columns;
  }

  template <int kVectors>
  HWY_INLINE void add_row(std::array<V, kVectors>& columns, const Element* from, std::int64_t gap,
                          const Tap& row) const {
#pragma GCC unroll 2
    for (int i = 0; i < kVectors; ++i) {
      columns[i] =
          this->add(columns[i], from + i * gap + row.offset, this->reducer.place(i * gap), row);
    }
  }

  template <int kVectors>
  static HWY_INLINE V look_up(const std::array<V, kVectors>& columns, VI lanes) {
    const auto picks = hn::IndicesFromVec(D(), lanes);
    if constexpr (kVectors == 1) return hn::TableLookupLanes(columns.front(), picks);
    return hn::TwoTablesLookupLanes(D(), columns.front(), columns.back(), picks);
  }

  // A sum skips the lanes that are repeated.
  static HWY_INLINE V add_column(V windows, V column, VI lanes, VI previous) {
    if constexpr (!R::kAverages) return R::combine(windows, column);
    return hn::MaskedAddOr(windows, hn::RebindMask(D(), hn::Ne(lanes, previous)), windows, column);
  }

  template <int kVectors>
  HWY_INLINE V pool_along(const std::array<V, kVectors>& columns, const std::array<VI, kHeld>& held,
                          const std::int16_t* table) const {
    V windows = look_up<kVectors>(columns, held[0]);
#pragma GCC unroll 5
    for (int i = 1; i < kHeld; ++i) {
      if (i >= column_count) return windows;
      windows = add_column(windows, look_up<kVectors>(columns, held[i]), held[i], held[i - 1]);
    }
    VI lanes = held.back();
    for (std::int64_t i = kHeld; i < column_count; ++i) {
      const VI previous = lanes;
      lanes = load_wide(DI(), table + i * kStep);
      windows = add_column(windows, look_up<kVectors>(columns, lanes), lanes, previous);
    }
    return windows;
  }

  template <int kVectors>
  HWY_INLINE void pool_strip(const pooling::Strip strip, Offsets at, std::int64_t lines) const {
    const Sweep& sweep = this->sweep;
    std::array<VI, kHeld> held;
#pragma GCC unroll 5
    for (int i = 0; i < kHeld; ++i) {
      held[i] = load_wide(DI(), strip.lanes + std::min<std::int64_t>(i, column_count - 1) * kStep);
    }
    V divisors = hn::Zero(D());
    if constexpr (R::kAverages) {
      divisors = hn::Mul(load_wide(D(), sweep.column_divisors + strip.to),
                         hn::Set(D(), static_cast<hn::TFromD<D>>(sweep.divisor)));
    }
    HWY_ASSUME(strip.results > 0 && strip.results <= kStep);
    const std::int64_t ahead =
        std::min<std::int64_t>(sweep.chunk, kLinesAhead) * sweep.lines.step.from;
    at = at + Offsets{strip.from, strip.to, strip.from};
    do {
      // Two rows cover all that a stride of up to 2 reads.
#pragma GCC unroll 4
      for (int i = 0; i < 2 * kVectors; ++i) {
        hwy::Prefetch(this->source(at.from + ahead + i / 2 * kStep + rows[i % 2].offset));
      }
      V windows = pool_along<kVectors>(pool_down<kVectors>(this->source(at.from), strip.gap), held,
                                       strip.lanes);
      if constexpr (R::kAverages) windows = hn::Div(windows, divisors);
      this->reducer.store(windows,
                          {static_cast<Element*>(sweep.to), sweep.indices, at.to, at.position, 0},
                          FirstLanes{strip.results});
      at = at + sweep.lines.step;
    } while (--lines > 0);
  }

  // The strips of a few lines are done together, while those lines are in the nearest cache.
  HWY_INLINE void run() const {
    const Sweep& sweep = this->sweep;
    for (std::int64_t outer = 0; outer < sweep.outer.count; ++outer) {
      for (std::int64_t first = 0; first < sweep.lines.count; first += sweep.chunk) {
        const Offsets at = sweep.start + sweep.outer.step * outer + sweep.lines.step * first;
        const std::int64_t lines = std::min(sweep.chunk, sweep.lines.count - first);
        for (const pooling::Strip& strip : sweep.strips) {
          if (std::is_same_v<Part, AllLanes> && strip.gap > 0) {
            pool_strip<2>(strip, at, lines);
          } else {
            pool_strip<1>(strip, at, lines);
          }
        }
      }
    }
  }

  const std::int64_t row_count;
  const std::int64_t column_count;
  std::array<Tap, kHeld> rows;
};

// `lanes.count` is the length of an input row, and `chunk` counts lines.
template <class R, int kSide>
HWY_NOINLINE void look_up_strips(const Sweep& sweep) {
  if (sweep.lanes.count >= kLanes<typename R::D>)
    return Lookup<R, AllLanes, kSide>(sweep, {}).run();
  Lookup<R, FirstLanes, kSide>(sweep, {sweep.lanes.count}).run();
}

template <class R>
void lookup(const Sweep& sweep) {
  if constexpr (kHasMaskRegisters) {
    if (sweep.kernel == 2 && sweep.taps.size() == 2) return look_up_strips<R, 2>(sweep);
    if (sweep.kernel == 3 && sweep.taps.size() == 3) return look_up_strips<R, 3>(sweep);
  }
  look_up_strips<R, 0>(sweep);
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
