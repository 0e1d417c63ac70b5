#include "dnn/cpu/matmul/tile.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/tile.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/matmul/tile_forms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

constexpr bool kRoundsBF16 = HWY_NATIVE_DOT_BF16 != 0 || HWY_TARGET == HWY_AVX2;
constexpr bool kRoundsF16 = HWY_TARGET <= HWY_AVX2 || !HWY_ARCH_X86;

constexpr std::int64_t kStagedRowBytes = kLanes<hn::ScalableTag<std::uint8_t>>;

// Copies the start of each staged row, as two pieces that may overlap.
template <std::int64_t kPiece = kStagedRowBytes / 2>
HWY_NOINLINE void unstage(const std::byte* from, std::int64_t rows, std::int64_t bytes,
                          std::byte* to, std::int64_t stride) {
  if constexpr (kPiece > 2) {
    if (bytes < kPiece) return unstage<kPiece / 2>(from, rows, bytes, to, stride);
  }
  for (; rows > 0; --rows, from += kStagedRowBytes, to += stride) {
    hwy::CopyBytes<kPiece>(from, to);
    hwy::CopyBytes<kPiece>(from + bytes - kPiece, to + bytes - kPiece);
  }
}

template <class Form, int kRows, int kVectors>
class TileOf {
 public:
  static void run(const Tile& given) {
    // A copy saves loads, since the stores cannot change it. But GCC keeps parts of it in vector
    // registers, which large tiles cannot spare.
    constexpr bool kIsSmall = 2 * kRows * kVectors <= HWY_REGISTERS;
    std::conditional_t<kIsSmall, const Tile, const Tile&> tile = given;
    [[maybe_unused]] std::array<Sum, Form::kShiftsB ? kLanes<D> : 0> excess;
    // A column past the last reads as zeros, so its sums are the excess.
    [[maybe_unused]] const bool has_spare_lane = tile.last_lanes < kLanes<D>;
    for (std::int64_t i = 0; i < tile.count; ++i) {
      const std::byte* const a = tile.a.data + i * tile.a.next;
      if constexpr (Form::kShiftsB) {
        if (!has_spare_lane && (i == 0 || tile.a.next != 0)) {
          Form::template find_excess<kRows>(given, a, excess.data());
        }
      }
      Sums sums;
      start(tile, i, sums);
      multiply(tile, a, i, sums);
      if constexpr (Form::kShiftsB) {
#pragma GCC unroll 12
        for (int row = 0; row < kRows; ++row) {
          const auto of_row = has_spare_lane
                                  ? hn::BroadcastLane<kLanes<D> - 1>(sums[(row + 1) * kVectors - 1])
                                  : hn::Set(D(), excess[row]);
#pragma GCC unroll 8
          for (int v = row * kVectors; v < (row + 1) * kVectors; ++v) {
            sums[v] = hn::Sub(sums[v], of_row);
          }
        }
      }
      finish(tile, i, sums);
    }
  }

 private:
  using D = typename Form::D;
  using Sum = hn::TFromD<D>;
  using Sums = std::array<hn::Vec<D>, kRows * kVectors>;
  static constexpr std::int64_t kLaneBytes = sizeof(typename Form::B);
  static constexpr std::int64_t kVectorBytes = kLanes<D> * kLaneBytes;

  static constexpr bool kMoves =
      !kHasMaskRegisters && kVectors > 1 && kVectors <= Form::kPanelVectors;
  // The sums, the held side and one vector of the passing side.
  static constexpr bool kCrowded =
      kRows * kVectors + std::min(kRows, kVectors) + 1 >= HWY_REGISTERS;

  static constexpr bool is_masked(int i) {
    return kHasMaskRegisters && i % kVectors == kVectors - 1;
  }

  // Without masks, a ragged last vector moves back by this many lanes, over sums that it repeats.
  static HWY_INLINE std::int64_t overlap(int i, std::int64_t last_lanes) {
    return kMoves && i % kVectors == kVectors - 1 ? kLanes<D> - last_lanes : 0;
  }
  static HWY_INLINE std::int64_t first_lane(int i, std::int64_t last_lanes) {
    return i % kVectors * kLanes<D> - overlap(i, last_lanes);
  }

