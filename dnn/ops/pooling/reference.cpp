#include "dnn/ops/pooling/reference.h"

#include <cmath>
#include <utility>
#include <vector>

#include "dnn/ops/pooling/axes.h"

namespace opsel::dnn {
namespace {

// A row-major position among the axes' inputs or outputs, taken apart.
struct Place {
  Place(const Pooling& pooling, std::int64_t Axis::* side, std::int64_t position) {
    const auto take = [&](std::int64_t size) {
      return std::exchange(position, position / size) % size;
    };
    x = take(pooling.window.width.*side);
    y = take(pooling.window.height.*side);
    z = take(pooling.window.depth.*side);
    c = take(pooling.channels);
    n = position;
  }

  std::int64_t in(const PoolStrides& tensor) const {
    return tensor.plane(n, c) + tensor.pixel(z, y, x);
  }

  std::int64_t n, c, z, y, x;
};

class Sum {
 public:
  void add(double term) {
    total_ += term;
    magnitude_ += std::abs(term);
    ++terms_;
  }
  void divide(double divisor) {
    total_ /= divisor;
    magnitude_ /= divisor;
  }
  void put(const Pooling& pooling, int operand, std::int64_t offset, ReferenceSink& sink) const {
    const DType carried = pooling.dtype == DType::kF64 ? DType::kF64 : DType::kF32;
    sink.put(operand, offset, total_, (2 * terms_ + 4) * unit_roundoff(carried) * magnitude_);
  }

 private:
  double total_ = 0;
  double magnitude_ = 0;
  double terms_ = 0;
};

std::int64_t divisor_of(const Window& window, const Place& output) {
  return window.depth.taps(output.z).divisor * window.height.taps(output.y).divisor *
         window.width.taps(output.x).divisor;
}

// Calls visit(value, index) for the window's real elements, in row-major order.
template <class Visit>
void for_each_element(const Pooling& pooling, Data data, const Place& output, Visit visit) {
  const auto& [depth, height, width] = pooling.window;
  const Taps layers = depth.taps(output.z);
  const Taps rows = height.taps(output.y);
  const Taps columns = width.taps(output.x);
  Place at = output;
  for (std::int64_t i = 0; i < layers.count; ++i) {
    at.z = layers.first + i * depth.dilation;
    for (std::int64_t j = 0; j < rows.count; ++j) {
      at.y = rows.first + j * height.dilation;
      for (std::int64_t k = 0; k < columns.count; ++k) {
        at.x = columns.first + k * width.dilation;
        visit(load(pooling.dtype, data[pooling.image.operand], at.in(pooling.image)),
              pooling.window.index_of(at.z, at.y, at.x));
      }
    }
  }
}

template <class T>
void maximum(const Pooling& pooling, Data data, const Place& output, ReferenceSink& sink) {
  T best = 0;
  std::int64_t best_index = -1;
  for_each_element(pooling, data, output, [&](const Scalar& value, std::int64_t index) {
    if (best_index >= 0 && !takes_maximum(std::get<T>(value), best)) return;
    best = std::get<T>(value);
    best_index = index;
  });
  sink.put(pooling.pooled.operand, output.in(pooling.pooled), best, 0);
  if (pooling.has_indices()) {
    sink.put(pooling.indices.operand, output.in(pooling.indices), best_index, 0);
  }
}

void average(const Pooling& pooling, Data data, const Place& output, ReferenceSink& sink) {
  const auto divisor = static_cast<double>(divisor_of(pooling.window, output));
  Sum sum;
  for_each_element(pooling, data, output,
                   [&](const Scalar& value, std::int64_t /*index*/) { sum.add(to_real(value)); });
  sum.divide(divisor);
  sum.put(pooling, pooling.pooled.operand, output.in(pooling.pooled), sink);
}

void integer_average(const Pooling& pooling, Data data, const Place& output, ReferenceSink& sink) {
  __int128_t sum = 0;
  for_each_element(pooling, data, output,
                   [&](const Scalar& value, std::int64_t /*index*/) { sum += to_integer(value); });
  const auto mean = rounded_quotient<__int128_t>(sum, divisor_of(pooling.window, output));
  sink.put(pooling.pooled.operand, output.in(pooling.pooled), static_cast<std::int64_t>(mean), 0);
}

void average_backward(const Pooling& pooling, Data data, const Place& input, ReferenceSink& sink) {
  const Window& window = pooling.window;
  Sum sum;
  Place output = input;
  for_each_window(window.depth, input.z, [&](std::int64_t z) {
    output.z = z;
    for_each_window(window.height, input.y, [&](std::int64_t y) {
      output.y = y;
      for_each_window(window.width, input.x, [&](std::int64_t x) {
        output.x = x;
        sum.add(load_real(pooling.dtype, data[pooling.pooled.operand], output.in(pooling.pooled)) /
                static_cast<double>(divisor_of(window, output)));
      });
    });
  });
  sum.put(pooling, pooling.image.operand, input.in(pooling.image), sink);
}

void maximum_backward(const Pooling& pooling, Data data, std::int64_t plane, ReferenceSink& sink) {
  const std::int64_t inputs = pooling.window.inputs();
  const std::int64_t outputs = pooling.window.outputs();
  const auto* indices = static_cast<const std::int64_t*>(data[pooling.indices.operand]);
  std::vector<Sum> sums(inputs);
  for (std::int64_t i = 0; i < outputs; ++i) {
    const Place output(pooling, &Axis::output, plane * outputs + i);
    sums[indices[output.in(pooling.indices)]].add(
        load_real(pooling.dtype, data[pooling.pooled.operand], output.in(pooling.pooled)));
  }
  for (std::int64_t i = 0; i < inputs; ++i) {
    const Place input(pooling, &Axis::input, plane * inputs + i);
    sums[i].put(pooling, pooling.image.operand, input.in(pooling.image), sink);
  }
}

}  // namespace

std::int64_t pooling_reference_units(const Pooling& pooling) {
  if (!pooling.is_backward) return pooling.planes() * pooling.window.outputs();
  return pooling.planes() * (pooling.is_max ? 1 : pooling.window.inputs());
}

void pooling_reference(const Pooling& pooling, Data data, std::int64_t unit, ReferenceSink& sink) {
  if (pooling.is_backward) {
    if (pooling.is_max) return maximum_backward(pooling, data, unit, sink);
    return average_backward(pooling, data, Place(pooling, &Axis::input, unit), sink);
  }
  const auto of_reals = pooling.is_max ? maximum<double> : average;
  const auto of_integers = pooling.is_max ? maximum<std::int64_t> : integer_average;
  (is_integer(pooling.dtype) ? of_integers : of_reals)(pooling, data,
                                                       Place(pooling, &Axis::output, unit), sink);
}

}  // namespace opsel::dnn
