#include <algorithm>
#include <limits>
#include <vector>

#include "dnn/cuda/gpu_algorithm.h"
#include "dnn/cuda/pooling/kernels.h"

namespace opsel::dnn::cuda {
namespace {

constexpr Traits kTraits = kReproducible | OPSEL_CAPTURE_SAFE;
constexpr Availability kUntunedType = "it needs f32, bf16 or f16";

class Direct : public GpuAlgorithm {
 public:
  Direct(const Gpu& gpu, std::string_view name, bool in_runs)
      : GpuAlgorithm(gpu, name, kTraits), in_runs_(in_runs) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    if (!in_runs_) return kAvailable;
    const Pooling pooling(problem);
    if (!is_f32_or_half(pooling.dtype)) return kUntunedType;
    return has_channels_last(pooling) ? kAvailable : "the channels are not last";
  }
  // Runs are worth it while there are still threads enough.
  bool is_preferred(const Problem& problem, const Machine& /*machine*/) const override {
    return !in_runs_ ||
           problem.operands.back().layout.elements() >= gpu().blocks_to_fill() * kThreads;
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/,
                Builder& /*builder*/) const override {
    return plan_on(gpu(), [pooling = Pooling(problem), in_runs = in_runs_](const Call& call) {
      (pooling.is_backward ? queue_average_backward : queue_pool_direct)(pooling, in_runs, call);
    });
  }

 private:
  bool in_runs_;
};

bool is_whole(const Axis& axis) {
  return axis.output == 1 && axis.taps(0).count == axis.input && axis.taps(0).divisor == axis.input;
}

// Where a window is a whole dense plane, its rows become one long row. Indices stay the same.
Pooling with_rows_joined(Pooling pooling) {
  Axis& width = pooling.window.width;
  const auto join = [&](Axis& outer, std::int64_t stride) {
    if (!is_whole(width) || !is_whole(outer) ||
        (outer.input > 1 && stride != width.input * pooling.image.width)) {
      return false;
    }
    width = {.input = width.input * outer.input, .kernel = width.input * outer.input};
    outer = {};
    return true;
  };
  if (join(pooling.window.height, pooling.image.height)) {
    join(pooling.window.depth, pooling.image.depth);
  }
  return pooling;
}

class Teams final : public GpuAlgorithm {
 public:
  // Whether rows are joined follows the strides, which a batch of one may leave open.
  explicit Teams(const Gpu& gpu)
      : GpuAlgorithm(gpu, "teams", OPSEL_DETERMINISTIC | OPSEL_CAPTURE_SAFE) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const Pooling pooling = with_rows_joined(Pooling(problem));
    if (!is_f32_or_half(pooling.dtype)) return kUntunedType;
    return pooling.window.width.kernel >= kRun ? kAvailable : "the window's rows are short";
  }
  bool is_preferred(const Problem& problem, const Machine& /*machine*/) const override {
    const Pooling pooling = with_rows_joined(Pooling(problem));
    return !has_channels_last(pooling) && pooling.window.width.kernel >= kWarpSize;
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/,
                Builder& /*builder*/) const override {
    return plan_on(gpu(), [pooling = with_rows_joined(Pooling(problem))](const Call& call) {
      queue_pool_teams(pooling, call);
    });
  }
};

Bands bands_of(const Window& window, std::int64_t capacity) {
  const Axis& height = window.height;
  if (window.inputs() <= capacity) return {capacity / window.inputs(), height.output};
  const std::int64_t rows = capacity / window.width.input;
  if (window.depth.input > 1 || window.depth.output > 1 || height.is_uneven ||
      rows < height.span()) {
    return {};
  }
  // A single band would be taken for a whole plane.
  return {1, std::min((rows - height.span()) / height.stride + 1, height.output / 2)};
}

class Staged final : public GpuAlgorithm {
 public:
  explicit Staged(const Gpu& gpu) : GpuAlgorithm(gpu, "staged", kTraits) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    const Layout& x = problem.operands[0].layout;
    if (!is_f32_or_half(x.dtype)) return kUntunedType;
    if (!x.is_dense()) return "the input is not dense with channels first";
    return configs(problem, machine).empty() ? "a window's rows do not fit in shared memory"
                                             : kAvailable;
  }
  // Smaller pieces give a small problem more blocks.
  std::vector<Config> configs(const Problem& problem, const Machine& /*machine*/) const override {
    std::vector<Config> configs;
    const Pooling pooling(problem);
    for (const std::int64_t capacity : {Bands::kCapacity, Bands::kCapacity / 8}) {
      if (bands_of(pooling.window, capacity).output_rows > 0) {
        configs.push_back({{"piece", capacity}});
      }
    }
    if (pooling.planes() * pooling.window.inputs() < gpu().blocks_to_fill() * Bands::kCapacity) {
      std::ranges::reverse(configs);
    }
    return configs;
  }
  PlanPtr build(const Problem& problem, const Config& config, Builder& /*builder*/) const override {
    const Pooling pooling(problem);
    return plan_on(gpu(), [pooling, bands = bands_of(pooling.window, config["piece"])](
                              const Call& call) { queue_pool_staged(pooling, bands, call); });
  }
};

class Linked final : public GpuAlgorithm {
 public:
  explicit Linked(const Gpu& gpu) : GpuAlgorithm(gpu, "linked", kTraits) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    return Pooling(problem).window.outputs() < std::numeric_limits<Link>::max()
               ? kAvailable
               : "a plane of grad has 2^32 elements or more";
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    const Pooling pooling(problem);
    const std::int64_t count =
        pooling.planes() * (pooling.window.inputs() + pooling.window.outputs());
    const Slot links = builder.reserve(count * std::int64_t{sizeof(Link)});
    return plan_on(gpu(), [pooling, links](const Call& call) {
      queue_max_backward(pooling, call.at<Link>(links), call);
    });
  }
};

}  // namespace

AlgorithmPtr pool_direct(const Gpu& gpu) { return std::make_unique<Direct>(gpu, "direct", false); }
AlgorithmPtr pool_channels(const Gpu& gpu) {
  return std::make_unique<Direct>(gpu, "channels", true);
}
AlgorithmPtr pool_teams(const Gpu& gpu) { return std::make_unique<Teams>(gpu); }
AlgorithmPtr pool_staged(const Gpu& gpu) { return std::make_unique<Staged>(gpu); }
AlgorithmPtr linked_backward(const Gpu& gpu) { return std::make_unique<Linked>(gpu); }

}  // namespace opsel::dnn::cuda
