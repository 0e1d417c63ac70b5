// Which algorithm suits channels first depends on how a row's length fits a vector's, so the
// heuristic estimates each. Costs are cycles for one row of results, fitted to timings.
#include <algorithm>
#include <limits>

#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu::pooling {
namespace {

class Costs {
 public:
  Costs(const Pooling& pooling, Isa isa)
      : pooling_(pooling),
        width_(pooling.window.width),
        kernels_(kernels_for(pooling, isa, 1)),
        has_masks_(isa >= Isa::kAvx512),
        rows_(static_cast<double>(most_taps(pooling.window.depth) *
                                  most_taps(pooling.window.height))),
        columns_(static_cast<double>(most_taps(width_))),
        per_tap_(pooling.has_indices() ? 2.6 : 1),
        per_store_(pooling.has_indices() ? 3.5 : 1) {}

  double strips() const {
    const std::int64_t lanes = kernels_.lookup.lanes;
    const auto with = [&](std::int64_t vectors) {
      const std::int64_t reach = vectors * lanes;
      const std::int64_t fitting = width_.input <= reach ? width_.output
                                   : width_.span() > reach
                                       ? 0
                                       : (reach - width_.span()) / width_.stride + 1;
      if (fitting == 0) return kNever;
      const double per_lookup =
          has_masks_ ? 1.2 : static_cast<double>(vectors * (kernels_.carrier_bytes == 2 ? 3 : 1.3));
      const double each = per_tap_ * rows_ * static_cast<double>(vectors) + per_lookup * columns_ +
                          per_store_ + partial();
      return count(width_.output, std::min(fitting, lanes)) * each * (columns_ > 5 ? 1.2 : 1);
    };
    return std::min(with(1), with(2));
  }

  double rows() const {
    const std::int64_t lanes = kernels_.fold_in.lanes;
    const double loads = slides(pooling_.window.height) ? 1 + rows_ / 3 : 1.3 * rows_;
    const double down = 1.5 + per_tap_ * loads + (width_.input < lanes ? loads * partial() : 0);
    const double parts = std::min(static_cast<double>(width_.stride), count(width_.input, lanes));
    const double along = parts * (columns_ + (width_.stride > 1 ? 3 : 1)) + per_store_ +
                         (pooling_.has_indices() ? -1 : 2.5) +
                         (width_.output < lanes ? partial() : 0);
    return count(width_.input, lanes) * down + count(width_.output, lanes) * along;
  }

  double transposed() const {
    const Window& window = pooling_.window;
    const std::int64_t lanes = kernels_.fold.lanes;
    // Pixels are transposed in squares, and the results' indices are four times the work.
    const double moves =
        count(window.inputs(), 16) + count(window.outputs(), 16) * (pooling_.has_indices() ? 4 : 1);
    const double per_move = (has_masks_ ? 5 : 7) * static_cast<double>(lanes);
    const double per_result = slides(width_)
                                  ? (pooling_.has_indices() ? 3 : 1) * (3 + (rows_ + columns_) / 4)
                                  : 2 + (pooling_.has_indices() ? 2 : 1) * rows_ * columns_;
    const double per_block = slides(width_) || width_.pad_begin == 0 ? 400 : 1200;
    const auto results = static_cast<double>(window.outputs());
    const double block = per_block + moves * per_move + results * per_result;
    return block * count(pooling_.planes(), lanes) / static_cast<double>(pooling_.planes()) *
           static_cast<double>(width_.output) / results;
  }

  double portable() const {
    return static_cast<double>(width_.output) * (10 + 3 * rows_ * columns_);
  }

  static constexpr double kNever = std::numeric_limits<double>::infinity();

 private:
  static double count(std::int64_t items, std::int64_t at_a_time) {
    return static_cast<double>(ceil_div(items, at_a_time));
  }
  // Of loading or storing part of a vector.
  double partial() const { return has_masks_ ? 0 : 5; }

  const Pooling& pooling_;
  const Axis& width_;
  Kernels kernels_;
  bool has_masks_;
  double rows_;
  double columns_;
  double per_tap_;
  double per_store_;
};

}  // namespace

const PassAlgorithm& cheapest_for_channels_first(const Pooling& pooling, Isa isa) {
  const Costs costs(pooling, isa);
  const PassAlgorithm* cheapest = &portable();
  double least = costs.portable();
  const auto consider = [&](const PassAlgorithm& algorithm, double (Costs::*cost)() const) {
    if (!algorithm.accepts(pooling, isa).empty() || (costs.*cost)() >= least) return;
    cheapest = &algorithm;
    least = (costs.*cost)();
  };
  if (!pooling.is_backward) {
    consider(strips(), &Costs::strips);
    consider(rows(), &Costs::rows);
  }
  consider(transposed(), &Costs::transposed);
  return *cheapest;
}

}  // namespace opsel::dnn::cpu::pooling
