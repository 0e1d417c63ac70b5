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
  using State = typename R::State;

  HWY_INLINE Fold(const Sweep& sweep, Part part) : Worker<R, Part, kStage>(sweep, part) {}

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart) {
    const Sweep& sweep = this->sweep;
    const State empty = this->empty(this->reducer.mark({}));
    Group<State> states = {empty, empty, empty, empty};
    const auto* const corner = this->source(at.from);
    for (const Tap& tap : sweep.taps) {
      const auto* const from = corner + tap.offset;
      const auto mark = this->reducer.mark(tap);
      // There is a stream for each tap, which is more than hardware follows well.
      if (kStage != Stage::kSecond && sweep.ahead.from != 0) {
#pragma GCC unroll 4
        for (int i = 0; i < kGroup; ++i) hwy::Prefetch(from + apart[i].from + sweep.ahead.from);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) states[i] = this->add(states[i], from + apart[i].from, mark);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) {
      this->note(states[i]);
      this->store(kStage == Stage::kFirst ? states[i] : divided<R>(states[i], sweep.divisor),
                  at + apart[i]);
    }
  }
};

// Walks along a row of square windows, and keeps the columns that one shares with the next.
template <class R, class Part, int kSide, int kStride>
struct Walk : Worker<R, Part> {
  using State = typename R::State;
  using Element = typename R::Element;

  HWY_INLINE Walk(const Sweep& sweep, Part part) : Worker<R, Part>(sweep, part) {
#pragma GCC unroll 3
    for (int i = 0; i < kSide; ++i) {
      rows[i] = i == 0 ? 0 : sweep.taps[i].offset;
      marks[i] = this->reducer.mark({.position = sweep.taps[i].position, .weight = sweep.weight});
    }
  }

  HWY_INLINE State pool_down(const Element* from) {
    // Only the rows that no window above has read.
#pragma GCC unroll 2
    for (int i = kSide - kStride; i < kSide; ++i) {
      hwy::Prefetch(from + this->sweep.ahead.from + rows[i]);
    }
    State column = this->read(from, marks[0]);
#pragma GCC unroll 3
    for (int i = 1; i < kSide; ++i) column = this->add(column, from + rows[i], marks[i]);
    this->note(column);
    return column;
  }

  HWY_INLINE void walk(Offsets at, std::int64_t windows) {
    const Sweep& sweep = this->sweep;
    const Element* from = this->source(at.from);
    std::array<State, kSide> columns;
#pragma GCC unroll 3
    for (int i = kStride; i < kSide; ++i, from += sweep.dilation) columns[i] = pool_down(from);
    do {
#pragma GCC unroll 3
      for (int i = 0; i < kSide; ++i) {
        const bool is_kept = i + kStride < kSide;
        columns[i] = is_kept ? columns[i + kStride] : pool_down(from);
        if (!is_kept) from += sweep.dilation;
      }
      State window = columns[0];
#pragma GCC unroll 3
      for (int i = 1; i < kSide; ++i)
        window = R::combine(window, R::moved(columns[i], R::shift(i)));
      if (sweep.ahead.to != 0) this->reducer.prefetch_results(at.to + sweep.ahead.to);
      this->store(divided<R>(window, sweep.divisor), at);
      at = at + Offsets{.to = sweep.lines.step.to, .position = kStride};
    } while (--windows > 0);
  }

  HWY_INLINE void run() {
    const Sweep& sweep = this->sweep;
    constexpr std::int64_t kStep = kLanes<typename R::D>;
    const std::int64_t last = std::max<std::int64_t>(sweep.lanes.count - kStep, 0);
    for (std::int64_t outer = 0; outer < sweep.outer.count; ++outer) {
      for (std::int64_t first = 0; first < sweep.lines.count; first += sweep.chunk) {
        const Offsets at = sweep.start + sweep.outer.step * outer + sweep.lines.step * first;
        for (std::int64_t lane = 0; lane < sweep.lanes.count; lane += kStep) {
          walk(at + Offsets{1, 1} * std::min(lane, last),
               std::min(sweep.chunk, sweep.lines.count - first));
        }
      }
    }
    this->reducer.finish();
  }

  std::array<std::int64_t, kSide> rows{};
  std::array<typename R::Mark, kSide> marks{};
};

template <class R, int kSide, int kStride>
HWY_NOINLINE void walk_with(const Sweep& sweep) {
  if (sweep.lanes.count >= kLanes<typename R::D>)
    return Walk<R, AllLanes, kSide, kStride>(sweep, {}).run();
  Walk<R, FewLanes, kSide, kStride>(sweep, few_lanes(sweep.lanes.count, sweep)).run();
}

