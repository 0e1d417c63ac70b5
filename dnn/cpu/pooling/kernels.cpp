#include "dnn/cpu/pooling/kernels.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/pooling/kernels.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/pooling/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

using pooling::kGroup;
using pooling::Offsets;

template <class T>
using Group = std::array<T, kGroup>;

// What every kernel starts from. It copies the sweep, so that no store can seem to change it.
template <class R, class Part>
struct Worker {
  using Element = typename R::Element;
  using D = typename R::D;
  using Lane = hn::TFromD<D>;
  using V = hn::Vec<D>;
  using State = decltype(R::identity());

  HWY_INLINE Worker(const Sweep& given, Part lanes) : sweep(given), reducer(given), part(lanes) {}

  HWY_INLINE auto load_raw(std::int64_t offset) const {
    return part.load(typename R::RawTag(), static_cast<const Element*>(sweep.from) + offset);
  }
  // Buffers of carriers have room for whole vectors to be read.
  HWY_INLINE V load_carriers(std::int64_t offset) const {
    return hn::LoadU(D(), static_cast<const Lane*>(sweep.from) + offset);
  }
  HWY_INLINE void store_carriers(V carriers, const Offsets& at) const {
    part.store(carriers, D(), static_cast<Lane*>(sweep.to) + at.to);
  }
  HWY_INLINE void store_results(State state, const Offsets& at) const {
    reducer.store(
        state,
        {static_cast<Element*>(sweep.to), sweep.indices, at.to, sweep.index_origin, at.position},
        part);
  }
  HWY_INLINE State divided(State state) const {
    if constexpr (R::kAverages) {
      if (sweep.divisor != 1) return hn::Div(state, hn::Set(D(), static_cast<Lane>(sweep.divisor)));
    }
    return state;
  }

  const Sweep sweep;
  const R reducer;
  const Part part;
};

// Calls kernel.pool(at, apart, first) for each group: its windows are at `at + apart[i]`, and the
// first of them is step `first` of the grouped loop.
template <class Kernel>
HWY_INLINE void for_each_group(const Kernel& kernel) {
  const Sweep& sweep = kernel.sweep;
  const std::int64_t last = std::max<std::int64_t>(sweep.lanes.count - sweep.chunk, 0);
  for (std::int64_t first = 0; first < sweep.grouped.count; first += kGroup) {
    Group<Offsets> apart;
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < kGroup; ++i) {
      apart[i] = sweep.grouped.step * (i == 0 ? 0 : std::min(i, sweep.grouped.count - 1 - first));
    }
    Offsets line = sweep.start + sweep.grouped.step * first;
    for (std::int64_t left = sweep.lines.count; left > 0; --left, line = line + sweep.lines.step) {
      std::int64_t lane = 0;
      do {
        kernel.pool(line + sweep.lanes.step * std::min(lane, last), apart, first);
        lane += sweep.chunk;
      } while (lane < sweep.lanes.count);
    }
  }
}

template <class R, class Part, bool kToCarriers>
struct Fold : Worker<R, Part> {
  HWY_INLINE Fold(const Sweep& sweep, Part part) : Worker<R, Part>(sweep, part) {}

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart,
                       std::int64_t /*first*/) const {
    const R& reducer = this->reducer;
    Group<decltype(R::identity())> states = {R::identity(), R::identity(), R::identity(),
                                             R::identity()};
    for (const Tap& tap : this->sweep.taps) {
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        states[i] = reducer.add(states[i], this->load_raw(at.from + tap.offset + apart[i].from),
                                reducer.place(at.position + apart[i].position), tap);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) {
      if constexpr (kToCarriers) {
        this->store_carriers(states[i], at + apart[i]);
      } else {
        this->store_results(this->divided(states[i]), at + apart[i]);
      }
    }
  }
};

// Four windows that are one step apart share all but three taps at each end, so together they take
// kernel + 3 loads. The kernel must be at least 3 long.
template <class R, class Part, bool kToCarriers>
struct Slide : Worker<R, Part> {
  HWY_INLINE Slide(const Sweep& sweep, Part part) : Worker<R, Part>(sweep, part) {}
  using V = hn::Vec<typename R::D>;

  HWY_INLINE V load(const Offsets& at, std::int64_t step) const {
    const Sweep& sweep = this->sweep;
    const std::int64_t offset = at.from + step * sweep.grouped.step.from;
    if constexpr (kToCarriers) {
      return this->reducer.encode(this->load_raw(offset), this->reducer.place(at.position),
                                  {0, step * sweep.grouped.step.position, sweep.weight});
    } else {
      return this->load_carriers(offset);
    }
  }

