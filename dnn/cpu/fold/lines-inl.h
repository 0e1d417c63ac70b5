// Two ways to hold lines' states in lanes that may be narrower. `read` makes lanes of f(d, plane),
// which is computed in the states' own type, and `update` sets a plane to f(d, plane, lanes).
#if defined(OPSEL_DNN_CPU_FOLD_LINES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_LINES_INL_H_
#undef OPSEL_DNN_CPU_FOLD_LINES_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_LINES_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/combine-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// One line's state, in every lane.
template <class Value>
struct OneLine {
  using D1 = hn::CappedTag<Value, 1>;

  Value value(int plane) const { return *states.plane<Value>(plane); }
  template <class D, class F>
  HWY_INLINE hn::Vec<D> read(D d, int plane, F f) const {
    const auto state = hn::LoadU(D1(), states.plane<Value>(plane));
    return hn::Set(d, hn::GetLane(from_lanes<hn::TFromD<D>>(D1(), f(D1(), state))));
  }
  template <class V, class F>
  HWY_INLINE void update(int plane, V lanes, F f) const {
    const auto first = hn::ResizeBitCast(hn::Rebind<hn::TFromV<V>, D1>(), lanes);
    Value* state = states.plane<Value>(plane);
    *state = hn::GetLane(f(D1(), hn::LoadU(D1(), state), to_lanes<hn::TFromV<V>>(D1(), first)));
  }

  States states;
};

// A line in each lane.
template <class Value>
struct ManyLines {
  using DS = hn::ScalableTag<Value>;

  template <class D, class F>
  HWY_INLINE hn::Vec<D> read(D d, int plane, F f) const {
    const auto part = [&](std::int64_t line) OPSEL_INLINE_LAMBDA {
      const auto state = hn::LoadU(DS(), states.plane<Value>(plane) + line);
      return from_lanes<hn::TFromD<D>>(DS(), f(DS(), state));
    };
    if constexpr (std::is_same_v<hn::TFromD<D>, Value>) {
      return part(0);
    } else {
      return hn::Combine(d, part(kLanes<DS>), part(0));
    }
  }
  template <class V, class F>
  HWY_INLINE void update(int plane, V lanes, F f) const {
    const auto part = [&](std::int64_t line, hn::Vec<DS> wide) OPSEL_INLINE_LAMBDA {
      Value* state = states.plane<Value>(plane) + line;
      hn::StoreU(f(DS(), hn::LoadU(DS(), state), wide), DS(), state);
    };
    if constexpr (std::is_same_v<hn::TFromV<V>, Value>) {
      part(0, lanes);
    } else {
      part(0, hn::PromoteLowerTo(DS(), lanes));
      part(kLanes<DS>, hn::PromoteUpperTo(DS(), lanes));
    }
  }

  States states;
};

struct AsItIs {
  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D /*d*/, hn::Vec<D> state) const {
    return state;
  }
  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D /*d*/, hn::Vec<D> /*state*/, hn::Vec<D> lanes) const {
    return lanes;
  }
};

struct Plus {
  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D /*d*/, hn::Vec<D> state, hn::Vec<D> lanes) const {
    return hn::Add(state, lanes);
  }
};

struct Times {
  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D /*d*/, hn::Vec<D> state, hn::Vec<D> lanes) const {
    return hn::Mul(state, lanes);
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
