// The scan, written once along a line and once across lines, over the carries of carries-inl.h.
#include "dnn/cpu/scan/scan_kernels.h"

#include <algorithm>
#include <complex>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "dnn/cpu/fold/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/scan/scan_kernels.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/scan/carries-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

template <class Carry>
constexpr bool kIsIndexed = requires(typename Carry::Combiner::State state) { state.index; };

// Where a tile's elements lie from one of them on.
template <class Carry, class T>
class Cursor {
 public:
  using D = typename Carry::D;

  HWY_INLINE Cursor(const Tile& tile, std::int64_t row, std::int64_t column)
      : x_(at<T>(tile, kFoldX, row, column)),
        out_(at<T>(tile, kFoldOut, row, column)),
        indices_(kIsIndexed<Carry> ? at<std::int64_t>(tile, kFoldIndices, row, column) : nullptr) {}

  template <class Count>
  HWY_INLINE hn::Vec<D> load(std::int64_t offset, Count count) const {
    return load_as(D(), x_ + offset, count);
  }

  template <class Count>
  HWY_INLINE void store(hn::Vec<D> results, const typename Carry::State& state, std::int64_t offset,
                        Count count) const {
    if constexpr (kIsIndexed<Carry>) {
      if (out_ == nullptr) return;
      const hn::RebindToSigned<D> di;
      store_as(di, hn::BitCast(di, state[1]), indices_ + offset, count);
    }
    store_as(D(), results, out_ + offset, count);
  }

  // The same elements some rows further on. Rows are too far apart for the hardware to see it.
  template <int kElements>
  HWY_INLINE void prefetch(const Tile& tile, std::int64_t rows) const {
    prefetch_run<kElements>(x_, rows * tile.pitch[kFoldX]);
    prefetch_run<kElements>(out_, rows * tile.pitch[kFoldOut]);
  }

  // The rest of the tile, for lines that lie across.
  Tile rest(const Tile& tile, std::int64_t lines, std::int64_t length) const {
    return {{x_, out_}, tile.pitch, lines, length, 0, tile.exclusive};
  }

 private:
  template <class Element>
  static HWY_INLINE Element* at(const Tile& tile, FoldRole role, std::int64_t row,
                                std::int64_t column) {
    auto* data = static_cast<Element*>(tile.data[role]);
    return kIsIndexed<Carry> && data == nullptr ? data : data + (row * tile.pitch[role] + column);
  }

  T* x_;
  T* out_;
  std::int64_t* indices_;
};

template <class Carry, class Vectors, class States, class Count>
HWY_INLINE bool are_sound(const Carry* carries, int carry_step, const Vectors& x,
                          const States& after, Count count) {
  if constexpr (Carry::kMayFail) {
    const typename Carry::D d;
    auto evidence = carries->guard.evidence(x[0], after[0][0]);
    unrolled<std::tuple_size_v<Vectors> - 1>([&](int k) OPSEL_INLINE_LAMBDA {
      const auto& guard = carries[(k + 1) * carry_step].guard;
      evidence = guard.merge(evidence, guard.evidence(x[k + 1], after[k + 1][0]));
    });
    const auto is_sound = carries->guard.is_sound(evidence);
    if constexpr (std::is_same_v<Count, Whole>) {
      return hn::AllTrue(d, is_sound);
    } else {
      return hn::AllFalse(d, hn::AndNot(is_sound, hn::FirstN(d, count)));
    }
  }
  return true;
}

template <class Carry, class T>
class Along {
 public:
  static void run(const Tile& given, States states) {
    const Tile tile = given;
    for (std::int64_t line = 0; line < tile.lines; ++line) {
      if constexpr (std::is_same_v<C, LogSumExp<double>>) {
        // Nothing has been summed, so any finite shift will do, and this one is exact.
        const double first = hn::GetLane(
            Cursor<Carry, T>(tile, line, tile.backward ? tile.length - 1 : 0).load(0, 1));
        if (tile.position == 0 && std::isfinite(first)) states.plane<double>()[line] = first;
      }
      scan_line<4>(given, tile, states, line, 0, tile.length);
    }
  }