  HWY_INLINE void store(V carriers, const Offsets& at) const {
    if constexpr (kToCarriers) {
      return this->store_carriers(carriers, at);
    } else if constexpr (R::kAverages) {
      const Sweep& sweep = this->sweep;
      const float divisor = sweep.row_divisors[at.row] * sweep.column_divisors[at.column];
      carriers = hn::Div(carriers, hn::Set(typename R::D(), divisor));
    }
    if constexpr (!kToCarriers) this->store_results(carriers, at);
  }

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart, std::int64_t first) const {
    const Sweep& sweep = this->sweep;
    const std::int64_t begin = sweep.real_begin - first;
    const std::int64_t end = sweep.real_end - first;
    V shared = R::identity();
    for (std::int64_t step = std::max<std::int64_t>(kGroup - 1, begin);
         step < std::min(sweep.kernel, end); ++step) {
      shared = R::combine(shared, load(at, step));
    }
    Group<V> windows;
    windows[kGroup - 1] = shared;
#pragma GCC unroll 4
    for (int i = kGroup - 2; i >= 0; --i) {
      windows[i] = i >= begin && i < end ? R::combine(windows[i + 1], load(at, i)) : windows[i + 1];
    }
    store(windows[0], at);
    V tail = R::identity();
#pragma GCC unroll 4
    for (int i = 1; i < kGroup; ++i) {
      if (first + i >= sweep.grouped.count) break;
      // A window holds a real element, so its last tap is never in the padding before them.
      if (const std::int64_t step = sweep.kernel - 1 + i; step < end) {
        tail = i == 1 ? load(at, step) : R::combine(tail, load(at, step));
      }
      store(R::combine(windows[i], tail), at + apart[i]);
    }
  }
};

// Pools a window at every lane with shifted loads, then keeps those that the stride asks for.
template <class R, class Part, bool kStrided>
struct Along : Worker<R, Part> {
  using D = typename R::D;
  using DU = hn::RebindToUnsigned<D>;
  using V = hn::Vec<D>;
  static constexpr std::int64_t kStep = kLanes<D>;

  HWY_INLINE Along(const Sweep& sweep, Part part)
      : Worker<R, Part>(sweep, part),
        starts(hn::Mul(hn::Iota(DU(), 0), all(sweep.lanes.step.from))),
        reach((std::min(kStep, sweep.lanes.count) - 1) * sweep.lanes.step.from + 1) {}

  static HWY_INLINE hn::Vec<DU> all(std::int64_t value) {
    return hn::Set(DU(), static_cast<hn::TFromD<DU>>(value));
  }

  HWY_INLINE Group<V> at_every_lane(std::int64_t from, const Group<Offsets>& apart) const {
    Group<V> windows;
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) windows[i] = this->load_carriers(from + apart[i].from);
    for (std::int64_t left = this->sweep.kernel; left > 1; --left) {
      from += this->sweep.dilation;
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        windows[i] = R::combine(windows[i], this->load_carriers(from + apart[i].from));
      }
    }
    return windows;
  }

  HWY_INLINE void pool(const Offsets& at, const Group<Offsets>& apart,
                       std::int64_t /*first*/) const {
    Group<V> windows = at_every_lane(at.from, apart);
    if constexpr (kStrided) {
      const auto picks = hn::IndicesFromVec(D(), hn::And(starts, all(kStep - 1)));
#pragma GCC unroll 4
      for (V& window : windows) window = hn::TableLookupLanes(window, picks);
      for (std::int64_t passed = kStep; passed < reach; passed += kStep) {
        const Group<V> later = at_every_lane(at.from + passed, apart);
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
      this->store_results(windows[i], here);
    }
  }

  hn::Vec<DU> starts;  // Where each lane's window starts.
  std::int64_t reach;
};

