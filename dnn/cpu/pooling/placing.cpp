#include "dnn/cpu/pooling/placing.h"

#include <cstring>
#include <limits>

#include "dnn/cpu/pooling/nans.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// Whether there is a gradient that is not 0, but has none of these bits.
template <class Bits>
bool has_faint(const Bits* gradients, std::int64_t count, Bits bits) {
  constexpr int kRun = 128;  // The compiler vectorises a loop of a fixed length.
  const auto faint = [bits](Bits each) {
    return static_cast<Bits>(each & -Bits{(each & bits) == 0});
  };
  Bits found = 0;
  for (; count >= kRun; count -= kRun, gradients += kRun) {
    for (int i = 0; i < kRun; ++i) found |= faint(gradients[i]);
  }
  for (int i = 0; i < count; ++i) found |= faint(gradients[i]);
  return found != 0;
}

// Takes `lines` of `length` gradients, and tells whether each found its place empty.
template <class Bits, bool kChannelsLast>
bool place(const Bits* gradients, const std::int64_t* indices, Bits* out, std::int64_t lines,
           std::int64_t length, std::int64_t plane_size) {
  constexpr std::int64_t kRun = 8;
  constexpr std::int64_t kIndicesAhead = 256;
  for (std::int64_t line = 0; line < lines; ++line) {
    Bits* to = kChannelsLast ? out : out + line * plane_size;
    Bits replaced = 0;
    const auto place_next = [&](std::int64_t count) {
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < count; ++i) {
        Bits& place = kChannelsLast ? (to + indices[i] * length)[i] : to[indices[i]];
        replaced |= place;
        place = gradients[i];
      }
      gradients += count;
      indices += count;
      if (kChannelsLast) to += count;
    };
    std::int64_t left = length;
    for (; left >= kRun && replaced == 0; left -= kRun) {
      __builtin_prefetch(indices + kIndicesAhead);
      place_next(kRun);
    }
    if (replaced == 0) place_next(left);
    if (replaced != 0) return false;
  }
  return true;
}

template <class Bits>
bool place_as(const Pooling& pooling, bool has_channels_last, const Pointers& data,
              std::int64_t image, Range planes) {
  const std::int64_t first = pooling.pooled.plane(image, planes.begin);
  const Bits* const gradients = reinterpret_cast<const Bits*>(data.pooled) + first;
  Bits* const out = reinterpret_cast<Bits*>(data.image) + pooling.image.plane(image, planes.begin);
  const std::int64_t inputs = pooling.window.inputs();
  const std::int64_t outputs = pooling.window.outputs();
  std::memset(out, 0, planes.size() * inputs * sizeof(Bits));
  const bool is_placed =
      has_channels_last
          ? place<Bits, true>(gradients, data.indices + first, out, outputs, planes.size(), inputs)
          : place<Bits, false>(gradients, data.indices + first, out, planes.size(), outputs,
                               inputs);
  // A sum would turn -0 into 0, and rounding to bf16 may flush a subnormal.
  const auto kept =
      static_cast<Bits>(pooling.dtype == DType::kBF16 ? infinity_bits(DType::kBF16)
                                                      : std::numeric_limits<Bits>::max() / 2);
  return is_placed && !has_faint(gradients, planes.size() * outputs, kept);
}

}  // namespace

bool may_place(const Pooling& pooling, bool has_channels_last) {
  const Window& window = pooling.window;
  const auto is_dense = [&](const PoolStrides& tensor, std::int64_t Axis::* side,
                            std::int64_t pixels) {
    return has_flat_planes(window, tensor, side) &&
           (has_channels_last
                ? tensor.channel == 1 && tensor.width == pooling.channels
                : tensor.width == 1 && (tensor.channel == pixels || pooling.channels == 1));
  };
  return is_f32_or_half(pooling.dtype) && window.inputs() >= 2 * window.outputs() &&
         indices_lie_as_values(pooling) && is_dense(pooling.image, &Axis::input, window.inputs()) &&
         is_dense(pooling.pooled, &Axis::output, window.outputs());
}

bool place_gradients(const Pooling& pooling, bool has_channels_last, const Pointers& data,
                     std::int64_t image, Range planes) {
  return (is_half(pooling.dtype)
              ? place_as<std::uint16_t>
              : place_as<std::uint32_t>)(pooling, has_channels_last, data, image, planes);
}

}  // namespace opsel::dnn::cpu::pooling
