// How each TileForm loads and multiplies. A step covers kGroup of the depth in kParts multiplies.
// `available` is less than kGroup only in the last step, and nothing beyond it may be read.
#if defined(OPSEL_DNN_CPU_MATMUL_TILE_FORMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_MATMUL_TILE_FORMS_INL_H_
#undef OPSEL_DNN_CPU_MATMUL_TILE_FORMS_INL_H_
#else
#define OPSEL_DNN_CPU_MATMUL_TILE_FORMS_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/matmul/tile.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

using Words = hn::ScalableTag<std::uint32_t>;

// As `load_wide`. On AVX2 one shuffle within blocks widens bf16, where Highway takes a shuffle
// across them and a shift. Both compete with the multiplications.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_factors(D d, const T* from) {
  if constexpr (HWY_TARGET == HWY_AVX2 && std::is_same_v<T, BF16> &&
                std::is_same_v<D, hn::ScalableTag<float>>) {
    const hn::Repartition<std::uint8_t, D> bytes;
    const hn::RebindToUnsigned<D> words;
    // Word i takes bytes 2i and 2i + 1 above two zeros.
    alignas(32) static constexpr std::array<std::uint32_t, 8> kPlaces = {
        0x01008080, 0x03028080, 0x05048080, 0x07068080,
        0x09088080, 0x0b0a8080, 0x0d0c8080, 0x0f0e8080};
    const auto both = hn::LoadDup128(bytes, reinterpret_cast<const std::uint8_t*>(from));
    return hn::BitCast(d, hn::TableLookupBytesOr0(both, hn::Load(words, kPlaces.data())));
  } else {
    return load_wide(d, from);
  }
}

// The source of one vector of b: whole, or only its first `lanes` columns. A crowded tile has no
// register for a constant.
template <bool kMasked, bool kCrowded = false>
struct Columns {
  template <class T, class D>
  HWY_INLINE hn::Vec<D> load(D d, std::int64_t offset = 0) const {
    const auto* from = reinterpret_cast<const T*>(start + offset);
    if (kMasked) return in_register(load_wide(d, from, lanes));
    return in_register(kCrowded ? load_wide(d, from) : load_factors(d, from));
  }

  const std::byte* start;
  std::int64_t step;
  std::int64_t lanes;
};

// Repeats the first `available` of the elements in a word, padded with zeros.
template <class T>
HWY_INLINE hn::Vec<Words> broadcast_group(const std::byte* a, std::int64_t available) {
  std::uint32_t word = 0;
  if (available * sizeof(T) == sizeof word) {
    hwy::CopyBytes<sizeof word>(a, &word);
  } else if constexpr (kHasMaskRegisters) {
    const auto bytes = hn::LoadN(hn::Full128<std::uint8_t>(),
                                 reinterpret_cast<const std::uint8_t*>(a), available * sizeof(T));
    return hn::BroadcastLane<0>(hn::ResizeBitCast(Words(), bytes));
  } else {
    for (std::size_t i = 0; i < available * sizeof(T); ++i) {
      word |= std::to_integer<std::uint32_t>(a[i]) << 8 * i;
    }
  }
  return hn::Set(Words(), word);
}

struct FormDefaults {
  static constexpr int kGroup = 1;
  static constexpr int kParts = 1;
  static constexpr int kLanesPerColumn = 1;
  static constexpr bool kShiftsB = false;
  // The output types that the form usually serves.
  static constexpr bool kGivesBF16 = false;
  static constexpr bool kGivesF16 = false;
  // Six rows of sums, a row of b and one broadcast fill the registers.
  static constexpr int kPanelVectors = HWY_REGISTERS / 8;
};

// For rare types: half as many kernels to compile.
template <class Form>
struct Compact : Form {
  static constexpr int kPanelVectors = 2;
};

// One FMA for each term, with b widened in registers.
template <class Sum, class Stored = Sum>
struct PlainForm : FormDefaults {
  using D = hn::ScalableTag<Sum>;
  using V = hn::Vec<D>;
  using B = Stored;  // What b holds for one lane of a step.
  static constexpr bool kGivesF16 = std::is_same_v<Sum, float> && !std::is_same_v<Stored, BF16>;
  // Beside a native dot product, other forms serve bf16.
  static constexpr bool kGivesBF16 =
      std::is_same_v<Sum, float> && !std::is_same_v<Stored, F16> && HWY_NATIVE_DOT_BF16 == 0;

  static HWY_INLINE V a(const std::byte* a, int part, std::int64_t /*available*/) {
    return hn::Set(D(), reinterpret_cast<const Sum*>(a)[part]);
  }
  template <class From>
  static HWY_INLINE V b(From from, int /*part*/, std::int64_t /*available*/) {
    return from.template load<Stored>(D());
  }
  static HWY_INLINE V multiply_add(V a, V b, V sum) { return hn::MulAdd(a, b, sum); }
};

// The real part of a times b, then its imaginary part times i * b.
template <class Real>
struct ComplexForm : PlainForm<Real> {
  static constexpr int kParts = 2;
  static constexpr int kLanesPerColumn = 2;
  static constexpr bool kGivesBF16 = false;
  static constexpr bool kGivesF16 = false;

  template <class From>
  static HWY_INLINE auto b(From from, int part, std::int64_t /*available*/) {
    const hn::ScalableTag<Real> d;
    const auto b = from.template load<Real>(d);
    return part == 0 ? b : hn::Xor(hn::Reverse2(d, b), hn::OddEven(hn::Zero(d), hn::SignBit(d)));
  }
  // GCC would put off the first part's products until the second's, and run out of registers.
  template <class V>
  static HWY_INLINE V multiply_add(V a, V b, V sum) {
    return HWY_REGISTERS < 32 ? in_register(hn::MulAdd(a, b, sum)) : hn::MulAdd(a, b, sum);
  }
};