template <template <class, class, bool> class Kernel, class R, bool kVariant>
void run(const Sweep& sweep) {
  if (sweep.lanes.count >= kLanes<typename R::D>) {
    for_each_group(Kernel<R, AllLanes, kVariant>(sweep, {}));
  } else {
    for_each_group(Kernel<R, FirstLanes, kVariant>(sweep, {sweep.lanes.count}));
  }
}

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
      std::array<std::int64_t, kTogether> from;
      std::array<V, kTogether> states;
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) {
        from[i] = at.from + std::min(plane + i, count - 1) * step.from;
        states[i] = R::identity();
      }
      for (std::int64_t lane = 0; lane < body; lane += kStep) {
#pragma GCC unroll 4
        for (int i = 0; i < kTogether; ++i) {
          states[i] =
              reducer.add(states[i], whole.load_raw(from[i] + lane), reducer.place(lane), tap);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) {
        const V ended =
            reducer.add(states[i], tail.load_raw(from[i] + body), reducer.place(body), tap);
        partial[plane + i] = hn::IfThenElse(hn::FirstN(D(), rest), ended, states[i]);
      }
    }
    for (int vectors = kStep / 2; vectors > 0; vectors /= 2) {
      for (int i = 0; i < vectors; ++i) {
        partial[i] = R::combine(hn::ConcatEven(D(), partial[2 * i + 1], partial[2 * i]),
                                hn::ConcatOdd(D(), partial[2 * i + 1], partial[2 * i]));
      }
    }
    Worker<R, FirstLanes>(sweep, {count}).store_results(whole.divided(partial[0]), at);
  }
}

template <class R>
void clear(void* carriers, std::int64_t count) {
  using D = typename R::D;
  for (std::int64_t i = 0; i < count; i += kLanes<D>) {
    hn::StoreU(R::identity(), D(), static_cast<hn::TFromD<D>*>(carriers) + i);
  }
}

template <class R>
pooling::Kernels direct() {
  pooling::Kernels kernels;
  kernels.fold = {run<Fold, R, false>, kLanes<typename R::D>};
  return kernels;
}

template <class R, class Direct = R>
pooling::Kernels with_whole_planes() {
  pooling::Kernels kernels = direct<Direct>();
  kernels.whole_planes = {whole_planes<R>, kLanes<typename R::D>};
  kernels.positions = R::kPositions;
  return kernels;
}

template <class R, class Direct = R>
pooling::Kernels complete() {
  constexpr std::int64_t kStep = kLanes<typename R::D>;
  pooling::Kernels kernels = with_whole_planes<R, Direct>();
  kernels.fold_in = {run<Fold, R, true>, kStep};
  kernels.slide_in = {run<Slide, R, true>, kStep};
  kernels.slide_out = {run<Slide, R, false>, kStep};
  kernels.along_out = {along_out<R>, kStep};
  kernels.clear = clear<R>;
  kernels.carrier_bytes = sizeof(hn::TFromD<typename R::D>);
  return kernels;
}

pooling::Kernels select_maximum(DType dtype) {
  switch (size_of(dtype)) {
    case 1:
      return direct<Maximum<std::int8_t>>();
    case 2:
      return complete<Maximum<std::int16_t>>();
    case 4:
      return complete<Maximum<std::int32_t>>();
    default:
      return with_whole_planes<Maximum<std::int64_t>>();
  }
}

pooling::Kernels select_indexed_maximum(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> pooling::Kernels {
    if constexpr (kIsComplex<T> || std::is_same_v<T, bool>) {
      return {};
    } else if constexpr (sizeof(T) == sizeof(double)) {
      return direct<OrderedMaximum<T, T>>();
    } else if constexpr (std::is_integral_v<T>) {
      return direct<OrderedMaximum<T, std::int32_t>>();
    } else {
      return complete<PackedMaximum<hwy::SignedFromSize<2 * sizeof(T)>>,
                      OrderedMaximum<T, float>>();
    }
  });
}

pooling::Kernels select_sum(DType dtype, bool is_long) {
  if (dtype == DType::kF64) return with_whole_planes<Sum<double, double>>();
  if (!is_f32_or_half(dtype)) return {};
  return visit_f32_or_half(dtype, [is_long]<class T> {
    return is_long ? with_whole_planes<Sum<T, double>>() : complete<Sum<T, float>>();
  });
}

}  // namespace

pooling::Kernels select_pooling(pooling::Reduction reduction, DType dtype) {
  using enum pooling::Reduction;
  if (reduction == kMaximum) return select_maximum(dtype);
  if (reduction == kIndexedMaximum) return select_indexed_maximum(dtype);
  return select_sum(dtype, reduction == kLongSum);
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

pooling::Kernels pooling::kernels_for(Isa isa, Reduction reduction, DType dtype) {
  return OPSEL_FOR_ISA(isa, select_pooling)(reduction, dtype);
}

}  // namespace opsel::dnn::cpu
#endif
