// Kernels in which each lane pools windows of its own.
#if defined(OPSEL_DNN_CPU_POOLING_ACROSS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_ACROSS_INL_H_
#undef OPSEL_DNN_CPU_POOLING_ACROSS_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_ACROSS_INL_H_
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>

#include "dnn/cpu/pooling/worker-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

template <class R, class Part, auto kStage>
struct Fold : Worker<R, Part, kStage> {
  static constexpr std::int64_t kAhead = 512 / sizeof(typename R::Element);

  HWY_INLINE Fold(const Sweep& sweep, Part part) : Worker<R, Part, kStage>(sweep, part) {}

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart) const {
    Group<decltype(R::identity())> states = {R::identity(), R::identity(), R::identity(),
                                             R::identity()};
    const auto* const corner = this->source(at.from);
    for (const Tap& tap : this->sweep.taps) {
      const auto* const from = corner + tap.offset;
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        // The first stage reads a stream for each tap, which is more than hardware follows well.
        if (kStage == Stage::kFirst) hwy::Prefetch(from + apart[i].from + kAhead);
        states[i] = this->add(states[i], from + apart[i].from,
                              this->reducer.place(at.position + apart[i].position), tap);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) this->store(this->divided(states[i]), at + apart[i]);
  }
};

// Walks along a row of square windows, and keeps the columns that one shares with the next.
template <class R, class Part, int kSide, int kStride>
struct Walk : Worker<R, Part> {
  using V = hn::Vec<typename R::D>;
  using Element = typename R::Element;

  HWY_INLINE Walk(const Sweep& sweep, Part part) : Worker<R, Part>(sweep, part) {
#pragma GCC unroll 3
    for (int i = 1; i < kSide; ++i) rows[i] = sweep.taps[i].offset;
  }

  HWY_INLINE V pool_down(const Element* from) const {
    const Sweep& sweep = this->sweep;
    // Only the rows that no window above has read.
#pragma GCC unroll 2
    for (int i = kSide - kStride; i < kSide; ++i) {
      hwy::Prefetch(from + sweep.ahead + rows[i]);
    }
    const Tap tap = {.weight = sweep.weight};
    V column = this->read(from, this->reducer.place(0), tap);
#pragma GCC unroll 3
    for (int i = 1; i < kSide; ++i)
      column = this->add(column, from + rows[i], this->reducer.place(0), tap);
    return column;
  }

  HWY_INLINE void walk(Offsets at, std::int64_t windows) const {
    const Element* from = this->source(at.from);
    std::array<V, kSide> columns;
#pragma GCC unroll 3
    for (int i = kStride; i < kSide; ++i, from += this->sweep.dilation)
      columns[i] = pool_down(from);
    do {
#pragma GCC unroll 3
      for (int i = 0; i < kSide; ++i) {
        const bool is_kept = i + kStride < kSide;
        columns[i] = is_kept ? columns[i + kStride] : pool_down(from);
        if (!is_kept) from += this->sweep.dilation;
      }
      V window = columns[0];
#pragma GCC unroll 3
      for (int i = 1; i < kSide; ++i) window = R::combine(window, columns[i]);
      this->store(this->divided(window), at);
      at.to += this->sweep.lines.step.to;
    } while (--windows > 0);
  }

  HWY_INLINE void run() const {
    const Sweep& sweep = this->sweep;
    constexpr std::int64_t kStep = kLanes<typename R::D>;
    const std::int64_t last = std::max<std::int64_t>(sweep.lanes.count - kStep, 0);
    for (std::int64_t outer = 0; outer < sweep.outer.count; ++outer) {
      for (std::int64_t first = 0; first < sweep.lines.count; first += sweep.chunk) {
        const Offsets at = sweep.start + sweep.outer.step * outer + sweep.lines.step * first;
        for (std::int64_t lane = 0; lane < sweep.lanes.count; lane += kStep) {
          walk(at + this->lane_step() * std::min(lane, last),
               std::min(sweep.chunk, sweep.lines.count - first));
        }
      }
    }
  }

  std::array<std::int64_t, kSide> rows{};
};

