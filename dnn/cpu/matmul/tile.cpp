#include "dnn/cpu/matmul/tile.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/tile.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/matmul/tile_forms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

constexpr bool kMasks = HWY_NATIVE_MASK != 0;

template <class Form, int kRows, int kVectors>
class TileOf {
 public:
  static void run(const Tile& tile) {
    const std::byte* a = tile.a;
    const std::byte* b = tile.b;
    std::byte* sums = tile.sums;
    const std::byte* prefetch = tile.prefetch;
    for (std::int64_t left = tile.count; left > 0; --left) {
      one_tile(tile, a, b, sums, prefetch);
      a += tile.a_next;
      b += tile.b_next;
      sums += tile.sums_next;
    }
  }

 private:
  using D = typename Form::D;
  using Sum = hn::TFromD<D>;
  using Sums = std::array<hn::Vec<D>, kRows * kVectors>;
  static constexpr std::int64_t kVectorBytes = kLanes<D> * sizeof(typename Form::B);

  static HWY_INLINE void step(const Tile& tile, const std::byte* a, const std::byte* b,
                              std::int64_t available, Sums& sums) {
#pragma GCC unroll 2
    for (int part = 0; part < Form::kParts; ++part) {
      if (Form::kGroup > 1 && part >= available) break;
      std::array<decltype(Form::a(a, 0, 0)), kVectors> of_b;
#pragma GCC unroll 4
      for (int v = 0; v + 1 < kVectors; ++v) {
        of_b[v] = Form::b(Columns<false>{b + v * kVectorBytes, tile.b_step, 0}, part, available);
      }
      of_b.back() = Form::b(Columns<kMasks>{b + (kVectors - 1) * kVectorBytes, tile.b_step,
                                            tile.last_lanes * Form::kLanesPerColumn},
                            part, available);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const auto of_a = Form::a(a + row * tile.a_row_stride, part, available);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          sums[row * kVectors + v] = Form::multiply_add(of_a, of_b[v], sums[row * kVectors + v]);
        }
      }
    }
  }

  static HWY_INLINE void one_tile(const Tile& tile, const std::byte* const a, const std::byte* b,
                                  std::byte* const stored, const std::byte*& prefetch) {
    const D d;
    const std::int64_t stride = tile.sums_stride;
    const std::int64_t last_lanes = tile.last_lanes * Form::kLanesPerColumn;
    const auto place = [=](int i) {
      return reinterpret_cast<Sum*>(stored + i / kVectors * stride) + i % kVectors * kLanes<D>;
    };
    const auto is_masked = [](int i) { return kMasks && i % kVectors == kVectors - 1; };
    Sums sums;
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(d);
    if (tile.accumulate) {
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i] = is_masked(i) ? hn::LoadN(d, place(i), last_lanes) : hn::LoadU(d, place(i));
      }
    }

    const std::byte* terms = a;
    for (auto steps = static_cast<std::uint64_t>(tile.depth) / Form::kGroup; steps > 0; --steps) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        __builtin_prefetch(prefetch + v * tile.prefetch_spread, 0, 2);
      step(tile, terms, b, Form::kGroup, sums);
      prefetch += tile.prefetch_step;
      terms += tile.a_step;
      b += tile.b_step;
    }
    if (const std::int64_t rest = tile.depth & (Form::kGroup - 1); rest != 0) {
      step(tile, terms, b, rest, sums);
    }
    if constexpr (requires { Form::excess(a, 0); }) {
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const auto excess = Form::excess(a + row * tile.a_row_stride, tile.depth);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          sums[row * kVectors + v] = hn::Sub(sums[row * kVectors + v], excess);
        }
      }
    }

#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      if (is_masked(i)) {
        hn::StoreN(sums[i], d, place(i), last_lanes);
      } else {
        hn::StoreU(sums[i], d, place(i));
      }
    }
  }
};

template <class Form, int... kIndex>
constexpr TileKernels make_table(DType a, DType b,
                                 std::integer_sequence<int, kIndex...> /*indices*/) {
  constexpr std::int64_t kWidth = kLanes<typename Form::D> / Form::kLanesPerColumn;
  TileKernels table{a, b, kWidth, kWidth * Form::kPanelVectors, Form::kGroup, kMasks};
  ((table.kernels[kIndex / kTileRows][kIndex % kTileRows] =
        TileOf<Form, kIndex % kTileRows + 1, kIndex / kTileRows + 1>::run),
   ...);
  return table;
}

template <class Form, DType kA, DType kB = kA>
constexpr TileKernels kTable =
    make_table<Form>(kA, kB, std::make_integer_sequence<int, kTileRows * Form::kPanelVectors>());

}  // namespace

const TileKernels& select_tiles(TileForm form) {
  using enum DType;
  switch (form) {
    case TileForm::kF32:
      return kTable<PlainForm<float>, kF32>;
    case TileForm::kF64:
      return kTable<PlainForm<double>, kF64>;
    case TileForm::kI32:
      return kTable<Compact<PlainForm<std::int32_t>>, kI32>;
    case TileForm::kI64:
      return kTable<Compact<PlainForm<std::int64_t>>, kI64>;
    case TileForm::kC64:
      return kTable<Compact<ComplexForm<float>>, kC64>;
    case TileForm::kC128:
      return kTable<Compact<ComplexForm<double>>, kC128>;
    case TileForm::kF32ByF16:
      return kTable<PlainForm<float, F16>, kF32, kF16>;
    case TileForm::kF32ByBF16:
      return kTable<PlainForm<float, BF16>, kF32, kBF16>;
    case TileForm::kF32ByBF16Pairs:
      return kTable<F32ByPairsForm, kF32, kBF16>;
    case TileForm::kU8ByI8Quads:
      return kTable<QuadsForm<std::uint8_t>, kU8, kI8>;
    case TileForm::kI8ByI8Quads:
      return kTable<QuadsForm<std::int8_t>, kI8>;
#if HWY_NATIVE_DOT_BF16 && HWY_ARCH_X86
    case TileForm::kBF16ByBF16:
      return kTable<DotRowsForm, kBF16>;
    case TileForm::kBF16ByBF16Pairs:
      return kTable<DotPairsForm, kBF16>;
#endif
    default:
      fail(OPSEL_INTERNAL_ERROR, "this instruction set has no bf16 dot product");
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

const TileKernels& tile_kernels(Isa isa, TileForm form) {
  return OPSEL_FOR_ISA(isa, select_tiles)(form);
}

}  // namespace opsel::dnn::cpu
#endif
