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

constexpr int kBlock = 4;

template <class D, int kDepth>
class TinyOf {
 public:
  static void run(const TinyRun& run) {
    (run.b.column_stride == 1 ? multiply<false> : multiply<true>)(run);
  }

 private:
  using V = hn::Vec<D>;
  using Terms = std::array<V, round_up(kDepth, kBlock)>;

  template <bool kTransposed>
  static HWY_NOINLINE void multiply(const TinyRun& given) {
    const TinyRun run = given;  // Which the stores cannot change.
    const V alpha = hn::Set(D(), run.alpha);
    const V added = run.added == nullptr ? hn::Zero(D()) : hn::LoadU(D(), run.added);
    // The last few rows would run over the end, so they go to a place with room to spare.
    const std::int64_t rows = run.count * run.rows;
    const std::int64_t spilled = std::min(rows, ceil_div(kLanes<D>, run.columns));
    float* const spill_start = run.out + (rows - spilled) * run.columns;
    std::array<float, 3 * kLanes<D>> spill;
    float* out = run.out;
    for (std::int64_t i = 0; i < run.count; ++i) {
      Terms terms;
      load<kTransposed>(run.b.data + i * run.b.next, run.b.row_stride, terms);
      const float* a = run.a.data + i * run.a.next;
      for (std::int64_t row = run.rows; row > 0; --row) {
        if (out == spill_start) out = spill.data();
        V sum = hn::Zero(D());
#pragma GCC unroll 8
        for (int k = 0; k < kDepth; ++k) {
          sum = hn::MulAdd(hn::Set(D(), a[k * run.a.column_stride]), terms[k], sum);
        }
        if (run.added != nullptr) sum = hn::MulAdd(sum, alpha, added);
        hn::StoreU(sum, D(), out);
        a = unrelated(a) + run.a.row_stride;
        out += run.columns;
      }
    }
    std::copy_n(spill.data(), spilled * run.columns, spill_start);
  }

  // A block of one column, and above it that of the column kBlock further, if there is room.
  static HWY_INLINE V load_blocks(const float* column) {
    if constexpr (kLanes<D> == kBlock) {
      return hn::LoadU(D(), column);
    } else {
      const hn::Half<D> half;
      return hn::Combine(D(), hn::LoadU(half, column + kBlock * kDepth), hn::LoadU(half, column));
    }
  }

  template <bool kTransposed>
  static HWY_INLINE void load(const float* b, std::int64_t row_stride, Terms& terms) {
    if constexpr (kTransposed) {
#pragma GCC unroll 2
      for (int first = 0; first < kDepth; first += kBlock) {
        Square<D> lines;
#pragma GCC unroll 8
        for (int i = 0; i < kLanes<D>; ++i) {
          lines[i] = i < kBlock ? load_blocks(b + i * kDepth + first) : hn::Zero(D());
        }
        transpose<D, kBlock / 2>(D(), lines);
#pragma GCC unroll 4
        for (int i = 0; i < kBlock; ++i) terms[first + i] = lines[i];
      }
    } else {
#pragma GCC unroll 8
      for (int k = 0; k < kDepth; ++k) terms[k] = hn::LoadU(D(), b + k * row_stride);
    }
  }
};

template <int kColumns, int... kIndex>
constexpr std::array<TinyKernel, kMaxTinyDepth> by_depth(
    std::integer_sequence<int, kIndex...> /*indices*/) {
  return {TinyOf<hn::CappedTag<float, kColumns>, kIndex + 1>::run...};
}

}  // namespace

// Shorter vectors cross fewer cache lines.
TinyKernel select_tiny(std::int64_t depth, std::int64_t columns) {
  constexpr auto kDepths = std::make_integer_sequence<int, kMaxTinyDepth>();
  return (columns <= kBlock ? by_depth<kBlock>(kDepths)
                            : by_depth<kMaxTinyColumns>(kDepths))[depth - 1];
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

TinyKernel tiny_kernel(Isa isa, std::int64_t depth, std::int64_t columns) {
  return OPSEL_FOR_ISA(isa, select_tiny)(depth, columns);
}

}  // namespace opsel::dnn::cpu
#endif
