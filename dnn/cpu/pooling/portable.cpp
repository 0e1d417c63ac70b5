// One element at a time, for any type, strides and window.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <type_traits>

#include "dnn/core/element_type.h"
#include "dnn/cpu/pooling/pass.h"
#include "dnn/cpu/pooling/runs.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// One result's place, and the elements that it is made of.
struct Pixel {
  std::array<std::int64_t, 3> at;
  std::array<Taps, 3> taps;
  std::int64_t image;
  Range channels;
};

// Computes a pixel's result in each of its channels.
using PixelKernel = void (*)(const Pooling&, const Pointers&, const Pixel&);

template <class T>
auto number(T element) {
  if constexpr (hwy::IsSpecialFloat<T>()) {
    return hwy::ConvertScalarTo<float>(element);
  } else {
    return element;
  }
}

// Calls visit(element, z, y, x) for the taps of one plane, in row-major order.
template <class T, class Visit>
void for_each_tap(const T* plane, const PoolStrides& strides, const Pixel& pixel,
                  const std::array<std::int64_t, 3>& steps, Visit visit) {
  const auto& [layers, rows, columns] = pixel.taps;
  for (std::int64_t i = 0, z = layers.first; i < layers.count; ++i, z += steps[0]) {
    for (std::int64_t j = 0, y = rows.first; j < rows.count; ++j, y += steps[1]) {
      const T* row = plane + strides.pixel(z, y, 0);
      for (std::int64_t k = 0, x = columns.first; k < columns.count; ++k, x += steps[2]) {
        visit(row[x * strides.width], z, y, x);
      }
    }
  }
}

std::array<std::int64_t, 3> dilations(const Window& window) {
  return {window.depth.dilation, window.height.dilation, window.width.dilation};
}

std::int64_t offset_of(const PoolStrides& tensor, const Pixel& pixel, std::int64_t channel) {
  return tensor.plane(pixel.image, channel) + tensor.pixel(pixel.at[0], pixel.at[1], pixel.at[2]);
}

template <class T>
void maximum(const Pooling& pooling, const Pointers& data, const Pixel& pixel) {
  const auto& [layers, rows, columns] = pixel.taps;
  for (std::int64_t c = pixel.channels.begin; c < pixel.channels.end; ++c) {
    const T* plane = reinterpret_cast<const T*>(data.image) + pooling.image.plane(pixel.image, c);
    T best = plane[pooling.image.pixel(layers.first, rows.first, columns.first)];
    std::int64_t index = pooling.window.index_of(layers.first, rows.first, columns.first);
    for_each_tap(plane, pooling.image, pixel, dilations(pooling.window),
                 [&](T element, std::int64_t z, std::int64_t y, std::int64_t x) {
                   const bool takes = takes_maximum(number(element), number(best));
                   best = takes ? element : best;
                   index = takes ? pooling.window.index_of(z, y, x) : index;
                 });
    reinterpret_cast<T*>(data.pooled)[offset_of(pooling.pooled, pixel, c)] = best;
    if (pooling.has_indices()) data.indices[offset_of(pooling.indices, pixel, c)] = index;
  }
}

template <class T>
T mean(double sum, std::int64_t divisor) {
  return hwy::ConvertScalarTo<T>(sum / static_cast<double>(divisor));
}

template <class T>
T mean(__int128_t sum, std::int64_t divisor) {
  // Dividing 128 bits is several times slower.
  const auto narrow = static_cast<std::int64_t>(sum);
  return static_cast<T>(narrow == sum ? rounded_quotient(narrow, divisor)
                                      : rounded_quotient<__int128_t>(sum, divisor));
}

template <class T>
void average(const Pooling& pooling, const Pointers& data, const Pixel& pixel) {
  const std::int64_t divisor =
      pixel.taps[0].divisor * pixel.taps[1].divisor * pixel.taps[2].divisor;
  for (std::int64_t c = pixel.channels.begin; c < pixel.channels.end; ++c) {
    const T* plane = reinterpret_cast<const T*>(data.image) + pooling.image.plane(pixel.image, c);
    std::conditional_t<std::is_integral_v<T>, __int128_t, double> sum = 0;
    for_each_tap(plane, pooling.image, pixel, dilations(pooling.window),
                 [&](T element, auto... /*place*/) { sum += number(element); });
    reinterpret_cast<T*>(data.pooled)[offset_of(pooling.pooled, pixel, c)] = mean<T>(sum, divisor);
  }
}

