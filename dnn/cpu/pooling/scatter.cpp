// Max pooling's backward pass. An index may point anywhere in its plane, so a tile is whole planes:
// they are summed in the cache, in the order of their gradients, and converted once.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "dnn/cpu/copy_kernel.h"
#include "dnn/cpu/pooling/pass.h"
#include "dnn/cpu/pooling/placing.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// In elements.
struct Strides {
  std::int64_t pixel;
  std::int64_t plane;
};

// Some pixels of some planes.
template <class T>
struct Matrix : Strides {
  Matrix(T* data, std::int64_t pixel, std::int64_t plane) : Strides{pixel, plane}, data(data) {}

  T* data;
};

struct Additions {
  Matrix<const std::byte> gradients;
  Matrix<const std::int64_t> indices;
  Matrix<std::byte> sums;
  std::int64_t pixels;
  std::int64_t planes;
};

// With kDense, the innermost strides of the gradients and indices are 1.
template <class T, bool kByPixels, bool kDense>
void add(const Additions& given) {
  constexpr std::int64_t kRun = 8;
  constexpr std::int64_t kIndicesAhead = 256;
  const auto [gradients, indices, sums, pixels, planes] = given;
  constexpr auto kInner = kByPixels ? &Strides::plane : &Strides::pixel;
  constexpr auto kOuter = kByPixels ? &Strides::pixel : &Strides::plane;
  const std::int64_t gradient_step = kDense ? 1 : gradients.*kInner;
  const std::int64_t index_step = kDense ? 1 : indices.*kInner;
  for (std::int64_t i = 0; i < (kByPixels ? pixels : planes); ++i) {
    const T* from = reinterpret_cast<const T*>(gradients.data) + i * gradients.*kOuter;
    const std::int64_t* index = indices.data + i * indices.*kOuter;
    T* to = reinterpret_cast<T*>(sums.data) + (kByPixels ? 0 : i * sums.plane);
    const auto add_next = [&](std::int64_t count) {
#pragma GCC unroll 8
      for (std::int64_t j = 0; j < count; ++j) {
        const std::int64_t position = index[j * index_step];
        (kByPixels ? to + position * sums.pixel : to)[kByPixels ? j : position] +=
            from[j * gradient_step];
      }
      from += count * gradient_step;
      index += count * index_step;
      if (kByPixels) to += count;
    };
    std::int64_t left = kByPixels ? planes : pixels;
    for (; left >= kRun; left -= kRun) {
      __builtin_prefetch(index + kIndicesAhead);
      add_next(kRun);
    }
    add_next(left);
  }
}

template <class T>
void add_gradients_of(const Additions& additions, bool by_pixels) {
  const auto inner = by_pixels ? &Strides::plane : &Strides::pixel;
  if (additions.gradients.*inner == 1 && additions.indices.*inner == 1) {
    return by_pixels ? add<T, true, true>(additions) : add<T, false, true>(additions);
  }
  by_pixels ? add<T, true, false>(additions) : add<T, false, false>(additions);
}

// Calls visit(z, y, x, count) for stretches of a plane whose elements are evenly spaced.
template <class Visit>
void for_each_stretch(const Window& window, std::int64_t Axis::* side, bool is_flat,
                      std::int64_t longest, Visit visit) {
  const std::int64_t layers = window.depth.*side;
  const std::int64_t rows = window.height.*side;
  const std::int64_t length = window.width.*side * (is_flat ? layers * rows : 1);
  for (std::int64_t z = 0; z < (is_flat ? 1 : layers); ++z) {
    for (std::int64_t y = 0; y < (is_flat ? 1 : rows); ++y) {
      for (std::int64_t x = 0; x < length; x += longest) {
        visit(z, y, x, std::min(longest, length - x));
      }
    }
  }
}

