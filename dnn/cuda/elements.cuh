// Reads and writes tensors of any dtype as one working type V, so that a kernel is compiled once
// for each working type. The tuned dtypes are inline, and move 16 bytes at a time where they can.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "dnn/cuda/simt.cuh"

namespace opsel::dnn::cuda {

// Aligned as its parts are, which is all that callers promise.
template <class Real>
struct Complex {
  Complex() = default;
  OPSEL_HOST_DEVICE Complex(Real real, Real imaginary = 0) : re(real), im(imaginary) {}

  OPSEL_HOST_DEVICE Real real() const { return re; }
  OPSEL_HOST_DEVICE Real imag() const { return im; }
  friend OPSEL_HOST_DEVICE Complex operator+(Complex a, Complex b) {
    return {a.re + b.re, a.im + b.im};
  }
  friend OPSEL_HOST_DEVICE Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  friend OPSEL_HOST_DEVICE Complex operator*(Complex a, Real b) { return {a.re * b, a.im * b}; }
  friend OPSEL_HOST_DEVICE Complex operator/(Complex a, Real b) { return {a.re / b, a.im / b}; }

  Real re;
  Real im;
};

template <class T>
inline constexpr bool kIsComplexType = requires(T value) { value.im; };
template <class T>
inline constexpr bool kIsHalfType = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

// Rounds once, to nearest even. Integers wrap.
template <class To, class From>
OPSEL_DEVICE To convert(From value) {
  if constexpr (kIsHalfType<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kIsComplexType<From> && kIsComplexType<To>) {
    return To(value.re, value.im);
  } else if constexpr (kIsComplexType<From>) {
    return convert<To>(value.re);
  } else if constexpr (kIsHalfType<To> && std::is_integral_v<From>) {
    return To(static_cast<double>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Calls visit(T{}) if `dtype` is a tuned one for V, and says whether it did.
template <class V, class Visit>
OPSEL_DEVICE bool visit_tuned(DType dtype, Visit visit) {
  if constexpr (std::is_floating_point_v<V>) {
    if (dtype == DType::kF32) return visit(float{}), true;
    if (dtype == DType::kBF16) return visit(__nv_bfloat16{}), true;
    if (dtype == DType::kF16) return visit(__half{}), true;
  }
  if constexpr (std::is_same_v<V, double>) {
    if (dtype == DType::kF64) return visit(double{}), true;
  }
  if constexpr (std::is_integral_v<V>) {
    if (dtype == (sizeof(V) == 8 ? DType::kI64 : DType::kI32)) {
      return visit(std::make_signed_t<V>{}), true;
    }
  }
  return false;
}

template <class Visit>
OPSEL_DEVICE void visit_any(DType dtype, Visit visit) {
  if (visit_tuned<double>(dtype, visit)) return;
  switch (dtype) {
    case DType::kI8:
      return visit(std::int8_t{});
    case DType::kU8:
      return visit(std::uint8_t{});
    case DType::kI16:
      return visit(std::int16_t{});
    case DType::kI32:
      return visit(std::int32_t{});
    case DType::kI64:
      return visit(std::int64_t{});
    case DType::kBool:
      return visit(bool{});
    case DType::kC64:
      return visit(Complex<float>{});
    default:
      return visit(Complex<double>{});
  }
}

// One tensor. Offsets and strides count elements.
struct Elements {
  void* data;
  DType dtype;
};

template <class V, class T>
OPSEL_DEVICE V read_as(const T* element) {
  if constexpr (std::is_same_v<T, bool>) {
    return convert<V>(*reinterpret_cast<const std::uint8_t*>(element) != 0);
  } else {
    return convert<V>(*element);
  }
}

template <class V>
OPSEL_DEVICE_OUT_OF_LINE V load_any(Elements from, std::int64_t offset) {
  V value{};
  visit_any(from.dtype,
            [&]<class T>(T) { value = read_as<V>(static_cast<const T*>(from.data) + offset); });
  return value;
}

template <class V>
OPSEL_DEVICE_OUT_OF_LINE void store_any(Elements to, std::int64_t offset, V value) {
  visit_any(to.dtype, [&]<class T>(T) { static_cast<T*>(to.data)[offset] = convert<T>(value); });
}

template <class V>
OPSEL_DEVICE V load(Elements from, std::int64_t offset) {
  V value{};
  const auto typed = [&]<class T>(T) { value = read_as<V>(static_cast<T*>(from.data) + offset); };
  return visit_tuned<V>(from.dtype, typed) ? value : load_any<V>(from, offset);
}

template <class V>
OPSEL_DEVICE void store(Elements to, std::int64_t offset, V value) {
  const auto typed = [&]<class T>(T) { static_cast<T*>(to.data)[offset] = convert<T>(value); };
  if (!visit_tuned<V>(to.dtype, typed)) store_any(to, offset, value);
}

template <class V>
using Run = std::array<V, kRun>;

// The run's lowest address, if it is whole, contiguous in either direction and aligned; else null.
template <class T>
OPSEL_DEVICE uint4* as_vectors(T* first, std::int64_t stride, int length) {
  T* lowest = stride < 0 ? first - (kRun - 1) : first;
  const bool fits = length == kRun && (stride == 1 || stride == -1);
  return fits && is_aligned(lowest, kVectorBytes) ? reinterpret_cast<uint4*>(lowest) : nullptr;
}

template <class T>
using Vectors = std::array<uint4, sizeof(Run<T>) / kVectorBytes>;

template <class T>
OPSEL_DEVICE Run<T> read_run(T* first, std::int64_t stride, int length) {
  Run<T> run;
  if (const uint4* vectors = as_vectors(first, stride, length)) {
    Vectors<T> words;
    OPSEL_UNROLL
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = vectors[i];
    Run<T> upward;
    memcpy(static_cast<void*>(&upward), &words, sizeof words);
    OPSEL_UNROLL
    for (int i = 0; i < kRun; ++i) run[i] = stride < 0 ? upward[kRun - 1 - i] : upward[i];
  } else {
    OPSEL_UNROLL
    for (int i = 0; i < kRun; ++i) run[i] = i < length ? first[i * stride] : T{};
  }
  return run;
}

template <class T>
OPSEL_DEVICE void write_run(T* first, std::int64_t stride, int length, const Run<T>& run) {
  if (uint4* vectors = as_vectors(first, stride, length)) {
    Run<T> upward;
    OPSEL_UNROLL
    for (int i = 0; i < kRun; ++i) upward[i] = stride < 0 ? run[kRun - 1 - i] : run[i];
    Vectors<T> words;
    memcpy(&words, &upward, sizeof words);
    OPSEL_UNROLL
    for (std::size_t i = 0; i < words.size(); ++i) vectors[i] = words[i];
  } else {
    OPSEL_UNROLL
    for (int i = 0; i < kRun; ++i) {
      if (i < length) first[i * stride] = run[i];
    }
  }
}

template <class To, class From>
OPSEL_DEVICE Run<To> convert_run(const Run<From>& from) {
  Run<To> to;
  OPSEL_UNROLL
  for (int i = 0; i < kRun; ++i) to[i] = convert<To>(from[i]);
  return to;
}

// Only the first `length` elements are read, and the rest are zeros. `length` may be 0 or less.
template <class V>
OPSEL_DEVICE Run<V> load_run(Elements from, std::int64_t offset, std::int64_t stride, int length) {
  Run<V> run;
  const auto typed = [&]<class T>(T) {
    run = convert_run<V>(read_run(static_cast<T*>(from.data) + offset, stride, length));
  };
  if (visit_tuned<V>(from.dtype, typed)) return run;
  OPSEL_UNROLL
  for (int i = 0; i < kRun; ++i) run[i] = i < length ? load_any<V>(from, offset + i * stride) : V{};
  return run;
}

template <class V>
OPSEL_DEVICE void store_run(Elements to, std::int64_t offset, std::int64_t stride, int length,
                            const Run<V>& run) {
  const auto typed = [&]<class T>(T) {
    write_run(static_cast<T*>(to.data) + offset, stride, length, convert_run<T>(run));
  };
  if (visit_tuned<V>(to.dtype, typed)) return;
  OPSEL_UNROLL
  for (int i = 0; i < kRun; ++i) {
    if (i < length) store_any(to, offset + i * stride, run[i]);
  }
}

// A run or a single element, for kernels that are written once for both.
template <class V, int kLanes>
OPSEL_DEVICE std::array<V, kLanes> load_lanes(Elements from, std::int64_t offset,
                                              std::int64_t stride, int length) {
  if constexpr (kLanes == 1) {
    return {load<V>(from, offset)};
  } else {
    return load_run<V>(from, offset, stride, length);
  }
}

template <class V, std::size_t kLanes>
OPSEL_DEVICE void store_lanes(Elements to, std::int64_t offset, std::int64_t stride, int length,
                              const std::array<V, kLanes>& values) {
  if constexpr (kLanes == 1) {
    store(to, offset, values[0]);
  } else {
    store_run(to, offset, stride, length, values);
  }
}

}  // namespace opsel::dnn::cuda
