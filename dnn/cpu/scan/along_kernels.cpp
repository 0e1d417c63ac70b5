// The scan along a line, over the carries of carries-inl.h.
#include <algorithm>
#include <complex>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "dnn/cpu/fold/loop.h"
#include "dnn/cpu/scan/scan_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/scan/along_kernels.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/scan/paired_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

template <class Carry, class T, class Steps = SingleSteps<Carry, T>>
class Along {
 public:
  static void run(const Tile& given, States states) {
    const Tile tile = given;
    for (std::int64_t line = 0; line < tile.lines; ++line) {
      if constexpr (Carry::kTakesLogarithms) {
        const Cursor<Carry, T> first(tile, line, tile.backward ? tile.length - 1 : 0);
        if (tile.position == 0) Carry::seed(OneLine<double>{states.from(line)}, first.load(0, 1));
      }
      // A longer group hides more latency, if the registers hold it.
      if constexpr (HWY_REGISTERS >= 32 && !kIsIndexed<Carry>) {
        scan_line<8, 4, 1>(given, tile, states, line, 0, tile.length);
      } else {
        scan_line<Steps::kGroupInFewRegisters, 1>(given, tile, states, line, 0, tile.length);
      }
    }
  }

  static HWY_NOINLINE void along_line(const Tile& tile, States states, std::int64_t line,
                                      std::int64_t begin, std::int64_t end) {
    scan_line<>(tile, Tile(tile), states, line, begin, end);
  }

 private:
  using C = typename Carry::Combiner;
  using Fallback = typename Carry::Fallback;
  static constexpr std::int64_t kStep = Steps::kStep;
  // Halves can bear the roundings of a longer block, which narrow vectors need to pay for a carry.
  static constexpr std::int64_t kBlock =
      hwy::IsSpecialFloat<T>() && Carry::kBlock < kFoldBlock ? 2 * Carry::kBlock : Carry::kBlock;

  // Extrema, lines that run backward and groups that start ahead gain nothing from it.
  template <int kGroup>
  static HWY_INLINE void prefetch(const Tile& tile, const Cursor<Carry, T>& cursor,
                                  std::int64_t done) {
    constexpr std::int64_t kAhead = kPrefetchBytes / sizeof(T);
    if (kIsIndexed<Carry> || !tile.is_distant || tile.backward) return;
    cursor.template prefetch<kGroup * kStep>(done + kAhead, done + kAhead);
  }

  template <int kGroup, class Count>
  static HWY_INLINE bool take(const Tile& tile, const Cursor<Carry, T>& cursor, Carry& carry,
                              std::int64_t done, Count count) {
    prefetch<kGroup>(tile, cursor, done);
    if constexpr (kIsIndexed<Carry> && kGroup > 1) {
      if (Steps::template skip<kGroup>(tile, cursor, carry, done)) return true;
    }
    return Steps::template finish<kGroup>(
        tile, cursor, carry, done, count,
        Steps::template start<kGroup>(tile, cursor, carry, done, count));
  }

  template <int kGroup>
  static HWY_INLINE void take_groups(const Tile& tile, const Cursor<Carry, T>& cursor, Carry& carry,
                                     std::int64_t& done, std::int64_t stop) {
    constexpr std::int64_t kStride = kGroup * kStep;
    if constexpr (kStartsAhead<Carry> && kGroup > 1) {
      constexpr std::int64_t kAhead = 16;
      std::array<typename Steps::template Started<kGroup>, kAhead> started;
      while (done + kStride <= stop) {
        const std::int64_t groups = std::min(kAhead, (stop - done) / kStride);
        for (std::int64_t i = 0; i < groups; ++i) {
          started[i] =
              Steps::template start<kGroup>(tile, cursor, carry, done + i * kStride, Whole());
        }
        for (std::int64_t i = 0; i < groups; ++i, done += kStride) {
          if (HWY_UNLIKELY(
                  !Steps::template finish<kGroup>(tile, cursor, carry, done, Whole(), started[i])))
            return;
        }
      }
    } else {
      while (done + kStride <= stop && take<kGroup>(tile, cursor, carry, done, Whole()))
        done += kStride;
    }
  }