class ScatterPass final : public Pass {
 public:
  ScatterPass(const Pooling& pooling, const Tuning& tuning)
      : by_pixels_(std::abs(pooling.image.channel) < std::abs(pooling.image.width) &&
                   pooling.channels > 1),
        pooling_(by_pixels_ ? pooling : with_merged_planes(pooling)),
        summed_(is_half(pooling.dtype) ? DType::kF32 : pooling.dtype),
        widen_(copy_kernel(tuning.isa, pooling.dtype, summed_)),
        narrow_(copy_kernel(tuning.isa, summed_, pooling.dtype)) {
    const Window& window = pooling.window;
    add_ = summed_ == DType::kF32 ? add_gradients_of<float> : add_gradients_of<double>;
    has_flat_gradients_ = has_flat_planes(window, pooling.pooled, &Axis::output) &&
                          has_flat_planes(window, pooling.indices, &Axis::output);
    has_flat_output_ = has_flat_planes(window, pooling.image, &Axis::input);

    may_place_ = may_place(pooling_, by_pixels_);
    may_sum_in_place_ = summed_ == pooling.dtype && has_flat_output_ &&
                        (by_pixels_ ? pooling.image.channel : pooling.image.width) == 1;

    const std::int64_t plane_bytes = window.inputs() * size_of(summed_);
    if (by_pixels_) {
      const std::int64_t grain = kCacheLine / size_of(summed_);
      const std::int64_t planes = shares_images(tuning.threads) ? grain : pooling.channels;
      tiles_ = {{pooling.batch, pooling.channels, 1, 1, 1}, {1, planes, 1, 1, 1}};
      buffered_planes_ =
          Tiles::fit(pooling.channels, tuning.tile_bytes * kPixelsFactor / plane_bytes, grain);
    } else {
      buffered_planes_ =
          Tiles::fit(pooling_.channels, tuning.budget(pooling.planes(), plane_bytes));
      tiles_ = {{pooling_.batch, pooling_.channels, 1, 1, 1}, {1, buffered_planes_, 1, 1, 1}};
    }
    stretch_ = std::min(window.outputs(), ceil_div(kStretchElements, buffered_planes_));
    if (!sums_in_place({0, tiles_.block()[1]})) sums_ = reserve(buffered_planes_ * plane_bytes);
    if (is_half(pooling.dtype)) widened_ = reserve(buffered_planes_ * stretch_ * size_of(summed_));
  }

