#include "dnn/cpu/pooling/runs.h"

namespace opsel::dnn::cpu::pooling {

Range covered_by(const Axis& axis, Range outputs) {
  if (axis.is_uneven) {
    const Taps last = axis.taps(outputs.end - 1);
    return {axis.taps(outputs.begin).first, last.first + last.count};
  }
  return {std::max<std::int64_t>(outputs.begin * axis.stride - axis.pad_begin, 0),
          std::min((outputs.end - 1) * axis.stride - axis.pad_begin + axis.span(), axis.input)};
}

std::int64_t most_covered_by(const Axis& axis, std::int64_t outputs) {
  return std::min((std::min(outputs, axis.output) - 1) * axis.stride + axis.span(), axis.input);
}

std::int64_t positions_in_tile(const Window& window, std::int64_t rows, std::int64_t columns) {
  return window.index_of(most_covered_by(window.depth, 1) - 1,
                         most_covered_by(window.height, rows) - 1,
                         most_covered_by(window.width, columns));
}

std::span<const Tap> list_taps(const Pooling& pooling, const std::array<std::int64_t, 3>& counts,
                               Weight weight, Tap* room) {
  const auto& [depth, height, width] = pooling.window;
  Tap* next = room;
  for (std::int64_t i = 0, z = 0; i < counts[0]; ++i, z += depth.dilation) {
    for (std::int64_t j = 0, y = 0; j < counts[1]; ++j, y += height.dilation) {
      for (std::int64_t k = 0, x = 0; k < counts[2]; ++k, x += width.dilation) {
        *next++ = {pooling.image.pixel(z, y, x), pooling.window.index_of(z, y, x), weight};
      }
    }
  }
  return {room, next};
}

std::span<const Tap> list_shares(const Pooling& pooling, const std::array<Taps, 3>& windows,
                                 Tap* room) {
  const auto& [depth, height, width] = pooling.window;
  const auto& [layers, rows, columns] = windows;
  Tap* next = room;
  for (std::int64_t z = 0; z < layers.count; ++z) {
    for (std::int64_t y = 0; y < rows.count; ++y) {
      const std::int64_t outer =
          depth.taps(layers.first + z).divisor * height.taps(rows.first + y).divisor;
      for (std::int64_t x = 0; x < columns.count; ++x) {
        const auto divisor = static_cast<double>(outer * width.taps(columns.first + x).divisor);
        *next++ = {pooling.pooled.pixel(z, y, x), 0, Weight(1 / divisor)};
      }
    }
  }
  return {room, next};
}

}  // namespace opsel::dnn::cpu::pooling