  // Row `i` of a, or vector `i` of b. The last vector lies `moved` bytes from its place.
  template <bool kOfA>
  static HWY_INLINE auto load(const Tile& tile, const std::byte* a, const std::byte* b,
                              std::int64_t moved, int i, int part, std::int64_t available) {
    if (kOfA) return Form::a(a + i * tile.a.stride, part, available);
    const std::int64_t lanes = tile.last_lanes * Form::kLanesPerColumn;
    const std::byte* from =
        b + i / Form::kPanelVectors * tile.b_panel + i % Form::kPanelVectors * kVectorBytes;
    if (kMoves && i == kVectors - 1) from += moved;
    return is_masked(i)
               ? Form::b(Columns<true>{from, tile.b.stride, lanes}, part, available)
               : Form::b(Columns<false, kCrowded>{from, tile.b.stride, 0}, part, available);
  }

  static HWY_INLINE void step(const Tile& tile, const std::byte* a, const std::byte* b,
                              std::int64_t moved, std::int64_t available, Sums& sums) {
#pragma GCC unroll 2
    for (int part = 0; part < Form::kParts; ++part) {
      if (Form::kGroup > 1 && part >= available) break;
      // The shorter side is held in registers while the longer one passes.
      constexpr bool kHoldsA = kRows < kVectors;
      constexpr int kHeld = kHoldsA ? kRows : kVectors;
      constexpr int kPassing = kHoldsA ? kVectors : kRows;
      std::array<decltype(Form::a(a, 0, 0)), kHeld> held;
#pragma GCC unroll 4
      for (int i = 0; i < kHeld; ++i)
        held[i] = load<kHoldsA>(tile, a, b, moved, i, part, available);
#pragma GCC unroll 12
      for (int j = 0; j < kPassing; ++j) {
        const auto passing = load<!kHoldsA>(tile, a, b, moved, j, part, available);
#pragma GCC unroll 4
        for (int i = 0; i < kHeld; ++i) {
          auto& sum = sums[kHoldsA ? i * kVectors + j : j * kVectors + i];
          sum = kHoldsA ? Form::multiply_add(held[i], passing, sum)
                        : Form::multiply_add(passing, held[i], sum);
        }
      }
    }
  }

