// Kernels in which each lane pools windows of its own.
#if defined(OPSEL_DNN_CPU_POOLING_ACROSS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_ACROSS_INL_H_
#undef OPSEL_DNN_CPU_POOLING_ACROSS_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_ACROSS_INL_H_
#endif

#include <algorithm>
#include <array>

#include "dnn/cpu/pooling/worker-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

template <class R, class Part, auto kStage>
struct Fold : Worker<R, Part, kStage> {
  HWY_INLINE Fold(const Sweep& sweep, Part part) : Worker<R, Part, kStage>(sweep, part) {}

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart) const {
    Group<decltype(R::identity())> states = {R::identity(), R::identity(), R::identity(),
                                             R::identity()};
    const auto* const corner = this->source(at.from);
    for (const Tap& tap : this->sweep.taps) {
      const auto* const from = corner + tap.offset;
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        states[i] = this->add(states[i], from + apart[i].from,
                              this->reducer.place(at.position + apart[i].position), tap);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) this->store(this->divided(states[i]), at + apart[i]);
  }
};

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
