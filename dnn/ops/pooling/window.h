// Which elements a pooling window holds, for the reference and for every device's kernels.
#pragma once

#include <cstdint>

#include "dnn/core/host_device.h"

namespace opsel::dnn {

// The real elements of one window along one axis: first, first + dilation, and so on.
struct Taps {
  std::int64_t first = 0;
  std::int64_t count = 0;
  // This axis's factor of an average's divisor. It may count padding too.
  std::int64_t divisor = 0;
};

// The outputs in [begin, end).
struct OutputRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

// One spatial dimension. The defaults describe one that a problem lacks.
struct Axis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_begin = 0;
  std::int64_t pad_end = 0;  // As declared: ceil mode may overhang it.
  bool counts_padding = false;
  // Adaptive windows that do not divide the input. `kernel` bounds their length, and `stride` means
  // nothing. Those that do divide it are described as ordinary windows.
  bool is_uneven = false;

  OPSEL_HOST_DEVICE std::int64_t span() const { return (kernel - 1) * dilation + 1; }

  OPSEL_HOST_DEVICE Taps taps(std::int64_t at) const {
    if (is_uneven) {
      const std::int64_t first = at * input / output;
      const std::int64_t count = ((at + 1) * input + output - 1) / output - first;
      return {first, count, count};
    }
    const std::int64_t start = at * stride - pad_begin;
    const std::int64_t skipped = taps_within(-start);
    const std::int64_t count = taps_within(input - start) - skipped;
    return {start + skipped * dilation, count,
            counts_padding ? taps_within(input + pad_end - start) : count};
  }

  // The windows that reach across this input position. Dilated ones may step over it: see `holds`.
  OPSEL_HOST_DEVICE OutputRange windows_across(std::int64_t position) const {
    if (is_uneven) {
      return {position * output / input, ((position + 1) * output + input - 1) / input};
    }
    const std::int64_t padded = position + pad_begin;
    const std::int64_t end = padded / stride + 1;
    return {padded < span() ? 0 : (padded - span()) / stride + 1, end < output ? end : output};
  }

  // For a window that reaches across the position.
  OPSEL_HOST_DEVICE bool holds(std::int64_t at, std::int64_t position) const {
    return dilation == 1 || (position + pad_begin - at * stride) % dilation == 0;
  }

  // How many of a window's taps lie less than `distance` after its start.
  OPSEL_HOST_DEVICE std::int64_t taps_within(std::int64_t distance) const {
    if (distance <= 0) return 0;
    if (distance >= span()) return kernel;
    return dilation == 1 ? distance : (distance + dilation - 1) / dilation;
  }
};

// Every problem is seen as 3-D. One with fewer dimensions lacks the first axes.
struct Window {
  Axis depth;
  Axis height;
  Axis width;

  OPSEL_HOST_DEVICE std::int64_t inputs() const { return depth.input * height.input * width.input; }
  OPSEL_HOST_DEVICE std::int64_t outputs() const {
    return depth.output * height.output * width.output;
  }
  // What max pooling reports as the index of this input element.
  OPSEL_HOST_DEVICE std::int64_t index_of(std::int64_t z, std::int64_t y, std::int64_t x) const {
    return (z * height.input + y) * width.input + x;
  }
};

// Of one operand, in elements.
struct PoolStrides {
  std::int64_t batch = 0;
  std::int64_t channel = 0;
  std::int64_t depth = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;

  OPSEL_HOST_DEVICE std::int64_t plane(std::int64_t n, std::int64_t c) const {
    return n * batch + c * channel;
  }
  OPSEL_HOST_DEVICE std::int64_t pixel(std::int64_t z, std::int64_t y, std::int64_t x) const {
    return z * depth + y * height + x * width;
  }
};

// Whether a later element of a window takes the maximum from an earlier one. So the first of equal
// values wins, and the last of several NaNs.
template <class T>
OPSEL_HOST_DEVICE bool takes_maximum(T later, T earlier) {
  return later > earlier || later != later;  // NOLINT(misc-redundant-expression): tests for NaN.
}

// An integer average: to nearest, and ties to even. `divisor` is positive.
template <class Integer>
OPSEL_HOST_DEVICE Integer rounded_quotient(Integer sum, Integer divisor) {
  const Integer quotient = sum / divisor;
  const Integer rest = sum < 0 ? quotient * divisor - sum : sum - quotient * divisor;
  const bool rounds_away = rest > divisor - rest || (rest == divisor - rest && quotient % 2 != 0);
  return rounds_away ? quotient + (sum < 0 ? -1 : 1) : quotient;
}

}  // namespace opsel::dnn