template <class R, int kSide, int kStride>
HWY_NOINLINE void walk_with(const Sweep& sweep) {
  if (sweep.lanes.count >= kLanes<typename R::D>)
    return Walk<R, AllLanes, kSide, kStride>(sweep, {}).run();
  Walk<R, FirstLanes, kSide, kStride>(sweep, {sweep.lanes.count}).run();
}

template <class R>
void walk(const Sweep& sweep) {
  if (sweep.taps.size() == 2) return walk_with<R, 2, 2>(sweep);
  (sweep.lines.step.from == sweep.dilation ? walk_with<R, 3, 1> : walk_with<R, 3, 2>)(sweep);
}

// Four windows that are one step apart share all but three taps at each end, so together they take
// kernel + 3 loads. The kernel must be at least 3 long.
template <class R, class Part, auto kStage>
struct Slide : Worker<R, Part, kStage> {
  using D = typename R::D;
  using V = hn::Vec<D>;
  static constexpr int kEnd = kGroup - 1;
  static constexpr bool kDivides = R::kAverages && kStage == Stage::kSecond;

  HWY_INLINE Slide(const Sweep& sweep, Part part) : Worker<R, Part, kStage>(sweep, part) {}

  HWY_INLINE Tap tap_at(std::int64_t step) const {
    const Sweep& sweep = this->sweep;
    return {step * sweep.grouped.step.from, step * sweep.grouped.step.position, sweep.weight};
  }

  // In place of padding, the ends read the nearest real element, which is in the same windows. A
  // maximum does not mind seeing it again, and a sum masks it.
  HWY_INLINE void begin_group(std::int64_t first) {
    const Sweep& sweep = this->sweep;
    const std::int64_t begin = sweep.real_begin - first;
    const std::int64_t end = sweep.real_end - first;
#pragma GCC unroll 6
    for (int i = 0; i < 2 * kEnd; ++i) {
      const std::int64_t step = i < kEnd ? i : sweep.kernel - kEnd + i;
      const std::int64_t nearest = std::min(std::max(step, begin), end - 1);
      ends[i] = tap_at(nearest);
      if constexpr (R::kAverages) is_real[i] = hn::SetMask(D(), nearest == step);
    }
    const std::int64_t first_shared = std::max<std::int64_t>(kEnd, begin);
    shared = tap_at(first_shared);
    shared_count = std::min(sweep.kernel, end) - first_shared;
    if constexpr (kDivides) {
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        divisors[i] = hn::Set(D(), sweep.column_divisors[first + i]);
      }
    }
  }

  template <class Source, class Place>
  HWY_INLINE V read_end(const Source* corner, Place place, int i) const {
    const V end = this->read(corner + ends[i].offset, place, ends[i]);
    if constexpr (R::kAverages) return hn::IfThenElseZero(is_real[i], end);
    return end;
  }

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart) const {
    const auto* const corner = this->source(at.from);
    const auto place = this->reducer.place(at.position);
    V middle = R::identity();
    Tap tap = shared;
    const auto* from = corner + tap.offset;
    for (std::int64_t left = shared_count; left > 0; --left) {
      middle = this->add(middle, from, place, tap);
      from += this->sweep.grouped.step.from;
      tap.position += this->sweep.grouped.step.position;
    }
    Group<V> windows;
    windows[kEnd] = middle;
#pragma GCC unroll 3
    for (int i = kEnd - 1; i >= 0; --i) {
      windows[i] = R::combine(windows[i + 1], read_end(corner, place, i));
    }
    V tail = read_end(corner, place, kEnd);
#pragma GCC unroll 3
    for (int i = 1; i < kGroup; ++i) {
      if (i > 1) tail = R::combine(tail, read_end(corner, place, kEnd + i - 1));
      windows[i] = R::combine(windows[i], tail);
    }
    // Backwards, so that windows past the last are overwritten by it.
#pragma GCC unroll 4
    for (int i = kEnd; i >= 0; --i) {
      if constexpr (kDivides) {
        const V row = hn::Set(D(), this->sweep.row_divisors[at.row]);
        windows[i] = hn::Div(windows[i], hn::Mul(row, divisors[i]));
      }
      this->store(windows[i], at + apart[i]);
    }
  }

  std::array<Tap, 2 * kEnd> ends;
  std::array<hn::Mask<D>, 2 * kEnd> is_real{};
  Tap shared;
  std::int64_t shared_count = 0;
  Group<V> divisors{};
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
