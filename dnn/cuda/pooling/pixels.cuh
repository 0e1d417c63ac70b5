// Which element a thread has, and the operands of a pooling kernel.
#pragma once

#include "dnn/cuda/elements.cuh"
#include "dnn/cuda/pooling/kernels.h"

namespace opsel::dnn::cuda {

struct Pixel {
  OPSEL_DEVICE std::int64_t in(const PoolStrides& tensor) const {
    return tensor.plane(n, c) + tensor.pixel(z, y, x);
  }

  std::int64_t n, c, z, y, x;
};

// Numbers the elements of the image or the pooled side, in groups of `lanes` channels, so that
// neighbouring threads have neighbouring addresses.
class Pixels {
 public:
  enum class Side : std::uint8_t { kImage, kPooled };

  Pixels(const Pooling& pooling, Side side, int lanes = 1)
      : lanes_(lanes), groups_(ceil_div(pooling.channels, lanes)) {
    const auto size = side == Side::kImage ? &Axis::input : &Axis::output;
    depth_ = pooling.window.depth.*size;
    height_ = pooling.window.height.*size;
    width_ = pooling.window.width.*size;
    count_ = pooling.batch * groups_ * depth_ * height_ * width_;
    are_channels_last_ = has_channels_last(pooling);
  }

  std::int64_t count() const { return count_; }

  OPSEL_DEVICE Pixel at(std::int64_t item) const {
    const auto take = [&](std::int64_t size) -> std::int64_t {
      if (size == 1) return 0;
      const std::int64_t whole = item;
      item /= size;
      return whole - item * size;
    };
    Pixel pixel{};
    if (are_channels_last_) pixel.c = take(groups_) * lanes_;
    pixel.x = take(width_);
    pixel.y = take(height_);
    pixel.z = take(depth_);
    if (!are_channels_last_) pixel.c = take(groups_) * lanes_;
    pixel.n = item;
    return pixel;
  }

 private:
  int lanes_;
  bool are_channels_last_;
  std::int64_t groups_, depth_, height_, width_, count_;
};

struct PoolOperands {
  PoolOperands(const Pooling& pooling, const Call& call)
      : image{call.data[pooling.image.operand], pooling.dtype},
        pooled{call.data[pooling.pooled.operand], pooling.dtype},
        indices{pooling.has_indices() ? call.data[pooling.indices.operand] : nullptr, DType::kI64} {
  }

  Elements image;
  Elements pooled;
  Elements indices;
};

}  // namespace opsel::dnn::cuda
