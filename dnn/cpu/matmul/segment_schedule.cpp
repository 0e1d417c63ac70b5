// The schedule of segment matmul and its gradient. The offsets arrive with each call, so each task
// finds its own equal share of the work: the segments, laid end to end by their cost.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <ranges>
#include <utility>

#include "dnn/cpu/matmul/partial_sums.h"
#include "dnn/cpu/matmul/schedule.h"
#include "dnn/ops/matmul/segment.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

// A gradient of one column is also one row, which fills the vectors with the rows of x.
SegmentedProduct product_of(const Problem& problem) {
  SegmentedProduct product(problem);
  if (product.is_gradient && product.columns == 1 && product.rows > 1 &&
      product[kA].row_stride == 1 && product[kOut].row_stride == 1 && can_transpose(product)) {
    transpose(product);
    std::swap(product.start_strides[kA], product.start_strides[kB]);
  }
  return product;
}

Work work_of(const Problem& problem, const SegmentedProduct& product) {
  Work work(product, problem.operands[2].constant, problem.bytes());
  std::int64_t& length = product.is_gradient ? work.typical_depth : work.typical_rows;
  length = ceil_div(length, std::max<std::int64_t>(product.segments, 1));
  return work;
}

class SegmentPlan final : public Plan {
 public:
  SegmentPlan(const Problem& problem, const Method& method, const Config& config, Builder& builder)
      : product_(product_of(problem)),
        multiplier_(make_multiplier(method, work_of(problem, product_), config, builder.machine())),
        origins_(product_),
        per_segment_(cost_of(0)),
        per_row_(cost_of(1) - per_segment_),
        length_(problem.operands[0].layout.shape[0]),
        sharing_(config, builder.machine(), position(product_.segments, length_)),
        scratch_(builder.reserve(multiplier_->scratch_bytes, sharing_.threads)),
        weights_batch_(problem.operands[2].layout.slice(0, 1)),
        all_threads_(builder.machine().threads) {
    // From here on these count bytes, and follow the packed copy.
    product_.segment_strides = origins_.in_bytes(product_.segment_strides);
    product_.start_strides = origins_.in_bytes(product_.start_strides);
    if (const std::optional<PackedWeights>& packed = multiplier_->weights) {
      product_.segment_strides[kB] = packed->matrix_bytes();
    }
  }

  void exec(const Call& call) const override {
    const std::int64_t used = product_.boundary(call.data, product_.segments);
    const double total = position(product_.segments, used);
    parallel_for(call.executor, sharing_.threads, sharing_.tasks, [&](std::int64_t task, int lane) {
      const auto edge = [&](std::int64_t index) {
        if (index == sharing_.tasks) return Cut{product_.segments, 0};
        return cut_at(call,
                      total * static_cast<double>(index) / static_cast<double>(sharing_.tasks));
      };
      run(call, edge(task), edge(task + 1), call.at(scratch_, lane));
      if (product_.is_gradient || used == length_) return;
      const auto share = [&](std::int64_t i) {
        return used + (length_ - used) * i / sharing_.tasks;
      };
      zero_rows(product_, call, share(task), share(task + 1));
    });
  }

  std::optional<Packing> packing(int /*operand*/) const override {
    return multiplier_->weights->packing(weights_batch_, all_threads_);
  }

 private:
  // A point in the work: a segment, and how much of it lies before.
  struct Cut {
    std::int64_t segment;
    double fraction;
  };

  // Of a segment with this many rows of x.
  double cost_of(double length) const {
    const auto columns = static_cast<double>(product_.columns);
    return product_.is_gradient
               ? multiplier_->cost.of(static_cast<double>(product_.rows), columns, length)
               : multiplier_->cost.of(length, columns, static_cast<double>(product_.depth));
  }
  double position(std::int64_t segment, std::int64_t start) const {
    return per_segment_ * static_cast<double>(segment) + per_row_ * static_cast<double>(start);
  }

  Cut cut_at(const Call& call, double wanted) const {
    const auto start = [&](std::int64_t i) { return position(i, product_.boundary(call.data, i)); };
    const std::int64_t segment =
        *std::ranges::partition_point(std::views::iota(std::int64_t{0}, product_.segments),
                                      [&](std::int64_t i) { return start(i + 1) <= wanted; });
    if (segment == product_.segments) return {segment, 0};
    return {segment, (wanted - start(segment)) / (start(segment + 1) - start(segment))};
  }

  // Keeps the part of a block between two fractions: of its columns where it is wide, so that each
  // task reads only its own weights, and else of its rows.
  void narrow(Block& block, double from, double to) const {
    const bool is_wide = block.columns > std::max(block.rows, 2 * multiplier_->column_step);
    const std::int64_t step = is_wide ? multiplier_->column_step : 1;
    std::int64_t& first = is_wide ? block.column : block.row;
    std::int64_t& size = is_wide ? block.columns : block.rows;
    const auto at = [&](double fraction) {
      const double steps = fraction * static_cast<double>(ceil_div(size, step));
      return std::min<std::int64_t>(size, std::llround(steps) * step);
    };
    first = at(from);
    size = at(to) - first;
  }

  void run(const Call& call, Cut from, Cut to, std::byte* scratch) const {
    const std::int64_t end = to.segment + (to.fraction > 0 ? 1 : 0);
    std::int64_t stop = product_.boundary(call.data, from.segment);
    Block block{};
    origins_.locate(call, product_.offsets(from.segment, stop), block);
    for (std::int64_t segment = from.segment; segment < end; ++segment) {
      const std::int64_t start = std::exchange(stop, product_.boundary(call.data, segment + 1));
      block.row = block.column = 0;
      block.rows = product_.is_gradient ? product_.rows : stop - start;
      block.columns = product_.columns;
      block.depth = product_.is_gradient ? stop - start : product_.depth;
      if (segment == from.segment || segment == to.segment) {
        narrow(block, segment == from.segment ? from.fraction : 0,
               segment == to.segment ? to.fraction : 1);
      }
      constexpr std::array kMoving = {kA, kB, kBias, kOut};
#pragma GCC unroll 4
      for (const Product::Part part : kMoving) {
        block.next[part] =
            product_.segment_strides[part] + (stop - start) * product_.start_strides[part];
      }
      if (block.rows > 0 && block.columns > 0) multiplier_->multiply(block, scratch);
#pragma GCC unroll 4
      for (const Product::Part part : kMoving) block.origin[part] += block.next[part];
    }
  }

  SegmentedProduct product_;
  std::unique_ptr<const Multiplier> multiplier_;
  Origins origins_;
  double per_segment_;
  double per_row_;
  std::int64_t length_;  // The rows of x.
  Sharing sharing_;
  Slot scratch_;
  Layout weights_batch_;
  int all_threads_;
};

class SegmentAlgorithm final : public ScheduledAlgorithm {
 public:
  using ScheduledAlgorithm::ScheduledAlgorithm;

  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override {
    return std::make_unique<SegmentPlan>(problem, method(), config, builder);
  }

 private:
  Work work(const Problem& problem) const override { return work_of(problem, product_of(problem)); }
};

}  // namespace

const Algorithm& packed_segment_matmul() {
  static const SegmentAlgorithm algorithm(packed_method());
  return algorithm;
}

const Algorithm& dot_segment_matmul() {
  static const SegmentAlgorithm algorithm(dot_method());
  return algorithm;
}

}  // namespace opsel::dnn::cpu
