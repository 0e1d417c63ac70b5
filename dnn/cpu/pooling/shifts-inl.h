// The kernel that walks down a strip of small square windows, with a shifted load for each tap. It
// keeps the rows that one window shares with the next.
#if defined(OPSEL_DNN_CPU_POOLING_SHIFTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_SHIFTS_INL_H_
#undef OPSEL_DNN_CPU_POOLING_SHIFTS_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_SHIFTS_INL_H_
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>

#include "dnn/cpu/pooling/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

using pooling::Offsets;
using pooling::ShiftSweep;

// Whole vectors, but none that begins past a row's results. Indices take several.
struct VectorsOver : AllLanes {
  HWY_INLINE bool reaches(std::int64_t lane) const { return lane < count; }

  std::int64_t count;
};

// One vector of each row of results. Only the first and last taps of an axis may be padding, and
// along the row only with kIsPadded. With a stride of 2, the vector's first half of windows lies in
// the even lanes and its second in the odd ones, so that a tap needs only a blend.
template <class R, int kSide, int kStride, bool kIsPadded>
struct Shifts {
  using D = typename R::D;
  using State = typename R::State;
  using Element = typename R::Element;
  using Bits = hn::RebindToSigned<typename R::RawTag>;
  static constexpr std::int64_t kStep = kLanes<D>;
  static constexpr std::int64_t kInCacheLine = 64 / sizeof(Element);
  static_assert(kStride * kStep + kSide <= pooling::kShiftMargin);

  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> all(Tag tag, std::int64_t value) {
    return hn::Set(tag, static_cast<hn::TFromD<Tag>>(value));
  }
  // Where each lane's window starts.
  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> starts(Tag tag) {
    const auto lanes = hn::Iota(tag, 0);
    return kStride == 1 ? lanes : hn::OddEven(hn::Add(lanes, all(tag, kStep - 1)), lanes);
  }

  HWY_INLINE Shifts(const ShiftSweep& sweep, std::int64_t column)
      : reducer(sweep),
        origin(column * kStride - sweep.width.pad_begin),
        pitch(sweep.width.input),
        down(R::shift(pitch)) {
    const hn::RebindToSigned<D> di;
    const std::int64_t begin = std::max<std::int64_t>(-origin, 0);
    const std::int64_t end = std::min(pitch - origin, pooling::kShiftMargin);
    const auto mark = reducer.mark({.weight = sweep.weight});
    // Padding takes the position of the first real element, which it can only tie with.
#pragma GCC unroll 3
    for (int i = 0; i < kSide; ++i) {
      marks[i] = R::moved(mark, R::shift(hn::Max(hn::Add(starts(di), all(di, i)), all(di, begin))));
    }
    has_first = hn::Ge(starts(Bits()), all(Bits(), begin));
    has_last = hn::Lt(starts(Bits()), all(Bits(), end - (kSide - 1)));
    const auto lowest = hwy::LimitsMin<hn::TFromD<Bits>>();
    padding = all(Bits(), R::kAverages            ? 0
                          : is_float(sweep.dtype) ? lowest + infinity_bits(sweep.dtype)
                                                  : lowest);
    if constexpr (R::kAverages) {
      const auto columns = hn::Add(hn::Iota(di, 0), all(di, column));
      divisors = hn::Set(D(), kSide);
      for (const std::int64_t at : {std::int64_t{0}, sweep.width.output - 1}) {
        const auto divisor = static_cast<float>(sweep.width.taps(at).divisor);
        divisors = hn::IfThenElse(hn::RebindMask(D(), hn::Eq(columns, all(di, at))),
                                  hn::Set(D(), divisor), divisors);
      }
      divisors = hn::Mul(divisors, hn::Set(D(), sweep.weight.f32));
    }
  }

  HWY_INLINE auto tap(const Element* from, int i) const {
    const auto load = [&](std::int64_t offset) OPSEL_INLINED {
      return hn::BitCast(Bits(), hn::LoadU(typename R::RawTag(), from + offset));
    };
    auto bits = kStride == 1 ? load(i) : hn::OddEven(load(i + kStep - 1), load(i));
    if (kIsPadded && (i == kSide - 1 || (i == 0 && kSide > 2))) {
      const auto is_real = i == 0 ? has_first : has_last;
      bits =
          R::kAverages ? hn::IfThenElseZero(is_real, bits) : hn::IfThenElse(is_real, bits, padding);
    }
    return hn::BitCast(typename R::RawTag(), bits);
  }

  HWY_INLINE State pool_along(const Element* from) {
    State row = reducer.encode(tap(from, 0), marks[0]);
#pragma GCC unroll 3
    for (int i = 1; i < kSide; ++i) row = reducer.add(row, tap(from, i), marks[i]);
    reducer.note(row);
    return row;
  }

