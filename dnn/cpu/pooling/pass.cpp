#include "dnn/cpu/pooling/pass.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <utility>

#include "dnn/cpu/pooling/nans.h"
#include "dnn/cpu/pooling/runs.h"

namespace opsel::dnn::cpu::pooling {
namespace {

class PassPlan final : public Plan {
 public:
  PassPlan(const Pooling& pooling, const PassAlgorithm& algorithm, const Tuning& tuning,
           Builder& builder)
      : pooling_(pooling),
        pass_(algorithm.make(pooling, tuning)),
        tiles_(pass_->tile_count()),
        threads_(static_cast<int>(std::min<std::int64_t>(tuning.threads, tiles_))),
        scratch_(builder.reserve(pass_->scratch_bytes(), threads_)) {
    if (const PassAlgorithm* fallback = algorithm.fallback()) {
      fallback_ = std::make_unique<PassPlan>(pooling, *fallback, tuning, builder);
    }
  }

  // Fixed shares let a thread find its part of the tensors in its own cache again.
  void exec(const Call& call) const override {
    std::atomic<bool> needs_mending = false;
    const Pointers data = {
        call.operand(pooling_.image.operand), call.operand(pooling_.pooled.operand),
        pooling_.has_indices() ? call.operand<std::int64_t>(pooling_.indices.operand) : nullptr,
        &needs_mending};
    parallel_ranges(call.executor, threads_, tiles_,
                    [&](std::int64_t begin, std::int64_t end, int lane) {
                      pass_->run(data, {begin, end}, call.at(scratch_, lane));
                    });
    if (!needs_mending) return;
    if (fallback_) return fallback_->exec(call);
    parallel_ranges(call.executor, threads_, pooling_.planes(),
                    [&](std::int64_t begin, std::int64_t end, int /*lane*/) {
                      place_nans(pooling_, data, {begin, end});
                    });
  }

 private:
  Pooling pooling_;
  PassPtr pass_;
  std::int64_t tiles_;
  int threads_;
  Slot scratch_;
  PlanPtr fallback_;
};

// The address after the tensor that is read, or 0 if it may have gaps.
std::uintptr_t end_if_dense(const Pooling& pooling, const void* source) {
  const PoolStrides& strides = pooling.is_backward ? pooling.pooled : pooling.image;
  const auto side = pooling.is_backward ? &Axis::output : &Axis::input;
  const auto& [depth, height, width] = pooling.window;
  const std::int64_t pixels = depth.*side * height.*side * width.*side;
  const std::int64_t image = pixels * pooling.channels;
  const bool is_first = strides.width == 1 && (strides.channel == pixels || pooling.channels == 1);
  const bool is_last = strides.channel == 1 && strides.width == pooling.channels;
  if (!(is_first || is_last) || !has_flat_planes(pooling.window, strides, side) ||
      (strides.batch != image && pooling.batch > 1)) {
    return 0;
  }
  return reinterpret_cast<std::uintptr_t>(source) + pooling.batch * image * size_of(pooling.dtype);
}

}  // namespace

std::int64_t Pass::reserve(std::int64_t bytes) {
  return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, kWorkspaceAlignment));
}

std::int64_t Tuning::budget(std::int64_t total, std::int64_t bytes_each) const {
  constexpr std::int64_t kTilesPerThread = 12;
  const std::int64_t even = threads == 1 ? total : total / (threads * kTilesPerThread);
  return std::max<std::int64_t>(std::min(tile_bytes / bytes_each, even), 1);
}

PassAlgorithm::PassAlgorithm(std::string_view name, int revision,
                             std::vector<std::int64_t> tiles_kib)
    : Algorithm({name, concat(revision), kReproducible}), tiles_kib_(std::move(tiles_kib)) {}

Availability PassAlgorithm::is_available(const Problem& problem, const Machine& machine) const {
  return accepts(Pooling(problem), machine.isa);
}

bool PassAlgorithm::is_preferred(const Problem& problem, const Machine& machine) const {
  const Pooling pooling(problem);
  return cheapest_of(passes_for(pooling.is_max, pooling.is_backward), pooling, machine.isa) == this;
}

std::vector<Config> PassAlgorithm::configs(const Problem& problem, const Machine& machine) const {
  constexpr double kBytesPerNanosecond = 120;
  const Pooling pooling(problem);
  // The other prices overrate setting up, and would share out jobs of a microsecond.
  const double work =
      std::max(nanoseconds_for(this->work(pooling, machine.isa), pooling, Isa::kAvx512),
               problem.bytes() / kBytesPerNanosecond);
  std::vector<Config> configs;
  for (const std::int64_t tile : tiles_kib_) {
    configs.push_back({{"tile", tile}, {"threads", machine.threads_for(work)}});
    // Tiles make no difference to a problem that is smaller than any of them.
    if (problem.bytes() < static_cast<double>(std::ranges::min(tiles_kib_) << 10)) break;
  }
  for (const double misjudged : {work / 4, work * 4}) {
    add_distinct(configs, {{"tile", tiles_kib_[0]}, {"threads", machine.threads_for(misjudged)}});
  }
  return configs;
}

PlanPtr PassAlgorithm::build(const Problem& problem, const Config& config, Builder& builder) const {
  const Pooling pooling(problem);
  const Tuning tuning = {builder.machine().isa, static_cast<int>(config["threads"]),
                         config["tile"] << 10};
  return std::make_unique<PassPlan>(pooling, *this, tuning, builder);
}

