#include "dnn/cuda/pooling/pixels.cuh"

namespace opsel::dnn::cuda {
namespace {

// What a window's elements add up to. They are added in the order of their indices.
template <class V>
struct Maximum {
  using Value = V;

  OPSEL_DEVICE void add(V value, std::int64_t at) {
    if (index >= 0 && !takes_maximum(value, best)) return;
    best = value;
    index = at;
  }
  // Takes in the elements of `other`, which may lie before these, after them or between.
  OPSEL_DEVICE void merge(Maximum other) {
    if (other.index < 0) return;
    if (other.index > index) return add(other.best, other.index);
    other.add(best, index);
    *this = other;
  }
  OPSEL_DEVICE V result(std::int64_t /*divisor*/) const { return best; }

  V best = 0;
  std::int64_t index = -1;
};

template <class V>
struct Average {
  using Value = V;
  // Wide, so that a sum neither overflows where the mean fits nor drifts over a large window.
  using Total = std::conditional_t<std::is_integral_v<V>, __int128_t, double>;

  OPSEL_DEVICE void add(V value, std::int64_t /*at*/) { total += value; }
  OPSEL_DEVICE void merge(Average other) { total += other.total; }
  OPSEL_DEVICE V result(std::int64_t divisor) const {
    if constexpr (std::is_integral_v<V>) {
      return static_cast<V>(rounded_quotient<Total>(total, divisor));
    } else if constexpr (std::is_same_v<V, float>) {
      return static_cast<float>(total * (1 / static_cast<double>(divisor)));  // One division a run.
    } else {
      return total / static_cast<V>(divisor);
    }
  }

  Total total = 0;
};

struct Box {
  OPSEL_DEVICE Box(const Window& window, const Pixel& output)
      : layers(window.depth.taps(output.z)),
        rows(window.height.taps(output.y)),
        columns(window.width.taps(output.x)) {}

  OPSEL_DEVICE std::int64_t divisor() const {
    return layers.divisor * rows.divisor * columns.divisor;
  }

  // Calls visit(pixel, index) in row-major order, for every `step`th element of each row from the
  // `first`.
  template <class Visit>
  OPSEL_DEVICE void for_each(const Window& window, Pixel at, int first, int step,
                             Visit visit) const {
    OPSEL_NO_UNROLL
    for (std::int64_t i = 0; i < layers.count; ++i) {
      at.z = layers.first + i * window.depth.dilation;
      OPSEL_NO_UNROLL
      for (std::int64_t j = 0; j < rows.count; ++j) {
        at.y = rows.first + j * window.height.dilation;
        OPSEL_NO_UNROLL
        for (std::int64_t k = first; k < columns.count; k += step) {
          at.x = columns.first + k * window.width.dilation;
          visit(at, window.index_of(at.z, at.y, at.x));
        }
      }
    }
  }

  Taps layers;
  Taps rows;
  Taps columns;
};

struct Forward {
  template <class Pool, std::size_t kLanes>
  OPSEL_DEVICE void put(const std::array<Pool, kLanes>& pools, const Box& box, const Pixel& output,
                        int lanes) const {
    std::array<typename Pool::Value, kLanes> results;
    OPSEL_UNROLL
    for (std::size_t i = 0; i < kLanes; ++i) results[i] = pools[i].result(box.divisor());
    store_lanes(operands.pooled, output.in(pooling.pooled), pooling.pooled.channel, lanes, results);
    if constexpr (requires { pools[0].index; }) {
      if (!pooling.has_indices()) return;
      std::array<std::int64_t, kLanes> indices;
      OPSEL_UNROLL
      for (std::size_t i = 0; i < kLanes; ++i) indices[i] = pools[i].index;
      store_lanes(operands.indices, output.in(pooling.indices), pooling.indices.channel, lanes,
                  indices);
    }
  }