  static HWY_NOINLINE void along_line(const Tile& tile, States states, std::int64_t line,
                                      std::int64_t begin, std::int64_t end) {
    scan_line<0>(tile, Tile(tile), states, line, begin, end);
  }

 private:
  using C = typename Carry::Combiner;
  using Op = typename Carry::Op;
  using D = typename Op::D;
  using DI = hn::RebindToSigned<D>;
  using Index = hn::TFromD<DI>;
  using V = typename Op::V;
  using State = typename Op::State;
  using Fallback = typename Carry::Fallback;
  static constexpr std::int64_t kStep = kLanes<D>;

  // Blocks and careful runs end at positions that do not depend on how the line is cut into tiles.
  // `tile` is a copy of `given` that can live in registers.
  template <int kGroup>
  static HWY_INLINE void scan_line(const Tile& given, const Tile& tile, States states,
                                   std::int64_t line, std::int64_t done, std::int64_t end) {
    const OneLine<typename C::Value> state{states.from(line)};
    const Cursor<Carry, T> cursor(tile, line, 0);
    while (done < end) {
      const std::int64_t start = done;
      const std::int64_t stop = std::min(end, (done & -Carry::kBlock) + Carry::kBlock);
      Carry carry;
      carry.enter(state);
      if constexpr (kGroup > 0) {
        while (done + kGroup * kStep <= stop && step<kGroup>(tile, cursor, carry, done, Whole())) {
          done += kGroup * kStep;
        }
        while (done + kStep <= stop && step<1>(tile, cursor, carry, done, Whole())) done += kStep;
      }
      for (std::int64_t count = 0; done < stop; done += count) {
        count = std::min(kStep, stop - done);
        if (HWY_UNLIKELY(!step<1>(tile, cursor, carry, done, count))) break;
      }
      if (done > start) carry.leave(state);
      if constexpr (Carry::kMayFail) {
        if (HWY_LIKELY(done == stop)) continue;
        using Careful =
            std::conditional_t<std::is_void_v<Fallback>, Loop<C, T, true>, Along<Fallback, T>>;
        const std::int64_t until = std::min(stop, round_up(done + 1, Carry::kCarefulRun));
        Careful::along_line(given, states, line, std::exchange(done, until), until);
      }
    }
  }

  static HWY_INLINE V pick(V lanes, hn::Vec<DI> indices) {
    return hn::TableLookupLanes(lanes, hn::IndicesFromVec(D(), indices));
  }

  // Scans kGroup vectors, or else writes nothing and returns false.
  template <int kGroup, class Count>
  static HWY_INLINE bool step(const Tile& tile, const Cursor<Carry, T>& cursor, Carry& carry,
                              std::int64_t done, Count count) {
    std::int64_t used = kStep;
    if constexpr (!std::is_same_v<Count, Whole>) used = count;
    const auto lanes = hn::Iota(DI(), 0);
    const auto last = hn::Set(DI(), static_cast<Index>(used - 1));
    const auto mirror = [&](V v) OPSEL_INLINE_LAMBDA {
      return pick(v, hn::And(hn::Sub(last, lanes), hn::Set(DI(), kStep - 1)));
    };
    const auto backward_offset = [&](int k) { return tile.length - done - (k + 1) * used; };

    std::array<V, kGroup> x;
    if (HWY_UNLIKELY(tile.backward)) {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        x[k] = mirror(cursor.load(backward_offset(k), count));
      });
    } else {
      unrolled<kGroup>([&](int k)
                           OPSEL_INLINE_LAMBDA { x[k] = cursor.load(done + k * kStep, count); });
    }

    std::array<State, kGroup> shown;
    if (changes_nothing(carry, x)) {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA { shown[k] = carry.running; });
    } else {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        const auto position = static_cast<Index>(tile.position + done + k * kStep);
        shown[k] = carry.lift(x[k], hn::Add(lanes, hn::Set(DI(), position)));
      });
      make_running<Op>(shown);
      std::array<State, kGroup + 1> before;
      before[0] = carry.running;
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        // The same bits as the last lane of the sum below, without waiting for it.
        before[k + 1] = Op::combine(before[k], Op::each_plane([&](int i) OPSEL_INLINE_LAMBDA {
                                      return pick(shown[k][i], last);
                                    }));
        shown[k] = Op::combine(before[k], shown[k]);
      });
      if (HWY_UNLIKELY(!are_sound(&carry, 0, x, shown, count))) return false;
      carry.running = before[kGroup];
      if (HWY_UNLIKELY(!kIsIndexed<Carry> && tile.exclusive)) {
        unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
          shown[k][0] =
              hn::IfThenElse(hn::FirstN(D(), 1), before[k][0], hn::Slide1Up(D(), shown[k][0]));
        });
      }
    }

    unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA { x[k] = carry.result(shown[k]); });
    if (HWY_UNLIKELY(tile.backward)) {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        shown[k].back() = mirror(shown[k].back());
        cursor.store(mirror(x[k]), shown[k], backward_offset(k), count);
      });
    } else {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        cursor.store(x[k], shown[k], done + k * kStep, count);
      });
    }
    return true;
  }

  // New extremes soon become rare.
  template <std::size_t kGroup>
  static HWY_INLINE bool changes_nothing(const Carry& carry, const std::array<V, kGroup>& x) {
    if constexpr (kIsIndexed<Carry> && kGroup > 1) {
      auto replaces = hn::MaskFalse(D());
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        replaces = hn::Or(replaces, Op::is_replaced(carry.running[0], x[k]));
      });
      return hn::AllFalse(D(), replaces);
    }
    return false;
  }
};

