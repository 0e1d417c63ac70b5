// The second stage for windows that lie along the lanes of a vector.
#if defined(OPSEL_DNN_CPU_POOLING_ALONG_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_ALONG_INL_H_
#undef OPSEL_DNN_CPU_POOLING_ALONG_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_ALONG_INL_H_
#endif

#include <algorithm>
#include <array>
#include <numeric>

#include "dnn/cpu/pooling/worker-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

// Pools a window at every lane, then keeps those that the stride asks for.
template <class R, class Part, auto kStrided>
struct Along : Worker<R, Part, Stage::kSecond> {
  using D = typename R::D;
  using DU = hn::RebindToUnsigned<D>;
  using Lane = typename R::Lane;
  using State = typename R::State;
  static constexpr std::int64_t kStep = kLanes<D>;

  HWY_INLINE Along(const Sweep& sweep, Part part)
      : Worker<R, Part, Stage::kSecond>(sweep, part),
        starts(hn::Mul(hn::Iota(DU(), 0), all(sweep.lanes.step.from))),
        reach((std::min(kStep, sweep.lanes.count) - 1) * sweep.lanes.step.from + 1),
        // A load of 64 bytes would nearly always straddle two cache lines, and cost two shuffles.
        shuffled(kHasMaskRegisters && sweep.dilation == 1 ? std::min(sweep.kernel - 1, kStep) : 0) {
  }

  static HWY_INLINE hn::Vec<DU> all(std::int64_t value) {
    return hn::Set(DU(), static_cast<hn::TFromD<DU>>(value));
  }

  HWY_INLINE Offsets lane_step() const {
    return {.from = kStrided ? this->sweep.lanes.step.from : 1, .to = 1, .column = 1};
  }

  HWY_INLINE Group<State> read_group(const Lane* from, const Group<Offsets>& apart) const {
    Group<State> states;
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i)
      states[i] = R::load_carrier(from + apart[i].from, this->sweep.carrier_gap);
    return states;
  }

  // Lane numbers from `first` on. Counting them up in a register would make each tap wait for the
  // last.
  static HWY_INLINE hn::Vec<DU> lanes_from(std::int64_t first) {
    static constexpr auto kNumbers = [] {
      std::array<hn::TFromD<DU>, 2 * kStep> numbers{};
      std::iota(numbers.begin(), numbers.end(), 0);
      return numbers;
    }();
    return hn::LoadU(DU(), &kNumbers[first]);
  }

  // The first shuffled + 1 taps, which lie in two vectors.
  HWY_INLINE Group<State> by_shuffles(Group<State> low, Group<State> high) const {
    std::int64_t covered = 1;
    // A maximum may see a tap twice, so any window is a few overlapping ones that doubling makes.
    if constexpr (!R::kAverages) {
      for (; shuffled >= 5 * covered; covered *= 2) {
        const auto lanes = lanes_from(covered);
#pragma GCC unroll 4
        for (int i = 0; i < kGroup; ++i) {
          low[i] = R::combine(low[i], look_up<R>(lanes, low[i], high[i]));
          high[i] = R::combine(high[i], look_up<R>(lanes, high[i], high[i]));
        }
      }
    }
    Group<State> windows = low;
    for (std::int64_t tap = shuffled + 1 - covered; tap > 0; tap -= covered) {
      const auto lanes = lanes_from(tap);
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i)
        windows[i] = R::combine(windows[i], look_up<R>(lanes, low[i], high[i]));
    }
    return windows;
  }

  HWY_INLINE Group<State> at_every_lane(const Lane* from, const Group<Offsets>& apart) const {
    Group<State> windows = read_group(from, apart);
    if (kHasMaskRegisters && shuffled > 0)
      windows = by_shuffles(windows, read_group(from + kStep, apart));
    for (std::int64_t tap = shuffled + 1; tap < this->sweep.kernel; ++tap) {
      const Group<State> later = read_group(from + tap * this->sweep.dilation, apart);
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) windows[i] = R::combine(windows[i], later[i]);
    }
    return windows;
  }

  HWY_INLINE Group<State> at_strided_lanes(const Lane* from, const Group<Offsets>& apart) const {
    Group<State> windows = {R::identity(), R::identity(), R::identity(), R::identity()};
    const auto lanes = hn::And(starts, all(kStep - 1));
    for (std::int64_t passed = 0; passed < reach; passed += kStep) {
      const Group<State> later = at_every_lane(from + passed, apart);
      const auto is_later = hn::RebindMask(D(), hn::Ge(starts, all(passed)));
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        windows[i] = select<R>(is_later, look_up<R>(lanes, later[i]), windows[i]);
      }
    }
    return windows;
  }

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart) const {
    const Lane* const from = this->source(at.from);
    Group<State> windows = kStrided ? at_strided_lanes(from, apart) : at_every_lane(from, apart);
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) {
      const Offsets here = at + apart[i];
      if constexpr (R::kAverages) {
        const auto columns = hn::LoadU(D(), this->sweep.column_divisors + here.column);
        const auto row = hn::Set(D(), this->sweep.row_divisors[here.row]);
        windows[i] = hn::Div(windows[i], hn::Mul(row, columns));
      }
      this->store(windows[i], here);
    }
  }

  hn::Vec<DU> starts;  // Where each lane's window starts.
  std::int64_t reach;
  std::int64_t shuffled;  // How many taps after the first come from shuffles, and not from loads.
};

template <class R>
void along_out(const Sweep& sweep) {
  (sweep.lanes.step.from == 1 ? run<Along, R, false> : run<Along, R, true>)(sweep);
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
