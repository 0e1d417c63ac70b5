// The combining functions of dnn/ops/fold/combine.h, on a vector of lines or of elements.
#if defined(OPSEL_DNN_CPU_FOLD_COMBINE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_COMBINE_INL_H_
#undef OPSEL_DNN_CPU_FOLD_COMBINE_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_COMBINE_INL_H_
#endif

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "dnn/cpu/fold/convert-inl.h"
#include "dnn/cpu/fold/states.h"
#include "dnn/cpu/vector_math-inl.h"

#undef OPSEL_INLINE_LAMBDA
#define OPSEL_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// C's state in each lane: a vector for each of its planes.
template <class C>
struct VectorState {
  using Lane = typename C::Value;
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;
  static constexpr int kPlanes = StatesOf<C>::kIsSplit ? 2 : 1;
  using State = std::array<V, kPlanes>;
  static constexpr bool kAddsFloats = std::is_same_v<C, Sum<float>>;

  template <class Make>
  static HWY_INLINE State each_plane(Make make) {
    if constexpr (kPlanes == 1) {
      return {make(0)};
    } else {
      return {make(0), make(1)};
    }
  }
  static HWY_INLINE State load(States states, std::int64_t line) {
    return each_plane(
        [&](int i) OPSEL_INLINE_LAMBDA { return hn::LoadU(D(), states.plane<Lane>(i) + line); });
  }
  static HWY_INLINE void store(States states, std::int64_t line, const State& state) {
    for (int i = 0; i < kPlanes; ++i) hn::StoreU(state[i], D(), states.plane<Lane>(i) + line);
  }
};

template <class C>
struct Vector;

// Vector<C>::apply combines two vectors of values.
template <class C>
struct PlainVector : VectorState<C> {
  using typename VectorState<C>::D;
  using typename VectorState<C>::State;
  using typename VectorState<C>::V;

  static HWY_INLINE V identity() { return hn::Set(D(), C::identity()); }
  static HWY_INLINE State lift(V x, hn::Vec<hn::RebindToSigned<D>> /*position*/) { return {x}; }
  static HWY_INLINE State combine(State earlier, State later) {
    return {Vector<C>::apply(earlier[0], later[0])};
  }
  static HWY_INLINE V result(State state) { return state[0]; }
};

// Calls visit(0), visit(1) and so on, unrolled so that arrays of vectors stay in registers.
template <int kCount, class Visit>
HWY_INLINE void unrolled(Visit visit) {
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) visit(i);
}

// Runs of kHalf lanes from `left` and `right` in turn, by blends that need no mask in a register.
template <int kHalf, class V>
HWY_INLINE V alternate(V left, V right) {
  const hn::DFromV<V> d;
  if constexpr (kHalf == 1) {
    return hn::OddEven(right, left);
  } else if constexpr (2 * kHalf == kLanes<decltype(d)>) {
    return hn::ConcatUpperLower(d, right, left);
  } else {
    const hn::RepartitionToWide<decltype(d)> wide;
    return hn::BitCast(d, alternate<kHalf / 2>(hn::BitCast(wide, left), hn::BitCast(wide, right)));
  }
}

// A level of Sklansky's tree, which joins runs of kHalf lanes in pairs.
template <class Op, int kHalf>
class TreeLevel {
  using D = typename Op::D;
  using Lane = hn::TFromD<D>;
  using State = typename Op::State;

 public:
  // The last lane of each left run, in the lanes of the right one.
  static HWY_INLINE hn::Vec<D> last_of_left(hn::Vec<D> lanes) {
    if constexpr (kHalf == 1) return hn::DupEven(lanes);
    if constexpr (kHalf == 2) return hn::Per4LaneBlockShuffle<1, 1, 1, 1>(lanes);
    return hn::TableLookupLanes(lanes, hn::SetTableIndices(D(), kTables.sources.data()));
  }

