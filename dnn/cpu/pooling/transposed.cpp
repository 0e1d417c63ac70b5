// Channels first by way of channels last: a few planes at a time are transposed into the cache,
// pooled with vectors across them, and transposed back. Narrow rows and odd windows cost no more.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "dnn/cpu/copy_kernel.h"
#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// Whole vectors of them, and several if they are tiny, to share the cost of each pixel's window.
std::int64_t planes_per_tile(const Pooling& pooling, const Tuning& tuning) {
  constexpr std::int64_t kTinyBytes = 24 << 10;
  const std::int64_t lanes = kernels_for(pooling, tuning.isa).lanes;
  const std::int64_t pooled_bytes =
      size_of(pooling.dtype) + (pooling.has_indices() ? size_of(DType::kI64) : 0);
  const std::int64_t fitting = kTinyBytes / (pooling.window.inputs() * size_of(pooling.dtype) +
                                             pooling.window.outputs() * pooled_bytes);
  const std::int64_t most = std::min(fitting, pooling.planes() / tuning.threads);
  return round_up(Tiles::fit(with_merged_planes(pooling).channels, most, lanes), lanes);
}

Pooling with_channels_last(Pooling pooling, std::int64_t channels) {
  const auto lay_out = [&](PoolStrides& tensor, std::int64_t Axis::* side) {
    const std::int64_t row = pooling.window.width.*side * channels;
    tensor = {0, 1, pooling.window.height.*side * row, row, channels};
  };
  pooling.batch = 1;
  pooling.channels = channels;
  lay_out(pooling.image, &Axis::input);
  lay_out(pooling.pooled, &Axis::output);
  lay_out(pooling.indices, &Axis::output);
  return pooling;
}

// It is the same for any number of planes, and so are the bits.
const PassAlgorithm& algorithm_for(const Pooling& pooling, Isa isa) {
  const Pooling block = with_channels_last(pooling, kernels_for(pooling, isa).lanes);
  const std::array candidates = {&channels(), &separable()};
  return *cheapest_of(std::span(candidates).first(block.is_backward ? 1 : 2), block, isa);
}

class TransposedPass final : public Pass {
 public:
  TransposedPass(const Pooling& pooling, const Tuning& tuning)
      : pooling_(with_merged_planes(pooling)),
        planes_(planes_per_tile(pooling, tuning)),
        image_(staging(pooling_.image, pooling.dtype, pooling.window.inputs(), tuning.isa)),
        pooled_(staging(pooling_.pooled, pooling.dtype, pooling.window.outputs(), tuning.isa)),
        indices_(staging(pooling_.indices, DType::kI64,
                         pooling.has_indices() ? pooling.window.outputs() : 0, tuning.isa)) {
    const Pooling block = with_channels_last(pooling, planes_);
    inner_ = algorithm_for(block, tuning.isa).make(block, tuning.alone());
    inner_scratch_ = reserve(inner_->scratch_bytes());
    tiles_ = {{pooling_.batch, pooling_.channels, 1, 1, 1}, {1, planes_, 1, 1, 1}};
  }

  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    const Pointers block = {scratch + image_.offset, scratch + pooled_.offset,
                            reinterpret_cast<std::int64_t*>(scratch + indices_.offset),
                            data.needs_mending};
    const Range inner_tiles = {0, inner_->tile_count()};
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const auto move = [&](const Staging& staging, void* operand, bool is_input) {
        const std::int64_t size = staging.element_bytes;
        const PoolStrides& strides = staging.strides;
        std::byte* const planes =
            static_cast<std::byte*>(operand) + strides.plane(tile[0].begin, tile[1].begin) * size;
        std::byte* const pixels = scratch + staging.offset;
        staging.copy(is_input
                         ? MatrixCopy{planes, size, strides.channel * size, pixels, planes_ * size,
                                      size, staging.pixels, tile[1].size()}
                         : MatrixCopy{pixels, size, planes_ * size, planes, strides.channel * size,
                                      size, tile[1].size(), staging.pixels});
      };
      const bool is_backward = pooling_.is_backward;
      // What the workspace held might look like a NaN.
      if (pooling_.has_indices() && tile[1].size() < planes_) {
        std::memset(block.image, 0, image_.pixels * planes_ * image_.element_bytes);
      }
      move(is_backward ? pooled_ : image_, is_backward ? data.pooled : data.image, true);
      inner_->run(block, inner_tiles, scratch + inner_scratch_);
      move(is_backward ? image_ : pooled_, is_backward ? data.image : data.pooled, false);
      if (pooling_.has_indices()) move(indices_, data.indices, false);
    });
  }

 private:
  // How one operand's planes get into or out of the scratch memory.
  struct Staging {
    PoolStrides strides;
    std::int64_t pixels;
    std::int64_t element_bytes;
    std::int64_t offset;
    CopyKernel copy;
  };

  Staging staging(const PoolStrides& strides, DType dtype, std::int64_t pixels, Isa isa) {
    return {strides, pixels, size_of(dtype), reserve(pixels * planes_ * size_of(dtype)),
            copy_kernel(isa, dtype, dtype)};
  }

  Pooling pooling_;
  std::int64_t planes_;
  Staging image_;
  Staging pooled_;
  Staging indices_;
  PassPtr inner_;
  std::int64_t inner_scratch_;
};

class Transposed final : public PassAlgorithm {
 public:
  Transposed() : PassAlgorithm("transposed", 2, {64}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    const Window& window = pooling.window;
    if (!is_contiguous_along(pooling, &PoolStrides::width) ||
        !has_flat_planes(window, pooling.image, &Axis::input) ||
        !has_flat_planes(window, pooling.pooled, &Axis::output)) {
      return "the planes are not contiguous";
    }
    if (std::max(window.inputs(), window.outputs()) > 1 << 17) {
      return "a plane has more than 2^17 elements";
    }
    return channels().accepts(with_channels_last(pooling, 1), isa);
  }

  Work work(const Pooling& pooling, Isa isa) const override {
    constexpr std::int64_t kSquare = 16;
    const Window& window = pooling.window;
    const Pooling merged = with_merged_planes(pooling);
    const std::int64_t planes = planes_per_tile(pooling, {isa});
    // Narrow elements are moved in lanes of 32 bits.
    const double size = steps(size_of(pooling.dtype), 4);
    const double squares =
        steps(window.inputs(), kSquare) * size +
        steps(window.outputs(), kSquare) * (size + (pooling.has_indices() ? 2 : 0));
    const Work block = algorithm_for(pooling, isa).work(with_channels_last(pooling, planes), isa) +
                       Work{.calls = 3};
    return (block * steps(merged.channels, planes) +
            Work{.moves = squares * kSquare * steps(merged.channels, kSquare)}) *
           steps(merged.batch);
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<TransposedPass>(pooling, tuning);
  }
};

}  // namespace

const PassAlgorithm& transposed() {
  static const Transposed algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
