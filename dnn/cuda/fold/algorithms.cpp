// Scans and reductions have the same four algorithms.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "dnn/cuda/fold/kernels.h"
#include "dnn/cuda/gpu_algorithm.h"
#include "dnn/ops/reduce/reduce.h"
#include "dnn/ops/scan/scan.h"

namespace opsel::dnn::cuda {
namespace {

constexpr std::int64_t kTile = std::int64_t{kThreads} * kRun;

struct Scans : ScanShape {
  static constexpr auto kQueue = queue_scan;
  static constexpr auto kQueueCub = queue_cub_scan;

  static Scans of(const Problem& problem, bool /*may_reorder*/) {
    const Scan scan(problem);
    Scans shape{{{scan.fold, scan.dtype(kFoldX), scan.dtype(kFoldOut)},
                 scan.exclusive,
                 scan.length,
                 Walk<3>::over(scan.lines),
                 {},
                 scan.steps}};
    for (int role = 0; role < 3 && scan.reverse; ++role) {
      shape.origins[role] = (scan.length - 1) * scan.steps[role];
      shape.steps[role] = -scan.steps[role];
    }
    return shape;
  }

  std::int64_t line_length() const { return length; }
  std::int64_t line_step() const { return steps[kFoldX]; }
  // Every thread of a line has one run at a time.
  int width() const { return width_for(ceil_div(length, kRun)); }
  Availability cub_refusal() const {
    if (is_exclusive) return "it is exclusive";
    const bool fits = is_extremum(types.fold) ? is_float(types.x) : is_integer(types.out);
    return fits ? kAvailable : "it takes sums of integers, and extrema of floating types";
  }
};

struct Reductions : ReductionShape {
  static constexpr auto kQueue = queue_reduction;
  static constexpr auto kQueueCub = queue_cub_reduction;

  static Reductions of(const Problem& problem, bool may_reorder) {
    Reduction reduction(problem);
    const FoldTypes types{reduction.fold, reduction.line.dtype, reduction.out.dtype};
    if (may_reorder && !depends_on_order(types) && reduction.length() > 1) {
      sort_and_merge(std::array{&reduction.line});
    }
    return {{types, reduction.is_mean, Walk<2>::over({reduction.lines, reduction.out}),
             Walk<1>::over({reduction.line})}};
  }

  // Where a running result could leave the range of f64.
  static bool depends_on_order(const FoldTypes& types) {
    return types.fold == Fold::kProduct || (types.fold == Fold::kSum && types.x == DType::kF64);
  }

  std::int64_t line_length() const { return line.count; }
  std::int64_t line_step() const { return line.strides[line.rank - 1][0]; }
  // A thread has a few runs, so that little time goes on the tree that joins them.
  int width() const { return width_for(line.count / (4 * kRun)); }
  Availability cub_refusal() const {
    if (line.rank > 1) return "the line has no single stride";
    if (line.count == 0) return "the line is empty";
    const bool fits = is_float(types.x) && is_float(types.out) && !depends_on_order(types);
    return fits ? kAvailable : "it takes extrema of floating types, and sums of those below f64";
  }
};

template <class Shape>
PlanPtr plan_shared(const Gpu& gpu, const Shape& shape, const Sharing& sharing, Builder& builder) {
  const Slot states = builder.reserve(sharing.workspace(shape.lines.count));
  return plan_on(gpu, [shape, sharing, states](const Call& call) {
    Shape::kQueue(shape, sharing, call, call.at(states));
  });
}

// Cuts lines into about `wanted` chunks of whole `unit`s.
Sharing cut(Sharing sharing, std::int64_t length, std::int64_t wanted, std::int64_t unit) {
  length = std::max<std::int64_t>(length, 1);
  sharing.chunk_length = round_up(ceil_div(length, std::max<std::int64_t>(wanted, 1)), unit);
  sharing.chunks = ceil_div(length, sharing.chunk_length);
  return sharing;
}

// The grouping follows from the length alone, so a line has the same bits in any batch.
template <class Shape>
class AlongLines final : public GpuAlgorithm {
 public:
  explicit AlongLines(const Gpu& gpu)
      : GpuAlgorithm(gpu, "along", kReproducible | OPSEL_CAPTURE_SAFE) {}

