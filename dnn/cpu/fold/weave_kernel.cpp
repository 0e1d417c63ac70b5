// Transpositions that are too thin for the squares of copy_kernel.cpp.
#include <array>
#include <cstdint>

#include "dnn/cpu/fold/transfer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/fold/weave_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

template <class T, int kRows>
std::int64_t weave_rows(const MatrixCopy& given) {
  using D = hn::CappedTag<T, 16>;
  constexpr std::int64_t kSize = sizeof(T);
  const MatrixCopy copy = given;
  const auto from = [&](int row) {
    return reinterpret_cast<const T*>(copy.from + row * copy.from_row_stride);
  };
  const auto to = [&](int row) { return reinterpret_cast<T*>(copy.to + row * copy.to_row_stride); };
  std::array<hn::Vec<D>, kRows> v;
  std::int64_t i = 0;
  if (copy.to_column_stride == kSize && copy.from_row_stride == kSize &&
      copy.from_column_stride == kRows * kSize) {
    for (; i + kLanes<D> <= copy.columns; i += kLanes<D>) {
      const T* run = from(0) + i * kRows;
      if constexpr (kRows == 2) hn::LoadInterleaved2(D(), run, v[0], v[1]);
      if constexpr (kRows == 3) hn::LoadInterleaved3(D(), run, v[0], v[1], v[2]);
      if constexpr (kRows == 4) hn::LoadInterleaved4(D(), run, v[0], v[1], v[2], v[3]);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) hn::StoreU(v[row], D(), to(row) + i);
    }
  } else if (copy.from_column_stride == kSize && copy.to_row_stride == kSize &&
             copy.to_column_stride == kRows * kSize) {
    for (; i + kLanes<D> <= copy.columns; i += kLanes<D>) {
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) v[row] = hn::LoadU(D(), from(row) + i);
      T* run = to(0) + i * kRows;
      if constexpr (kRows == 2) hn::StoreInterleaved2(v[0], v[1], D(), run);
      if constexpr (kRows == 3) hn::StoreInterleaved3(v[0], v[1], v[2], D(), run);
      if constexpr (kRows == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], D(), run);
    }
  }
  return i;
}

template <class T>
std::int64_t weave(const MatrixCopy& copy) {
  if (copy.rows == 2) return weave_rows<T, 2>(copy);
  if (copy.rows == 3) return weave_rows<T, 3>(copy);
  return copy.rows == 4 ? weave_rows<T, 4>(copy) : 0;
}

}  // namespace

WeaveKernel select_weave(std::int64_t element_bytes) {
  if (element_bytes == 1) return weave<std::uint8_t>;
  if (element_bytes == 2) return weave<std::uint16_t>;
  if (element_bytes == 4) return weave<std::uint32_t>;
  return element_bytes == 8 ? weave<std::uint64_t> : nullptr;
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

WeaveKernel weave_kernel(Isa isa, std::int64_t element_bytes) {
  return OPSEL_FOR_ISA(isa, select_weave)(element_bytes);
}

}  // namespace opsel::dnn::cpu
#endif