// Each lane runs along its own line. A strip of rows is scanned a few vectors at a time.
template <class Carry, class T>
class Across {
 public:
  template <int kGroup>
  static void run(const Tile& given, States states) {
    const Tile tile = given;
    // Few long rows suit the prefetcher, but short ones must pay for their states, and a carry that
    // rounds must do so at fixed positions.
    const std::int64_t strip =
        Carry::kMayFail ? 16 : std::clamp<std::int64_t>(1024 / tile.lines, 4, 32);
    for (std::int64_t begin = 0; begin < tile.length; begin += strip) {
      const std::int64_t end = std::min(tile.length, begin + strip);
      for_each_group<D, kGroup>(
          tile.lines, [&](std::int64_t line, auto group, auto count) OPSEL_INLINE_LAMBDA {
            scan_strip<decltype(group)::value>(tile, states.from(line), line, begin, end, count);
          });
    }
  }

 private:
  using Op = typename Carry::Op;
  using D = typename Op::D;
  using DI = hn::RebindToSigned<D>;
  using Lines = ManyLines<typename Carry::Combiner::Value>;
  static constexpr std::int64_t kStep = kLanes<D>;

  template <int kGroup, class Count>
  static HWY_INLINE void scan_strip(const Tile& tile, States states, std::int64_t line,
                                    std::int64_t begin, std::int64_t end, Count count) {
    std::array<Carry, kGroup> carries;
    unrolled<kGroup>([&](int k)
                         OPSEL_INLINE_LAMBDA { carries[k].enter(Lines{states.from(k * kStep)}); });
    std::int64_t row = begin;
    for (; row < end; ++row) {
      const Cursor<Carry, T> cursor(tile, row, line);
      cursor.template prefetch<kGroup * kStep>(tile, end - begin);
      const auto position = hn::Set(DI(), static_cast<hn::TFromD<DI>>(tile.position + row));
      std::array<typename Op::V, kGroup> x;
      std::array<typename Op::State, kGroup> after;
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        x[k] = cursor.load(k * kStep, count);
        after[k] = Op::combine(carries[k].running, carries[k].lift(x[k], position));
      });
      if (HWY_UNLIKELY(!are_sound(carries.data(), 1, x, after, count))) break;
      const bool is_exclusive = !kIsIndexed<Carry> && tile.exclusive;
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        auto shown = after[k];
        if (HWY_UNLIKELY(is_exclusive)) shown = carries[k].running;
        cursor.store(carries[k].result(shown), shown, k * kStep, count);
        carries[k].running = after[k];
      });
    }
    if (row > begin) {
      unrolled<kGroup>(
          [&](int k) OPSEL_INLINE_LAMBDA { carries[k].leave(Lines{states.from(k * kStep)}); });
    }
    if constexpr (Carry::kMayFail) {
      if (HWY_LIKELY(row == end)) return;
      const std::int64_t lines = std::min(kGroup * kStep, tile.lines - line);
      Across<typename Carry::Fallback, T>::template run<0>(
          Cursor<Carry, T>(tile, row, line).rest(tile, lines, end - row), states);
    }
  }
};