  Pooling pooling;
  PoolOperands operands;
};

template <class Pool, int kLanes>
struct Direct : Forward {
  OPSEL_DEVICE void operator()(std::int64_t item) const {
    const Pixel output = outputs.at(item);
    const int lanes = run_length(pooling.channels - output.c);
    const Box box(pooling.window, output);
    std::array<Pool, kLanes> pools;
    box.for_each(pooling.window, output, 0, 1, [&](const Pixel& at, std::int64_t index) {
      const auto values = load_lanes<typename Pool::Value, kLanes>(
          operands.image, at.in(pooling.image), pooling.image.channel, lanes);
      OPSEL_UNROLL
      for (int i = 0; i < kLanes; ++i) pools[i].add(values[i], index);
    });
    put(pools, box, output, lanes);
  }

  Pixels outputs;
};

template <class Pool>
struct Teams : Forward {
  static constexpr int kPerBlock = kThreads / kWarpSize;
  using Shared = std::array<Pool, kThreads>;

  OPSEL_DEVICE void operator()(std::int64_t block, Shared& shared) const {
    const auto item_of = [&](int thread) { return block * kPerBlock + thread / kWarpSize; };
    each_thread([&](int thread) {
      if (item_of(thread) >= count) return;
      const Pixel output = outputs.at(item_of(thread));
      Pool pool;
      Box(pooling.window, output)
          .for_each(pooling.window, output, thread % kWarpSize, kWarpSize,
                    [&](const Pixel& at, std::int64_t index) {
                      pool.add(load<typename Pool::Value>(operands.image, at.in(pooling.image)),
                               index);
                    });
      shared[thread] = pool;
    });
    each_thread([&](int thread) {
      if (thread % kWarpSize != 0 || item_of(thread) >= count) return;
      std::array<Pool, 1> pool = {shared[thread]};
      for (int lane = 1; lane < kWarpSize; ++lane) pool[0].merge(shared[thread + lane]);
      const Pixel output = outputs.at(item_of(thread));
      put(pool, Box(pooling.window, output), output, 1);
    });
  }

  Pixels outputs;
  std::int64_t count;
};

// A block brings its piece of the input to shared memory with aligned vectors, and pools it there.
template <class Pool>
struct Staged : Forward {
  // A gap after every 32 elements spreads runs, and strided windows, over the banks.
  using Shared = std::array<float, Bands::kCapacity / 32 * 33>;
  OPSEL_DEVICE static int slot(std::int64_t element) {
    return static_cast<int>(element) + static_cast<int>(element) / 32;
  }

  struct Piece {
    std::int64_t plane;  // The first.
    std::int64_t planes;
    std::int64_t output;  // The first, and the number, in each plane.
    std::int64_t outputs;
    std::int64_t input;  // The first in its plane, and the number in all.
    std::int64_t inputs;
  };

  OPSEL_HOST_DEVICE std::int64_t bands_per_plane() const {
    return ceil_div(pooling.window.height.output, bands.output_rows);
  }

  OPSEL_DEVICE Piece piece_of(std::int64_t block) const {
    const Window& window = pooling.window;
    const std::int64_t plane = block / bands_per_plane() * bands.planes;
    const std::int64_t planes = std::min(bands.planes, pooling.planes() - plane);
    if (bands_per_plane() == 1) {
      return {plane, planes, 0, window.outputs(), 0, planes * window.inputs()};
    }
    const Axis& axis = window.height;
    const std::int64_t row = block % bands_per_plane() * bands.output_rows;
    const std::int64_t rows = std::min(bands.output_rows, axis.output - row);
    const std::int64_t start = row * axis.stride - axis.pad_begin;
    const std::int64_t first = std::max<std::int64_t>(start, 0);
    const std::int64_t end = std::min(start + (rows - 1) * axis.stride + axis.span(), axis.input);
    return {plane,
            1,
            row * window.width.output,
            rows * window.width.output,
            first * window.width.input,
            (end - first) * window.width.input};
  }