  static HWY_INLINE State join(State left, State state) {
    if constexpr (Op::kAddsFloats) {
      // It needs no blend and uses idle multipliers, but an infinity turns other lanes to NaN.
      return Op::each_plane([&](int i) OPSEL_INLINE_LAMBDA {
        return hn::MulAdd(left.back(), hn::LoadU(D(), kTables.weights.data()), state[i]);
      });
    } else {
      const auto is_right = hn::LoadMaskBits(D(), kTables.mask_bits.data());
      const auto joined = Op::combine(left, state);
      return Op::each_plane([&](int i) OPSEL_INLINE_LAMBDA {
        if constexpr (!kHasMaskRegisters) return alternate<kHalf>(state[i], joined[i]);
        return hn::IfThenElse(is_right, joined[i], state[i]);
      });
    }
  }

 private:
  struct Tables {
    std::array<hwy::MakeSigned<Lane>, kLanes<D>> sources;
    std::array<Lane, kLanes<D>> weights;  // 1 in each right run.
    std::array<std::uint8_t, 8> mask_bits;
  };
  static constexpr Tables kTables = [] {
    Tables tables{};
    for (int i = 0; i < kLanes<D>; ++i) {
      tables.sources[i] = i / (2 * kHalf) * (2 * kHalf) + kHalf - 1;
      tables.weights[i] = i / kHalf % 2;
      tables.mask_bits[i / 8] |= i / kHalf % 2 << i % 8;
    }
    return tables;
  }();
};

// Turns each run of kRun lanes into the states after each of its lanes, by Sklansky's tree. A lane
// reuses the totals of the whole blocks to its left, so a sum of non-negative values never
// decreases from lane to lane, and is flat over zeros. The vectors go in step, to hide each other's
// latency.
template <class Op, int kRun = kLanes<typename Op::D>, int kHalf = 1, std::size_t kCount>
HWY_INLINE void make_running(std::array<typename Op::State, kCount>& states) {
  if constexpr (kHalf < kRun) {
    using Level = TreeLevel<Op, kHalf>;
    unrolled<kCount>([&](int k) OPSEL_INLINE_LAMBDA {
      const auto left = Op::each_plane(
          [&](int i) OPSEL_INLINE_LAMBDA { return Level::last_of_left(states[k][i]); });
      states[k] = Level::join(left, states[k]);
    });
    make_running<Op, kRun, 2 * kHalf>(states);
  }
}

template <class T>
struct Vector<Sum<T>> : PlainVector<Sum<T>> {
  using V = hn::Vec<hn::ScalableTag<T>>;
  static HWY_INLINE V apply(V earlier, V later) { return hn::Add(earlier, later); }
  static HWY_INLINE T total(V lanes) { return hn::ReduceSum(hn::DFromV<V>(), lanes); }
};

template <class T>
struct Vector<Prod<T>> : PlainVector<Prod<T>> {
  using V = hn::Vec<hn::ScalableTag<T>>;
  static HWY_INLINE V apply(V earlier, V later) { return hn::Mul(earlier, later); }
  static HWY_INLINE T total(V lanes) {
    std::array<std::array<V, 1>, 1> running = {{{lanes}}};
    make_running<Vector>(running);
    return hn::GetLane(hn::Reverse(hn::DFromV<V>(), running[0][0]));
  }
};

template <class T, bool kIsMax>
struct Vector<Extremum<T, kIsMax>> : PlainVector<Extremum<T, kIsMax>> {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  // Max and Min do as they like with a NaN, so it is carried by a mask.
  static HWY_INLINE V apply(V earlier, V later) {
    const V best = kIsMax ? hn::Max(earlier, later) : hn::Min(earlier, later);
    if constexpr (std::is_integral_v<T>) {
      return best;
    } else {
      return hn::IfThenElse(hn::IsEitherNaN(earlier, later), hn::NaN(D()), best);
    }
  }
  static HWY_INLINE T total(V lanes) {
    if constexpr (!std::is_integral_v<T>) {
      if (!hn::AllFalse(D(), hn::IsNaN(lanes))) return NAN;
    }
    return kIsMax ? hn::ReduceMax(D(), lanes) : hn::ReduceMin(D(), lanes);
  }
};

// The second plane holds the bits of the indices.
template <class T, bool kIsMax>
struct Vector<IndexedExtremum<T, kIsMax>> : VectorState<IndexedExtremum<T, kIsMax>> {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using State = std::array<V, 2>;