  // Blocks and careful runs end at positions that do not depend on how the line is cut into tiles.
  // `tile` is a copy of `given` that can live in registers.
  template <int... kGroups>
  static HWY_INLINE void scan_line(const Tile& given, const Tile& tile, States states,
                                   std::int64_t line, std::int64_t done, std::int64_t end) {
    const OneLine<typename C::Value> state{states.from(line)};
    const Cursor<Carry, T> cursor(tile, line, 0);
    while (done < end) {
      const std::int64_t start = done;
      const std::int64_t stop = std::min(end, (done & -kBlock) + kBlock);
      Carry carry;
      carry.enter(state);
      (take_groups<kGroups>(tile, cursor, carry, done, stop), ...);
      for (std::int64_t count = 0; done < stop; done += count) {
        count = std::min(kStep, stop - done);
        if (HWY_UNLIKELY(!take<1>(tile, cursor, carry, done, count))) break;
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
};

// The defining loop, on both parts at once.
template <class L>
void complex_sum(const Tile& given, States states) {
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

// Each complex product waits long for the one before it. Two lines take turns at short stretches,
// so that the processor overlaps them.
template <class L>
[[gnu::flatten]] void complex_product(const Tile& given, States states) {
  using Kernels = Loop<Prod<std::complex<double>>, std::complex<L>, true>;
  constexpr std::int64_t kTurn = 8;
  const Tile tile = given;
  std::int64_t line = 0;
  for (; line + 2 <= tile.lines; line += 2) {
    for (std::int64_t begin = 0; begin < tile.length; begin += kTurn) {
      const std::int64_t end = std::min(begin + kTurn, tile.length);
      Kernels::along_line(tile, states, line, begin, end);
      Kernels::along_line(tile, states, line + 1, begin, end);
    }
  }
  if (line < tile.lines) Kernels::along_line(tile, states, line, 0, tile.length);
}

template <class T>
TileKernel kernel_for(Fold fold) {
  using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;
  if constexpr (sizeof(Wide) == 8) {
    if (fold == Fold::kMax) return Along<Direct<IndexedExtremum<Wide, true>>, T>::run;
    if (fold == Fold::kMin) return Along<Direct<IndexedExtremum<Wide, false>>, T>::run;
  }
  const bool is_sum = fold == Fold::kSum;
  if constexpr (std::is_integral_v<T>) {
    return is_sum ? Along<Direct<Sum<T>>, T>::run : Along<Direct<Prod<T>>, T>::run;
  } else if constexpr (std::is_same_v<T, BF16>) {
    return is_sum ? Along<SplitSum, T, PairedSteps<SplitSum>>::run
                  : Along<ScaledProd, T, PairedSteps<ScaledProd>>::run;
  } else if constexpr (std::is_same_v<T, F16>) {
    return is_sum ? Along<SplitSum, T>::run : Along<ScaledProd, T>::run;
  } else {
    if (fold == Fold::kLogSumExp) return Along<ShiftedLog<T>, T>::run;
    using SumCarry = std::conditional_t<std::is_same_v<T, float>, SplitSum, FiniteSum>;
    return is_sum ? Along<SumCarry, T>::run : Along<WindowedProd, T>::run;
  }
}

}  // namespace

TileKernel select_along(Fold fold, DType type) {
  const bool is_sum = fold == Fold::kSum;
  if (type == DType::kC64) return is_sum ? complex_sum<float> : complex_product<float>;
  if (type == DType::kC128) return is_sum ? complex_sum<double> : complex_product<double>;
  return visit_real_kernel_type(type, [&]<class T> { return kernel_for<T>(fold); });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

TileKernel along_kernel(Isa isa, Fold fold, DType type) {
  return OPSEL_FOR_ISA(isa, select_along)(fold, type);
}

}  // namespace opsel::dnn::cpu
#endif
