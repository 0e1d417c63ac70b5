// What the kernels of a Sweep share: their view of it, and its loops.
#if defined(OPSEL_DNN_CPU_POOLING_WORKER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_WORKER_INL_H_
#undef OPSEL_DNN_CPU_POOLING_WORKER_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_WORKER_INL_H_
#endif

#include <algorithm>
#include <array>

#include "dnn/cpu/pooling/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

using pooling::kGroup;
using pooling::Offsets;
using pooling::Sweep;

template <class T>
using Group = std::array<T, kGroup>;

// What a kernel reads and writes: elements and results, or carriers in place of either.
enum class Stage : std::uint8_t { kOnly, kFirst, kSecond };

// It copies the sweep, so that no store can seem to change it.
template <class R, class Part, Stage kStage = Stage::kOnly>
struct Worker {
  using D = typename R::D;
  using Lane = typename R::Lane;
  using State = typename R::State;
  using Mark = typename R::Mark;
  using Source = std::conditional_t<kStage == Stage::kSecond, Lane, typename R::Element>;

  HWY_INLINE Worker(const Sweep& given, Part lanes) : sweep(given), reducer(given), part(lanes) {}

  HWY_INLINE const Source* source(std::int64_t offset) const {
    return static_cast<const Source*>(kStage == Stage::kSecond ? sweep.carriers : sweep.from) +
           offset;
  }
  // Buffers of carriers have room for whole vectors to be read.
  HWY_INLINE State read(const Source* from, Mark mark) const {
    if constexpr (kStage == Stage::kSecond) {
      return R::load_carrier(from, sweep.carrier_gap);
    } else {
      return reducer.encode(part.load(typename R::RawTag(), from), mark);
    }
  }
  HWY_INLINE State add(State state, const Source* from, Mark mark) const {
    if constexpr (kStage == Stage::kSecond) {
      return R::combine(state, read(from, mark));
    } else {
      return reducer.add(state, part.load(typename R::RawTag(), from), mark);
    }
  }
  // Carriers have the positions of their whole columns, so those of neighbours interleave.
  HWY_INLINE State empty(Mark mark) const {
    return kStage == Stage::kSecond ? R::identity() : reducer.empty(mark);
  }
  static HWY_INLINE State then(State earlier, State later) {
    return kStage == Stage::kSecond ? R::combine(earlier, later) : R::then(earlier, later);
  }
  HWY_INLINE void note(State state) {
    if constexpr (kStage != Stage::kSecond) reducer.note(state);
  }

  // The state's positions count from `at.position`.
  HWY_INLINE void store(State state, const Offsets& at) const {
    if constexpr (kStage == Stage::kFirst) {
      using DI = hn::RebindToSigned<D>;
      const auto within = sweep.lanes.step.position == 0 ? hn::Zero(DI()) : hn::Iota(DI(), 0);

      R::store_carrier(R::moved(state, R::moved(R::shift(at.position), R::shift(within))),
                       static_cast<Lane*>(sweep.carriers) + at.to, sweep.carrier_gap, part);
    } else {
      reducer.store(state, at.to, sweep.index_origin + (kStage == Stage::kOnly ? at.position : 0),
                    part);
    }
  }

  // From one lane to the next, with what is constant spelled out for the compiler.
  HWY_INLINE Offsets lane_step() const {
    return {.from = 1, .to = 1, .position = sweep.lanes.step.position};
  }
  // What a kernel whose windows share their taps replaces.
  static constexpr bool kSharesTaps = false;
  HWY_INLINE void begin_group(std::int64_t /*first*/) {}

  const Sweep sweep;
  R reducer;
  const Part part;
};

// Calls kernel.pool(at, apart) for each group, whose windows are at `at + apart[i]`.
template <class Kernel>
HWY_INLINE void for_each_group(Kernel kernel) {
  constexpr std::int64_t kStep = kLanes<typename Kernel::D>;
  const Sweep& sweep = kernel.sweep;
  const std::int64_t last = std::max<std::int64_t>(sweep.lanes.count - sweep.chunk, 0);
  const auto apart_with = [&](std::int64_t count) OPSEL_INLINED {
    Group<Offsets> apart = {};
#pragma GCC unroll 3
    for (int i = 1; i < kGroup; ++i) {
      apart[i] = !Kernel::kSharesTaps && sweep.chunk > kStep
                     ? kernel.lane_step() * std::min(i * kStep, sweep.lanes.count - kStep)
                     : sweep.grouped.step * std::min<std::int64_t>(i, count - 1);
    }
    return apart;
  };
  // The last group moves back to be a whole one, unless that would change how taps are shared.
  const std::int64_t last_group =
      Kernel::kSharesTaps ? INT64_MAX : std::max<std::int64_t>(sweep.grouped.count - kGroup, 0);
  Group<Offsets> apart = apart_with(sweep.grouped.count);
  for (std::int64_t outer = 0; outer < sweep.outer.count; ++outer) {
    const Offsets start = sweep.start + sweep.outer.step * outer;
    for (std::int64_t first = 0; first < sweep.grouped.count; first += kGroup) {
      if (Kernel::kSharesTaps) apart = apart_with(sweep.grouped.count - first);
      kernel.begin_group(first);
      Offsets line = start + sweep.grouped.step * std::min(first, last_group);
      std::int64_t lines = sweep.lines.count;
      do {
        for (std::int64_t lane = 0;; lane = std::min(lane + sweep.chunk, last)) {
          kernel.pool(line + kernel.lane_step() * lane, apart);
          if (lane == last) break;
        }
        line = line + sweep.lines.step;
      } while (--lines > 0);
    }
  }
  kernel.reducer.finish();
}

template <template <class, class, auto> class Kernel, class R, auto kVariant>
HWY_NOINLINE void run(const Sweep& sweep) {
  if (sweep.lanes.count >= kLanes<typename R::D>) {
    for_each_group(Kernel<R, AllLanes, kVariant>(sweep, {}));
  } else {
    for_each_group(Kernel<R, FewLanes, kVariant>(sweep, few_lanes(sweep.lanes.count, sweep)));
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