  static HWY_INLINE void start(const Tile& tile, std::int64_t index, Sums& sums) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(D());
    if (tile.from.data == nullptr) return;
    const std::byte* row = tile.from.data + index * tile.from.next;
    const std::int64_t last_lanes = tile.last_lanes * Form::kLanesPerColumn;
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      if (i > 0 && i % kVectors == 0) row = unrelated(row) + tile.from.stride;
      const Sum* from = reinterpret_cast<const Sum*>(row) + first_lane(i, last_lanes);
      sums[i] = is_masked(i) ? hn::LoadN(D(), from, last_lanes) : hn::LoadU(D(), from);
    }
  }

  static HWY_INLINE void multiply(const Tile& tile, const std::byte* terms, std::int64_t index,
                                  Sums& sums) {
    const std::byte* b = tile.b.data + index * tile.b.next;
    const std::byte* prefetch = tile.prefetch.data + index * tile.prefetch.next;
    const std::int64_t moved =
        -overlap(kVectors - 1, tile.last_lanes * Form::kLanesPerColumn) * kLaneBytes;
    for (auto steps = static_cast<std::uint64_t>(tile.depth) / Form::kGroup; steps > 0; --steps) {
      if (HWY_LIKELY(tile.prefetch.stride != 0)) {
        __builtin_prefetch(prefetch, 0, 2);
        __builtin_prefetch(prefetch + tile.prefetch_gap, 0, 2);
        prefetch += tile.prefetch.stride;
      }
      step(tile, terms, b, moved, Form::kGroup, sums);
      terms += tile.a_step;
      b += tile.b.stride;
    }
    if (const std::int64_t rest = tile.depth & (Form::kGroup - 1); rest != 0) {
      step(tile, terms, b, moved, rest, sums);
    }
  }

  template <class T>
  static HWY_INLINE void store(const Tile& tile, std::byte* to, const Sums& sums) {
    const std::int64_t last_lanes = tile.last_lanes * Form::kLanesPerColumn;
    if constexpr (kHasMaskRegisters || kVectors > 1) {
      store_rows<T>(sums, to, tile.to.stride, last_lanes);
    } else {
      // A lone vector has nowhere to move back to.
      HWY_ALIGN std::array<std::byte, kRows * kStagedRowBytes> staged;
      const bool is_whole = last_lanes == kLanes<D>;
      store_rows<T>(sums, is_whole ? to : staged.data(),
                    is_whole ? tile.to.stride : kStagedRowBytes, last_lanes);
      if (!is_whole) unstage(staged.data(), kRows, last_lanes * sizeof(T), to, tile.to.stride);
    }
  }

  template <class T>
  static HWY_INLINE void store_rows(const Sums& sums, std::byte* to, std::int64_t stride,
                                    std::int64_t last_lanes) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      if (i > 0 && i % kVectors == 0) to = unrelated(to) + stride;
      T* place = reinterpret_cast<T*>(to) + first_lane(i, last_lanes);
      if (is_masked(i)) {
        store_narrow(D(), sums[i], place, last_lanes);
      } else {
        store_narrow(D(), sums[i], place);
      }
    }
  }

  static HWY_INLINE void finish(const Tile& tile, std::int64_t index, Sums& sums) {
    std::byte* const to = tile.to.data + index * tile.to.next;
    if constexpr (std::is_same_v<Sum, float> && Form::kLanesPerColumn == 1) {
      if (tile.added.data != nullptr) {
        const auto* added =
            reinterpret_cast<const float*>(tile.added.data + index * tile.added.next);
#pragma GCC unroll 24
        for (int i = 0; i < kRows * kVectors; ++i) {
          sums[i] = hn::MulAdd(sums[i], hn::Set(D(), tile.alpha),
                               hn::LoadU(D(), added + first_lane(i, tile.last_lanes)));
        }
      }
    }
    // Emulated rounding is too long to repeat in every kernel.
    if constexpr (Form::kGivesBF16 && kRoundsBF16) {
      if (tile.to_type == DType::kBF16) return store<BF16>(tile, to, sums);
    }
    if constexpr (Form::kGivesF16 && kRoundsF16) {
      if (tile.to_type == DType::kF16) return store<F16>(tile, to, sums);
    }
    store<Sum>(tile, to, sums);
  }
};

template <class Form, int... kIndex>
constexpr TileKernels make_table(DType a, DType b,
                                 std::integer_sequence<int, kIndex...> /*indices*/) {
  constexpr std::int64_t kWidth = kLanes<typename Form::D> / Form::kLanesPerColumn;
  TileKernels table{a, b, kWidth, kWidth * Form::kPanelVectors, Form::kGroup, kHasMaskRegisters};
  table.rounds_to_bf16 = Form::kGivesBF16 && kRoundsBF16;
  table.rounds_to_f16 = Form::kGivesF16 && kRoundsF16;
  ((table.kernels[kIndex / kTileRows][kIndex % kTileRows] =
        TileOf<Form, kIndex % kTileRows + 1, kIndex / kTileRows + 1>::run),
   ...);
  ((table.kernels[0][kTileRows + kIndex % kTileRows] =
        TileOf<Form, kTileRows + kIndex % kTileRows + 1, 1>::run),
   ...);
  const auto add_flat = [&]<int kRows> {
    constexpr int kPanels = (kRows == 1 ? 8 : 4) / Form::kPanelVectors;
    table.flat[kRows - 1] = TileOf<Form, kRows, kPanels * Form::kPanelVectors>::run;
    table.flat_panels[kRows - 1] = kPanels;
  };
  add_flat.template operator()<1>();
  add_flat.template operator()<2>();
  add_flat.template operator()<3>();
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
    case TileForm::kU8ByI8Quads:
      return kTable<QuadsForm<std::uint8_t>, kU8, kI8>;
    case TileForm::kI8ByI8Quads:
      return kTable<QuadsForm<std::int8_t>, kI8>;
#if HWY_NATIVE_DOT_BF16 && HWY_ARCH_X86
    case TileForm::kF32ByBF16Pairs:
      return kTable<F32ByPairsForm, kF32, kBF16>;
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