  HWY_INLINE State pool_down(const std::array<State, kSide>& rows, float divisor) const {
    State window = rows[kSide - 1];
#pragma GCC unroll 3
    for (int i = kSide - 2; i >= 0; --i) window = R::then(rows[i], R::moved(window, down));
    if constexpr (kStride == 2) {
      window = R::lanewise(
          [](auto lanes) OPSEL_INLINED { return hn::ConcatEven(D(), hn::DupOdd(lanes), lanes); },
          window);
    }
    if constexpr (R::kAverages) window = hn::Div(window, hn::Mul(divisors, hn::Set(D(), divisor)));
    return window;
  }

  // The strips take turns at prefetching what follows the sweep, in the order of memory.
  HWY_INLINE void run(const ShiftSweep& sweep, std::int64_t column, Offsets& next) {
    const Axis height = sweep.height;
    const std::int64_t top = sweep.first_row * kStride - height.pad_begin;
    const std::int64_t last_row = sweep.first_row + sweep.rows - 1;
    const bool overhangs = last_row * kStride - height.pad_begin + kSide > height.input;
    const auto first_divisor = static_cast<float>(height.taps(sweep.first_row).divisor);
    const auto last_divisor = static_cast<float>(height.taps(last_row).divisor);
    const std::int64_t whole_rows = sweep.rows - (overhangs ? 1 : 0);
    const std::int64_t to_pitch = sweep.width.output;
    const auto* const source = static_cast<const Element*>(sweep.from);
    const Offsets share = sweep.share;
    Offsets ahead = next;
    Offsets start = sweep.start + Offsets{top * pitch + origin, sweep.first_row * to_pitch + column,
                                          top * pitch + origin};
    // Each result is stored a step late, which shortens the chains that must overlap. The first
    // store is of a dummy, which the next replaces.
    State window = R::identity();
    Offsets place = start;
    for (std::int64_t planes = sweep.planes; planes > 0; --planes) {
      Offsets at = start;
      std::array<State, kSide> rows;
      const auto advance = [&](bool is_real, float divisor) OPSEL_INLINED {
        reducer.store(window, place.to, place.position, VectorsOver{{}, to_pitch});
#pragma GCC unroll 3
        for (int i = 0; i < kSide; ++i) {
          rows[i] = i + kStride < kSide        ? rows[i + kStride]
                    : is_real || i < kSide - 1 ? pool_along(source + at.from + i * pitch)
                                               : reducer.empty(marks[0]);
        }
        window = pool_down(rows, divisor);
        place = at;
      };
#pragma GCC unroll 2
      for (int i = 0; i + kStride < kSide; ++i) {
        rows[i + kStride] = i == 0 && top < 0 ? reducer.empty(R::moved(marks[0], down))
                                              : pool_along(source + at.from + i * pitch);
      }
      float divisor = first_divisor;
      for (std::int64_t left = whole_rows; left > 0; --left, divisor = kSide) {
        hwy::Prefetch(source + ahead.from);
        if constexpr (kStride == 2) hwy::Prefetch(source + ahead.from + kInCacheLine);
        reducer.prefetch_results(ahead.to);
        ahead = ahead + share;
        advance(true, divisor);
        at = at + Offsets{kStride * pitch, to_pitch, kStride * pitch};
      }
      if (overhangs) advance(false, last_divisor);
      start = start + Offsets{height.input * pitch, height.output * to_pitch};
    }
    reducer.store(window, place.to, place.position, VectorsOver{{}, to_pitch});
    next = ahead;
    reducer.finish();
  }

  R reducer;
  const std::int64_t origin;
  const std::int64_t pitch;
  const decltype(R::shift(std::int64_t{})) down;
  std::array<typename R::Mark, kSide> marks{};
  hn::Mask<Bits> has_first;
  hn::Mask<Bits> has_last;
  hn::Vec<Bits> padding;
  hn::Vec<D> divisors{};
};

template <class R, int kSide, int kStride, bool kIsPadded>
HWY_NOINLINE void shift_strip(const ShiftSweep& sweep, std::int64_t column, Offsets& ahead) {
  Shifts<R, kSide, kStride, kIsPadded>(sweep, column).run(sweep, column, ahead);
}

template <class R, int kSide, int kStride>
void shifts_with(const ShiftSweep& sweep) {
  constexpr std::int64_t kStep = kLanes<typename R::D>;
  const Axis& width = sweep.width;
  Offsets ahead = sweep.ahead;
  for (std::int64_t first = 0; first < width.output; first += kStep) {
    // The last vector moves back to be a whole one.
    const std::int64_t end = std::min(first + kStep, width.output);
    const std::int64_t column = std::max<std::int64_t>(end - kStep, 0);
    const bool is_padded = column * kStride < width.pad_begin ||
                           (end - 1) * kStride - width.pad_begin + kSide > width.input;
    (is_padded ? shift_strip<R, kSide, kStride, true>
               : shift_strip<R, kSide, kStride, false>)(sweep, column, ahead);
  }
}

template <class R>
void shifts(const ShiftSweep& sweep) {
  if (sweep.width.kernel == 2) return shifts_with<R, 2, 2>(sweep);
  (sweep.width.stride == 1 ? shifts_with<R, 3, 1> : shifts_with<R, 3, 2>)(sweep);
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
