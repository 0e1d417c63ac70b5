// The scan across lines, over the carries of carries-inl.h.
#include <algorithm>
#include <array>
#include <complex>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/loop.h"
#include "dnn/cpu/scan/scan_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/scan/across_kernels.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/scan/carries-inl.h"
#include "dnn/cpu/scan/cursor-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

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
        Carry::kMayFail ? kStrip : std::clamp<std::int64_t>(1024 / tile.lines, 4, 32);
    for (std::int64_t begin = 0; begin < tile.length; begin += strip) {
      const std::int64_t end = std::min(tile.length, begin + strip);
      const auto scan = [&](std::int64_t line, auto group, auto count,
                            std::int64_t last) OPSEL_INLINE_LAMBDA {
        scan_strip<decltype(group)::value>(tile, states.from(line), line, begin, end, count, last);
      };
      // Logarithms are too dear to take twice, and add to their states.
      if constexpr (kHasMaskRegisters || Carry::kTakesLogarithms || kGroup == 0) {
        for_each_group<D, kGroup>(
            tile.lines, [&](std::int64_t line, auto group, auto count)
                            OPSEL_INLINE_LAMBDA { scan(line, group, count, (group - 1) * kStep); });
      } else {
        for_each_overlapping_group<kGroup>(tile.lines, scan);
      }
    }
  }

 private:
  using Op = typename Carry::Op;
  using D = typename Op::D;
  using DI = hn::RebindToSigned<D>;
  using Lines = ManyLines<typename Carry::Combiner::Value>;
  static constexpr std::int64_t kStep = kLanes<D>;
  // Of a carry that rounds. Halves in narrow vectors are bound by arithmetic, not by their streams.
  static constexpr std::int64_t kStrip =
      hwy::IsSpecialFloat<T>() && !kHasMaskRegisters ? 2 * kFoldStrip : kFoldStrip;

  // The vectors of a ragged group overlap, which is cheaper than a part of one. They stay within
  // the group, so that they cross no cut between threads.
  template <int kGroup, class Scan>
  static HWY_INLINE void for_each_overlapping_group(std::int64_t lines, Scan scan) {
    // The short strips of a carry that cannot fail would feel the cost of offsets that vary.
    constexpr int kRagged = Carry::kMayFail ? kGroup : 2;
    std::int64_t line = 0;
    for (; kRagged < kGroup && line + kGroup * kStep <= lines; line += kGroup * kStep) {
      scan(line, Group<kGroup>(), Whole(), (kGroup - 1) * kStep);
    }
    for (; line < lines; line += kRagged * kStep) {
      const std::int64_t width = std::min(lines - line, kRagged * kStep);
      if (kRagged > 2 && width > 2 * kStep) {
        scan(line, Group<kRagged>(), Whole(), width - kStep);
      } else if (width >= kStep) {
        scan(line, Group<2>(), Whole(), width - kStep);
      } else {
        scan(line, Group<1>(), width, 0);
      }
    }
  }

  // No vector starts more than `last` lines into the group.
  template <int kGroup, class Count>
  static HWY_INLINE void scan_strip(const Tile& tile, States states, std::int64_t line,
                                    std::int64_t begin, std::int64_t end, Count count,
                                    std::int64_t last) {
    const auto at = [last](int k) {
      return 2 * k < kGroup ? k * kStep : std::min(k * kStep, last);
    };
    if constexpr (Carry::kTakesLogarithms) {
      const Cursor<Carry, T> first(tile, 0, line);
      for (int k = 0; k < kGroup && tile.position + begin == 0; ++k) {
        Carry::seed(Lines{states.from(k * kStep)}, first.load(k * kStep, count));
      }
    }
    std::array<Carry, kGroup> carries;
    unrolled<kGroup>([&](int k)
                         OPSEL_INLINE_LAMBDA { carries[k].enter(Lines{states.from(at(k))}); });
    const bool is_exclusive = !kIsIndexed<Carry> && tile.exclusive;
    // Logarithms get a loop of their own, or too few of the long chains would overlap.
    constexpr bool kDefers = Carry::kTakesLogarithms;
    std::array<std::array<typename Op::State, kGroup>, kDefers ? kFoldStrip : 1> shown;
    const auto write = [&](std::int64_t row, const auto& running) OPSEL_INLINE_LAMBDA {
      const Cursor<Carry, T> cursor(tile, row, line);
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        cursor.store(carries[k].result(running[k]), running[k], at(k), count);
      });
    };
    const std::int64_t x_ahead = prefetch_distance<T>(tile, kFoldX, line, begin, end - begin);
    const std::int64_t out_ahead = prefetch_distance<T>(tile, kFoldOut, line, begin, end - begin);
    std::int64_t row = begin;
    for (; row < end; ++row) {
      const Cursor<Carry, T> cursor(tile, row, line);
      cursor.template prefetch<kGroup * kStep>(x_ahead, out_ahead);
      const auto position = hn::Set(DI(), static_cast<hn::TFromD<DI>>(tile.position + row));
      std::array<typename Op::V, kGroup> x;
      std::array<typename Op::State, kGroup> after;
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        x[k] = cursor.load(at(k), count);
        after[k] = Op::combine(carries[k].running, carries[k].lift(x[k], position));
      });
      // In the order of the defining loop, an element that is not finite does no harm.
      const bool is_judged = !kCannotOverflow<Carry, T> || row == begin;
      if (is_judged && HWY_UNLIKELY(!are_sound(carries.data(), 1, x, after, count))) break;
      auto& running = shown[kDefers ? row - begin : 0];
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        running[k] = after[k];
        if (HWY_UNLIKELY(is_exclusive)) running[k] = carries[k].running;
        carries[k].running = after[k];
      });
      if constexpr (!kDefers) write(row, running);
    }
    for (std::int64_t i = begin; kDefers && i < row; ++i) write(i, shown[i - begin]);
    if (row > begin) {
      unrolled<kGroup>([&](int k)
                           OPSEL_INLINE_LAMBDA { carries[k].leave(Lines{states.from(at(k))}); });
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
void complex_sum(const Tile& given, States states) {
  Tile tile = given;
  tile.lines *= 2;
  for (std::int64_t& pitch : tile.pitch) pitch *= 2;
  Across<Direct<Sum<double>>, L>::template run<4>(tile, states.from(states.first));
}

// The defining loop, a row at a time.
template <class L>
void complex_product(const Tile& given, States states) {
  using D = hn::ScalableTag<double>;
  using Careful = Loop<Prod<std::complex<double>>, std::complex<L>, true>;
  const Tile tile = given;
  auto* products = reinterpret_cast<double*>(states.plane<std::complex<double>>());
  for (std::int64_t row = 0; row < tile.length; ++row) {
    L* x = static_cast<L*>(tile.data[kFoldX]) + 2 * row * tile.pitch[kFoldX];
    L* out = static_cast<L*>(tile.data[kFoldOut]) + 2 * row * tile.pitch[kFoldOut];
    for_each_group<D, 1>(
        2 * tile.lines, [&](std::int64_t i, auto /*group*/, auto count) OPSEL_INLINE_LAMBDA {
          const auto before = load_as(D(), products + i, count);
          const auto after = hn::MulComplex(before, load_as(D(), x + i, count));
          if (HWY_UNLIKELY(!hn::AllTrue(D(), hn::IsFinite(after)))) {
            // C++ has its own rules for infinite factors.
            const std::int64_t lines = std::min(kLanes<D> / 2, tile.lines - i / 2);
            return Careful::across({{x + i, out + i}, {}, lines, 1, 0, tile.exclusive},
                                   states.from(i / 2));
          }
          hn::StoreU(after, D(), products + i);
          store_as(D(), tile.exclusive ? before : after, out + i, count);
        });
  }
}

template <class Carry, class T>
AcrossKernel kernel() {
  // Groups of a carry that may fail must not straddle the cuts between threads.
  constexpr int kGroup = Carry::kMayFail && (kHasMaskRegisters || Carry::kTakesLogarithms)
                             ? 2
                             : 4 / Carry::Op::kPlanes;
  return {Across<Carry, T>::template run<kGroup>, kLanes<typename Carry::D>};
}

template <class T>
AcrossKernel kernel_for(Fold fold, Rows rows) {
  using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;
  if constexpr (sizeof(Wide) == 8) {
    if (fold == Fold::kMax) return kernel<Direct<IndexedExtremum<Wide, true>>, T>();
    if (fold == Fold::kMin) return kernel<Direct<IndexedExtremum<Wide, false>>, T>();
  }
  if (fold == Fold::kProduct) return kernel<Direct<Prod<Wide>>, T>();
  if constexpr (std::is_floating_point_v<T>) {
    if (fold == Fold::kLogSumExp) return kernel<ShiftedLog<T, Direct<LogSumExp<double>>>, T>();
  }
  if constexpr (std::is_same_v<T, float> && !kHasMaskRegisters) {
    // Narrow vectors of f64 cannot keep up with the cache, but their short strips suit long rows.
    if (rows == Rows::kClose) return kernel<SplitSum, T>();
  }
  return kernel<std::conditional_t<hwy::IsSpecialFloat<T>(), SplitSum, Direct<Sum<Wide>>>, T>();
}

}  // namespace

AcrossKernel select_across(Fold fold, DType type, Rows rows) {
  constexpr std::int64_t kPairs = kLanes<hn::ScalableTag<double>> / 2;
  const bool is_sum = fold == Fold::kSum;
  if (type == DType::kC64) return {is_sum ? complex_sum<float> : complex_product<float>, kPairs};
  if (type == DType::kC128) return {is_sum ? complex_sum<double> : complex_product<double>, kPairs};
  return visit_real_kernel_type(type, [&]<class T> { return kernel_for<T>(fold, rows); });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

AcrossKernel across_kernel(Isa isa, Fold fold, DType type, Rows rows) {
  return OPSEL_FOR_ISA(isa, select_across)(fold, type, rows);
}

}  // namespace opsel::dnn::cpu
#endif
