// The steps of a scan along a line. start<kGroup>() scans within each of kGroup runs of kStep
// elements from position `done` on, or within `count` of them. finish() joins these to the carry
// and writes the results. If the carry's guard objects, it writes nothing and returns false.
#if defined(OPSEL_DNN_CPU_SCAN_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_SCAN_STEPS_INL_H_
#undef OPSEL_DNN_CPU_SCAN_STEPS_INL_H_
#else
#define OPSEL_DNN_CPU_SCAN_STEPS_INL_H_
#endif

#include <array>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/scan/carries-inl.h"
#include "dnn/cpu/scan/cursor-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

HWY_INLINE std::int64_t lanes_used(Whole /*count*/, std::int64_t all) { return all; }
HWY_INLINE std::int64_t lanes_used(std::int64_t count, std::int64_t /*all*/) { return count; }

template <class V, class Indices>
HWY_INLINE V pick(V lanes, Indices indices) {
  return hn::TableLookupLanes(lanes, hn::IndicesFromVec(hn::DFromV<V>(), indices));
}

// The tree within a vector, in two stages. If kIsCut, the first stops at the halves of the vector,
// and leaves them in memory. From there a lane reaches all others without a shuffle.
template <class Op, bool kIsCut>
struct Tree {
  using D = typename Op::D;
  using State = typename Op::State;
  static constexpr int kHalf = kLanes<D> / 2;
  struct Finished {
    State running;
    State total;
  };

  template <std::size_t kGroup>
  static HWY_INLINE void start(std::array<State, kGroup>& states) {
    make_running<Op, kIsCut ? kHalf : 2 * kHalf>(states);
  }

  // If kIsCut, the lanes past those `used` held the identity.
  static HWY_INLINE Finished finish(const State& started, std::int64_t used) {
    if constexpr (kIsCut) {
      const State left = lane(started, kHalf - 1);
      return {TreeLevel<Op, kHalf>::join(left, started),
              Op::combine(left, lane(started, 2 * kHalf - 1))};
    } else {
      const hn::RebindToSigned<D> di;
      const auto last = hn::Set(di, static_cast<hn::TFromD<decltype(di)>>(used - 1));
      return {started,
              Op::each_plane([&](int i) OPSEL_INLINE_LAMBDA { return pick(started[i], last); })};
    }
  }

 private:
  static HWY_INLINE State lane(const State& state, int index) {
    return Op::each_plane([&](int i) OPSEL_INLINE_LAMBDA {
      hn::TFromD<D> value{};
      hwy::CopyBytes<sizeof(value)>(
          reinterpret_cast<const std::byte*>(&state[i]) + index * sizeof(value), &value);
      return in_register(hn::Set(D(), value));
    });
  }
};

// Whether several groups are started before any is finished. Few registers hold only a short
// group, and the processor looks too little ahead to overlap the long chains of several.
template <class Carry>
constexpr bool kStartsAhead = !kHasMaskRegisters && !kIsIndexed<Carry>;

// The first `count` lanes, in reverse.
template <class V>
HWY_INLINE V mirrored(V lanes, std::int64_t count) {
  const hn::RebindToUnsigned<hn::DFromV<V>> du;
  using Index = hn::TFromD<decltype(du)>;
  const auto sources = hn::Sub(hn::Set(du, static_cast<Index>(count - 1)), hn::Iota(du, 0));
  return pick(lanes, hn::And(sources, hn::Set(du, kLanes<decltype(du)> - 1)));
}

// The lanes move up by one, and `first` takes the lowest.
template <class V>
HWY_INLINE V shifted_in(V first, V lanes) {
  const hn::DFromV<V> d;
  return hn::IfThenElse(hn::FirstN(d, 1), first, hn::Slide1Up(d, lanes));
}

// An element in each lane.
template <class Carry, class T>
class SingleSteps {
  using Op = typename Carry::Op;
  using D = typename Op::D;
  using DI = hn::RebindToSigned<D>;
  using Index = hn::TFromD<DI>;
  using V = typename Op::V;
  using State = typename Op::State;
  using Stages = Tree<Op, kStartsAhead<Carry>>;

 public:
  static constexpr std::int64_t kStep = kLanes<D>;
  static constexpr int kGroupInFewRegisters = 4;

  template <int kGroup>
  using Started = std::array<State, kGroup>;