// Its taps are the windows that reach across the pixel.
template <class T>
void average_backward(const Pooling& pooling, const Pointers& data, const Pixel& pixel) {
  const auto& [depth, height, width] = pooling.window;
  constexpr std::int64_t kTogether = 64;
  for (std::int64_t first = pixel.channels.begin; first < pixel.channels.end; first += kTogether) {
    const std::int64_t count = std::min(kTogether, pixel.channels.end - first);
    std::array<double, kTogether> sums;
    std::fill_n(sums.begin(), count, 0.0);
    const T* plane =
        reinterpret_cast<const T*>(data.pooled) + pooling.pooled.plane(pixel.image, first);
    for_each_tap(plane, pooling.pooled, pixel, {1, 1, 1},
                 [&](const T& gradient, std::int64_t z, std::int64_t y, std::int64_t x) {
                   if (!depth.holds(z, pixel.at[0]) || !height.holds(y, pixel.at[1]) ||
                       !width.holds(x, pixel.at[2])) {
                     return;
                   }
                   const double share =
                       1 / static_cast<double>(depth.taps(z).divisor * height.taps(y).divisor *
                                               width.taps(x).divisor);
                   for (std::int64_t c = 0; c < count; ++c) {
                     sums[c] += share * number((&gradient)[c * pooling.pooled.channel]);
                   }
                 });
    for (std::int64_t c = 0; c < count; ++c) {
      reinterpret_cast<T*>(data.image)[offset_of(pooling.image, pixel, first + c)] =
          hwy::ConvertScalarTo<T>(sums[c]);
    }
  }
}

PixelKernel kernel_for(const Pooling& pooling) {
  return visit_dtype(pooling.dtype, [&]<class T>() -> PixelKernel {
    if constexpr (kIsComplex<T> || std::is_same_v<T, bool>) {
      return nullptr;
    } else {
      if constexpr (!std::is_integral_v<T>) {
        if (pooling.is_backward) return average_backward<T>;
      }
      return pooling.is_max ? maximum<T> : average<T>;
    }
  });
}

class PortablePass final : public Pass {
 public:
  PortablePass(const Pooling& pooling, const Tuning& tuning)
      : pooling_(pooling), axes_(runs_of(pooling)), kernel_(kernel_for(pooling)) {
    const Window& window = pooling.window;
    const auto side = pooling.is_backward ? &Axis::input : &Axis::output;
    const std::int64_t results = pooling.is_backward ? window.inputs() : window.outputs();
    const std::int64_t budget = tuning.budget(pooling.planes() * results, size_of(pooling.dtype));
    // Channels share the cost of finding a window, but distant ones are each a stream of their own.
    const std::int64_t together = std::abs(pooling.image.channel) == 1 ? 256 : 8;
    const std::int64_t channels = Tiles::fit(pooling.channels, std::min(budget, together));
    Tiles::Sizes extent = {pooling.batch, 1, window.depth.*side, window.height.*side,
                           window.width.*side};
    Tiles::Sizes block = Tiles::block_of(budget / channels, extent, {1, 1, 1, 1, 1});
    extent[1] = pooling.channels;
    block[1] = channels;
    tiles_ = {extent, block};
  }

  void run(const Pointers& data, Range numbers, std::byte* /*scratch*/) const override {
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const auto& [images, channels, layers, rows, columns] = tile;
      Pixel pixel = {{}, {}, images.begin, channels};
      auto& [z, y, x] = pixel.at;
      for (; pixel.image < images.end; ++pixel.image) {
        for (z = layers.begin; z < layers.end; ++z) {
          pixel.taps[0] = axes_[0].taps(z);
          for (y = rows.begin; y < rows.end; ++y) {
            pixel.taps[1] = axes_[1].taps(y);
            for (x = columns.begin; x < columns.end; ++x) {
              pixel.taps[2] = axes_[2].taps(x);
              kernel_(pooling_, data, pixel);
            }
          }
        }
      }
    });
  }

 private:
  Pooling pooling_;
  std::array<Runs, 3> axes_;
  PixelKernel kernel_;
};

class Portable final : public PassAlgorithm {
 public:
  Portable() : PassAlgorithm("portable", 2, {64}) {}

  Availability accepts(const Pooling& /*pooling*/, Isa /*isa*/) const override {
    return kAvailable;
  }

  // It gives way to `dense_copy` where that makes room for a vector kernel, and is worth its price.
  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    constexpr double kNanosecondsToBegin = 200;
    const Pooling pooling(problem);
    double copying = kNanosecondsToBegin;
    for (int i = 0; i < problem.size(); ++i) {
      if (problem.op->is_awkward(problem, i))
        copying += steps(problem.operands[i].layout.elements());
    }
    const bool gives_way =
        copying > kNanosecondsToBegin && kernels_for(pooling, machine.isa).lanes > 0 &&
        copying < nanoseconds_for(work(pooling, machine.isa), pooling, machine.isa);
    return !gives_way && PassAlgorithm::is_preferred(problem, machine);
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<PortablePass>(pooling, tuning);
  }

  Work work(const Pooling& pooling, Isa /*isa*/) const override {
    const auto [depth, height, width] = runs_of(pooling);
    const double rows = depth.mean_sources() * height.mean_sources();
    const double results = steps(pooling.planes()) * steps(depth.results()) *
                           steps(height.results()) * steps(width.results());
    return Work{.loops = 2 + rows, .scalars = 2 + rows * width.mean_sources()} * results;
  }
};

}  // namespace

const PassAlgorithm& portable() {
  static const Portable algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
