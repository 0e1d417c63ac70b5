// The scan, written once over a combining function. All of it runs in 64-bit lanes: sums of f32 and
// halves then neither drift nor overflow, and indices need no lanes of their own kind.
#include "dnn/cpu/scan/scan_kernels.h"

#include <algorithm>
#include <cfloat>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/scan/scan_kernels.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/fold/combine-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

using DI = hn::ScalableTag<std::int64_t>;
using Positions = hn::Vec<DI>;
constexpr std::int64_t kStep = kLanes<DI>;

template <class C>
constexpr bool kIsIndexed = requires(typename C::State state) { state.index; };
template <class C>
constexpr bool kIsLogarithmic = std::is_same_v<C, LogSumExp<double>>;

// Scans a vector of one line's elements as a tree, and says when that may not give what the loop
// does.
template <class C, class T>
class Regrouping {
 public:
  using Op = Vector<C>;
  using D = typename Op::D;
  using V = typename Op::V;
  using State = typename Op::State;

  static constexpr bool kIsProduct = std::is_same_v<C, Prod<double>>;
  static constexpr bool kMayFail =
      kIsProduct || kIsLogarithmic<C> || (std::is_same_v<C, Sum<T>> && std::is_same_v<T, double>);

  HWY_INLINE explicit Regrouping(typename C::State carry) {
    if constexpr (kIsLogarithmic<C>) {
      // The shift stays put while exponentials fit in f64 and the result's precision allows.
      high_ = hn::Set(D(), carry.shift + (std::is_same_v<T, double> ? 16 : 500));
    } else if constexpr (kMayFail) {
      // Each partial product is the ratio of two running ones, so it is in range if they are within
      // half of it. Outside, only a carry that is stuck at zero or infinity may go on.
      const double low = kIsProduct ? 0x1p-500 : 0;
      const double high = kIsProduct ? 0x1p500 : DBL_MAX;
      const double size = std::abs(carry);
      const bool is_in_range = size >= low && size <= high;
      low_ = hn::Set(D(), is_in_range ? low : size);
      high_ = hn::Set(D(), is_in_range ? high : size);
    }
  }

  static HWY_INLINE State within(const State& carry, V x, Positions positions) {
    if constexpr (kIsLogarithmic<C>) {
      return {carry[0], running<Vector<Sum<double>>>({hn::Exp(D(), hn::Sub(x, carry[0]))})[0]};
    } else {
      return running<Op>(Op::lift(x, positions));
    }
  }

  static HWY_INLINE State extend(const State& carry, const State& within) {
    if constexpr (kIsLogarithmic<C>) {
      return {carry[0], hn::Add(carry[1], within[1])};
    } else {
      return Op::combine(carry, within);
    }
  }

  HWY_INLINE hn::Mask<D> is_sound(V x, const State& after) const {
    if constexpr (kIsLogarithmic<C>) return hn::Le(x, high_);
    return hn::And(hn::Ge(hn::Abs(after[0]), low_), hn::Le(hn::Abs(after[0]), high_));
  }

 private:
  V low_ = hn::Zero(D());
  V high_ = hn::Zero(D());
};

template <class C, class T>
class LineScan {
 public:
  static void along(const Tile& given, States states) {
    // The loop takes over up to a position that is the same however the line is cut into tiles.
    constexpr std::int64_t kCarefulRun = 16;
    const Tile tile = given;
    for (std::int64_t line = 0; line < tile.lines; ++line) {
      for (std::int64_t done = 0; done < tile.length;) {
        done = LineScan(tile, line, StatesOf<C>::load(states, line)).run(done, states, line);
        if constexpr (Method::kMayFail) {
          if (HWY_LIKELY(done == tile.length)) break;
          const std::int64_t end = std::min(tile.length, round_up(done + 1, kCarefulRun));
          Loop<C, T, true>::along_line(given, states, line, std::exchange(done, end), end);
        }
      }
    }
  }

 private:
  using Method = Regrouping<C, T>;
  using Op = Vector<C>;
  using D = typename Op::D;
  using V = typename Op::V;
  using State = typename Op::State;
  using Planes = std::array<typename Op::Lane, Op::kPlanes>;

  HWY_INLINE LineScan(const Tile& tile, std::int64_t line, typename C::State carry)
      : tile_(tile),
        x_(static_cast<const T*>(tile.data[kFoldX]) + line * tile.pitch[kFoldX]),
        out_(static_cast<T*>(tile.data[kFoldOut]) + line * tile.pitch[kFoldOut]),
        indices_(static_cast<std::int64_t*>(tile.data[kFoldIndices]) +
                 line * tile.pitch[kFoldIndices]),
        start_(carry) {}