  // Writes the results at once if the elements leave an extremum as it is.
  template <int kGroup>
  static HWY_INLINE bool skip(const Tile& tile, const Cursor<Carry, T>& cursor, const Carry& carry,
                              std::int64_t done) {
    const std::int64_t lowest = tile.backward ? tile.length - done - kGroup * kStep : done;
    if (!changes_nothing<kGroup>(carry, cursor.x() + lowest)) return false;
    unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
      cursor.store(carry.running[0], carry.running, lowest + k * kStep, Whole());
    });
    return true;
  }

  template <int kGroup, class Count>
  static HWY_INLINE Started<kGroup> start(const Tile& tile, const Cursor<Carry, T>& cursor,
                                          const Carry& carry, std::int64_t done, Count count) {
    const auto lanes = hn::Iota(DI(), 0);
    const auto x = load<kGroup>(tile, cursor, done, count);
    std::array<State, kGroup> shown;
    unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
      const auto position = static_cast<Index>(tile.position + done + k * kStep);
      shown[k] = carry.lift(x[k], hn::Add(lanes, hn::Set(DI(), position)));
      if constexpr ((Carry::kTakesLogarithms || kStartsAhead<Carry>) &&
                    !std::is_same_v<Count, Whole>) {
        // The exponential of the padding may overflow, which the tree would spread to every lane.
        shown[k][0] = hn::IfThenElse(hn::FirstN(D(), count), shown[k][0], Op::identity());
      }
    });
    Stages::start(shown);
    return shown;
  }

  template <int kGroup, class Count>
  static HWY_INLINE bool finish(const Tile& tile, const Cursor<Carry, T>& cursor, Carry& carry,
                                std::int64_t done, Count count, const Started<kGroup>& started) {
    const std::int64_t used = lanes_used(count, kStep);
    const auto backward_offset = [&](int k) { return tile.length - done - (k + 1) * used; };
    // Only the guard of logarithms looks at the elements.
    std::array<V, kGroup> x{};
    if constexpr (Carry::kTakesLogarithms) x = load<kGroup>(tile, cursor, done, count);
    std::array<State, kGroup> shown;
    std::array<State, kGroup + 1> before;
    before[0] = carry.running;
    unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
      const auto [running, total] = Stages::finish(started[k], used);
      // The same bits as the last lane of the sum below, without waiting for it.
      before[k + 1] = Op::combine(before[k], total);
      shown[k] = Op::combine(before[k], running);
    });
    if constexpr (kCannotOverflow<Carry, T>) {
      if (HWY_UNLIKELY(!are_sound(&carry, 0, std::array<V, 1>{}, &before[kGroup], Whole())))
        return false;
    } else {
      if (HWY_UNLIKELY(!are_sound(&carry, 0, x, shown, count))) return false;
    }
    carry.running = before[kGroup];
    if (HWY_UNLIKELY(!kIsIndexed<Carry> && tile.exclusive)) {
      unrolled<kGroup>(
          [&](int k) OPSEL_INLINE_LAMBDA { shown[k][0] = shifted_in(before[k][0], shown[k][0]); });
    }

    unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA { x[k] = carry.result(shown[k]); });
    if (HWY_UNLIKELY(tile.backward)) {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        shown[k].back() = mirrored(shown[k].back(), used);
        cursor.store(mirrored(x[k], used), shown[k], backward_offset(k), count);
      });
    } else {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        cursor.store(x[k], shown[k], done + k * kStep, count);
      });
    }
    return true;
  }

 private:
  template <int kGroup, class Count>
  static HWY_INLINE std::array<V, kGroup> load(const Tile& tile, const Cursor<Carry, T>& cursor,
                                               std::int64_t done, Count count) {
    const std::int64_t used = lanes_used(count, kStep);
    std::array<V, kGroup> x;
    if (HWY_UNLIKELY(tile.backward)) {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        x[k] = mirrored(cursor.load(tile.length - done - (k + 1) * used, count), used);
      });
    } else {
      unrolled<kGroup>([&](int k)
                           OPSEL_INLINE_LAMBDA { x[k] = cursor.load(done + k * kStep, count); });
    }
    return x;
  }

  // New extremes soon become rare. Narrow elements are compared in f32, which holds the extreme
  // too.
  template <int kGroup>
  static HWY_INLINE bool changes_nothing(const Carry& carry, const T* x) {
    using Narrow = hn::ScalableTag<std::conditional_t<sizeof(T) < 8, float, T>>;
    const auto extreme = hn::BroadcastLane<0>(
        hn::ResizeBitCast(Narrow(), from_lanes<hn::TFromD<Narrow>>(D(), carry.running[0])));
    auto replaces = hn::MaskFalse(Narrow());
    unrolled<kGroup * kStep / kLanes<Narrow>>([&](int k) OPSEL_INLINE_LAMBDA {
      replaces = hn::Or(
          replaces, Op::is_replaced(extreme, load_as(Narrow(), x + k * kLanes<Narrow>, Whole())));
    });
    return hn::AllFalse(Narrow(), replaces);
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