  Availability is_available(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return kAvailable;
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    const auto shape = Shape::of(problem, /*may_reorder=*/false);
    const auto way = shape.types.is_serial() ? Sharing::Way::kAcross : Sharing::Way::kAlong;
    return plan_shared(gpu(), shape, {way, shape.width(), 1, shape.line_length()}, builder);
  }
};

// For lines that are too few to fill the GPU.
template <class Shape>
class SplitLines final : public GpuAlgorithm {
 public:
  explicit SplitLines(const Gpu& gpu)
      : GpuAlgorithm(gpu, "split", OPSEL_DETERMINISTIC | OPSEL_CAPTURE_SAFE) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const auto shape = Shape::of(problem, /*may_reorder=*/true);
    if (shape.types.is_serial()) return "a complex product cannot be regrouped";
    return shape.line_length() > kTile ? kAvailable : "the lines are short";
  }
  bool is_preferred(const Problem& problem, const Machine& /*machine*/) const override {
    return sharing(Shape::of(problem, /*may_reorder=*/true)).chunks >= 4;
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    const auto shape = Shape::of(problem, /*may_reorder=*/true);
    return plan_shared(gpu(), shape, sharing(shape), builder);
  }

 private:
  Sharing sharing(const Shape& shape) const {
    return cut({.width = kThreads}, shape.line_length(),
               std::max<std::int64_t>(ceil_div(gpu().blocks_to_fill(), shape.lines.count), 2),
               kTile);
  }
};

template <class Shape>
class AcrossLines final : public GpuAlgorithm {
 public:
  explicit AcrossLines(const Gpu& gpu)
      : GpuAlgorithm(gpu, "across", OPSEL_DETERMINISTIC | OPSEL_CAPTURE_SAFE) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    return Shape::of(problem, /*may_reorder=*/true).lines.count > 1 ? kAvailable
                                                                    : "there is only one line";
  }
  // When neighbouring lines are nearer each other than a line's own elements are.
  bool is_preferred(const Problem& problem, const Machine& /*machine*/) const override {
    const auto shape = Shape::of(problem, /*may_reorder=*/true);
    const int last = shape.lines.rank - 1;
    return shape.lines.count >= kThreads && last >= 0 &&
           std::abs(shape.lines.strides[last][kFoldX]) < std::abs(shape.line_step());
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    constexpr std::int64_t kLeastLength = 32;
    constexpr std::int64_t kMostChunks = 128;  // A scan's threads each chain all that come before.
    const auto shape = Shape::of(problem, /*may_reorder=*/true);
    const std::int64_t wanted =
        shape.types.is_serial() ? 1 : gpu().blocks_to_fill() * kTile / shape.lines.count;
    const Sharing sharing = cut({.way = Sharing::Way::kAcross}, shape.line_length(),
                                std::min(wanted, kMostChunks), kLeastLength);
    return plan_shared(gpu(), shape, sharing, builder);
  }
};

template <class Shape>
class Cub final : public GpuAlgorithm {
 public:
  explicit Cub(const Gpu& gpu)
      : GpuAlgorithm(gpu, "cub", OPSEL_DETERMINISTIC | OPSEL_CAPTURE_SAFE) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const auto shape = Shape::of(problem, /*may_reorder=*/true);
    if (shape.lines.count > 1) return "there is more than one line";
    if (shape.line_length() > std::numeric_limits<std::int32_t>::max())
      return "the line is too long";
    return shape.cub_refusal();
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    const CurrentGpu current(gpu().ordinal());
    const auto shape = Shape::of(problem, /*may_reorder=*/true);
    std::size_t needed = 0;
    Shape::kQueueCub(shape, {}, nullptr, needed, nullptr);
    const Slot slot = builder.reserve(std::max<std::int64_t>(needed, 1));
    return plan_on(gpu(), [shape, needed, slot](const Call& call) {
      std::size_t bytes = needed;
      Shape::kQueueCub(shape, call.data, call.at(slot), bytes, call.stream);
    });
  }
};

}  // namespace

AlgorithmPtr scan_along(const Gpu& gpu) { return std::make_unique<AlongLines<Scans>>(gpu); }
AlgorithmPtr scan_split(const Gpu& gpu) { return std::make_unique<SplitLines<Scans>>(gpu); }
AlgorithmPtr scan_across(const Gpu& gpu) { return std::make_unique<AcrossLines<Scans>>(gpu); }
AlgorithmPtr cub_scan(const Gpu& gpu) { return std::make_unique<Cub<Scans>>(gpu); }
AlgorithmPtr reduce_along(const Gpu& gpu) { return std::make_unique<AlongLines<Reductions>>(gpu); }
AlgorithmPtr reduce_split(const Gpu& gpu) { return std::make_unique<SplitLines<Reductions>>(gpu); }
AlgorithmPtr reduce_across(const Gpu& gpu) {
  return std::make_unique<AcrossLines<Reductions>>(gpu);
}
AlgorithmPtr cub_reduction(const Gpu& gpu) { return std::make_unique<Cub<Reductions>>(gpu); }

}  // namespace opsel::dnn::cuda
