// How copies move elements into and out of vectors.
#if defined(OPSEL_DNN_CPU_COPY_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_COPY_LANES_INL_H_
#undef OPSEL_DNN_CPU_COPY_LANES_INL_H_
#else
#define OPSEL_DNN_CPU_COPY_LANES_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "dnn/cpu/copy_kernel.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// Elements pass through vectors of Lane, which holds both From and To exactly.
template <class Lane, class From, class To>
struct CopyLanes {
  using D = hn::ScalableTag<Lane>;
  static constexpr std::int64_t kStep = kLanes<D>;
  static constexpr std::int64_t kBlock = 16 / sizeof(Lane);  // The lanes that shuffle cheaply.
  static constexpr std::int64_t kFromSize = sizeof(From);
  static constexpr std::int64_t kToSize = sizeof(To);

  static const From* source(const MatrixCopy& copy, std::int64_t row, std::int64_t column) {
    return reinterpret_cast<const From*>(copy.from + row * copy.from_row_stride +
                                         column * copy.from_column_stride);
  }
  static To* target(const MatrixCopy& copy, std::int64_t row, std::int64_t column) {
    return reinterpret_cast<To*>(copy.to + row * copy.to_row_stride +
                                 column * copy.to_column_stride);
  }

  // Words made of narrower elements may be misaligned, so short vectors are loaded as bytes.
  template <class T, class Tag>
  static HWY_INLINE hn::Vec<Tag> load_short(Tag d, const std::byte* from) {
    const hn::Rebind<T, Tag> narrow;
    const hn::Repartition<std::uint8_t, decltype(narrow)> bytes;
    return widen<T>(
        d, hn::BitCast(narrow, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from))));
  }

  // A short vector is rounded as a whole one, so that every path gives the same NaN.
  template <class Tag>
  static HWY_INLINE void store_short(Tag /*d*/, hn::Vec<Tag> values, std::byte* to) {
    const hn::Repartition<std::uint8_t, hn::Rebind<To, Tag>> bytes;
    const auto rounded = narrow<To>(D(), hn::ResizeBitCast(D(), values));
    hn::StoreU(hn::ResizeBitCast(bytes, rounded), bytes, reinterpret_cast<std::uint8_t*>(to));
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