  static HWY_INLINE State lift(V x, hn::Vec<hn::RebindToSigned<D>> position) {
    return {x, hn::BitCast(D(), position)};
  }
  template <class Lanes>
  static HWY_INLINE auto is_replaced(Lanes earlier, Lanes later) {
    const auto is_as_good = kIsMax ? hn::Ge(later, earlier) : hn::Le(later, earlier);
    if constexpr (std::is_integral_v<T>) {
      return is_as_good;
    } else {
      return hn::Or(is_as_good, hn::IsNaN(later));
    }
  }
  static HWY_INLINE State combine(State earlier, State later) {
    const auto takes_later = is_replaced(earlier[0], later[0]);
    return {hn::IfThenElse(takes_later, later[0], earlier[0]),
            hn::IfThenElse(takes_later, later[1], earlier[1])};
  }
  static HWY_INLINE V result(State state) { return state[0]; }
};

// The planes are the shift and the sum.
template <>
struct Vector<LogSumExp<double>> : VectorState<LogSumExp<double>> {
  static HWY_INLINE State lift(V x, hn::Vec<hn::RebindToSigned<D>> /*position*/) {
    return {x, hn::Set(D(), 1)};
  }
  static HWY_INLINE State combine(State earlier, State later) {
    const D d;
    const V gap = hn::IfThenZeroElse(hn::Eq(earlier[0], later[0]),
                                     hn::Neg(hn::AbsDiff(earlier[0], later[0])));
    const V scale = hn::IfThenElse(hn::IsNaN(gap), gap, hn::Exp(d, gap));
    const auto keeps = hn::Ge(earlier[0], later[0]);
    return {hn::IfThenElse(keeps, earlier[0], later[0]),
            hn::MulAdd(hn::IfThenElse(keeps, later[1], earlier[1]), scale,
                       hn::IfThenElse(keeps, earlier[1], later[1]))};
  }
  // Log gives a finite number for zero and for NaN.
  static HWY_INLINE V result(State state) {
    const D d;
    const V otherwise = hn::Sub(state[1], hn::Inf(d));
    return hn::IfThenElse(hn::Gt(state[1], hn::Zero(d)), hn::Add(state[0], hn::Log(d, state[1])),
                          otherwise);
  }
};

// Further ahead than the hardware looks, and past the ends of pages, where it stops.
inline constexpr std::int64_t kPrefetchBytes = 2048;

// Asks for the elements from `offset` on, which need not exist.
template <int kElements, class T>
HWY_INLINE void prefetch_run(const T* from, std::int64_t offset) {
  const auto address = std::bit_cast<std::uintptr_t>(from) + offset * sizeof(T);
  unrolled<ceil_div(kElements * sizeof(T), 64)>([&](int line) OPSEL_INLINE_LAMBDA {
    __builtin_prefetch(std::bit_cast<const void*>(address + 64 * line));
  });
}

// How far ahead to ask for elements, from `line` of a strip of rows: the hardware cannot follow so
// many streams. A whole strip of long rows would not stay in the L1 cache, so that is some lines
// further on, in this strip or in whatever comes next.
template <class T>
HWY_INLINE std::int64_t prefetch_distance(const Tile& tile, FoldRole role, std::int64_t line,
                                          std::int64_t row, std::int64_t rows) {
  const std::int64_t bytes = rows > 8 ? 512 : 2048;
  const std::int64_t pitch = tile.pitch[role];
  const std::int64_t lines = std::min<std::int64_t>(bytes / sizeof(T), tile.lines);
  const bool next_is_beside = row + rows == tile.length && std::abs(pitch) >= 2 * tile.lines;
  return line + lines < tile.lines || next_is_beside ? lines : rows * pitch - tile.lines + lines;
}

// A number of vectors that lie side by side.
template <int kCount>
using Group = std::integral_constant<int, kCount>;

// Calls visit(line, group, count) for groups of whole vectors across a tile, then for the others.
template <class D, int kGroup, class Visit>
HWY_INLINE void for_each_group(std::int64_t lines, Visit visit) {
  std::int64_t line = 0;
  if constexpr (kGroup > 0) {
    for (; line + kGroup * kLanes<D> <= lines; line += kGroup * kLanes<D>) {
      visit(line, Group<kGroup>(), Whole());
    }
  }
  for (; line < lines; line += kLanes<D>)
    visit(line, Group<1>(), std::min(lines - line, kLanes<D>));
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