const PassAlgorithm* cheapest_of(std::span<const PassAlgorithm* const> algorithms,
                                 const Pooling& pooling, Isa isa) {
  const PassAlgorithm* cheapest = nullptr;
  double least = INFINITY;
  for (const PassAlgorithm* algorithm : algorithms) {
    if (!algorithm->accepts(pooling, isa).empty()) continue;
    const double nanoseconds = nanoseconds_for(algorithm->work(pooling, isa), pooling, isa);
    if (nanoseconds < least) cheapest = algorithm;
    least = std::min(least, nanoseconds);
  }
  return cheapest;
}

double bytes_of(const Pooling& pooling) {
  const double size = steps(size_of(pooling.dtype));
  const double index = pooling.has_indices() ? steps(size_of(DType::kI64)) : 0;
  return steps(pooling.planes()) *
         (steps(pooling.window.inputs()) * size + steps(pooling.window.outputs()) * (size + index));
}

bool is_beyond_cache(const Pooling& pooling) { return bytes_of(pooling) > 12 << 20; }

bool indices_lie_as_values(const Pooling& pooling) {
  const PoolStrides& a = pooling.indices;
  const PoolStrides& b = pooling.pooled;
  return !pooling.has_indices() ||
         ((a.batch == b.batch || pooling.batch == 1) && a.channel == b.channel &&
          a.depth == b.depth && a.height == b.height && a.width == b.width);
}

bool is_contiguous_along(const Pooling& pooling, std::int64_t PoolStrides::* stride) {
  return pooling.image.*stride == 1 && pooling.pooled.*stride == 1 &&
         indices_lie_as_values(pooling);
}

bool has_flat_planes(const Window& window, const PoolStrides& tensor, std::int64_t Axis::* side) {
  const std::int64_t row = window.width.*side * tensor.width;
  return (window.height.*side == 1 || tensor.height == row) &&
         (window.depth.*side == 1 || tensor.depth == window.height.*side * row);
}

Pooling with_merged_planes(Pooling pooling) {
  const std::array tensors = {&pooling.image, &pooling.pooled, &pooling.indices};
  if (pooling.channels == 1) {
    for (PoolStrides* tensor : tensors) tensor->channel = tensor->batch;
  }
  const auto continues = [&](const PoolStrides* tensor) {
    return tensor->batch == pooling.channels * tensor->channel;
  };
  if (std::ranges::all_of(tensors, continues)) pooling.channels *= std::exchange(pooling.batch, 1);
  return pooling;
}

bool needs_wider_sums(const Pooling& pooling, std::int64_t lane_bytes) {
  if (pooling.is_max || is_float(pooling.dtype)) return false;
  double divisor = 1;
  for (const Axis& axis : {pooling.window.depth, pooling.window.height, pooling.window.width}) {
    divisor *= static_cast<double>(axis.counts_padding ? axis.kernel : most_taps(axis));
  }
  const int significand = lane_bytes == sizeof(float) ? FLT_MANT_DIG : DBL_MANT_DIG;
  // An i64 is divided by halves, and the second takes a remainder from the first.
  const int bits = std::min(8 * static_cast<int>(size_of(pooling.dtype)), 33);
  return divisor >= std::ldexp(1, significand - bits);
}

Kernels kernels_for(const Pooling& pooling, Isa isa, std::int64_t chain, bool may_be_narrow) {
  // Past this, the rounding errors of an f32 sum begin to show.
  constexpr std::int64_t kLongestChain = 2048;
  // A strip's lanes count positions past the end of a window.
  constexpr std::int64_t kWidestStrip = 64;
  using enum Reduction;
  if (pooling.is_max && !pooling.has_indices()) return kernels_for(isa, kMaximum, pooling.dtype);
  if (pooling.is_max) {
    const std::int64_t positions = positions_in_tile(pooling.window, 1, 1) + kWidestStrip;
    if (positions > INT32_MAX) return {};
    const bool is_narrow =
        may_be_narrow && size_of(pooling.dtype) == 2 && positions <= kNarrowPositions;
    return kernels_for(isa, is_narrow ? kNarrowIndexedMaximum : kIndexedMaximum, pooling.dtype);
  }
  const Kernels kernels = kernels_for(isa, kSum, pooling.dtype);
  const bool is_long = is_f32_or_half(pooling.dtype) && chain > kLongestChain;
  if (!is_long && !needs_wider_sums(pooling, kernels.lane_bytes)) return kernels;
  // Only this one goes on to f64, and that is enough if f64 lanes would be.
  if (needs_wider_sums(pooling, sizeof(double))) return {};
  return {.lanes = kernels.lanes,
          .lane_bytes = kernels.lane_bytes,
          .long_windows = kernels.long_windows};
}

Operands operands_of(const Pooling& pooling, const Pointers& data) {
  Operands operands = {pooling.dtype, data.image, data.pooled, data.indices, 0, data.needs_mending};
  if (pooling.is_backward) {
    operands.from = data.pooled;
    operands.to = data.image;
  } else if (!pooling.is_max && is_f32_or_half(pooling.dtype)) {
    // Scaling by a power of two is exact, and keeps an f32 sum from overflowing where a mean fits.
    const auto taps = static_cast<std::uint64_t>(most_taps(pooling.window));
    operands.weight = Weight(1 / static_cast<double>(std::bit_ceil(taps)));
  }
  operands.readable_end = end_if_dense(pooling, operands.from);
  return operands;
}

}  // namespace opsel::dnn::cpu::pooling