  OPSEL_DEVICE void stage(const Piece& piece, int thread, Shared& shared) const {
    const std::int64_t start = piece.plane * pooling.window.inputs() + piece.input;
    const auto address = reinterpret_cast<std::uintptr_t>(operands.image.data);
    // The first run is short, so that all the others are aligned.
    const auto lead = static_cast<int>((address / size_of(pooling.dtype) + start) % kRun);
    for (int end = (thread + 1) * kRun - lead; end - kRun < piece.inputs; end += kThreads * kRun) {
      const int first = std::max(end - kRun, 0);
      const int length = static_cast<int>(std::min<std::int64_t>(end, piece.inputs)) - first;
      const Run<float> run = load_run<float>(operands.image, start + first, 1, length);
      OPSEL_UNROLL
      for (int i = 0; i < kRun; ++i) {
        if (i < length) shared[slot(first + i)] = run[i];
      }
    }
  }

  OPSEL_DEVICE void pool_one(const Piece& piece, std::int64_t item, const Shared& shared) const {
    const Window& window = pooling.window;
    const std::int64_t plane = piece.plane + item / piece.outputs;
    const std::int64_t position = piece.output + item % piece.outputs;
    const std::int64_t row = position / window.width.output;
    const Pixel output{plane / pooling.channels, plane % pooling.channels,
                       row / window.height.output, row % window.height.output,
                       position % window.width.output};
    const std::int64_t origin = (plane - piece.plane) * window.inputs() - piece.input;
    const Box box(window, output);
    std::array<Pool, 1> pool;
    box.for_each(window, output, 0, 1, [&](const Pixel& /*at*/, std::int64_t index) {
      pool[0].add(shared[slot(origin + index)], index);
    });
    put(pool, box, output, 1);
  }

  OPSEL_DEVICE void operator()(std::int64_t block, Shared& shared) const {
    const Piece piece = piece_of(block);
    each_thread([&](int thread) { stage(piece, thread, shared); });
    each_thread([&](int thread) {
      for (std::int64_t item = thread; item < piece.planes * piece.outputs; item += kThreads) {
        pool_one(piece, item, shared);
      }
    });
  }

  Bands bands;
};

// Calls visit(Pool{}) with the pooling's function over V.
template <class V, class Visit>
void visit_pool(const Pooling& pooling, Visit visit) {
  pooling.is_max ? visit(Maximum<V>{}) : visit(Average<V>{});
}

template <int kLanes, class V>
void launch_direct(const Pooling& pooling, const Call& call) {
  const Pixels outputs(pooling, Pixels::Side::kPooled, kLanes);
  visit_pool<V>(pooling, [&]<class Pool>(Pool) {
    launch_items(Direct<Pool, kLanes>{{pooling, {pooling, call}}, outputs}, outputs.count(),
                 call.stream);
  });
}

}  // namespace

void queue_pool_direct(const Pooling& pooling, bool in_runs, const Call& call) {
  if (in_runs) return launch_direct<kRun, float>(pooling, call);
  if (is_f32_or_half(pooling.dtype)) return launch_direct<1, float>(pooling, call);
  if (is_float(pooling.dtype)) return launch_direct<1, double>(pooling, call);
  launch_direct<1, std::int64_t>(pooling, call);
}

void queue_pool_teams(const Pooling& pooling, const Call& call) {
  const Pixels outputs(pooling, Pixels::Side::kPooled);
  visit_pool<float>(pooling, [&]<class Pool>(Pool) {
    launch_blocks(Teams<Pool>{{pooling, {pooling, call}}, outputs, outputs.count()},
                  ceil_div(outputs.count(), Teams<Pool>::kPerBlock), call.stream);
  });
}

void queue_pool_staged(const Pooling& pooling, const Bands& bands, const Call& call) {
  visit_pool<float>(pooling, [&]<class Pool>(Pool) {
    const Staged<Pool> kernel{{pooling, {pooling, call}}, bands};
    launch_blocks(kernel, ceil_div(pooling.planes(), bands.planes) * kernel.bands_per_plane(),
                  call.stream);
  });
}

}  // namespace opsel::dnn::cuda