  // With channels last, a thread's tiles of one image are done as one, as far as the cache allows.
  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    std::int64_t left = numbers.size();
    std::int64_t first = -1;
    bool places = may_place_;  // Until an index repeats, after which more are likely to.
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      if (first < 0) first = tile[1].begin;
      if (by_pixels_ && --left > 0 && tile[1].end < pooling_.channels) return;
      const Range planes = {std::exchange(first, -1), tile[1].end};
      if (places && is_one_run(planes)) {
        places = place_gradients(pooling_, by_pixels_, data, tile[0].begin, planes);
        if (places) return;
      }
      const std::int64_t most = sums_in_place(planes) ? planes.size() : buffered_planes_;
      for (std::int64_t plane = planes.begin; plane < planes.end; plane += most) {
        scatter(data, tile[0].begin, {plane, std::min(plane + most, planes.end)}, scratch);
      }
    });
  }

 private:
  // Only where threads would be left idle, and not for a few bytes of each pixel.
  bool shares_images(std::int64_t threads) const {
    return pooling_.batch < kGroup * threads && pooling_.batch % threads != 0 &&
           pooling_.channels * size_of(pooling_.dtype) >= kLeastSharedPixel;
  }
  // If they are not, two threads would fight for their cache lines.
  bool is_one_run(Range planes) const { return !by_pixels_ || planes.size() == pooling_.channels; }
  bool sums_in_place(Range planes) const { return may_sum_in_place_ && is_one_run(planes); }

  void scatter(const Pointers& data, std::int64_t image, Range planes, std::byte* scratch) const {
    const PoolStrides& strides = pooling_.image;
    const std::int64_t inputs = pooling_.window.inputs();
    const Matrix<std::byte> out = {
        data.image + strides.plane(image, planes.begin) * size_of(pooling_.dtype), strides.width,
        strides.channel};
    const Matrix<std::byte> sums =
        sums_in_place(planes) ? out : dense(scratch + sums_, inputs, planes.size());
    clear(sums, planes.size());
    add_gradients(data, image, planes, sums, scratch);
    if (sums_in_place(planes)) return;
    for_each_stretch(pooling_.window, &Axis::input, has_flat_output_, inputs,
                     [&](std::int64_t z, std::int64_t y, std::int64_t x, std::int64_t count) {
                       const std::int64_t index = pooling_.window.index_of(z, y, x);
                       copy(narrow_, moved(sums, index * sums.pixel, summed_), summed_,
                            moved(out, strides.pixel(z, y, x), pooling_.dtype), pooling_.dtype,
                            count, planes.size());
                     });
  }

  static constexpr std::int64_t kCacheLine = 64;
  static constexpr std::int64_t kLeastSharedPixel = 4 * kCacheLine;
  static constexpr std::int64_t kStretchElements = 2048;
  // With channels last, narrow tiles read memory in short pieces, so they may fill a larger cache.
  static constexpr std::int64_t kPixelsFactor = 64;

  static Matrix<std::byte> moved(Matrix<std::byte> matrix, std::int64_t offset, DType dtype) {
    matrix.data += offset * size_of(dtype);
    return matrix;
  }

  Matrix<std::byte> dense(std::byte* data, std::int64_t pixels, std::int64_t planes) const {
    return {data, by_pixels_ ? planes : 1, by_pixels_ ? 1 : pixels};
  }

  void copy(CopyKernel kernel, Matrix<std::byte> from, DType from_type, Matrix<std::byte> to,
            DType to_type, std::int64_t pixels, std::int64_t planes) const {
    if (by_pixels_) {
      std::swap(from.pixel, from.plane);
      std::swap(to.pixel, to.plane);
      std::swap(pixels, planes);
    }
    if (from.plane == pixels * from.pixel && to.plane == pixels * to.pixel) {
      pixels *= std::exchange(planes, 1);
    }
    kernel({from.data, from.plane * size_of(from_type), from.pixel * size_of(from_type), to.data,
            to.plane * size_of(to_type), to.pixel * size_of(to_type), planes, pixels});
  }

  void clear(const Matrix<std::byte>& sums, std::int64_t planes) const {
    const std::int64_t inputs = pooling_.window.inputs();
    std::int64_t pieces = by_pixels_ ? inputs : planes;
    std::int64_t length = by_pixels_ ? planes : inputs;
    const std::int64_t apart = by_pixels_ ? sums.pixel : sums.plane;
    if (apart == length) length *= std::exchange(pieces, 1);
    for (std::int64_t i = 0; i < pieces; ++i) {
      std::memset(sums.data + i * apart * size_of(summed_), 0, length * size_of(summed_));
    }
  }

  void add_gradients(const Pointers& data, std::int64_t image, Range planes,
                     const Matrix<std::byte>& sums, std::byte* scratch) const {
    const PoolStrides& pooled = pooling_.pooled;
    const PoolStrides& indices = pooling_.indices;
    const DType dtype = pooling_.dtype;
    for_each_stretch(
        pooling_.window, &Axis::output, has_flat_gradients_, stretch_,
        [&](std::int64_t z, std::int64_t y, std::int64_t x, std::int64_t count) {
          Matrix<std::byte> gradients =
              moved({data.pooled, pooled.width, pooled.channel},
                    pooled.plane(image, planes.begin) + pooled.pixel(z, y, x), dtype);
          if (is_half(dtype)) {
            const Matrix<std::byte> wide = dense(scratch + widened_, count, planes.size());
            copy(widen_, std::exchange(gradients, wide), dtype, wide, summed_, count,
                 planes.size());
          }
          add_({{gradients.data, gradients.pixel, gradients.plane},
                {data.indices + indices.plane(image, planes.begin) + indices.pixel(z, y, x),
                 indices.width, indices.channel},
                sums,
                count,
                planes.size()},
               by_pixels_);
        });
  }

  bool by_pixels_;  // Channels are innermost.
  Pooling pooling_;
  DType summed_;
  CopyKernel widen_;
  CopyKernel narrow_;
  void (*add_)(const Additions&, bool by_pixels);
  bool has_flat_gradients_;
  bool has_flat_output_;
  bool may_place_;
  bool may_sum_in_place_;
  std::int64_t buffered_planes_;
  std::int64_t stretch_;  // How many pixels of gradients are taken at a time.
  // Offsets in the scratch memory.
  std::int64_t sums_ = 0;
  std::int64_t widened_ = 0;
};

class Scatter final : public PassAlgorithm {
 public:
  Scatter() : PassAlgorithm("scatter", 2, {16, 4, 64}) {}

  Availability accepts(const Pooling& /*pooling*/, Isa /*isa*/) const override {
    return kAvailable;
  }

  Work work(const Pooling& pooling, Isa /*isa*/) const override {
    return {.scalars = steps(pooling.planes()) * steps(pooling.window.outputs())};
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<ScatterPass>(pooling, tuning);
  }
};

}  // namespace

const PassAlgorithm& scatter() {
  static const Scatter algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
