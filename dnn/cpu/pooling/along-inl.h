// Kernels whose windows lie along the lanes of a vector.
#if defined(OPSEL_DNN_CPU_POOLING_ALONG_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_ALONG_INL_H_
#undef OPSEL_DNN_CPU_POOLING_ALONG_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_ALONG_INL_H_
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>

#include "dnn/cpu/pooling/worker-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

// Pools a window at every lane with shifted loads, then keeps those that the stride asks for.
template <class R, class Part, auto kStrided>
struct Along : Worker<R, Part, Stage::kSecond> {
  using D = typename R::D;
  using DU = hn::RebindToUnsigned<D>;
  using V = hn::Vec<D>;
  static constexpr std::int64_t kStep = kLanes<D>;

  HWY_INLINE Along(const Sweep& sweep, Part part)
      : Worker<R, Part, Stage::kSecond>(sweep, part),
        starts(hn::Mul(hn::Iota(DU(), 0), all(sweep.lanes.step.from))),
        reach((std::min(kStep, sweep.lanes.count) - 1) * sweep.lanes.step.from + 1) {}

  static HWY_INLINE hn::Vec<DU> all(std::int64_t value) {
    return hn::Set(DU(), static_cast<hn::TFromD<DU>>(value));
  }

  HWY_INLINE Offsets lane_step() const {
    return {.from = kStrided ? this->sweep.lanes.step.from : 1, .to = 1, .column = 1};
  }

  HWY_INLINE Group<V> at_every_lane(const hn::TFromD<D>* from, const Group<Offsets>& apart) const {
    const std::int64_t dilation = this->sweep.dilation;
    Group<V> windows;
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) windows[i] = this->load(from + apart[i].from);
    std::int64_t left = this->sweep.kernel - 1;
    for (; left >= 2; left -= 2) {
      const auto* const next = from + dilation;
      from = next + dilation;
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        windows[i] = R::combine(R::combine(windows[i], this->load(next + apart[i].from)),
                                this->load(from + apart[i].from));
      }
    }
    if (left == 0) return windows;
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) {
      windows[i] = R::combine(windows[i], this->load(from + dilation + apart[i].from));
    }
    return windows;
  }

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart) const {
    Group<V> windows = at_every_lane(this->source(at.from), apart);
    if constexpr (kStrided) {
      const auto picks = hn::IndicesFromVec(D(), hn::And(starts, all(kStep - 1)));
#pragma GCC unroll 4
      for (V& window : windows) window = hn::TableLookupLanes(window, picks);
      for (std::int64_t passed = kStep; passed < reach; passed += kStep) {
        const Group<V> later = at_every_lane(this->source(at.from + passed), apart);
        const auto is_later = hn::RebindMask(D(), hn::Ge(starts, all(passed)));
#pragma GCC unroll 4
        for (int i = 0; i < kGroup; ++i) {
          windows[i] = hn::IfThenElse(is_later, hn::TableLookupLanes(later[i], picks), windows[i]);
        }
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) {
      const Offsets here = at + apart[i];
      if constexpr (R::kAverages) {
        const V columns = hn::LoadU(D(), this->sweep.column_divisors + here.column);
        const V row = hn::Set(D(), this->sweep.row_divisors[here.row]);
        windows[i] = hn::Div(windows[i], hn::Mul(row, columns));
      }
      this->store(windows[i], here);
    }
  }

  hn::Vec<DU> starts;  // Where each lane's window starts.
  std::int64_t reach;
};

template <class R>
void along_out(const Sweep& sweep) {
  (sweep.lanes.step.from == 1 ? run<Along, R, false> : run<Along, R, true>)(sweep);
}

// Reduces each plane to one vector, then as many such vectors as they have lanes to one of results.
template <class R>
void whole_planes(const Sweep& sweep) {
  using D = typename R::D;
  using V = hn::Vec<D>;
  constexpr std::int64_t kStep = kLanes<D>;
  constexpr int kTogether = std::min<int>(kGroup, kStep);
  const std::int64_t rest = sweep.lanes.count % kStep;
  const std::int64_t body = sweep.lanes.count - rest;
  const Worker<R, AllLanes> whole(sweep, {});
  const Worker<R, FirstLanes> tail(sweep, {rest});
  const R& reducer = whole.reducer;
  const auto& [planes, step] = whole.sweep.grouped;
  const Tap tap = {.weight = sweep.weight};

  for (std::int64_t first = 0; first < planes; first += kStep) {
    const Offsets at = sweep.start + step * first;
    const std::int64_t count = std::min(kStep, planes - first);
    Square<D> partial;
    if (count < kStep) partial.fill(R::identity());
    for (std::int64_t plane = 0; plane < count; plane += kTogether) {
      std::array<const typename R::Element*, kTogether> from;
      std::array<V, kTogether> states;
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) {
        from[i] = whole.source(at.from) + std::min(plane + i, count - 1) * step.from;
        states[i] = R::identity();
      }
      for (std::int64_t lane = 0; lane < body; lane += kStep) {
#pragma GCC unroll 4
        for (int i = 0; i < kTogether; ++i) {
          hwy::Prefetch(from[i] + lane + kTogether * step.from);
          states[i] = reducer.add(states[i], whole.load(from[i] + lane), reducer.place(lane), tap);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) {
        const V ended = reducer.add(states[i], tail.load(from[i] + body), reducer.place(body), tap);
        partial[plane + i] = hn::IfThenElse(hn::FirstN(D(), rest), ended, states[i]);
      }
    }
    for (int vectors = kStep / 2; vectors > 0; vectors /= 2) {
      for (int i = 0; i < vectors; ++i) {
        partial[i] = R::combine(hn::ConcatEven(D(), partial[2 * i + 1], partial[2 * i]),
                                hn::ConcatOdd(D(), partial[2 * i + 1], partial[2 * i]));
      }
    }
    Worker<R, FirstLanes>(sweep, {count}).store(whole.divided(partial[0]), at);
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