  // Returns how far the tree could go.
  HWY_INLINE std::int64_t run(std::int64_t done, States states, std::int64_t line) {
    if constexpr (kIsLogarithmic<C>) {
      const double first = x_[tile_.backward ? tile_.length - 1 : 0];
      if (tile_.position + done == 0 && std::isfinite(first)) start_.shift = first;
    }
    const Method method(start_);
    const auto planes = std::bit_cast<Planes>(start_);
    State carry = Op::each_plane([&](int i) HWY_ATTR { return hn::Set(D(), planes[i]); });
    // An exponential takes far longer than the general step's shuffles.
    if (!kIsLogarithmic<C> && !tile_.exclusive && !tile_.backward) {
      while (done + kStep <= tile_.length && plain_step(method, carry, done)) done += kStep;
    }
    while (done < tile_.length && general_step(method, carry, done)) done += kStep;
    for (int i = 0; i < Op::kPlanes; ++i) {
      states.plane<typename Op::Lane>(i)[line] = hn::GetLane(carry[i]);
    }
    return std::min(done, tile_.length);
  }

  static HWY_INLINE State lanes_of(const State& state, Positions lanes) {
    const auto table = hn::IndicesFromVec(D(), lanes);
    return Op::each_plane([&](int i) HWY_ATTR { return hn::TableLookupLanes(state[i], table); });
  }

  HWY_INLINE Positions positions(std::int64_t done) const {
    return hn::Add(hn::Iota(DI(), 0), hn::Set(DI(), tile_.position + done));
  }

  template <class Count>
  HWY_INLINE void write(V results, const State& state, std::int64_t offset, Count count) const {
    if (kIsIndexed<C> && tile_.data[kFoldOut] == nullptr) return;
    store_as(D(), results, out_ + offset, count);
    if constexpr (kIsIndexed<C>) {
      store_as(DI(), hn::BitCast(DI(), state[1]), indices_ + offset, count);
    }
  }

  // A whole vector, forwards and inclusive.
  HWY_INLINE bool plain_step(const Method& method, State& carry, std::int64_t done) const {
    const V x = load_as(D(), x_ + done, Whole());
    if constexpr (kIsIndexed<C>) {
      // Far into a line, new extremes are rare enough for a branch.
      constexpr std::int64_t kSettled = 64;
      if (done >= kSettled && hn::AllFalse(D(), Op::is_replaced(carry[0], x))) {
        write(carry[0], carry, done, Whole());
        return true;
      }
    }
    const State within = Method::within(carry, x, positions(done));
    const State after = Method::extend(carry, within);
    if constexpr (Method::kMayFail) {
      if (HWY_UNLIKELY(!hn::AllTrue(D(), method.is_sound(x, after)))) return false;
    }
    write(Op::result(after), after, done, Whole());
    // The same bits as the last lane of `after`, without waiting for it.
    carry = Method::extend(carry, lanes_of(within, hn::Set(DI(), kStep - 1)));
    return true;
  }

  HWY_INLINE bool general_step(const Method& method, State& carry, std::int64_t done) const {
    const D d;
    const std::int64_t count = std::min(kStep, tile_.length - done);
    const std::int64_t offset = tile_.backward ? tile_.length - done - count : done;
    const Positions lanes = hn::Iota(DI(), 0);
    const Positions last = hn::Set(DI(), count - 1);
    const auto in_order = [&](V v) HWY_ATTR {
      if (!tile_.backward) return v;
      const Positions mirrored = hn::And(hn::Sub(last, lanes), hn::Set(DI(), kStep - 1));
      return hn::TableLookupLanes(v, hn::IndicesFromVec(d, mirrored));
    };
    const V x = in_order(load_as(d, x_ + offset, count));
    const State within = Method::within(carry, x, positions(done));
    State shown = Method::extend(carry, within);
    if constexpr (Method::kMayFail) {
      const auto is_unsound = hn::AndNot(method.is_sound(x, shown), hn::FirstN(d, count));
      if (HWY_UNLIKELY(!hn::AllFalse(d, is_unsound))) return false;
    }
    if constexpr (kIsIndexed<C>) {
      shown[1] = in_order(shown[1]);
    } else if (tile_.exclusive) {
      shown = Op::each_plane([&](int i) HWY_ATTR {
        return hn::IfThenElse(hn::FirstN(d, 1), carry[i], hn::Slide1Up(d, shown[i]));
      });
    }
    write(in_order(Op::result(shown)), shown, offset, count);
    carry = Method::extend(carry, lanes_of(within, last));
    return true;
  }

