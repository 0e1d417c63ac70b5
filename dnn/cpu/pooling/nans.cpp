#include "dnn/cpu/pooling/nans.h"

#include <algorithm>
#include <array>
#include <limits>

#include "dnn/cpu/pooling/pass.h"
#include "dnn/ops/pooling/axes.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// Calls visit(Bits()) with the signed integer that is as wide as this float.
template <class Visit>
auto with_bits_of(DType dtype, Visit visit) {
  if (is_half(dtype)) return visit(std::int16_t());
  if (dtype == DType::kF32) return visit(std::int32_t());
  return visit(std::int64_t());
}

// Negative if the magnitude is at least `least`.
template <class Bits>
Bits room_below(std::int64_t least, Bits value) {
  return static_cast<Bits>(static_cast<Bits>(least - 1) -
                           (value & std::numeric_limits<Bits>::max()));
}

template <class Bits>
bool reaches(std::int64_t least, const Bits* values, std::int64_t count) {
  constexpr int kRun = 32 / sizeof(Bits);  // The compiler vectorises a loop of a fixed length.
  std::array<Bits, kRun> signs{};
  for (; count >= kRun; count -= kRun, values += kRun) {
#pragma GCC unroll 2
    for (int i = 0; i < kRun; ++i) signs[i] |= room_below(least, values[i]);
  }
  Bits sign = 0;
  for (const Bits each : signs) sign |= each;
  for (int i = 0; i < count; ++i) sign |= room_below(least, values[i]);
  return sign < 0;
}

template <class Bits>
class Placer {
 public:
  Placer(const Pooling& pooling, const Pointers& data)
      : pooling_(pooling), data_(data), least_nan_(infinity_bits(pooling.dtype) + 1) {}

  // Some channels of one image, in the order of memory.
  void search(std::int64_t image, Range channels) const {
    const auto& [depth, height, width] = pooling_.window;
    const PoolStrides& strides = pooling_.image;
    const Bits* const planes =
        reinterpret_cast<const Bits*>(data_.image) + strides.plane(image, channels.begin);
    // Whether neighbouring pixels are one run of memory.
    const bool is_dense =
        strides.width == channels.size() && (strides.channel == 1 || channels.size() == 1);
    const auto is_clean = [&](const Bits* first, std::int64_t pixels) {
      return is_dense && !reaches(least_nan_, first, pixels * channels.size());
    };
    if (channels.size() == 1 && has_flat_planes(pooling_.window, strides, &Axis::input) &&
        is_clean(planes, pooling_.window.inputs())) {
      return;
    }
    for (std::int64_t z = 0; z < depth.input; ++z) {
      for (std::int64_t y = 0; y < height.input; ++y) {
        if (is_clean(planes + strides.pixel(z, y, 0), width.input)) continue;
        for (std::int64_t x = 0; x < width.input; ++x) {
          const Bits* const pixel = planes + strides.pixel(z, y, x);
          if (reaches(least_nan_, pixel, channels.size())) place(pixel, image, channels, z, y, x);
        }
      }
    }
  }

 private:
  void place(const Bits* pixel, std::int64_t image, Range channels, std::int64_t z, std::int64_t y,
             std::int64_t x) const {
    const Window& window = pooling_.window;
    for_each_window(window.depth, z, [&](std::int64_t layer) {
      for_each_window(window.height, y, [&](std::int64_t row) {
        for_each_window(window.width, x, [&](std::int64_t column) {
          // The vector kernels take only indices that lie as the values do.
          const std::int64_t to = pooling_.pooled.plane(image, channels.begin) +
                                  pooling_.pooled.pixel(layer, row, column);
          for (std::int64_t c = 0; c < channels.size(); ++c) {
            if (room_below(least_nan_, pixel[c]) >= 0) continue;
            reinterpret_cast<Bits*>(data_.pooled)[to + c * pooling_.pooled.channel] = pixel[c];
            data_.indices[to + c * pooling_.pooled.channel] = window.index_of(z, y, x);
          }
        });
      });
    });
  }

  const Pooling& pooling_;
  const Pointers& data_;
  std::int64_t least_nan_;
};

}  // namespace

bool has_magnitude_from(std::int64_t bits, DType dtype, const void* values, std::int64_t count) {
  return with_bits_of(dtype, [&]<class Bits>(Bits /*zero*/) {
    return reaches(bits, static_cast<const Bits*>(values), count);
  });
}

void place_nans(const Pooling& pooling, const Pointers& data, Range planes) {
  with_bits_of(pooling.dtype, [&]<class Bits>(Bits /*zero*/) {
    const Placer<Bits> placer(pooling, data);
    for (std::int64_t plane = planes.begin; plane < planes.end;) {
      const std::int64_t channel = plane % pooling.channels;
      const std::int64_t count =
          pooling.image.channel == 1 ? std::min(pooling.channels - channel, planes.end - plane) : 1;
      placer.search(plane / pooling.channels, {channel, channel + count});
      plane += count;
    }
  });
}

}  // namespace opsel::dnn::cpu::pooling