template <class R>
void walk(const Sweep& sweep) {
  if (sweep.taps.size() == 2) return walk_with<R, 2, 2>(sweep);
  (sweep.lines.step.position == 1 ? walk_with<R, 3, 1> : walk_with<R, 3, 2>)(sweep);
}

// Four windows that are one step apart share all but three taps at each end, so together they take
// kernel + 3 loads. The kernel must be at least 4 long.
template <class R, class Part, auto kStage>
struct Slide : Worker<R, Part, kStage> {
  using D = typename R::D;
  using State = typename R::State;
  static constexpr int kEnd = kGroup - 1;
  static constexpr bool kDivides = R::kAverages && kStage == Stage::kSecond;

  HWY_INLINE Slide(const Sweep& sweep, Part part) : Worker<R, Part, kStage>(sweep, part) {}

  static constexpr bool kSharesTaps = true;

  struct Step {
    std::int64_t offset = 0;
    typename R::Mark mark = {};
    hn::Mask<D> is_real = {};
  };

  // In place of padding, it reads the nearest real element, which is in the same windows. A maximum
  // does not mind seeing it again, and a sum masks it.
  HWY_INLINE Step nearest(std::int64_t step, std::int64_t begin, std::int64_t end) const {
    const Sweep& sweep = this->sweep;
    const std::int64_t real = std::min(std::max(step, begin), end - 1);
    return {real * sweep.grouped.step.from,
            this->reducer.mark({0, (real - begin) * sweep.grouped.step.position, sweep.weight}),
            hn::SetMask(D(), real == step)};
  }

  HWY_INLINE void begin_group(std::int64_t first) {
    const Sweep& sweep = this->sweep;
    const std::int64_t begin = std::max<std::int64_t>(sweep.real_begin - first, 0);
    const std::int64_t end = sweep.real_end - first;
    first_position = begin * sweep.grouped.step.position;
#pragma GCC unroll 3
    for (int i = 0; i < kEnd; ++i) {
      heads[i] = nearest(i, begin, end);
      tails[i] = nearest(sweep.kernel + i, begin, end);
    }
    const std::int64_t first_shared = std::max<std::int64_t>(kEnd, begin);
    shared = nearest(first_shared, begin, end);
    shared_count = std::min(sweep.kernel, end) - first_shared;
    if constexpr (kDivides) {
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) divisors[i] = hn::Set(D(), sweep.column_divisors[first + i]);
    }
  }

  template <class Source>
  HWY_INLINE State read_step(const Source* corner, const Step& step) const {
    const State state = this->read(corner + step.offset, step.mark);
    if constexpr (R::kAverages) return hn::IfThenElseZero(step.is_real, state);
    return state;
  }

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart) {
    const Sweep& sweep = this->sweep;
    const auto* const corner = this->source(at.from);
    State middle = read_step(corner, shared);
    auto mark = shared.mark;
    const auto* from = corner + shared.offset;
    for (std::int64_t left = shared_count; left > 1; --left) {
      from += sweep.grouped.step.from;
      mark = R::moved(mark, R::shift(sweep.grouped.step.position));
      middle = this->add(middle, from, mark);
    }
    Group<State> windows;
    windows[kEnd] = middle;
#pragma GCC unroll 3
    for (int i = kEnd - 1; i >= 0; --i)
      windows[i] = this->then(read_step(corner, heads[i]), windows[i + 1]);
    State tail = read_step(corner, tails[0]);
#pragma GCC unroll 3
    for (int i = 1; i < kGroup; ++i) {
      if (i > 1) tail = this->then(tail, read_step(corner, tails[i - 1]));
      windows[i] = this->then(windows[i], tail);
    }
    this->note(windows[0]);
    this->note(tail);
    // Backwards, so that windows past the last are overwritten by it.
#pragma GCC unroll 4
    for (int i = kEnd; i >= 0; --i) {
      if constexpr (kDivides) {
        const auto row = hn::Set(D(), sweep.row_divisors[at.row]);
        windows[i] = hn::Div(windows[i], hn::Mul(row, divisors[i]));
      }
      this->store(windows[i], at + Offsets{.to = apart[i].to, .position = first_position});
    }
  }

  std::array<Step, kEnd> heads;
  std::array<Step, kEnd> tails;
  Step shared;
  std::int64_t shared_count = 0;
  std::int64_t first_position = 0;
  Group<hn::Vec<D>> divisors{};
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