// The same sums as the plain form, from weights that were packed for the native dot product.
struct F32ByPairsForm : PlainForm<float> {
  static constexpr int kGroup = 2;
  static constexpr int kParts = 2;
  static constexpr bool kGivesF16 = false;

  template <class From>
  static HWY_INLINE V b(From from, int part, std::int64_t /*available*/) {
    if (part == 1) from.start = unrelated(from.start);  // There are no registers to keep the pairs.
    const auto pairs = from.template load<std::uint32_t>(Words());
    return hn::BitCast(
        D(), part == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(Words(), 0xffff0000U)));
  }
};

struct DotPairsForm : FormDefaults {
  using D = hn::ScalableTag<float>;
  using V = hn::Vec<D>;
  using B = std::uint32_t;
  static constexpr int kGroup = 2;
  static constexpr bool kGivesBF16 = true;

  static HWY_INLINE hn::Vec<Words> a(const std::byte* a, int /*part*/, std::int64_t available) {
    return broadcast_group<BF16>(a, available);
  }
  template <class From>
  static HWY_INLINE hn::Vec<Words> b(From from, int /*part*/, std::int64_t /*available*/) {
    return from.template load<std::uint32_t>(Words());
  }
  // The native instruction leaves the second accumulator alone.
  static HWY_INLINE V multiply_add(hn::Vec<Words> a, hn::Vec<Words> b, V sum) {
    const hn::ScalableTag<BF16> pairs;
    V unused = hn::Zero(D());
    return hn::ReorderWidenMulAccumulate(D(), hn::BitCast(pairs, a), hn::BitCast(pairs, b), sum,
                                         unused);
  }
};

// Pairs up two plain rows of b in registers.
struct DotRowsForm : DotPairsForm {
  using B = std::uint16_t;

  template <class From>
  static HWY_INLINE hn::Vec<Words> b(From from, int /*part*/, std::int64_t available) {
    const hn::ScalableTag<std::uint16_t> both;
    const hn::Half<decltype(both)> one;
    const auto even = from.template load<std::uint16_t>(one);
    const auto odd =
        available == 1 ? hn::Zero(one) : from.template load<std::uint16_t>(one, from.step >> 1);
    return hn::BitCast(Words(), hn::InterleaveWholeLower(both, hn::ResizeBitCast(both, even),
                                                         hn::ResizeBitCast(both, odd)));
  }
};

inline constexpr bool kHasVnni = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;

// Never saturates, with or without VNNI.
template <class A>
struct QuadsForm : FormDefaults {
  using D = hn::ScalableTag<std::int32_t>;
  using V = hn::Vec<D>;
  using B = std::uint32_t;
  static constexpr int kGroup = 4;
  // VNNI multiplies only unsigned by signed. So b is shifted by 128, and the excess taken back.
  static constexpr bool kShiftsB = hwy::IsSigned<A>() && kHasVnni;

  static HWY_INLINE hn::Vec<Words> a(const std::byte* a, int /*part*/, std::int64_t available) {
    return broadcast_group<A>(a, available);
  }
  template <class From>
  static HWY_INLINE hn::Vec<Words> b(From from, int /*part*/, std::int64_t /*available*/) {
    const auto quads = from.template load<std::uint32_t>(Words());
    return kShiftsB ? hn::Xor(quads, hn::Set(Words(), 0x80808080U)) : quads;
  }
  static HWY_INLINE V multiply_add(hn::Vec<Words> a, hn::Vec<Words> b, V sum) {
    const auto of_a = hn::BitCast(hn::ScalableTag<A>(), a);
    if constexpr (kShiftsB) {
      return hn::SumOfMulQuadAccumulate(D(), hn::BitCast(hn::ScalableTag<std::uint8_t>(), b), of_a,
                                        sum);
    } else {
      return hn::SumOfMulQuadAccumulate(D(), of_a, hn::BitCast(hn::ScalableTag<std::int8_t>(), b),
                                        sum);
    }
  }
  // 128 times the sum of each row of a, which is contiguous or else a panel padded with zeros.
  template <int kRows>
  static HWY_NOINLINE void find_excess(const Tile& tile, const std::byte* a, std::int32_t* excess) {
    const hn::ScalableTag<std::int8_t> bytes;
    const auto add = [&](const std::byte* from, std::int64_t count, V sum) HWY_ATTR {
      const auto terms = hn::LoadN(bytes, reinterpret_cast<const std::int8_t*>(from), count);
      return hn::SumOfMulQuadAccumulate(D(), hn::Set(hn::ScalableTag<std::uint8_t>(), 128), terms,
                                        sum);
    };
    if (tile.a_step != kGroup) {
      V sum = hn::Zero(D());
      for (std::int64_t k = 0; k < tile.depth; k += kGroup, a += tile.a_step) {
        sum = hn::Add(sum, add(a, kRows * kGroup, hn::Zero(D())));
      }
      return hn::StoreU(sum, D(), excess);
    }
    std::array<V, kRows> sums;
#pragma GCC unroll 12
    for (int row = 0; row < kRows; ++row) sums[row] = hn::Zero(D());
    for (std::int64_t k = 0; k < tile.depth; k += kLanes<decltype(bytes)>) {
      const std::int64_t count = std::min(tile.depth - k, kLanes<decltype(bytes)>);
#pragma GCC unroll 12
      for (int row = 0; row < kRows; ++row) {
        sums[row] = add(a + row * tile.a.stride + k, count, sums[row]);
      }
    }
#pragma GCC unroll 12
    for (int row = 0; row < kRows; ++row) excess[row] = hn::ReduceSum(D(), sums[row]);
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