// A complex sum is two real ones, which lie across.
template <class L>
void complex_across(const Tile& given, States states) {
  Tile tile = given;
  tile.lines *= 2;
  for (std::int64_t& pitch : tile.pitch) pitch *= 2;
  Across<Direct<Sum<double>>, L>::template run<4>(tile, states.from(states.first));
}

// The defining loop, on both parts at once.
template <class L>
void complex_along(const Tile& given, States states) {
  const hn::Full128<double> d;
  const Tile tile = given;
  for (std::int64_t line = 0; line < tile.lines; ++line) {
    const L* x = static_cast<const L*>(tile.data[kFoldX]) + 2 * line * tile.pitch[kFoldX];
    L* out = static_cast<L*>(tile.data[kFoldOut]) + 2 * line * tile.pitch[kFoldOut];
    double* state = states.plane<double>() + states.first + 2 * line;
    auto sum = hn::LoadU(d, state);
    for (std::int64_t i = 0; i < tile.length; ++i) {
      const std::int64_t offset = 2 * (tile.backward ? tile.length - 1 - i : i);
      const auto before = sum;
      sum = hn::Add(sum, load_as(d, x + offset, Whole()));
      store_as(d, tile.exclusive ? before : sum, out + offset, Whole());
    }
    hn::StoreU(sum, d, state);
  }
}

template <class L>
FoldKernels complex_kernels(DType type) {
  return {type,
          DType::kC128,
          StatesOf<Sum<std::complex<double>>>::kFunctions,
          complex_along<L>,
          complex_across<L>,
          FoldKernels::Freedom::kCut,
          0.5};
}

template <class T, class AlongCarry, class AcrossCarry = AlongCarry>
FoldKernels kernels(DType type, double nanoseconds) {
  // Groups of a carry that may fail must not straddle the cuts between threads.
  constexpr int kGroup = AcrossCarry::kMayFail ? 2 : 4 / AcrossCarry::Op::kPlanes;
  return {type,
          exact_type(type),
          StatesOf<typename AlongCarry::Combiner>::kFunctions,
          Along<AlongCarry, T>::run,
          Across<AcrossCarry, T>::template run<kGroup>,
          FoldKernels::Freedom::kCut,
          nanoseconds};
}

template <class T>
FoldKernels kernels_for(Fold fold, DType type) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
  using WideSum = Direct<Sum<Wide>>;
  using WideProd = Direct<Prod<Wide>>;
  if (fold == Fold::kMax) return kernels<T, Direct<IndexedExtremum<Wide, true>>>(type, 0.1);
  if (fold == Fold::kMin) return kernels<T, Direct<IndexedExtremum<Wide, false>>>(type, 0.1);
  if constexpr (std::is_integral_v<T>) {
    return fold == Fold::kSum ? kernels<T, WideSum>(type, 0.1) : kernels<T, WideProd>(type, 0.2);
  } else if constexpr (hwy::IsSpecialFloat<T>()) {
    if (fold == Fold::kSum) return kernels<T, SplitSum>(type, 0.06);
    return kernels<T, ScaledProd, WideProd>(type, 0.06);
  } else {
    if (fold == Fold::kProduct) return kernels<T, WindowedProd, WideProd>(type, 0.12);
    if (fold == Fold::kLogSumExp) {
      return kernels<T, ShiftedLog<T>, ShiftedLog<T, Direct<LogSumExp<double>>>>(type, 0.4);
    }
    using AlongSum = std::conditional_t<std::is_same_v<T, float>, SplitSum, FiniteSum>;
    return kernels<T, AlongSum, WideSum>(type, 0.06);
  }
}

}  // namespace

FoldKernels select_scan_kernels(Fold fold, DType type) {
  if (type == DType::kC64) return complex_kernels<float>(type);
  if (type == DType::kC128) return complex_kernels<double>(type);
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
  if (is_complex(out) && scan.fold != Fold::kSum) return std::nullopt;
  DType type = x == DType::kC64 && out == x ? x : exact_type(out);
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
