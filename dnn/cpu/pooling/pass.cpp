#include "dnn/cpu/pooling/pass.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "dnn/cpu/pooling/runs.h"

namespace opsel::dnn::cpu::pooling {
namespace {

class PassPlan final : public Plan {
 public:
  PassPlan(const Pooling& pooling, PassPtr pass, int threads, Builder& builder)
      : pooling_(pooling),
        pass_(std::move(pass)),
        tiles_(pass_->tile_count()),
        threads_(static_cast<int>(std::min<std::int64_t>(threads, tiles_))),
        scratch_(builder.reserve(pass_->scratch_bytes(), threads_)) {}

  // Fixed shares let a thread find its part of the tensors in its own cache again.
  void exec(const Call& call) const override {
    const Pointers data(pooling_, call);
    parallel_ranges(call.executor, threads_, tiles_,
                    [&](std::int64_t begin, std::int64_t end, int lane) {
                      pass_->run(data, {begin, end}, call.at(scratch_, lane));
                    });
  }

 private:
  Pooling pooling_;
  PassPtr pass_;
  std::int64_t tiles_;
  int threads_;
  Slot scratch_;
};

// Whether `a` and `b` lead to the same pooled element.
bool lie_alike(const Pooling& pooling, const PoolStrides& a, const PoolStrides& b) {
  return (a.batch == b.batch || pooling.batch == 1) && a.channel == b.channel &&
         a.depth == b.depth && a.height == b.height && a.width == b.width;
}

}  // namespace

Pointers::Pointers(const Pooling& pooling, const Call& call)
    : image(call.operand(pooling.image.operand)),
      pooled(call.operand(pooling.pooled.operand)),
      indices(pooling.has_indices() ? call.operand<std::int64_t>(pooling.indices.operand)
                                    : nullptr) {}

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
  return prefers(Pooling(problem), machine.isa);
}

double PassAlgorithm::nanoseconds(const Problem& problem) const {
  constexpr double kBytesPerNanosecond = 80;
  constexpr double kTapsPerNanosecond = 100;
  return problem.bytes() / kBytesPerNanosecond +
         problem.op->operations(problem) / kTapsPerNanosecond;
}

std::vector<Config> PassAlgorithm::configs(const Problem& problem, const Machine& machine) const {
  const double work = nanoseconds(problem);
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
  return std::make_unique<PassPlan>(pooling, make(pooling, tuning), tuning.threads, builder);
}

bool is_contiguous_along(const Pooling& pooling, std::int64_t PoolStrides::* stride) {
  return pooling.image.*stride == 1 && pooling.pooled.*stride == 1 &&
         (!pooling.has_indices() || lie_alike(pooling, pooling.indices, pooling.pooled));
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

std::int64_t most_taps(const Axis& axis) {
  return std::min(axis.kernel, ceil_div(axis.input, axis.dilation));
}

std::int64_t most_taps(const Window& window) {
  return most_taps(window.depth) * most_taps(window.height) * most_taps(window.width);
}

Kernels kernels_for(const Pooling& pooling, Isa isa, std::int64_t chain) {
  // Past this, the rounding errors of an f32 sum begin to show.
  constexpr std::int64_t kLongestChain = 2048;
  using enum Reduction;
  const bool is_far = positions_in_tile(pooling.window, 1, 1) > INT16_MAX;
  const Reduction indexed = is_far ? kFarIndexedMaximum : kIndexedMaximum;
  const Reduction maximum = pooling.has_indices() ? indexed : kMaximum;
  const Reduction sum = chain > kLongestChain ? kLongSum : kSum;
  return kernels_for(isa, pooling.is_max ? maximum : sum, pooling.dtype);
}

Sweep sweep_of(const Pooling& pooling, const Pointers& data) {
  Sweep sweep = {pooling.dtype, data.image, data.pooled, data.indices};
  if (pooling.is_backward) {
    sweep.from = data.pooled;
    sweep.to = data.image;
  } else if (!pooling.is_max && pooling.dtype != DType::kF64) {
    // Scaling by a power of two is exact, and keeps an f32 sum from overflowing where a mean fits.
    const auto taps = static_cast<std::uint64_t>(most_taps(pooling.window));
    sweep.weight = Weight(1 / static_cast<double>(std::bit_ceil(taps)));
  }
  return sweep;
}

}  // namespace opsel::dnn::cpu::pooling