  const Tile& tile_;
  const T* x_;
  T* out_;
  std::int64_t* indices_;
  typename C::State start_;
};

// Each lane runs the defining loop of its own line.
template <class C, class T>
void across(const Tile& given, States states) {
  using Op = Vector<C>;
  using D = typename Op::D;
  const Tile tile = given;
  // Few long rows at a time, for the prefetcher's sake, but short ones must pay for their states.
  const std::int64_t strip = std::clamp<std::int64_t>(1024 / tile.lines, 4, 32);
  for (std::int64_t begin = 0; begin < tile.length; begin += strip) {
    const std::int64_t end = std::min(tile.length, begin + strip);
    const auto take = [&]<int kGroup, class Count>(std::int64_t line, Group<kGroup>,
                                                   Count count) HWY_ATTR {
      std::array<typename Op::State, kGroup> carries;
#pragma GCC unroll 4
      for (int k = 0; k < kGroup; ++k) carries[k] = Op::load(states, line + k * kStep);
      for (std::int64_t i = begin; i < end; ++i) {
        const auto at = [&](FoldRole role) { return i * tile.pitch[role] + line; };
        const T* x = static_cast<const T*>(tile.data[kFoldX]) + at(kFoldX);
        const Positions position = hn::Set(DI(), tile.position + i);
#pragma GCC unroll 4
        for (int k = 0; k < kGroup; ++k) {
          auto shown = carries[k];
          carries[k] = Op::combine(shown, Op::lift(load_as(D(), x + k * kStep, count), position));
          if (kIsIndexed<C> || !tile.exclusive) shown = carries[k];
          if constexpr (kIsIndexed<C>) {
            if (tile.data[kFoldOut] == nullptr) continue;
            auto* indices = static_cast<std::int64_t*>(tile.data[kFoldIndices]) + at(kFoldIndices);
            store_as(DI(), hn::BitCast(DI(), shown[1]), indices + k * kStep, count);
          }
          T* out = static_cast<T*>(tile.data[kFoldOut]) + at(kFoldOut);
          store_as(D(), Op::result(shown), out + k * kStep, count);
        }
      }
#pragma GCC unroll 4
      for (int k = 0; k < kGroup; ++k) Op::store(states, line + k * kStep, carries[k]);
    };
    for_each_group<D, kIsLogarithmic<C> ? 0 : 4 / Op::kPlanes>(tile.lines, take);
  }
}

template <class C, class T>
FoldKernels kernels(DType type, double nanoseconds) {
  return {type,
          exact_type(type),
          &StatesOf<C>::kFunctions,
          LineScan<C, T>::along,
          across<C, T>,
          FoldKernels::Freedom::kCut,
          nanoseconds};
}

template <class T>
FoldKernels kernels_for(Fold fold, DType type) {
  using Lane = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
  if (fold == Fold::kMax) return kernels<IndexedExtremum<Lane, true>, T>(type, 0.15);
  if (fold == Fold::kMin) return kernels<IndexedExtremum<Lane, false>, T>(type, 0.15);
  if (fold == Fold::kProduct) return kernels<Prod<Lane>, T>(type, 0.12);
  if constexpr (std::is_floating_point_v<T>) {
    if (fold == Fold::kLogSumExp) return kernels<LogSumExp<double>, T>(type, 0.8);
  }
  return kernels<Sum<Lane>, T>(type, 0.1);
}

}  // namespace

FoldKernels select_scan_kernels(Fold fold, DType type) {
  if (type == DType::kI64) return kernels_for<std::int64_t>(fold, type);
  if (type == DType::kF64) return kernels_for<double>(fold, type);
  return visit_f32_or_half(type, [&]<class T> { return kernels_for<T>(fold, type); });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

std::optional<ScanKernels> vector_kernels(const Scan& scan, Isa isa) {
  const DType x = scan.dtype(kFoldX);
  const DType out = scan.dtype(kFoldOut);
  if (is_complex(out)) return std::nullopt;
  DType type = exact_type(out);
  if (is_f32_or_half(x) && is_f32_or_half(out)) {
    type = x == out && scan.fold != Fold::kLogSumExp ? x : DType::kF32;
  }
  const FoldKernels kernels = OPSEL_FOR_ISA(isa, select_scan_kernels)(scan.fold, type);
  // An extremum's kernels write nothing to a tile that has no output.
  return ScanKernels{kernels, is_extremum(scan.fold)
                                  ? kernels
                                  : *vector_reduce_kernels(isa, scan.fold, type, type)};
}

}  // namespace opsel::dnn::cpu
#endif
