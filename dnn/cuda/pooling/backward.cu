// Each element of the input's gradient gathers its own terms. Adding them with floating-point
// atomics would change the bits from run to run.
#include "dnn/cuda/pooling/pixels.cuh"

namespace opsel::dnn::cuda {
namespace {

template <class V, int kLanes>
struct AverageBackward {
  // Calls visit(output, divisor) for each window along the axis that holds the position.
  template <class Visit>
  OPSEL_DEVICE static void for_each_window(const Axis& axis, std::int64_t position, Visit visit) {
    const OutputRange range = axis.windows_across(position);
    OPSEL_NO_UNROLL
    for (std::int64_t at = range.begin; at < range.end; ++at) {
      if (axis.holds(at, position)) visit(at, axis.taps(at).divisor);
    }
  }

  OPSEL_DEVICE void operator()(std::int64_t item) const {
    const Window& window = pooling.window;
    const Pixel input = inputs.at(item);
    const int lanes = run_length(pooling.channels - input.c);
    std::array<V, kLanes> sums{};
    for_each_window(window.depth, input.z, [&](std::int64_t z, std::int64_t layers) {
      for_each_window(window.height, input.y, [&](std::int64_t y, std::int64_t rows) {
        for_each_window(window.width, input.x, [&](std::int64_t x, std::int64_t columns) {
          const Pixel output{input.n, input.c, z, y, x};
          const auto terms = load_lanes<V, kLanes>(operands.pooled, output.in(pooling.pooled),
                                                   pooling.pooled.channel, lanes);
          const V share = 1 / static_cast<V>(layers * rows * columns);
          OPSEL_UNROLL
          for (int i = 0; i < kLanes; ++i) sums[i] += terms[i] * share;
        });
      });
    });
    store_lanes(operands.image, input.in(pooling.image), pooling.image.channel, lanes, sums);
  }

  Pooling pooling;
  PoolOperands operands;
  Pixels inputs;
};

// Indices may point anywhere in their plane, so the outputs that chose one input are chained in a
// list. A link is an output's position in its plane plus 1, or 0 at the end.
struct Lists {
  // In the memory order of the image, so that neighbouring threads have neighbouring links.
  OPSEL_DEVICE std::int64_t place(const Pixel& pixel, std::int64_t position,
                                  std::int64_t plane_size) const {
    return are_channels_last ? (pixel.n * plane_size + position) * pooling.channels + pixel.c
                             : (pixel.n * pooling.channels + pixel.c) * plane_size + position;
  }
  OPSEL_DEVICE Link& head(const Pixel& pixel, std::int64_t input) const {
    return heads[place(pixel, input, pooling.window.inputs())];
  }
  OPSEL_DEVICE Link& next(const Pixel& pixel, std::int64_t output) const {
    return nexts[place(pixel, output, pooling.window.outputs())];
  }

  Pooling pooling;
  PoolOperands operands;
  bool are_channels_last;
  Link* heads;
  Link* nexts;
};

// An index outside its plane is ignored.
struct Chain : Lists {
  OPSEL_DEVICE void operator()(std::int64_t item) const {
    const Window& window = pooling.window;
    const Pixel output = outputs.at(item);
    const auto index = load<std::int64_t>(operands.indices, output.in(pooling.indices));
    if (index < 0 || index >= window.inputs()) return;
    const std::int64_t position =
        (output.z * window.height.output + output.y) * window.width.output + output.x;
    next(output, position) = atomicExch(&head(output, index), static_cast<Link>(position + 1));
  }

  Pixels outputs;
};

struct SumLists : Lists {
  template <class Visit>
  OPSEL_DEVICE void for_each_term(const Pixel& input, Visit visit) const {
    const Window& window = pooling.window;
    Link link = head(input, window.index_of(input.z, input.y, input.x));
    for (; link != 0; link = next(input, link - 1)) {
      const auto width = static_cast<Link>(window.width.output);
      const auto height = static_cast<Link>(window.height.output);
      const Link row = (link - 1) / width;
      const Pixel output{input.n, input.c, row / height, row % height, (link - 1) % width};
      visit(load<double>(operands.pooled, output.in(pooling.pooled)));
    }
  }

  // A list's order changes from run to run. That cannot change a sum of two terms, and longer ones
  // are added as integers, in units of 2^-61 of the largest.
  OPSEL_DEVICE double sum(const Pixel& input) const {
    double plain = 0;
    double special = 0;
    double largest = 0;
    Link terms = 0;
    for_each_term(input, [&](double term) {
      plain += term;
      if (!std::isfinite(term)) special += term;
      largest = std::fmax(largest, std::fabs(term));
      ++terms;
    });
    if (terms <= 2) return plain;
    if (special != 0 || largest == 0) return special;
    const int shift = 61 - std::ilogb(largest);
    __int128_t total = 0;
    for_each_term(
        input, [&](double term) { total += static_cast<std::int64_t>(std::ldexp(term, shift)); });
    return std::ldexp(static_cast<double>(total), -shift);
  }

  OPSEL_DEVICE void operator()(std::int64_t item) const {
    const Pixel input = inputs.at(item);
    store(operands.image, input.in(pooling.image), sum(input));
  }

  Pixels inputs;
};

template <class V, int kLanes>
void launch_average(const Pooling& pooling, const Call& call) {
  const Pixels inputs(pooling, Pixels::Side::kImage, kLanes);
  launch_items(AverageBackward<V, kLanes>{pooling, {pooling, call}, inputs}, inputs.count(),
               call.stream);
}

}  // namespace

void queue_average_backward(const Pooling& pooling, bool in_runs, const Call& call) {
  if (in_runs) return launch_average<float, kRun>(pooling, call);
  if (is_f32_or_half(pooling.dtype)) return launch_average<float, 1>(pooling, call);
  launch_average<double, 1>(pooling, call);
}

void queue_max_backward(const Pooling& pooling, Link* links, const Call& call) {
  const Pixels inputs(pooling, Pixels::Side::kImage);
  const Pixels outputs(pooling, Pixels::Side::kPooled);
  check(cudaMemsetAsync(links, 0, inputs.count() * sizeof(Link),
                        static_cast<cudaStream_t>(call.stream)),
        "clear the lists");
  const Lists lists{
      pooling, {pooling, call}, has_channels_last(pooling), links, links + inputs.count()};
  launch_items(Chain{lists, outputs}, outputs.count(), call.stream);
  launch_items(SumLists{lists, inputs}, inputs.count(), call.stream);
}

}  // namespace opsel::dnn::cuda
