#include "dnn/cpu/matmul/shuffle_kernel.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/shuffle_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using Offsets = hn::RebindToSigned<D>;
constexpr std::int64_t kPair = 2 * kLanes<D>;

// Without masks these are long, and every kernel has several.
#if HWY_NATIVE_MASK
#define OPSEL_PARTIAL HWY_INLINE
#else
#define OPSEL_PARTIAL HWY_NOINLINE
#endif
template <class T>
OPSEL_PARTIAL V load_first(const T* from, std::int64_t count) {
  return load_wide(D(), from, count);
}
template <class T>
OPSEL_PARTIAL void store_first(V values, T* to, std::int64_t count) {
  store_narrow(D(), values, to, count);
}
#undef OPSEL_PARTIAL

// Up to two vectors of consecutive elements.
class Window {
 public:
  template <class T>
  HWY_INLINE Window(const T* from, std::int64_t count)
      : low_(load_first(from, std::min(count, kLanes<D>))),
        high_(count > kLanes<D> ? load_first(from + kLanes<D>, count - kLanes<D>) : low_) {}

  HWY_INLINE V pick(hn::Vec<Offsets> offsets) const {
    return hn::TwoTablesLookupLanes(D(), low_, high_, hn::IndicesFromVec(D(), offsets));
  }

 private:
  V low_;
  V high_;
};

template <class T, int kDepth>
class ShufflerOf {
 public:
  static void run(const Shuffles& shuffles, const ShuffleRun& given) {
    // Copies, which the stores cannot change.
    const ShuffleRun run = given;
    const std::int64_t b_span = shuffles.b_span;
    const std::int64_t height = std::min(shuffles.rows, run.rows);
    const std::int64_t a_span = shuffles.a_span(height);
    const std::int64_t lanes = height * shuffles.columns;
    const std::int64_t a_step = height * shuffles.a_row_stride;
    // The last vector moves back, so that all are alike.
    const std::int64_t last_a = (run.rows - height) * shuffles.a_row_stride;
    const std::int64_t last_out = (run.rows - height) * shuffles.columns;
    Picks of_a;
    Picks of_b;
#pragma GCC unroll 8
    for (int k = 0; k < kDepth; ++k) {
      of_a[k] = hn::LoadU(Offsets(), shuffles.of_a[k].data());
      of_b[k] = hn::LoadU(Offsets(), shuffles.of_b[k].data());
    }

    for (std::int64_t i = 0; i < run.count; ++i) {
      Terms terms;
      spread(reinterpret_cast<const T*>(run.b.data + i * run.b.next), b_span, of_b, terms);
      const auto* const a = reinterpret_cast<const T*>(run.a.data + i * run.a.next);
      std::byte* const out = run.out.data + i * run.out.next;
      for (std::int64_t from = 0, to = 0; to < last_out; from += a_step, to += lanes) {
        store(multiply(Window(a + from, a_span), of_a, terms), run, out, to, lanes);
      }
      store(multiply(Window(a + last_a, a_span), of_a, terms), run, out, last_out, lanes);
    }
  }

 private:
  using Picks = std::array<hn::Vec<Offsets>, kDepth>;
  using Terms = std::array<V, kDepth>;

  static HWY_INLINE void spread(const T* b, std::int64_t span, const Picks& picks, Terms& terms) {
    const Window first(b, std::min(span, kPair));
#pragma GCC unroll 8
    for (int k = 0; k < kDepth; ++k) terms[k] = first.pick(hn::And(picks[k], last_of_pair()));
    if (span <= kPair) return;
    const Window second(b + kPair, span - kPair);
#pragma GCC unroll 8
    for (int k = 0; k < kDepth; ++k) {
      terms[k] = hn::IfThenElse(hn::RebindMask(D(), hn::Gt(picks[k], last_of_pair())),
                                second.pick(hn::And(picks[k], last_of_pair())), terms[k]);
    }
  }

  static HWY_INLINE V multiply(const Window& a, const Picks& picks, const Terms& terms) {
    V sum = hn::Zero(D());
#pragma GCC unroll 8
    for (int k = 0; k < kDepth; ++k) sum = hn::MulAdd(a.pick(picks[k]), terms[k], sum);
    return sum;
  }

  static HWY_INLINE void store(V sums, const ShuffleRun& run, std::byte* out, std::int64_t offset,
                               std::int64_t count) {
    if (run.added != nullptr)
      sums = hn::MulAdd(sums, hn::Set(D(), run.alpha), hn::LoadU(D(), run.added));
    if (!std::is_same_v<T, float> && run.rounds) {
      store_first(sums, reinterpret_cast<T*>(out) + offset, count);
    } else {
      store_first(sums, reinterpret_cast<float*>(out) + offset, count);
    }
  }

  static HWY_INLINE hn::Vec<Offsets> last_of_pair() { return hn::Set(Offsets(), kPair - 1); }
};

template <class T, int... kIndex>
constexpr std::array<ShuffleKernel, kMaxShuffleDepth> by_depth(
    std::integer_sequence<int, kIndex...> /*indices*/) {
  return {ShufflerOf<T, kIndex + 1>::run...};
}

}  // namespace

ShuffleKernel select_shuffle(DType dtype, std::int64_t depth) {
  return visit_f32_or_half(dtype, [&]<class T> {
    return by_depth<T>(std::make_integer_sequence<int, kMaxShuffleDepth>())[depth - 1];
  });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

ShuffleKernel shuffle_kernel(Isa isa, DType dtype, std::int64_t depth) {
  return OPSEL_FOR_ISA(isa, select_shuffle)(dtype, depth);
}

}  // namespace opsel::dnn::cpu
#endif
