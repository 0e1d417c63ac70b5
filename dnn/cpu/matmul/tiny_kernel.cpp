#include "dnn/cpu/matmul/tiny_kernel.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/tiny_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

using D = hn::CappedTag<float, kMaxTinyColumns>;
using V = hn::Vec<D>;
constexpr int kBlock = 4;

// A block from `low`, and above it one from `high` if there is room.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag d, const float* low, const float* high) {
  if constexpr (kLanes<Tag> == kBlock) {
    return hn::LoadU(d, low);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(d, hn::LoadU(half, high), hn::LoadU(half, low));
  }
}

template <int kDepth>
class TinyOf {
 public:
  static void run(const TinyRun& given) {
    const TinyRun run = given;  // Which the stores cannot change.
    const V alpha = hn::Set(D(), run.alpha);
    const V added = hn::LoadU(D(), run.added);
    const std::int64_t size = run.rows * run.columns;
    // The last few rows would run over the end, so they go to a place with room to spare.
    const std::int64_t spilled = std::min(run.count * run.rows, ceil_div(kLanes<D>, run.columns));
    float* const spill_start = run.out + run.count * size - spilled * run.columns;
    std::array<float, 3 * kLanes<D>> spill;
    float* out = run.out;
    for (std::int64_t i = 0; i < run.count; ++i) {
      const Terms terms = load(run.b, run.b.data + i * run.b.next);
      const float* a = run.a.data + i * run.a.next;
      for (std::int64_t row = run.rows; row > 0; --row) {
        if (HWY_UNLIKELY(out == spill_start)) out = unrelated(spill.data());
        V sum = hn::Mul(hn::Set(D(), *a), terms[0]);
#pragma GCC unroll 8
        for (int k = 1; k < kDepth; ++k) {
          sum = hn::MulAdd(hn::Set(D(), a[k * run.a.column_stride]), terms[k], sum);
        }
        hn::StoreU(hn::MulAdd(sum, alpha, added), D(), out);
        a = unrelated(a) + run.a.row_stride;
        out += run.columns;
      }
    }
    std::copy_n(spill.data(), spilled * run.columns, spill_start);
  }

 private:
  using Terms = std::array<V, kDepth>;

  static HWY_INLINE Terms load(const TinyRun::Matrices& b, const float* from) {
    Terms terms;
    if (b.column_stride == 1) {
#pragma GCC unroll 8
      for (int k = 0; k < kDepth; ++k) terms[k] = hn::LoadU(D(), from + k * b.row_stride);
      return terms;
    }
#pragma GCC unroll 2
    for (int first = 0; first < kDepth; first += kBlock) {
      Square<D> lines;
#pragma GCC unroll 8
      for (int i = 0; i < kLanes<D>; ++i) {
        const float* const column = from + i * kDepth + first;
        lines[i] = i < kBlock ? load_blocks(D(), column, column + kBlock * kDepth) : hn::Zero(D());
      }
      transpose<D, kBlock / 2>(D(), lines);
#pragma GCC unroll 4
      for (int i = 0; i < kBlock; ++i) {
        if (first + i < kDepth) terms[first + i] = lines[i];
      }
    }
    return terms;
  }
};

template <int... kIndex>
constexpr std::array<TinyKernel, kMaxTinyDepth> by_depth(
    std::integer_sequence<int, kIndex...> /*indices*/) {
  return {TinyOf<kIndex + 1>::run...};
}

}  // namespace

TinyKernel select_tiny(std::int64_t depth) {
  return by_depth(std::make_integer_sequence<int, kMaxTinyDepth>())[depth - 1];
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

TinyKernel tiny_kernel(Isa isa, std::int64_t depth) {
  return OPSEL_FOR_ISA(isa, select_tiny)(depth);
}

}  // namespace opsel::dnn::cpu
#endif
